"""Class-balanced, mixed and augmented training examples, with labels and teachers' scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from edgesound_convert.conversion.cnn10_source import compute_log_mel
from edgesound_convert.labelled.label_names import COARSE_LABELS, SILENCE
from edgesound_convert.labelled.recordings import Recording
from edgesound_convert.train import augment
from edgesound_convert.train.augment import Random
from edgesound_convert.train.corpus import Corpus, Example
from edgesound_convert.train.prefetch import Batch
from edgesound_convert.train.propagation import DistanceSimulator, limit_bandwidth
from edgesound_convert.train.teachers import Teacher, load_teacher

GAIN_DB, MIXER_SNR_DB = (-30, 0), (-5, 5)  # Gebhard et al. 2026
_SILENCE_DBFS = (-75, -35)
_NOISE_PROBABILITY, _NOISE_SNR_DB = 0.6, (-10, 25)
_MAX_STRETCH = 1.25
_FINE_LABEL_FRACTIONS = 0.06, 0.55  # per fine label, and in total
_EMPHASIS_FRACTION = 0.4  # of the draws, shared by the emphasized labels
_AMBIENCE_PROBABILITY, _AMBIENCE_SNR_DB, _AMBIENCE_DBFS = 0.7, (-9, 18), (-70, -15)
_MASKING_SNR_DB = 8  # above it, the ambience's own labels may be inaudible
_MIN_RETAINED_AMPLITUDE = 0.15  # a low-pass that keeps less has removed the labelled sound
_BANDWIDTH_PROBABILITY = 0.15


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    mixer: float  # fraction of examples that are mixtures
    distance: float = 0  # fraction of labelled sounds that are made distant
    emphasized_labels: Sequence[str] = ()


@dataclass(frozen=True)
class _LabelPool:
    label: str | None
    recordings: list[Recording]  # may be empty for silence


class ExampleGenerator:
    """All randomness comes from the caller's generator, so a resumed run gets equal examples."""

    def __init__(
        self,
        corpus: Corpus,
        recordings: Sequence[Recording],
        labels: list[str],
        augmentation: Augmentation,
    ) -> None:
        self._corpus = corpus
        self._labels = labels
        self._augmentation = augmentation
        self._ambience = [recording for recording in recordings if recording.is_ambience]
        self._distance = DistanceSimulator(corpus.length, corpus.rate_hz)
        self._is_silence = np.array([label == SILENCE for label in labels])
        self._noise_source = augment.NoiseSource(
            corpus, recordings, [n for n in labels if n != SILENCE]
        )
        pools = [
            _LabelPool(label, [r for r in recordings if label in r.labels]) for label in labels
        ]
        pools.append(_LabelPool(None, [r for r in recordings if r.labels.isdisjoint(labels)]))
        self._pools = [pool for pool in pools if pool.recordings or pool.label == SILENCE]
        is_fine = np.array([pool.label not in COARSE_LABELS for pool in self._pools])
        fine_fraction = min(
            _FINE_LABEL_FRACTIONS[0], _FINE_LABEL_FRACTIONS[1] / max(1, int(is_fine.sum()))
        )
        weights = np.where(
            is_fine, fine_fraction, (1 - fine_fraction * is_fine.sum()) / len(COARSE_LABELS)
        )
        self._pool_probabilities = weights / weights.sum()
        is_emphasized = np.array([p.label in augmentation.emphasized_labels for p in self._pools])
        if is_emphasized.any():
            self._pool_probabilities *= 1 - _EMPHASIS_FRACTION
            self._pool_probabilities += is_emphasized * _EMPHASIS_FRACTION / is_emphasized.sum()

    def _draw_crop(self, rng: Random) -> tuple[Example, bool]:
        """Return a class-balanced example, and whether its recording is unlabelled."""
        pool = self._pools[rng.choice(len(self._pools), p=self._pool_probabilities)]
        if pool.label == SILENCE and (not pool.recordings or rng.random() < 0.5):
            noise = self._noise_source.draw_synthetic(rng) * augment.db_to_amplitude(
                rng.uniform(*_SILENCE_DBFS)
            )
            return Example(noise, self._is_silence.astype(np.float32)), False
        recording = pool.recordings[rng.integers(len(pool.recordings))]
        stretch = _MAX_STRETCH ** rng.uniform(-1, 1) if rng.random() < 0.7 else 1
        example = self._corpus.crop_example(rng, recording, self._labels, pool.label, stretch)
        samples = augment.resample_to_length(example.samples, self._corpus.length)
        distance = self._augmentation.distance
        if distance and pool.label != SILENCE and rng.random() < distance:
            near_rms, samples = samples.std(), self._distance.apply_distance(rng, samples)
            if samples.std() < near_rms * _MIN_RETAINED_AMPLITUDE:
                example.truth[example.truth == 1] = np.nan
        if pool.label not in (SILENCE, None) and rng.random() < 0.7:
            samples = augment.scale_to_peak(samples, rng.uniform(*GAIN_DB))
        return Example(samples, example.truth), recording.label_scope == set()

    def _mix_into_ambience(self, rng: Random, example: Example) -> Example:
        recording = self._ambience[rng.integers(len(self._ambience))]
        ambience = self._corpus.crop_example(rng, recording, self._labels)
        snr_db = rng.uniform(*_AMBIENCE_SNR_DB)
        if snr_db > _MASKING_SNR_DB:
            ambience.truth[ambience.truth == 1] = np.nan
        mixture = augment.mix_examples(example, ambience, snr_db)
        mixture.truth[self._is_silence] = 0
        gain = augment.db_to_amplitude(rng.uniform(*_AMBIENCE_DBFS)) / (
            mixture.samples.std() + 1e-9
        )
        return Example(mixture.samples * gain, mixture.truth)

    def generate_example(self, rng: Random) -> tuple[Example, bool]:
        example, is_unlabelled = self._draw_crop(rng)
        for _ in range(rng.choice([1, 1, 1, 2]) if rng.random() < self._augmentation.mixer else 0):
            other, is_other_unlabelled = self._draw_crop(rng)
            silence_truth = np.minimum(example.truth, other.truth)
            example = augment.mix_examples(example, other, rng.uniform(*MIXER_SNR_DB))
            example.truth[self._is_silence] = silence_truth[self._is_silence]
            is_unlabelled |= is_other_unlabelled
        samples = example.samples
        is_silent = (example.truth[self._is_silence] == 1).any()
        if self._ambience and not is_silent and rng.random() < _AMBIENCE_PROBABILITY:
            example = self._mix_into_ambience(rng, example)
            samples = example.samples
        elif rng.random() < _NOISE_PROBABILITY:
            noisy = augment.add_at_snr(
                samples, self._noise_source.draw_noise(rng), rng.uniform(*_NOISE_SNR_DB)
            )
            samples = noisy * ((samples.std() + 1e-9) / (noisy.std() + 1e-9))
        if rng.random() < 0.8:
            samples = augment.apply_filter_and_masks(rng, samples, self._corpus.rate_hz)
        if self._augmentation.distance and rng.random() < _BANDWIDTH_PROBABILITY:
            samples = limit_bandwidth(rng, samples, self._corpus.rate_hz)
        samples = samples / max(1, float(np.abs(samples).max()))
        return Example(samples, example.truth), is_unlabelled


