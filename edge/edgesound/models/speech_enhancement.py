"""Spectrograms in which faint speech stands out, whatever else the audio contains.

Every gain follows the local noise floor, so a loud sound cannot mask speech at another time or in
another frequency band.
"""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from edgesound.audio.stream import split_blocks
from edgesound.models import silero

FRAMES_PER_BLOCK = 8  # the noise floor's time resolution, 64 ms
_FLOOR_WINDOW_BLOCKS = 21
_FLOOR_PERCENTILES = (15, 30)  # the values that `floor_percentile` can have
_SORT_BATCH_BLOCKS = 32  # limits the size of temporary arrays
_FREQUENCIES_HZ = np.linspace(0, silero.RATE_HZ / 2, silero.BIN_COUNT, dtype=np.float32)
_SPEECH_BINS = slice(4, 64)  # 250 Hz to 4 kHz
_PINK_SPECTRUM = 1 / np.sqrt(1 + (_FREQUENCIES_HZ / 500) ** 2)
_HIGH_PASS_TRANSITION_HZ = (75, 125)
_RUMBLE_RATE_HZ = 500
_MAX_BAND_RATIO = 30  # of a bin's noise floor to pink noise at the speech band's level
_MIN_SUPPRESSION_GAIN = 0.3  # Deeper suppression leaves tonal artefacts that resemble speech.
_SMOOTHING_FRAMES = 9
_LIMITER_HOLD_FRAMES = 15
_MIN_POWER = 1e-18
_LEVEL_DROP_RATIO, _LEVEL_DROP_BLOCKS = 16, 2
# Parseval's theorem for a one-sided spectrum under a Hann window.
_POWER_SCALE = 1 / (silero.FRAME_LENGTH**2 * 3 / 16)


def _get_centered_windows(values: np.ndarray, length: int) -> np.ndarray:
    padding = [(length // 2, length // 2)] + [(0, 0)] * (values.ndim - 1)
    return sliding_window_view(np.pad(values, padding, "reflect"), length, axis=0)


def remove_rumble(audio: np.ndarray) -> np.ndarray:
    """A high-pass filter. Rumble would otherwise leak through the short frames into every bin.

    The length of `audio` must be a multiple of 32.
    """
    # The rumble is isolated at a low sample rate, where an FFT is cheap, and then subtracted.
    low_band = soxr.resample(audio, silero.RATE_HZ, _RUMBLE_RATE_HZ)
    frequencies_hz = np.fft.rfftfreq(len(low_band), 1 / _RUMBLE_RATE_HZ)
    ramp = np.interp(frequencies_hz, _HIGH_PASS_TRANSITION_HZ, (0, np.pi / 2))
    rumble = np.fft.irfft(np.fft.rfft(low_band) * np.cos(ramp) ** 2, len(low_band))
    filtered: np.ndarray = audio - soxr.resample(
        rumble.astype(np.float32), _RUMBLE_RATE_HZ, silero.RATE_HZ
    )
    return filtered


def lower_pitch(magnitudes: np.ndarray, ratio: float) -> np.ndarray:
    """Divide every frequency by `ratio`, by linear interpolation between bins."""
    bins = np.arange(silero.BIN_COUNT, dtype=np.float32)
    positions = np.minimum(bins * ratio, bins[-1])
    lowered: np.ndarray = magnitudes @ np.maximum(1 - np.abs(bins[:, None] - positions), 0)
    return lowered


class SpeechEnhancer:
    def __init__(self, magnitudes: np.ndarray) -> None:
        """`magnitudes` is (frame, bin), with a multiple of FRAMES_PER_BLOCK frames."""
        shape = (-1, FRAMES_PER_BLOCK, silero.BIN_COUNT)
        power = np.square(magnitudes)
        self._magnitudes = magnitudes.reshape(shape)
        smoothed = np.einsum("tfw->tf", _get_centered_windows(power, _SMOOTHING_FRAMES))
        smoothed /= _SMOOTHING_FRAMES
        smoothed += _MIN_POWER
        self._smoothed_power = smoothed.reshape(shape)
        # A running percentile keeps a step in level sharp, where an average would spread it.
        block_power = power.reshape(shape).mean(axis=1) + _MIN_POWER
        windows = _get_centered_windows(block_power, _FLOOR_WINDOW_BLOCKS)
        ranks = [_FLOOR_WINDOW_BLOCKS * percentile // 100 for percentile in _FLOOR_PERCENTILES]
        batches = split_blocks(windows, _SORT_BATCH_BLOCKS)
        self._floors = np.concatenate([np.sort(batch.copy())[..., ranks] for batch in batches])

    def _get_noise_floor(self, percentile: int) -> np.ndarray:
        return self._floors[:, None, :, _FLOOR_PERCENTILES.index(percentile)].copy()

    def enhance_magnitudes(
        self,
        floor_percentile: int,
        oversubtraction: float,
        floor_rms: float,
        max_power_ratio: float,
    ) -> np.ndarray:
        """Subtract the noise floor, and scale so that the floor's level would be `floor_rms`.

        Sound that exceeds the floor's power by more than `max_power_ratio` is limited to that.
        """
        floor = self._get_noise_floor(floor_percentile)
        whitened = floor / _PINK_SPECTRUM
        ceiling = _MAX_BAND_RATIO * np.median(whitened[..., _SPEECH_BINS], axis=2, keepdims=True)
        band_gain = np.minimum(1, ceiling / whitened)
        # One array is updated in place, because a clip's check sets the daemon's peak memory.
        gain = oversubtraction * floor / self._smoothed_power
        np.maximum(np.subtract(1, gain, out=gain), _MIN_SUPPRESSION_GAIN, out=gain)
        gain *= np.sqrt(band_gain)
        gain *= self._magnitudes
        enhanced: np.ndarray = gain.reshape(-1, silero.BIN_COUNT)
        # Morphological closing: the limiter holds between pitch pulses, but an impulse stays short.
        envelope = np.einsum("tf,tf->t", enhanced, enhanced)
        for reduce in (np.max, np.min):
            envelope = reduce(_get_centered_windows(envelope, _LIMITER_HOLD_FRAMES), axis=1)
        floor_power = np.repeat((floor * band_gain).sum(axis=2), FRAMES_PER_BLOCK)
        reference_power = np.maximum(floor_power, envelope / max_power_ratio) * _POWER_SCALE
        enhanced *= (floor_rms / np.sqrt(reference_power))[:, None]
        return enhanced

    def find_level_drops(self, floor_percentile: int) -> np.ndarray:
        """For each chunk, whether a loud sound has just ended."""
        power = self._get_noise_floor(floor_percentile)[:, 0, _SPEECH_BINS].sum(axis=1)
        earlier_power = np.pad(power, (_LEVEL_DROP_BLOCKS, 0), "edge")[: len(power)]
        is_drop = earlier_power > _LEVEL_DROP_RATIO * power
        return np.repeat(is_drop, FRAMES_PER_BLOCK // silero.FRAMES_PER_CHUNK)
