"""Waveform augmentation. Spectrograms are not modified, so teacher and student get equal input."""

from collections.abc import Sequence

import numpy as np
import soxr
from scipy import fft

from edgesound.audio import synthetic
from edgesound_convert.labelled.recordings import Recording
from edgesound_convert.train.corpus import Corpus, Example

Random = np.random.Generator
_SYNTHETIC_NOISE_COUNT = 64
_MASK_DB = -30
_KNOTS_HZ = np.geomspace(50, 16_000, 8)


def db_to_amplitude(level_db: float) -> float:
    return float(10 ** (level_db / 20))


def _compute_rms(samples: np.ndarray) -> float:
    return float(samples.std()) + 1e-9


def add_at_snr(samples: np.ndarray, other: np.ndarray, snr_db: float) -> np.ndarray:
    return samples + other * (
        _compute_rms(samples) / _compute_rms(other) * db_to_amplitude(-snr_db)
    )


def mix_examples(first: Example, second: Example, snr_db: float) -> Example:
    """Mix at `snr_db`. A label is 1 if either has it, otherwise NaN if either is unknown."""
    is_present = (first.truth == 1) | (second.truth == 1)
    truth = np.where(is_present, np.float32(1), first.truth + second.truth)
    return Example(add_at_snr(first.samples, second.samples, snr_db), truth)


def scale_to_peak(samples: np.ndarray, level_db: float) -> np.ndarray:
    return samples * (db_to_amplitude(level_db) / (float(np.abs(samples).max()) + 1e-9))


def resample_to_length(samples: np.ndarray, length: int) -> np.ndarray:
    """Resample to `length` samples, which changes both speed and pitch."""
    if len(samples) == length:
        return samples
    return np.resize(soxr.resample(samples, len(samples), length, "QQ"), length)


def apply_filter_and_masks(rng: Random, samples: np.ndarray, rate_hz: int) -> np.ndarray:
    """Apply a random microphone response, and SpecAugment's frequency and time masks."""
    knots = np.log(_KNOTS_HZ)
    grid = np.linspace(knots[0], knots[-1], 64)
    level_db = np.interp(grid, knots, rng.normal(0, 4, len(knots)))
    start = rng.integers(len(grid))
    level_db[start : start + rng.integers(5)] += _MASK_DB
    frequencies_hz = fft.rfftfreq(len(samples), 1 / rate_hz)
    response = np.interp(frequencies_hz, np.exp(grid), 10 ** (level_db / 20)).astype(np.float32)
    samples = fft.irfft(fft.rfft(samples) * response, len(samples))
    start = rng.integers(len(samples))
    samples[start : start + rng.integers(len(samples) // 12)] *= db_to_amplitude(_MASK_DB)
    return samples


class NoiseSource:
    """Background noise: recordings in which every label is absent, and synthetic coloured noise."""

    def __init__(self, corpus: Corpus, recordings: Sequence[Recording], labels: list[str]) -> None:
        self._corpus = corpus
        self._recorded = [r for r in recordings if (r.get_truth(labels) == 0).all()]
        rng = np.random.default_rng(0)
        self._synthetic = [
            synthetic.generate_noise(rng, corpus.length, corpus.rate_hz).astype(np.float32)
            for _ in range(_SYNTHETIC_NOISE_COUNT)
        ]

    def draw_synthetic(self, rng: Random) -> np.ndarray:
        first, second = (
            self._synthetic[index] for index in rng.integers(_SYNTHETIC_NOISE_COUNT, size=2)
        )
        return np.roll(first, rng.integers(len(first))) + second[::-1] * rng.uniform(0, 0.5)

    def draw_noise(self, rng: Random) -> np.ndarray:
        if self._recorded and rng.random() < 0.7:
            return self._corpus.crop_example(
                rng, self._recorded[rng.integers(len(self._recorded))], []
            ).samples
        return self.draw_synthetic(rng)
