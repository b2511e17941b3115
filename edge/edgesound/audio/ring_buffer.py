"""A ring buffer of recent audio, from which clips are extracted."""

from collections import deque
from dataclasses import dataclass

import numpy as np

_FULL_SCALE = 1 << 23


@dataclass(frozen=True)
class AudioSegment:
    start_s: float
    samples: np.ndarray
    rate_hz: int

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.samples) / self.rate_hz

    def slice_time(self, from_s: float, to_s: float) -> "AudioSegment":
        first, end = (
            max(0, round((time_s - self.start_s) * self.rate_hz)) for time_s in (from_s, to_s)
        )
        return AudioSegment(
            self.start_s + first / self.rate_hz, self.samples[first:end], self.rate_hz
        )


def quantize_to_24_bits(samples: np.ndarray) -> np.ndarray:
    return np.rint(samples * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(np.int32)


class _PackedSegment:
    """Samples at 24 bits. The low bytes are not stored if all are zero, as with 16-bit input."""

    def __init__(self, segment: AudioSegment, run_index: int) -> None:
        self.start_s, self.end_s, self.rate_hz = segment.start_s, segment.end_s, segment.rate_hz
        self.run_index = run_index
        quantized = quantize_to_24_bits(segment.samples)
        self.high_words, low_bytes = (quantized >> 8).astype(np.int16), quantized.astype(np.uint8)
        self._low_bytes = low_bytes if low_bytes.any() else 0

    def unpack_samples(self, destination: np.ndarray) -> None:
        destination[:] = (self.high_words * np.float32(256) + self._low_bytes) / _FULL_SCALE


class AudioRingBuffer:
    def __init__(self, length_s: float) -> None:
        self._length_s = length_s
        self._segments: deque[_PackedSegment] = deque()
        self._run_index = 0

    def append_segment(self, segment: AudioSegment) -> None:
        self._segments.append(_PackedSegment(segment, self._run_index))
        while self._segments[0].end_s < segment.end_s - self._length_s:
            self._segments.popleft()

    def mark_discontinuity(self) -> None:
        """Record that the next segment is not contiguous with the last one."""
        self._run_index += 1

    def read_segment(self, from_s: float, to_s: float, around_s: float) -> AudioSegment | None:
        """Return the buffered part of a span, from the first contiguous run past `around_s`."""
        overlapping = [
            segment
            for segment in self._segments
            if segment.end_s > from_s and segment.start_s < to_s
        ]
        run_index = next(
            (segment.run_index for segment in overlapping if segment.end_s > around_s + 1e-6), None
        )
        segments = [segment for segment in overlapping if segment.run_index == run_index]
        if not segments:
            return None
        ends = np.cumsum([len(segment.high_words) for segment in segments])
        samples = np.empty(ends[-1], np.float32)
        for segment, destination in zip(segments, np.split(samples, ends[:-1]), strict=True):
            segment.unpack_samples(destination)
        return AudioSegment(segments[0].start_s, samples, segments[0].rate_hz).slice_time(
            from_s, to_s
        )
