"""The input features of the gunshot network, shared by inference and training."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

RATE_HZ = 8_000
WINDOW_SAMPLES = 24_000
FFT_SIZE, FRAME_HOP, FRAME_COUNT = 384, 185, 128
BAND_COUNT, CHANNEL_COUNT = 32, 2
# A distant shot has its energy under 2 kHz, and many recorders sample at only 8 kHz.
_BAND_RANGE_HZ, _MEL_BREAK_HZ = (60, 3_500), 400
_RELATIVE_FLOOR = 1e-5  # of the window's mean power, so that the features ignore gain
_HANN = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32) * FFT_SIZE


def _build_filterbank() -> np.ndarray:
    """Return triangular filters, [FFT bins, bands]."""
    low, high = (limit_hz + _MEL_BREAK_HZ for limit_hz in _BAND_RANGE_HZ)
    edges_hz = np.geomspace(low, high, BAND_COUNT + 2) - _MEL_BREAK_HZ
    bins_hz = np.fft.rfftfreq(FFT_SIZE, 1 / RATE_HZ)
    filters = [np.interp(bins_hz, edges, [0, 1, 0]) for edges in sliding_window_view(edges_hz, 3)]
    return np.array(filters, np.float32).T


_FILTERBANK = _build_filterbank()


def compute_band_power(samples: np.ndarray) -> np.ndarray:
    """Return [frames, bands] for float32 `samples` at RATE_HZ."""
    frames = sliding_window_view(samples, FFT_SIZE)[::FRAME_HOP] * _HANN
    spectra = np.fft.rfft(frames, norm="forward")  # Without `norm`, NumPy uses double precision.
    return (spectra.real**2 + spectra.imag**2) @ _FILTERBANK


def compute_features(window: np.ndarray) -> np.ndarray:
    """Return [FRAME_COUNT, BAND_COUNT, CHANNEL_COUNT] for WINDOW_SAMPLES samples.

    Channel 0 is the log power above each band's median, which removes stationary background.
    Channel 1 is the log power above the window's mean, which keeps the spectral shape.
    """
    # Trailing zeros are padding after the end of the audio, and must not lower the medians.
    length = len(window) if window[-1] else len(np.trim_zeros(window, "b"))
    power = compute_band_power(window[: max(length, WINDOW_SAMPLES // 2)])
    log_power = np.log(power + (power.mean() * _RELATIVE_FLOOR + 1e-20))
    features = np.zeros((FRAME_COUNT, BAND_COUNT, CHANNEL_COUNT), np.float32)
    features[: len(power), :, 0] = log_power - np.sort(log_power, axis=0)[len(power) // 2]
    features[: len(power), :, 1] = (log_power - log_power.mean()) / 2
    return features
