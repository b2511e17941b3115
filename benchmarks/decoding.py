"""CPU time of reading a recording, beside plain libsndfile: python benchmarks/decoding.py FILE."""

import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from edgesound.audio.files import AudioFile
from edgesound.audio.stream import mix_to_mono

RATE_HZ, DURATION_S = 48_000, 60


def read_with_edgesound(path: Path) -> None:
    with AudioFile(path) as audio:
        deque(audio.read_blocks(), 0)


def read_with_libsndfile(path: Path) -> None:
    with soundfile.SoundFile(path) as file:
        while len(block := file.read((1 << 16) // file.channels, "float32")):
            mix_to_mono(block)


def measure_ms_per_second(read: Callable[[Path], None], path: Path) -> float:
    timings = []
    for _ in range(3):
        start_s = time.thread_time()
        read(path)
        timings.append(time.thread_time() - start_s)
    return min(timings) * 1000 / DURATION_S


def main() -> None:
    with AudioFile(Path(sys.argv[1])) as audio:
        mono = np.resize(np.concatenate(list(audio.read_resampled(RATE_HZ))), RATE_HZ * DURATION_S)
    stereo = np.stack([mono, np.roll(mono, RATE_HZ)], 1)
    files = {"mono.wav": mono, "stereo.wav": stereo, "mono.flac": mono, "stereo.flac": stereo}
    print("CPU ms for each second of audio: edgesound, libsndfile")
    with tempfile.TemporaryDirectory() as directory:
        for name, samples in files.items():
            soundfile.write(path := Path(directory, name), samples, RATE_HZ)
            readers = read_with_edgesound, read_with_libsndfile
            print(name, *(f"{measure_ms_per_second(read, path):.3f}" for read in readers))


if __name__ == "__main__":
    main()
