"""A-weighted sound levels, with IEC 61672-1's weighting and its fast time constant."""

import math
from collections import deque
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgesound.protocol.events import Levels

SLOT_S = 0.1  # how often the fast level is read
_FAST_S = 0.125
_BINS_PER_SLOT = 20
_PART_COUNT = 4  # NumPy transforms several rows with SIMD, at twice the speed of one long row.
_FILTER_MEMORY_S = 0.12  # of the filter: its slowest pole has fallen by 100 dB
_HISTORY_S = 15
_MIN_POWER = 1e-12


@dataclass(frozen=True)
class LevelScale:
    """A sine wave at full scale is 0 dBFS, as in AES17 and on microphones' data sheets."""

    offset_db: float | None = None  # the sound pressure level of 0 dBFS, if calibrated

    @property
    def unit(self) -> Literal["dBFS", "dB SPL"]:
        return "dBFS" if self.offset_db is None else "dB SPL"

    def convert_to_db(self, power: float) -> float:
        return round(10 * math.log10(max(2 * power, _MIN_POWER)) + (self.offset_db or 0), 1)

    def convert_to_power(self, db: float) -> float:
        return 10 ** ((db - (self.offset_db or 0)) / 10) / 2


@dataclass(frozen=True)
class SoundExposure:
    """A-weighted energy over a time interval. Adding two combines their intervals."""

    duration_s: float = 0
    energy: float = 0
    max_power: float = 0  # with the fast time weighting

    def __add__(self, other: "SoundExposure") -> "SoundExposure":
        return SoundExposure(
            self.duration_s + other.duration_s,
            self.energy + other.energy,
            max(self.max_power, other.max_power),
        )

    def compute_levels(self, scale: LevelScale) -> Levels | None:
        if not self.duration_s:
            return None
        return Levels.model_construct(
            unit=scale.unit,
            leq_db=scale.convert_to_db(self.energy / self.duration_s),
            lmax_db=scale.convert_to_db(self.max_power),
        )


@dataclass(frozen=True)
class LevelSeries:
    """About a second of A-weighted power, in slots of about SLOT_S."""

    start_s: float
    slot_s: float
    mean_power: np.ndarray
    max_power: np.ndarray  # of the fast level
    fast_power: np.ndarray  # at each slot's end

    def get_exposure(self, from_s: float, to_s: float) -> SoundExposure:
        """Sum the slots whose centres are between `from_s` and `to_s`."""
        first, end = (
            math.ceil(
                min(len(self.mean_power), max(0, (time_s - self.start_s) / self.slot_s - 0.5))
            )
            for time_s in (from_s, to_s)
        )
        if first >= end:
            return SoundExposure()
        energy = float(self.mean_power[first:end].sum()) * self.slot_s
        return SoundExposure(
            (end - first) * self.slot_s, energy, float(self.max_power[first:end].max())
        )


@lru_cache(4)
def _design_a_weighting(rate_hz: int) -> tuple[int, np.ndarray]:
    """Return a fast FFT size for one part plus the filter's memory, and the response."""
    sizes = (2**a * 3**b * 5**c for a in range(2, 22) for b in range(4) for c in range(4))
    size = min(size for size in sizes if size >= rate_hz * (1 / _PART_COUNT + _FILTER_MEMORY_S))

    def compute_analog_response(frequency_hz: np.ndarray) -> np.ndarray:
        s = 1j * frequency_hz
        return s**4 / ((s + 20.599) ** 2 * (s + 107.65) * (s + 737.86) * (s + 12_194.2) ** 2)

    response = compute_analog_response(np.fft.rfftfreq(size, 1 / rate_hz)) / abs(
        compute_analog_response(np.array(1000.0))
    )
    return size, response.astype(np.complex64)


class LevelMeter:
    def __init__(self) -> None:
        self._recent: deque[LevelSeries] = deque(maxlen=_HISTORY_S)
        self._history: np.ndarray | None = None
        self._fast_power: float | None = None

    def reset_filter(self) -> None:
        self._history = self._fast_power = None

    def push_samples(self, start_s: float, samples: np.ndarray, rate_hz: int) -> LevelSeries:
        """Measure up to one second of `samples`, contiguous with the previous call's."""
        weighted = self._apply_weighting(samples, rate_hz)
        slot_count = max(1, round(len(samples) / rate_hz / SLOT_S))
        bin_count = slot_count * min(_BINS_PER_SLOT, len(samples) // slot_count)
        edges = np.arange(bin_count + 1) * len(samples) // bin_count
        power = np.add.reduceat(weighted * weighted, edges[:-1]) / np.diff(edges)
        # The exponential average, in closed form.
        retention = math.exp(-len(samples) / bin_count / rate_hz / _FAST_S)
        decay = retention ** np.arange(1, bin_count + 1)
        initial_power = (
            power[: bin_count // slot_count].mean()
            if self._fast_power is None
            else self._fast_power
        )
        fast_power = ((initial_power + (1 - retention) * np.cumsum(power / decay)) * decay).reshape(
            slot_count, -1
        )
        self._fast_power = float(fast_power[-1, -1])
        slot_s = len(samples) / rate_hz / slot_count
        means = power.reshape(slot_count, -1).mean(axis=1)
        self._recent.append(
            LevelSeries(start_s, slot_s, means, fast_power.max(axis=1), fast_power[:, -1])
        )
        return self._recent[-1]

    def _apply_weighting(self, samples: np.ndarray, rate_hz: int) -> np.ndarray:
        """Filter by overlap-save."""
        size, response = _design_a_weighting(rate_hz)
        part_size = math.ceil(rate_hz / _PART_COUNT)
        overlap = size - part_size
        if self._history is None:
            # Odd reflection avoids a step at the start, which would measure as a click.
            self._history = np.pad(samples, (overlap, 0), "reflect", reflect_type="odd")[:overlap]
        end_padding = np.zeros(-len(samples) % part_size, samples.dtype)
        padded = np.concatenate([self._history, samples, end_padding])
        self._history = padded[len(samples) :][:overlap].copy()
        parts = sliding_window_view(padded, size)[::part_size]
        spectra = np.fft.rfft(parts, norm="ortho")  # A norm keeps it in float32.
        spectra *= response
        return np.fft.irfft(spectra, size, norm="ortho")[:, overlap:].ravel()[: len(samples)]

    def get_exposure(self, from_s: float, to_s: float) -> SoundExposure:
        overlapping = (s for s in self._recent if from_s - 1 < s.start_s < to_s)
        return sum((series.get_exposure(from_s, to_s) for series in overlapping), SoundExposure())
