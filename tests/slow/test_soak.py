"""Seven simulated days, with link outages, clock steps and kills."""

import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import psutil
import pytest

from edgesound.protocol.timestamps import parse_time
from support.samples import read_audio
from support.stations import NOON
from support.tools import ROOT, BackgroundCommand, export_events, filter_events, wait_until

pytestmark = pytest.mark.slow

BOOTS = (0, 9, 30, 60, 168)  # Each run but the last is killed in its last hour.
OUTAGES = [(3, 5), (20, 92), (110, 111), (140, 150)]  # The 72 h one spans two restarts.


@contextmanager
def start_recorder(*arguments):
    command = [sys.executable, "-m", "support.simulated_week", *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT / "tests", text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def export_sorted_events(config_path):
    return sorted(export_events(config_path), key=lambda event: (event["log"], event["seq"]))


def measure_resources(process):
    monitored = psutil.Process(process.pid)
    return monitored.memory_info().rss / 1e6, monitored.num_fds(), monitored.num_threads()


def test_run_for_a_week_loses_no_event_and_leaks_no_resource(
    recorder_file, gateway_file, broker, birdnet_dir, soundscape, scene, tmp_path
):
    forest = read_audio(soundscape, 48_000)
    np.save(tmp_path / "audio.npy", np.concatenate([forest, forest, read_audio(scene, 48_000)]))
    config = recorder_file(
        models_dir=birdnet_dir, clips={"max_mb": 200}, mqtt={"url": broker.start().url}
    )
    resource_samples = []
    with BackgroundCommand(tmp_path, "gateway", "--config", gateway_file):
        for first_hour, end_hour in pairwise(BOOTS):
            with start_recorder(config, tmp_path / "audio.npy", first_hour) as recorder:
                for hour in range(first_hour, end_hour + (end_hour == BOOTS[-1])):
                    next(line for line in recorder.stdout if line == f"hour {hour}\n")
                    if hour in (start for start, _ in OUTAGES):
                        broker.stop()
                    elif hour in (stop for _, stop in OUTAGES):
                        broker.start()
                    resource_samples.append(measure_resources(recorder))
                    if hour < BOOTS[-1]:
                        print(file=recorder.stdin, flush=True)
                if end_hour < BOOTS[-1]:
                    time.sleep(0.3)
                else:
                    # No event is lost: the gateway gets every event of every log.
                    wait_until(
                        lambda: export_sorted_events(gateway_file) == export_sorted_events(config),
                        600,
                    )
    events = export_events(config, "--correct-times")
    print(
        len(events),
        "events; MB, descriptors and threads by day:",
        resource_samples[64::24],
        resource_samples[-1],
    )
    sequence_numbers = defaultdict(list)
    for event in events:
        sequence_numbers[event["log"]].append(event["seq"])
    assert len(sequence_numbers) == len(BOOTS) - 1  # Each boot starts a log.
    assert all(numbers == list(range(1, len(numbers) + 1)) for numbers in sequence_numbers.values())
    assert len(filter_events(events, "clock")) == 4
    summaries = filter_events(events, "summary")
    starts, ends = (sorted(parse_time(m[key]) for m in summaries) for key in ("start", "end"))
    assert starts[0] == NOON
    assert 0 <= NOON + BOOTS[-1] * 3600 - ends[-1] <= 60  # The last minute may still be open.
    assert starts[1:] == ends[:-1]  # Every second is accounted for, the time after each kill too.
    clips = list((tmp_path / "data" / "clips").glob("*/*.flac"))
    assert 190e6 < sum(clip.stat().st_size for clip in clips) <= 200e6
    assert len(filter_events(events, "alert")) > 1000
    early, late = np.max(resource_samples[64:100], axis=0), np.max(resource_samples[-36:], axis=0)
    assert late[0] <= early[0] + 3
    assert (late[1:] <= early[1:]).all()
