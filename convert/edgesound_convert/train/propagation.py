"""Simulated distance and recorder bandwidth, for waveform augmentation."""

import numpy as np
from scipy import fft

from edgesound_convert.train.augment import Random, db_to_amplitude

_CUTOFF_RANGE_HZ = 500, 4_000
_FILTER_ORDERS = 2, 3, 4, 6, 8
_RT60_RANGE_S = 0.3, 1.8
_DIRECT_TO_REVERBERANT_DB = -8, 10
_IMPULSE_RESPONSE_S = 1.0
_IMPULSE_RESPONSE_COUNT = 64
_RECORDER_NYQUIST_HZ = 4_000, 8_000, 8_000, 11_025


class DistanceSimulator:
    """Low-pass filtering and forest reverberation for examples of `length` samples."""

    def __init__(self, length: int, rate_hz: int) -> None:
        self._rate_hz = rate_hz
        self._tail_length = round(_IMPULSE_RESPONSE_S * rate_hz)
        self._fft_size = fft.next_fast_len(length + self._tail_length, real=True)
        self._frequencies_hz = fft.rfftfreq(self._fft_size, 1 / rate_hz).astype(np.float32)
        rng = np.random.default_rng(0)
        self._responses = [self._synthesize_response(rng) for _ in range(_IMPULSE_RESPONSE_COUNT)]

    def _synthesize_response(self, rng: Random) -> np.ndarray:
        """Return the spectrum of a direct path and an exponentially decaying tail."""
        times_s = np.arange(self._tail_length) / self._rate_hz
        response = rng.normal(size=len(times_s)) * 1e-3 ** (times_s / rng.uniform(*_RT60_RANGE_S))
        response /= np.linalg.norm(response)
        response[0] += db_to_amplitude(rng.uniform(*_DIRECT_TO_REVERBERANT_DB))
        return fft.rfft((response / np.linalg.norm(response)).astype(np.float32), self._fft_size)

    def apply_distance(
        self, rng: Random, samples: np.ndarray, reverberation_probability: float = 0.5
    ) -> np.ndarray:
        """Return `samples` through a random Butterworth low-pass, and perhaps reverberation."""
        cutoff_hz = float(np.exp(rng.uniform(*np.log(_CUTOFF_RANGE_HZ))))
        exponent = 2 * int(rng.choice(_FILTER_ORDERS))
        spectrum = fft.rfft(samples, self._fft_size)
        spectrum /= np.sqrt(1 + (self._frequencies_hz / cutoff_hz) ** exponent)
        if rng.random() < reverberation_probability:
            spectrum *= self._responses[rng.integers(len(self._responses))]
        return fft.irfft(spectrum, self._fft_size)[: len(samples)]


def limit_bandwidth(rng: Random, samples: np.ndarray, rate_hz: int) -> np.ndarray:
    """Imitate a lower sample rate, so that a data set's bandwidth cannot predict its labels."""
    spectrum = fft.rfft(samples)
    first_bin = round(rng.choice(_RECORDER_NYQUIST_HZ) * 0.95 * len(samples) / rate_hz)
    spectrum[first_bin:] *= db_to_amplitude(rng.uniform(-90, -40))
    return fft.irfft(spectrum, len(samples))
