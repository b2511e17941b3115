"""Acoustic indices of a minute, from one spectrum, with scikit-maad's settings."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgesound.audio.stream import NO_SAMPLES

INDEX_NAMES = "aci", "adi", "ndsi"
_FFT_SIZE, _HOP_SAMPLES = 1024, 512
_HANN = np.hanning(_FFT_SIZE + 1)[:-1].astype(np.float32)
_BAND_HZ, _ADI_BAND_COUNT = 1000, 10
_ADI_FLOOR = 10 ** (-50 / 20)  # of the largest magnitude
_ANTHROPOPHONY_BANDS, _BIOPHONY_BANDS = slice(0, 2), slice(1, 11)


class AcousticIndices:
    def __init__(self, rate_hz: int) -> None:
        self.rate_hz = rate_hz
        self._frequencies_hz = np.arange(_FFT_SIZE // 2) * rate_hz / _FFT_SIZE
        edges = np.arange(_ADI_BAND_COUNT + 1) * _BAND_HZ
        self._edges = np.abs(self._frequencies_hz - edges[:, None]).argmin(axis=1)
        self._remainder = NO_SAMPLES
        self._last_spectrum = np.zeros((0, _FFT_SIZE // 2), np.float32)
        self._change_sum, self._magnitude_sum, self._power = np.zeros((3, _FFT_SIZE // 2))
        self._max_magnitude = 0.0
        self._adi_spectra: list[np.ndarray] = []  # ADI's floor is not known until the end

    def push_samples(self, samples: np.ndarray) -> None:
        self._remainder = np.concatenate([self._remainder, samples])
        if len(self._remainder) < _FFT_SIZE:
            return
        frames = sliding_window_view(self._remainder, _FFT_SIZE)[::_HOP_SAMPLES]
        self._remainder = self._remainder[len(frames) * _HOP_SAMPLES :].copy()
        frames = (frames - frames.mean(axis=1, keepdims=True)) * _HANN
        magnitudes = np.abs(np.fft.rfft(frames, norm="forward")[:, :-1])
        self._change_sum += np.abs(
            np.diff(np.concatenate([self._last_spectrum, magnitudes]), axis=0)
        ).sum(axis=0)
        self._magnitude_sum += magnitudes.sum(axis=0)
        self._power += np.einsum("tf,tf->f", magnitudes, magnitudes)
        self._max_magnitude = max(self._max_magnitude, float(magnitudes.max()))
        self._last_spectrum = magnitudes[-1:].copy()
        self._adi_spectra.append(magnitudes[:, : self._edges[-1] + 1].copy())

    def compute_values(self) -> dict[str, float]:
        """Return {} for digital silence, where the indices are undefined."""
        if not self._power.all():
            return {}
        floor = self._max_magnitude * _ADI_FLOOR
        counts = np.sum([(spectra >= floor).sum(axis=0) for spectra in self._adi_spectra], 0)
        pairs = zip(self._edges[:-1], self._edges[1:] + 1, strict=True)
        occupancy = np.array([counts[low:high].mean() for low, high in pairs])
        fractions = occupancy[occupancy > 0] / occupancy.sum()
        bands = (self._frequencies_hz // _BAND_HZ).astype(int)
        power = np.bincount(bands, self._power) / np.maximum(1, np.bincount(bands))
        biophony, anthropophony = power[_BIOPHONY_BANDS].sum(), power[_ANTHROPOPHONY_BANDS].sum()
        aci, adi = (
            (self._change_sum / self._magnitude_sum).sum(),
            -(fractions * np.log(fractions)).sum(),
        )
        values = aci, adi + 0, (biophony - anthropophony) / (biophony + anthropophony)
        return {
            name: round(float(value), 4) for name, value in zip(INDEX_NAMES, values, strict=True)
        }
