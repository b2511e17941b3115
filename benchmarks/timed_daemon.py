"""`edgesound`, with CPU counters for scoring and for clips: `timed_daemon.py FILE ARGUMENT...`

FILE holds the two counters as doubles. Scoring by the speech filter counts as clip time.
"""

import mmap
import os
import sys
import time
from collections.abc import Callable, Iterator

# The command sets this too, but here NumPy is imported before the command runs.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from edgesound.cli import main
from edgesound.clips.extractor import ClipExtractor
from edgesound.models.architectures.cnn10 import Cnn10Stream
from edgesound.models.birdnet_stream import BirdNetStream
from edgesound.models.windowed_stream import WindowedStream

SCORING, CLIPS = range(2)
cpu_times_s = memoryview(mmap.mmap(os.open(sys.argv.pop(1), os.O_RDWR), 0)).cast("d")


def time_scoring(generate_windows: Callable) -> Callable:
    def wrapper(*arguments: object, **options: object) -> Iterator:
        windows = generate_windows(*arguments, **options)
        while True:
            started_s, window = time.thread_time(), next(windows, None)
            cpu_times_s[SCORING] += time.thread_time() - started_s
            if window is None:
                return
            yield window

    return wrapper


def time_clips(extract_clip: Callable) -> Callable:
    def wrapper(*arguments: object) -> object:
        scoring_s, started_s = cpu_times_s[SCORING], time.thread_time()
        result = extract_clip(*arguments)
        cpu_times_s[SCORING] = scoring_s
        cpu_times_s[CLIPS] += time.thread_time() - started_s
        return result

    return wrapper


for stream_type in (BirdNetStream, WindowedStream, Cnn10Stream):
    stream_type.push_samples = time_scoring(stream_type.push_samples)
    stream_type.flush_windows = time_scoring(stream_type.flush_windows)
ClipExtractor.extract_clip = time_clips(ClipExtractor.extract_clip)
main()
