"""Mixing, resampling and framing of audio that arrives in blocks."""

from collections.abc import Iterator

import numpy as np
import soxr

from edgesound.common.errors import AudioError
from edgesound.config.sample_rates import MAX_RATE_HZ, MIN_RATE_HZ

NO_SAMPLES = np.zeros(0, np.float32)


def validate_sample_rate(rate_hz: float) -> None:
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise AudioError(
            f"A sample rate of {rate_hz} Hz is outside {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz."
        )


def mix_to_mono(frames: np.ndarray) -> np.ndarray:
    """Return the mean of the channels of float32 [samples] or [samples, channels]."""
    if frames.ndim == 1:
        return frames
    # Column by column, because NumPy's mean over a short last axis is ten times slower.
    mono = frames[:, 0]
    for channel in frames.T[1:]:
        mono = mono + channel
    return mono / np.float32(frames.shape[1])


def split_blocks(samples: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Yield views of at most `size` samples, to bound the memory that processing needs."""
    return (samples[start : start + size] for start in range(0, len(samples), size))


class Resampler:
    def __init__(self, from_hz: float, to_hz: int) -> None:
        self._stream = None if from_hz == to_hz else soxr.ResampleStream(from_hz, to_hz, 1)

    def push_samples(self, samples: np.ndarray, *, last: bool = False) -> np.ndarray:
        if self._stream is None:
            return samples
        return self._stream.resample_chunk(np.ascontiguousarray(samples), last=last)


class Framer:
    """Splits a stream of rows into frames of `length`, one every `hop` (to the nearest row)."""

    def __init__(self, length: int, hop: float) -> None:
        self._length = length
        self._hop = hop
        self._origin = 0.0
        self._frame_count = 0  # frames since the origin
        self._buffer = NO_SAMPLES
        self.row_count = 0  # rows pushed
        self.last_frame_end = 0  # index after the last frame's final row

    @property
    def next_start(self) -> int:
        return int(self._origin + self._frame_count * self._hop + 0.5)

    def set_hop(self, hop: float) -> None:
        """Change the hop between the next frame and those after it."""
        if hop != self._hop:
            self._origin += self._frame_count * self._hop
            self._frame_count, self._hop = 0, hop

    def push_rows(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        self._buffer = np.concatenate([self._buffer, rows]) if len(self._buffer) else rows
        self.row_count += len(rows)
        while (start := self.next_start) + self._length <= self.row_count:
            self._frame_count += 1
            self.last_frame_end = start + self._length
            yield start, self._get_rows_from(start)[: self._length]
        self._buffer = self.get_remainder()

    def skip_frame(self) -> None:
        """Advance past the next frame without yielding it."""
        self._frame_count += 1

    def get_remainder(self) -> np.ndarray:
        """Return the buffered rows of the next, incomplete frame."""
        return self._get_rows_from(self.next_start)

    def _get_rows_from(self, start: int) -> np.ndarray:
        return self._buffer[start - (self.row_count - len(self._buffer)) :]
