"""Training examples for the gunshot network: shots and confusable sounds in forest ambience."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, signal

from edgesound.models.gunshot_features import (
    FRAME_HOP,
    RATE_HZ,
    WINDOW_SAMPLES,
    compute_band_power,
    compute_features,
)
from edgesound_convert.labelled.recordings import Annotation, Recording
from edgesound_convert.train import augment
from edgesound_convert.train.augment import Random
from edgesound_convert.train.corpus import Corpus
from edgesound_convert.train.prefetch import Batch
from edgesound_convert.train.propagation import DistanceSimulator

LABEL = "gunshot"
SHOT_DURATION_S = 0.5
_POSITIVE_FRACTION = 0.3
_ONSET_RANGE_S = 0.0, 2.5  # in a window; wider than the hop, so some window has each shot
_ONSET_FRAMES, _ONSET_BANDS = 8, slice(2, 24)  # 0.19 s, and 130 to 1,900 Hz
_MIN_LEAD_IN_S = 1.2  # audio before a shot is used as ambience if it is this long
# The loudest 0.2 s over the added ambience, from 150 to 1,500 Hz. Only negatives are made barely
# audible: a forest has many faint thuds an hour, and none can be told from a shot.
_POSITIVE_SNR_DB, _NEGATIVE_SNR_DB = (11, 38), (0, 35)
_FILE_START_FRACTION = 0.12
_SHOT_BAND = signal.butter(2, (150, 1_500), "bandpass", fs=RATE_HZ, output="sos")
_PEAK_SAMPLES = RATE_HZ // 5
_MAX_STRETCH = 1.3


def locate_onset_s(samples: np.ndarray) -> float:
    """Return the time of the largest rise in low-frequency power, for samples at RATE_HZ."""
    power = compute_band_power(np.pad(samples, (0, max(0, RATE_HZ - len(samples)))))
    power = power[:, _ONSET_BANDS]
    envelope = (power / (np.median(power, axis=0) + power.mean() * 1e-2 + 1e-20)).mean(axis=1)
    padding = np.full(_ONSET_FRAMES, np.median(envelope))
    sums = np.convolve(np.r_[padding, envelope, padding], np.ones(_ONSET_FRAMES), "valid")
    return int((sums[_ONSET_FRAMES:] - sums[:-_ONSET_FRAMES]).argmax()) * FRAME_HOP / RATE_HZ


def annotate_untimed_shots(corpus: Corpus, recordings: Sequence[Recording]) -> None:
    """Time each clip's shot, so that crops without it are negatives.

    The loudest impulse of a rejected alert's clip is timed too, so that crops include it.
    """
    for recording in recordings:
        is_rejected = recording.label_scope == {LABEL} and not recording.annotations
        if is_rejected or Annotation(LABEL) in recording.annotations:
            onset_s = locate_onset_s(corpus.get_samples(recording))
            label = "rejected impulse" if is_rejected else LABEL
            recording.annotations.discard(Annotation(LABEL))
            recording.annotations.add(Annotation(label, onset_s, onset_s + SHOT_DURATION_S))


@dataclass(frozen=True)
class _Clip:
    samples: np.ndarray
    onset: int  # sample index of the shot, or of a negative's sharpest rise


def _build_clip(samples: np.ndarray, onset_s: float | None = None) -> _Clip:
    samples = samples - samples.mean()
    return _Clip(
        samples, round((locate_onset_s(samples) if onset_s is None else onset_s) * RATE_HZ)
    )


def _choose_item(rng: Random, items: Sequence[_Clip]) -> _Clip:
    return items[int(rng.integers(len(items)))]


class _BalancedClips:
    """Draws a group with a probability proportional to the square root of its size."""

    def __init__(self, groups: dict[str, list[_Clip]]) -> None:
        self._groups = list(groups.values())
        weights = np.sqrt([len(group) for group in self._groups])
        self._probabilities = weights / weights.sum()

    def draw_clip(self, rng: Random) -> _Clip:
        return _choose_item(rng, self._groups[rng.choice(len(self._groups), p=self._probabilities)])


class GunshotExampleGenerator:
    """Positives and negatives get the same ambience, filters and padding."""

    def __init__(self, corpus: Corpus, recordings: Sequence[Recording]) -> None:
        shots: dict[str, list[_Clip]] = defaultdict(list)
        negatives: dict[str, list[_Clip]] = defaultdict(list)
        self._ambience: list[_Clip] = []
        for recording in recordings:
            samples = corpus.get_samples(recording)
            group = ";".join(sorted(recording.labels))
            if LABEL in recording.labels:
                clips = list(_split_shots(recording, samples))
                shots[group] += clips
                self._ambience += _extract_lead_in(clips[0])
            elif recording.get_truth([LABEL])[0] == 0:
                # Chunks bound the memory of onset detection, and give long files more weight.
                chunks = np.array_split(samples, 1 + len(samples) // (15 * RATE_HZ))
                clips = [_build_clip(chunk) for chunk in chunks]
                negatives[group] += clips
                if recording.is_ambience and len(samples) >= WINDOW_SAMPLES * 0.9:
                    self._ambience += clips
        self._shots, self._negatives = _BalancedClips(shots), _BalancedClips(negatives)
        self._noise_source = augment.NoiseSource(corpus, [], [])
        self._distance = DistanceSimulator(WINDOW_SAMPLES, RATE_HZ)

    def generate_window(self, rng: Random, *, is_positive: bool) -> np.ndarray:
        if rng.random() < _FILE_START_FRACTION:
            clip = (self._shots if is_positive else self._negatives).draw_clip(rng)
            return _crop_as_short_file(rng, clip)
        if is_positive:
            samples = _crop_clip(rng, self._shots.draw_clip(rng), rng.uniform(*_ONSET_RANGE_S))
            if rng.random() < 0.2:
                samples = self._distance.apply_distance(rng, samples)
        else:
            samples = self._draw_negative(rng)
        if rng.random() < 0.75:
            snr_range_db = _POSITIVE_SNR_DB if is_positive else _NEGATIVE_SNR_DB
            samples = _add_at_peak_snr(
                samples, self._draw_ambience(rng), rng.uniform(*snr_range_db)
            )
        if rng.random() < 0.15:
            samples = _add_at_peak_snr(samples, _synthesize_clicks(rng), rng.uniform(0, 25))
        if rng.random() < 0.8:
            samples = _apply_equalizer(rng, samples)
        return samples.astype(np.float32)

    def _draw_ambience(self, rng: Random) -> np.ndarray:
        if not self._ambience or rng.random() < 0.1:
            return self._noise_source.draw_synthetic(rng)
        return _crop_clip(rng, _choose_item(rng, self._ambience), None)

    def _draw_negative(self, rng: Random) -> np.ndarray:
        choice = rng.random()
        if choice < 0.62:
            onset_s = rng.uniform(0, 3) if rng.random() < 0.6 else None
            samples = _crop_clip(rng, self._negatives.draw_clip(rng), onset_s)
            is_distant = rng.random() < 0.35
            return self._distance.apply_distance(rng, samples, 0.3) if is_distant else samples
        if choice < 0.66:  # A reversed shot has a shot's spectrum and background, but no attack.
            return _crop_clip(rng, self._shots.draw_clip(rng), rng.uniform(0.3, 1.5))[::-1]
        samples = self._draw_ambience(rng)
        if choice < 0.70:  # a thud that barely rises above the ambience
            return _add_at_peak_snr(_synthesize_thud(rng), samples, rng.uniform(-6, 2))
        if choice < 0.78:
            return _add_at_peak_snr(_synthesize_clicks(rng), samples, rng.uniform(0, 30))
        if choice < 0.82:
            return samples * _synthesize_gust_envelope(rng)
        if choice < 0.88:  # A splice, as at a gain change or between joined files.
            index = rng.integers(WINDOW_SAMPLES)
            other = self._draw_ambience(rng)
            gain = samples.std() / (other.std() + 1e-9) * 10 ** rng.normal(0, 0.6)
            return np.concatenate([samples[:index], other[index:] * gain])
        return samples


def _split_shots(recording: Recording, samples: np.ndarray) -> list[_Clip]:
    """Return one clip for each timed annotation, or the whole recording if there is none."""
    starts_s = sorted(a.start_s for a in recording.annotations if a.label == LABEL and a.is_timed)
    clips = []
    for start_s in starts_s:
        first = max(0, round(start_s * RATE_HZ) - WINDOW_SAMPLES)
        clips.append(_build_clip(samples[first:][: 2 * WINDOW_SAMPLES], start_s - first / RATE_HZ))
    return clips or [_build_clip(samples)]


def _extract_lead_in(shot: _Clip) -> list[_Clip]:
    """Return the audio before a shot as ambience, so that a site's sound is not only positive."""
    lead_in = shot.samples[: max(0, shot.onset - RATE_HZ // 6)]
    if len(lead_in) < _MIN_LEAD_IN_S * RATE_HZ or lead_in.std() < shot.samples.std() * 0.02:
        return []
    # A lead-in that is nearly as loud as the shot may contain an earlier one.
    peak, shot_peak = (_measure_peak_power(part) for part in (lead_in, shot.samples))
    if peak > shot_peak / 3:
        return []
    return [_Clip(np.tile(np.concatenate([lead_in, lead_in[::-1]]), 2), 0)]


def _crop_clip(rng: Random, clip: _Clip, onset_s: float | None) -> np.ndarray:
    """Return a stretched window with the onset at `onset_s`, or anywhere. The clip wraps around."""
    stretch = _MAX_STRETCH ** rng.uniform(-1, 1) if rng.random() < 0.7 else 1
    samples = np.pad(clip.samples, (0, max(0, WINDOW_SAMPLES - len(clip.samples))))
    if onset_s is None:
        start = int(rng.integers(len(samples)))
    else:
        start = clip.onset - round(onset_s * stretch * RATE_HZ)
    indices = np.arange(start, start + round(WINDOW_SAMPLES * stretch))
    return augment.resample_to_length(samples.take(indices, mode="wrap"), WINDOW_SAMPLES)


def _crop_as_short_file(rng: Random, clip: _Clip) -> np.ndarray:
    """Return the zero-padded window of a file that was trimmed to the sound."""
    onset = min(clip.onset, len(clip.samples) - 1)
    start = max(0, onset - round(rng.exponential(0.08) * RATE_HZ))
    samples = clip.samples[start:][: round(rng.uniform(0.9, 3.5) * RATE_HZ)]
    length = max(1, round(len(samples) * _MAX_STRETCH ** rng.uniform(-1, 1)))
    samples = _apply_equalizer(rng, augment.resample_to_length(samples, length))[:WINDOW_SAMPLES]
    return np.pad(samples, (0, WINDOW_SAMPLES - len(samples))).astype(np.float32)


def _compute_block_power(samples: np.ndarray) -> np.ndarray:
    filtered = signal.sosfilt(_SHOT_BAND, samples[: len(samples) // _PEAK_SAMPLES * _PEAK_SAMPLES])
    return np.square(filtered).reshape(-1, _PEAK_SAMPLES).mean(axis=1) + 1e-20


def _measure_peak_power(samples: np.ndarray) -> float:
    return float(_compute_block_power(samples).max())


def _add_at_peak_snr(samples: np.ndarray, other: np.ndarray, snr_db: float) -> np.ndarray:
    ratio = _measure_peak_power(samples) / float(_compute_block_power(other).mean())
    return samples + other * (ratio**0.5 * augment.db_to_amplitude(-snr_db))


def _apply_equalizer(rng: Random, samples: np.ndarray) -> np.ndarray:
    """Apply a smooth random response, and often the high-pass of a phone's microphone."""
    frequencies_hz = fft.rfftfreq(len(samples), 1 / RATE_HZ) + 1
    response = np.interp(frequencies_hz, np.geomspace(60, 4_000, 7), 10 ** rng.normal(0, 0.2, 7))
    if rng.random() < 0.4:
        response /= np.sqrt(1 + (rng.uniform(40, 220) / frequencies_hz) ** 6)
    return fft.irfft(fft.rfft(samples) * response, len(samples))


def _synthesize_clicks(rng: Random) -> np.ndarray:
    """Drips and knocks on the housing: impulses that decay within 0.15 s, with no reverberation."""
    impulses = np.zeros(WINDOW_SAMPLES + RATE_HZ // 4)
    times_s = np.arange(RATE_HZ // 4) / RATE_HZ
    for start in rng.integers(WINDOW_SAMPLES - 400, size=rng.choice([1, 1, 2, 3, 6, 15])):
        carrier = rng.normal(size=len(times_s)) * rng.choice([0.05, 1, 1])
        carrier += np.sin(2 * np.pi * 80 * 25 ** rng.random() * times_s) * rng.uniform(0, 2)
        decay = np.exp(-times_s / (0.002 * 10 ** rng.random()))
        impulses[start : start + len(times_s)] += carrier * decay * 10 ** rng.uniform(-0.7, 0)
    low_pass = signal.butter(1, 150 * 24 ** rng.random(), fs=RATE_HZ, output="sos")
    return signal.sosfilt(low_pass, impulses[:WINDOW_SAMPLES])


def _synthesize_thud(rng: Random) -> np.ndarray:
    times_s = np.arange(WINDOW_SAMPLES) / RATE_HZ - rng.uniform(0, 2.7)
    envelope = (times_s > 0) * np.exp(-np.abs(times_s) / rng.uniform(0.04, 0.3))
    band_hz = rng.uniform(80, 400) * np.array([1, rng.uniform(2, 6)])
    band_pass = signal.butter(2, band_hz, "bandpass", fs=RATE_HZ, output="sos")
    return signal.sosfilt(band_pass, rng.normal(size=WINDOW_SAMPLES) * envelope)


def _synthesize_gust_envelope(rng: Random) -> np.ndarray:
    times_s = np.arange(WINDOW_SAMPLES) / RATE_HZ
    bump = np.exp(-(((times_s - rng.uniform(0, 3)) / rng.uniform(0.2, 0.8)) ** 2))
    return 1 + bump * 10 ** rng.uniform(0, 1.2)


@dataclass(frozen=True, kw_only=True)
class GunshotBatchPlan:
    corpus: Corpus
    recordings: Sequence[Recording]
    batch_size: int
    seed: int

    @cached_property
    def _generator(self) -> GunshotExampleGenerator:
        return GunshotExampleGenerator(self.corpus, self.recordings)

    def build_batch(self, run: int, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, run, step])
        truth = rng.random(self.batch_size) < _POSITIVE_FRACTION
        features = []
        for is_positive in truth:
            window = self._generator.generate_window(rng, is_positive=is_positive)
            if rng.random() < 0.12:  # the zero-padded last window of a file
                shortest = WINDOW_SAMPLES // 2
                if is_positive:
                    shortest = max(shortest, round((locate_onset_s(window) + 0.5) * RATE_HZ))
                window[rng.integers(min(shortest, WINDOW_SAMPLES), WINDOW_SAMPLES + 1) :] = 0
            features.append(compute_features(window))
        return np.array(features), truth[:, None].astype(np.float32)
