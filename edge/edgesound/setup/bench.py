"""`edgesound bench`: measures the settings that this board can sustain."""

import os
import platform
import re
import resource
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgesound.audio import synthetic
from edgesound.audio.stream import split_blocks
from edgesound.common import board
from edgesound.common.console import print_table
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import ClassifierSet, load_classifier_set
from edgesound.models.base import Classifier, WindowSpec
from edgesound.recorder.clock import SystemClock
from edgesound.recorder.recorder import Recorder
from edgesound.recorder.resources import open_resources
from edgesound.recorder.status_builder import get_versions
from edgesound.sources.base import AudioBlock

SAFE_LOAD = 0.7  # fraction of real time, with a margin for clips, MQTT and thermal throttling
_RATE_HZ = 48_000
_HOPS_S = (1, 2, 3)


class _Cost(NamedTuple):
    """Per second of audio."""

    cpu_s: float
    wall_s: float


def run_benchmark(config: RecorderConfig, audio_s: int) -> None:
    classifiers = load_classifier_set(
        config, config.models_dir, config.station.position, config.threads
    )
    samples = np.concatenate(list(synthetic.generate_clips(audio_s, 1, _RATE_HZ, seed=0)))
    costs = {model.name: _measure_stream(model, samples, 1) for model in classifiers.models}
    daemon_cost = costs["the whole daemon"] = _measure_daemon(config, classifiers, samples)
    print_table("This machine", ["", ""], _describe_machine(config).items())
    rows = [(n, f"{c.cpu_s * 1e3:.1f}", f"{1 / c.wall_s:.1f}x") for n, c in costs.items()]
    print_table(f"{audio_s} s of synthetic audio", ["", "CPU, ms a second", "headroom"], rows)
    loads = {"as configured": daemon_cost.wall_s}
    if species_classifier := classifiers.species_classifier:
        hop_loads = {
            hop_s: _measure_stream(species_classifier, samples, hop_s).wall_s
            for hop_s in {*_HOPS_S, config.birds.hop_s}
        }
        base_load = max(0, daemon_cost.wall_s - hop_loads[config.birds.hop_s])
        loads |= {f"birds.hop_s: {hop_s}": base_load + hop_loads[hop_s] for hop_s in _HOPS_S}
        loads["birds.hop_s: 3, and birds.duty of 50%"] = base_load + hop_loads[3] / 2
        if classifiers.soundscape_classifier:
            loads["birds: off"] = base_load
    rows = [
        (name, f"{load:.1%}", "yes" if load < SAFE_LOAD else "barely" if load < 1 else "no")
        for name, load in loads.items()
    ]
    print_table("Settings", ["", "share of real time", "sustained"], rows)


def _measure_cost(workload: Callable[[], object], audio_s: float) -> _Cost:
    cpu_s, wall_s = time.process_time(), time.perf_counter()
    workload()
    return _Cost((time.process_time() - cpu_s) / audio_s, (time.perf_counter() - wall_s) / audio_s)


def _measure_stream(classifier: Classifier, samples: np.ndarray, hop_s: float) -> _Cost:
    """Measure the steady state: the stream's buffers are filled before the timing starts."""
    stream = classifier.open_stream(_RATE_HZ, [WindowSpec(hop_s)])

    def push_audio(audio: np.ndarray) -> None:
        for block in split_blocks(audio, _RATE_HZ):
            deque(stream.push_samples(block), maxlen=0)

    warm_up_s = classifier.window_s + classifier.latency_s
    push_audio(np.resize(samples, round(warm_up_s * _RATE_HZ)))
    return _measure_cost(partial(push_audio, samples), len(samples) / _RATE_HZ)


def _measure_daemon(
    config: RecorderConfig, classifiers: ClassifierSet, samples: np.ndarray
) -> _Cost:
    """Includes gates, levels, clips and the log, in a temporary data directory."""
    blocks = np.split(samples, len(samples) // _RATE_HZ)
    with tempfile.TemporaryDirectory() as data_directory:
        config = config.model_copy(update={"data_dir": Path(data_directory)})
        with open_resources(config, SystemClock(is_trusted=True)) as resources:
            recorder = Recorder(config, classifiers, resources, lambda _: None, is_replay=True)

            def process_blocks() -> None:
                for block in blocks:
                    recorder.process_audio(AudioBlock(block, _RATE_HZ))

            return _measure_cost(process_blocks, len(blocks))


def _describe_machine(config: RecorderConfig) -> dict[str, object]:
    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, kB on Linux
    return {
        "board": f"{_read_processor_name()}, {os.cpu_count()} cores",
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "versions": ", ".join(f"{name} {version}" for name, version in get_versions().items()),
        "threads": config.threads,
        "peak memory, MB": round(max_rss / (1e6 if platform.system() == "Darwin" else 1e3)),
        "temperature, °C": board.read_temperature_c(),
        "undervoltage": "yes" if board.has_undervoltage() else "no",
    }


def _read_processor_name() -> str:
    path = Path("/proc/cpuinfo")
    cpu_info = path.read_text() if path.exists() else ""
    names = re.findall(r"^(?:Model|model name)\s*: (.*)", cpu_info, re.MULTILINE)
    return names[-1] if names else platform.processor()