def build_batch(
    examples: Sequence[tuple[Example, bool]],
    labels: list[str],
    filters: np.ndarray,
    teachers: Sequence[Teacher],
) -> tuple[np.ndarray, np.ndarray]:
    """Return spectrograms and targets (labels, then each teacher's scores). NaN is masked."""
    truth = np.array([example.truth for example, _ in examples])
    is_unlabelled = np.array([flag for _, flag in examples])
    scores = [np.array([t.score(example.samples) for example, _ in examples]) for t in teachers]
    if is_unlabelled.any():  # Teachers supply pseudo-labels.
        pseudo_labels = np.full_like(truth, np.nan)
        for teacher, teacher_scores in zip(teachers, scores, strict=True):
            for index, columns in enumerate(teacher.get_label_indices(labels)):
                if columns:
                    pseudo_labels[:, index] = np.fmax(
                        pseudo_labels[:, index], teacher_scores[:, columns].max(axis=1)
                    )
        truth = np.where(is_unlabelled[:, None] & np.isnan(truth), pseudo_labels, truth)
    spectrograms = np.array([compute_log_mel(example.samples, filters) for example, _ in examples])
    return spectrograms, np.hstack([truth, *scores], dtype=np.float32)


@dataclass(frozen=True, kw_only=True)
class SoundscapeBatchPlan:
    corpus: Corpus
    recordings: Sequence[Recording]
    labels: list[str]
    filters: np.ndarray
    teachers: Sequence[str]
    models_dir: Path
    augmentation: Augmentation
    batch_size: int
    seed: int

    @cached_property
    def _generator_and_teachers(self) -> tuple[ExampleGenerator, list[Teacher]]:
        teachers = [load_teacher(specification, self.models_dir) for specification in self.teachers]
        return ExampleGenerator(
            self.corpus, self.recordings, self.labels, self.augmentation
        ), teachers

    def build_batch(self, run: int, step: int) -> Batch:
        generator, teachers = self._generator_and_teachers
        rng = np.random.default_rng([self.seed, run, step])
        examples = [generator.generate_example(rng) for _ in range(self.batch_size)]
        return build_batch(examples, self.labels, self.filters, teachers)
