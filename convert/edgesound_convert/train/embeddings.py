"""Augmented examples for a head, and their cached embeddings."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from joblib import Memory

from edgesound.common import paths
from edgesound.common.console import track_progress
from edgesound.detect.rules import find_label_indices
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound_convert.labelled.recordings import Recording
from edgesound_convert.train import augment, linear
from edgesound_convert.train.corpus import Corpus, Example
from edgesound_convert.train.hard_negatives import synthesize_clip

MIXUP_PROBABILITY, NOISE_PROBABILITY = 0.6, 0.5  # Ghani et al. 2025
_CALL_PROBABILITY = 0.25
_MAX_CROPS = 200  # per recording
_CACHE_BYTES = 2 << 30


def generate_examples(
    corpus: Corpus, recordings: Sequence[Recording], labels: list[str], augmented_copies: int
) -> Iterator[list[Example]]:
    """Yield each recording's plain crops, then `augmented_copies` times as many augmented."""
    noise_source = augment.NoiseSource(corpus, recordings, labels)
    for recording in track_progress(recordings, "Embedding"):
        samples = corpus.get_samples(recording)
        # Seeded by the audio, so that cached embeddings stay valid when recordings are added.
        rng = np.random.default_rng(list(hashlib.sha256(samples.data).digest()))
        crop_count = min(_MAX_CROPS, math.ceil(2 * len(samples) / corpus.length))
        crops = [
            corpus.crop_example(rng, recording, labels)
            for _ in range(crop_count * (1 + augmented_copies))
        ]
        yield crops[:crop_count]
        for index, example in enumerate(crops[crop_count:], start=crop_count):
            if rng.random() < MIXUP_PROBABILITY:
                other = corpus.crop_example(
                    rng, recordings[int(rng.integers(len(recordings)))], labels
                )
                example = augment.mix_examples(example, other, rng.uniform(-6, 6))
            if rng.random() < NOISE_PROBABILITY:
                noisy = augment.add_at_snr(
                    example.samples, noise_source.draw_noise(rng), rng.uniform(3, 30)
                )
                example = Example(noisy, example.truth)
            if rng.random() < _CALL_PROBABILITY:  # Otherwise other calls would imply a negative.
                calls = synthesize_clip(rng, corpus.length, corpus.rate_hz)
                example = Example(
                    augment.add_at_snr(example.samples, calls, rng.uniform(0, 20)), example.truth
                )
            crops[index] = example
        if augmented_copies:
            yield crops[crop_count:]


def _compute_embeddings(
    key: str, columns: list[list[int]], model: BundleClassifier, waveforms: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    logits, embeddings = map(np.array, zip(*map(model.compute_embedding, waveforms), strict=True))
    base_logits = [
        logits[:, c].max(axis=1) if c else np.zeros(len(waveforms), np.float32) for c in columns
    ]
    return embeddings, np.transpose(base_logits)


def extract_features(
    model: BundleClassifier, groups: Iterable[list[Example]], labels: list[str]
) -> linear.Features:
    """Each of `groups` is one cache entry."""
    columns = [find_label_indices(model, label) for label in labels]
    memory = Memory(paths.get_cache_directory() / "embeddings", verbose=0)
    compute_cached = memory.cache(_compute_embeddings, ignore=["model", "waveforms"])
    parts = []
    for examples in filter(None, groups):
        waveforms = [example.samples for example in examples]
        key = model.checksum + hashlib.sha256(np.concatenate(waveforms).data).hexdigest()
        parts.append((*compute_cached(key, columns, model, waveforms), [e.truth for e in examples]))
    memory.reduce_size(bytes_limit=_CACHE_BYTES)
    return linear.Features(*map(np.concatenate, zip(*parts, strict=True)))
