"""Negatives from outside the labelled recordings: synthetic calls and noise, and unlabelled audio.

A head that sees only its classes and a few backgrounds detects them in any unfamiliar sound.
"""

from collections.abc import Sequence

import numpy as np

from edgesound.audio import synthetic
from edgesound_convert.labelled.label_names import COARSE_LABELS
from edgesound_convert.labelled.recordings import SPLITS
from edgesound_convert.train.augment import Random, db_to_amplitude
from edgesound_convert.train.corpus import Example

CLIP_S = 3.0
_HOLDOUT_FRACTION = 0.25  # of the unlabelled audio
_MAX_UNLABELLED_CROPS = 2_000


def get_negative_truth(labels: Sequence[str]) -> np.ndarray:
    """Return 0 for each label, but NaN for a class or silence, which any audio may contain."""
    return np.array([np.nan if label in COARSE_LABELS else 0 for label in labels], np.float32)


def synthesize_clip(rng: Random, length: int, rate_hz: int) -> np.ndarray:
    """Return coloured noise with up to four synthetic calls, at a random level."""
    samples = synthetic.generate_noise(rng, length, rate_hz) * db_to_amplitude(rng.uniform(-50, -8))
    for _ in range(rng.integers(5)):
        song = synthetic.generate_song(rng, length, rate_hz)
        samples += song * db_to_amplitude(rng.uniform(-20, 0))
    gain = db_to_amplitude(rng.uniform(-45, -3)) / np.abs(samples).max()
    return (samples * gain).astype(np.float32)


def synthesize_clips(split: str, count: int, rate_hz: int) -> list[np.ndarray]:
    """Return the same clips on every call, and different ones for each split."""
    rng = np.random.default_rng([1, SPLITS.index(split)])
    length = round(CLIP_S * rate_hz)
    clips = [synthesize_clip(rng, length, rate_hz) for _ in range(count)]
    for index in range(1, count, 2):  # An abrupt change of background is a negative too.
        splice = rng.integers(length)
        clips[index][:splice] = clips[index - 1][length - splice :]
    return clips


def split_unlabelled(waveforms: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the audio to train on, and the last quarter of the total duration to report on."""
    remaining = round(sum(map(len, waveforms)) * (1 - _HOLDOUT_FRACTION))
    training, holdout = [], []
    for waveform in waveforms:
        training.append(waveform[:remaining])
        holdout.append(waveform[remaining:])
        remaining = max(0, remaining - len(waveform))
    return [w for w in training if len(w)], [w for w in holdout if len(w)]


def crop_unlabelled(
    waveforms: Sequence[np.ndarray], length: int, labels: Sequence[str]
) -> list[Example]:
    """Return evenly spaced crops as negatives."""
    crops = [w[start : start + length] for w in waveforms for start in range(0, len(w), length)]
    crops = [crop for crop in crops if len(crop) >= length // 3]
    truth = get_negative_truth(labels)
    return [Example(crop, truth) for crop in crops[:: 1 + len(crops) // _MAX_UNLABELLED_CROPS]]
