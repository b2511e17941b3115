"""Locates an impulsive sound within a classifier's window, which is much longer than it."""

from collections import deque

import numpy as np

from edgesound.audio.ring_buffer import AudioSegment

_HISTORY_S = 16  # a window, plus the time for which `unless` can hold it back
_FRAME_S = 0.02
_BAND_HZ = (100, 1500)  # Distance removes a shot's higher frequencies; wind is below.
_BEFORE_FRAMES = 15
_AFTER_FRAMES = 5


def find_onset_s(samples: np.ndarray, rate_hz: int) -> float:
    """Return the time of the largest rise in the band's amplitude, or 0 for too few samples."""
    frame_size = round(_FRAME_S * rate_hz)
    frame_count = len(samples) // frame_size
    if frame_count < _BEFORE_FRAMES:
        return 0.0
    frames = samples[: frame_count * frame_size].reshape(frame_count, frame_size)
    low_bin, high_bin = (round(frequency_hz * _FRAME_S) for frequency_hz in _BAND_HZ)
    spectra = np.abs(np.fft.rfft(frames * np.hanning(frame_size))[:, low_bin : high_bin + 1])
    # Whitening keeps a steady hum or an insect from dominating the band.
    background = np.sort(spectra, axis=0)[frame_count // 2] + 1e-9
    amplitudes = np.concatenate(
        [np.ones(_BEFORE_FRAMES), (spectra / background).mean(axis=1), np.ones(_AFTER_FRAMES)]
    )
    sums = np.concatenate([[0], np.cumsum(amplitudes)])
    indices = np.arange(frame_count) + _BEFORE_FRAMES
    after = (sums[indices + _AFTER_FRAMES] - sums[indices]) / _AFTER_FRAMES
    before = (sums[indices] - sums[indices - _BEFORE_FRAMES]) / _BEFORE_FRAMES
    return int((after - before).argmax()) * frame_size / rate_hz


class OnsetLocator:
    """Keeps the last seconds of one contiguous segment, and analyses them only on demand."""

    def __init__(self) -> None:
        self._seconds: deque[AudioSegment] = deque(maxlen=_HISTORY_S)

    def append_second(self, second: AudioSegment) -> None:
        self._seconds.append(second)

    def clear_history(self) -> None:
        self._seconds.clear()

    def locate_onset(self, from_s: float, to_s: float) -> float:
        seconds = [s for s in self._seconds if s.end_s > from_s and s.start_s < to_s]
        if not seconds:
            return from_s
        samples = np.concatenate([second.samples for second in seconds])
        span = AudioSegment(seconds[0].start_s, samples, seconds[0].rate_hz).slice_time(
            from_s, to_s
        )
        return span.start_s + find_onset_s(span.samples, span.rate_hz)
