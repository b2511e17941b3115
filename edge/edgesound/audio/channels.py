"""Mixes a file's channels to mono, without letting them cancel."""

import math

import numpy as np

from edgesound.audio.stream import mix_to_mono

_MAX_CANCELLING_CORRELATION = -0.5  # At this value, the mean of two equal channels loses 6 dB.
_STRIDE = 61  # A sample of the frames estimates the correlation well enough.
_MIN_FRAMES = 64 * _STRIDE  # In a shorter block, a correlation may be chance.
_FADE_FRAMES = 1024


def _choose_polarities(frames: np.ndarray) -> np.ndarray:
    """Return -1 for each channel that cancels the sum of those before it, and 1 for the others."""
    # First differences, because wind and rumble would otherwise outweigh a bird.
    slopes = [channel[1::_STRIDE] - channel[:-1:_STRIDE] for channel in frames.T]
    polarities = np.ones(len(slopes), np.float32)
    total = slopes[0]
    for index, slope in enumerate(slopes[1:], start=1):
        product = float(total @ slope)
        if product < 0 and product < _MAX_CANCELLING_CORRELATION * math.sqrt(
            float(total @ total) * float(slope @ slope)
        ):
            polarities[index] = -1
        total = total + polarities[index] * slope
    return polarities


class ChannelMixer:
    """The mean of the channels. A block's result depends only on it and on the previous block."""

    def __init__(self) -> None:
        self._polarities: np.ndarray | None = None

    def mix_frames(self, frames: np.ndarray) -> np.ndarray:
        if frames.shape[1] == 1:
            return frames[:, 0]
        previous = self._polarities
        with np.errstate(all="ignore"):  # A float file may hold infinities.
            if self._polarities is None or len(frames) >= _MIN_FRAMES:
                self._polarities = _choose_polarities(frames)
            mono = _mix_with_polarities(frames, self._polarities)
            if previous is not None and (previous != self._polarities).any():
                # An abrupt change would be a click.
                before = _mix_with_polarities(frames[:_FADE_FRAMES], previous)
                weights = np.linspace(1, 0, len(before), dtype=np.float32)
                mono[: len(before)] += weights * (before - mono[: len(before)])
        return mono


def _mix_with_polarities(frames: np.ndarray, polarities: np.ndarray) -> np.ndarray:
    if polarities.min() > 0:
        return mix_to_mono(frames)
    mono: np.ndarray = frames @ (polarities / len(polarities))
    return mono
