"""CPU time of the built-in models against streamed BirdNET: `alert_cost.py RECORDING MODELS`.

MODELS is a models_dir with int8 BirdNET. Each model streams 30 s of RECORDING in 1 s blocks, with
the windows that a recorder scores. They take turns, so that machine load affects all equally.
"""

import sys
import time
from pathlib import Path

import numpy as np
import soundfile

from edgesound.models.base import Classifier, WindowSpec, iterate_windows
from edgesound.models.registry import load_installed_classifier

DURATION_S, REPEAT_COUNT = 30, 9


def measure_cpu_ms(
    classifier: Classifier, specs: list[WindowSpec], samples: np.ndarray, rate_hz: int
) -> float:
    """Return CPU milliseconds per second of audio."""
    started_s = time.thread_time()
    blocks = np.array_split(samples, DURATION_S)
    for _ in iterate_windows(classifier.open_stream(rate_hz, specs), blocks):
        pass
    return (time.thread_time() - started_s) * 1000 / DURATION_S


def main(recording: Path, models_dir: Path) -> None:
    samples, rate_hz = soundfile.read(recording, dtype="float32", always_2d=True)
    samples = np.resize(samples[:, 0], DURATION_S * rate_hz)
    birdnet = load_installed_classifier(models_dir, "birdnet")
    cnn10, gunshot = (
        load_installed_classifier(models_dir / "none", name) for name in ("cnn10", "gunshot")
    )
    runs = [
        (birdnet, [WindowSpec(1.0)]),
        (cnn10, [cnn10.alert_window, WindowSpec(1.0, boundary_s=60)]),
        (gunshot, [gunshot.alert_window]),
    ]
    times_ms = np.array(
        [[measure_cpu_ms(*run, samples, rate_hz) for run in runs] for _ in range(REPEAT_COUNT)]
    )
    for (classifier, _), time_ms in zip(runs, np.median(times_ms, axis=0), strict=True):
        print(f"{classifier.name}: {time_ms:.2f} ms per second of audio")
    ratio = np.median(times_ms[:, 1:].sum(axis=1) / times_ms[:, 0])
    print(f"The built-in models take {ratio:.0%} of streamed BirdNET's CPU time.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
