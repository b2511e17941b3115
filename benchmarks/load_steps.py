"""Measures BirdNET's CPU time at each step of the slow-board and battery responses.

    python benchmarks/load_steps.py MODELS_DIR RECORDING

Each step processes one minute of the recording in blocks of 1 s, as the daemon does. The steps
alternate, and the minimum of RUN_COUNT runs is reported.
"""

import sys
import time
from collections import deque
from pathlib import Path

import numpy as np

from edgesound.models.base import Classifier, ClassifierStream, WindowSpec, iterate_windows
from edgesound.models.registry import load_classifier
from edgesound.recorder.hop_controller import LoadStep, list_load_steps
from scoring import read_audio

RUN_COUNT = 5


def measure_minute(
    classifier: Classifier, stream: ClassifierStream, step: LoadStep, blocks: list[np.ndarray]
) -> float:
    """A continuous step extends `stream`. A duty cycle opens and flushes a stream each minute."""
    start_s = time.process_time()
    if step.duty:
        stream = classifier.open_stream(classifier.rate_hz, [WindowSpec(step.hop_s)])
        deque(iterate_windows(stream, blocks[: int(step.duty.length_s)]), maxlen=0)
    else:
        stream.set_hop(0, step.hop_s)
        for block in blocks:
            deque(stream.push_samples(block), maxlen=0)
    return time.process_time() - start_s


def main(models_dir: Path, recording: Path) -> None:
    print("| Mode | Hop, s | Seconds of each minute | CPU ms | Share |\n" + "|---" * 5 + "|")
    for mode in ("streamed", "windowed"):
        classifier = load_classifier(models_dir / "birdnet", mode=mode)
        blocks = np.split(read_audio(recording, classifier.rate_hz, 60), 60)
        steps = list_load_steps(1.0, mode)
        stream = classifier.open_stream(classifier.rate_hz, [WindowSpec(1.0)])
        measure_minute(classifier, stream, steps[0], blocks)  # fills the stream's buffers
        runs = [
            [measure_minute(classifier, stream, s, blocks) for s in steps] for _ in range(RUN_COUNT)
        ]
        costs_s = np.min(runs, axis=0)
        for step, cpu_s in zip(steps, costs_s, strict=True):
            active_s = step.duty.length_s if step.duty else 60
            row = mode, step.hop_s, active_s, cpu_s * 1e3, cpu_s / costs_s[0]
            print("| {} | {:g} | {:g} | {:.0f} | {:.0%} |".format(*row), flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
