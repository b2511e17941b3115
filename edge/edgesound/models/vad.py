"""Voice activity detection: Silero's network on enhanced spectrograms, with a fitted readout.

Silero's own output mistakes insects and livestock for faint speech. A logistic regression on its
LSTM states, fitted by convert/recipes/voice_readout.py, separates them better.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from edgesound.common.memory import trim_heap
from edgesound.models import silero
from edgesound.models.base import sigmoid
from edgesound.models.silero import RATE_HZ
from edgesound.models.speech_enhancement import SpeechEnhancer, lower_pitch, remove_rumble

READOUT_PATH = Path(__file__).with_name("voice_readout.npz")
CHUNK_SAMPLES = silero.FRAMES_PER_CHUNK * silero.FRAME_HOP
LEAD_CHUNKS = 4  # of mirrored audio, in the first window
_SETTLING_CHUNKS = 12  # The LSTM's first outputs are unreliable.
_START_PADDING = (_SETTLING_CHUNKS + LEAD_CHUNKS) * CHUNK_SAMPLES
_END_PADDING = 4 * CHUNK_SAMPLES
_LENGTH_MULTIPLE = 8 * CHUNK_SAMPLES  # whole chunks and whole noise floor blocks
_MIN_LENGTH = 48 * CHUNK_SAMPLES  # enough for _SMOOTHING_WINDOWS windows
_PITCH_RATIO = 1.25  # brings a child's voice into an adult's range
_WINDOW_CHUNKS, _HOP_CHUNKS = 16, 4
_SMOOTHING_WINDOWS = 5
_PROBABILITY_SCALE = 3  # reduces the regularisation of the network's own output
SCREENING_THRESHOLD = 0.15  # Most clips score lower on the first variant, and need no other.


def _create_enhancer(samples: np.ndarray, rate_hz: int) -> SpeechEnhancer:
    audio = soxr.resample(samples, rate_hz, RATE_HZ).astype(np.float32, copy=False)
    length = max(_MIN_LENGTH, _START_PADDING + len(audio) + _END_PADDING)
    end_padding = length + -length % _LENGTH_MULTIPLE - _START_PADDING - len(audio)
    audio = remove_rumble(np.pad(audio - audio.mean(), (_START_PADDING, end_padding), "reflect"))
    audio = np.pad(audio, (silero.FRAME_LENGTH - silero.FRAME_HOP) // 2, "reflect")
    frames = sliding_window_view(audio, silero.FRAME_LENGTH)[:: silero.FRAME_HOP]
    magnitudes = silero.compute_magnitudes(frames)
    del audio, frames
    return SpeechEnhancer(magnitudes)


def average_windows(chunk_values: np.ndarray) -> np.ndarray:
    """The mean of `chunk_values` (chunk, ...) over each 0.5 s window."""
    return sliding_window_view(chunk_values, _WINDOW_CHUNKS, axis=0)[::_HOP_CHUNKS].mean(axis=-1)


def extract_features(
    network: silero.SileroNetwork, samples: np.ndarray, rate_hz: int
) -> Iterator[np.ndarray]:
    """Yield (window, feature) for one variant of the spectrogram, and then for all three."""
    enhancer = _create_enhancer(samples, rate_hz)
    resets = enhancer.find_level_drops(floor_percentile=30)

    def compute_features(*variants: np.ndarray) -> np.ndarray:
        gate_inputs = np.stack([network.encode_chunks(variant) for variant in variants], axis=1)
        states = network.decode_sequences(gate_inputs, resets)[_SETTLING_CHUNKS:]
        probabilities = _PROBABILITY_SCALE * network.compute_probabilities(states)
        return average_windows(np.hstack([states.reshape(len(states), -1), probabilities]))

    low_floor = enhancer.enhance_magnitudes(
        floor_percentile=15, oversubtraction=2.2, floor_rms=0.3, max_power_ratio=30
    )
    # Half a chunk later and quieter, so that this variant's errors are more independent.
    screening = compute_features(0.4 * np.roll(lower_pitch(low_floor, _PITCH_RATIO), 2, axis=0))
    yield screening
    high_floor = enhancer.enhance_magnitudes(
        floor_percentile=30, oversubtraction=1.5, floor_rms=0.2, max_power_ratio=10
    )
    del enhancer
    high_floor = lower_pitch(high_floor, _PITCH_RATIO)
    yield np.hstack([screening, compute_features(low_floor, high_floor)])


def apply_readout(features: np.ndarray, coefficients: np.ndarray) -> float:
    """The highest mean probability over about a second. The last coefficient is the intercept."""
    probabilities = sigmoid(features @ coefficients[:-1] + coefficients[-1])
    return float(sliding_window_view(probabilities, _SMOOTHING_WINDOWS).mean(axis=1).max())


class VoiceDetector:
    def __init__(self) -> None:
        self._network = silero.SileroNetwork()
        with np.load(READOUT_PATH) as readout:
            self._screening, self._final = readout["screening"], readout["final"]
            self.threshold = float(readout["threshold"])

    def compute_score(self, samples: np.ndarray, rate_hz: int) -> float:
        """A score from 0 to 1. `samples` contain speech if it reaches `threshold`."""
        stages = extract_features(self._network, samples, rate_hz)
        score = apply_readout(next(stages), self._screening)
        if not score < SCREENING_THRESHOLD:
            score = apply_readout(next(stages), self._final)
        del stages
        trim_heap()  # The C library would keep the spectrograms' memory until the process ends.
        return score
