"""Audio scenes on which the built-in models' thresholds are fitted and their recall is measured."""

import numpy as np
from scipy import signal

from edgesound.models.cnn10_trunk import RATE_HZ

EVENT_S, MARGIN_S = 20, 5
SCENE_SAMPLES = (EVENT_S + 2 * MARGIN_S) * RATE_HZ
_DISTANCE_FILTER = signal.butter(4, 1_000, fs=RATE_HZ, output="sos")


def repeat_clip(samples: np.ndarray) -> np.ndarray:
    """Repeat or cut `samples` to EVENT_S."""
    return np.resize(samples, EVENT_S * RATE_HZ)


def build_distant_scene(samples: np.ndarray, forest: np.ndarray, index: int) -> np.ndarray:
    """Low-pass a repeated clip at 1 kHz, and add it at 0 dB to the `index`th part of `forest`."""
    start = index * 7 * RATE_HZ
    scene = forest.take(np.arange(start, start + SCENE_SAMPLES), mode="wrap")
    event = signal.sosfilt(_DISTANCE_FILTER, repeat_clip(samples))
    scene[MARGIN_S * RATE_HZ :][: len(event)] += event * scene.std() / event.std()
    return scene
