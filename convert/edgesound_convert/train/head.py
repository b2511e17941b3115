"""`edgesound train head`: one linear layer on a frozen model's embeddings.

The layer's output is added to the model's own logit for the label, if it has one, so a class
with few examples stays close to the pretrained model.
"""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from joblib import Memory

from edgesound.common import paths
from edgesound.common.console import track_progress
from edgesound.common.errors import ConfigError, ModelError
from edgesound.detect.rules import find_label_indices
from edgesound.models.bundle import KNOWN_ANSWER_FILE, TRAINED_HEAD_FILE, Manifest
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound.models.registry import load_bundle_classifier
from edgesound.protocol.events import SOUND_CLASSES
from edgesound_convert.conversion import bundle_builder
from edgesound_convert.conversion.cnn10_source import DEFAULT_THRESHOLD
from edgesound_convert.conversion.graph_builder import GraphBuilder
from edgesound_convert.conversion.quantize import quantize_nearest
from edgesound_convert.labelled.label_names import LabelResolver
from edgesound_convert.labelled.loader import load_recordings
from edgesound_convert.labelled.recordings import TEST, TRAIN, VALIDATION, Recording
from edgesound_convert.train import augment, bundle_output, holdout_metrics, linear
from edgesound_convert.train.corpus import Corpus, Example
from edgesound_convert.train.dataset import DatasetOptions, prepare_dataset

log = logging.getLogger(__name__)

MIXUP_PROBABILITY, NOISE_PROBABILITY = 0.6, 0.5  # Ghani et al. 2025
_AUGMENTED_COPIES = 2
_EXAMPLE_S = 3.0  # BirdNET's window
_MAX_CROPS = 200  # per recording
_CACHE_BYTES = 2 << 30


def train_head(
    options: DatasetOptions,
    architecture: str,
    models_dir: Path,
    output_directory: Path,
    *,
    overwrite: bool,
) -> None:
    model = load_bundle_classifier(models_dir, architecture)
    if model.bundle.manifest.learnt:
        raise ModelError(
            f"--models: {model.bundle.directory} already has a head. Give the bundle that it was "
            "trained from, and train on the old and new recordings together."
        )
    if (output_directory / architecture).resolve() == model.bundle.directory.resolve():
        raise ConfigError(
            f"--out is {output_directory}, which would overwrite the base model in --models. "
            "Choose another directory."
        )
    resolver = LabelResolver([model])
    dataset = prepare_dataset(load_recordings(options.sources, resolver), options, resolver)
    labels = dataset.labels
    target = bundle_output.prepare_output_directory(
        output_directory, architecture, overwrite=overwrite
    )
    with Corpus(dataset.recordings, model.rate_hz, _EXAMPLE_S, output_directory) as corpus:
        training = _extract_features(
            model, corpus, dataset.get_split(TRAIN), labels, _AUGMENTED_COPIES
        )
        validation = _extract_features(model, corpus, dataset.get_split(VALIDATION), labels, 0)
        weights, bias = linear.fit_linear_layer(training, validation)
        draft = _build_draft(model, labels, weights, bias)
        with bundle_builder.open_draft(draft) as float_model:
            recordings = dataset.get_split(VALIDATION)
            waveforms = [corpus.get_samples(recording) for recording in recordings]
            scores = holdout_metrics.compute_max_scores(
                float_model, waveforms, corpus.rate_hz, labels
            )
            thresholds = holdout_metrics.fit_thresholds(
                labels, holdout_metrics.stack_truth(recordings, labels), scores
            )
            final_draft = _build_draft(model, labels, weights, bias, float_model, thresholds)
            trained = bundle_builder.install_bundle(final_draft, target)
            models = {
                "before": model,
                "float": float_model,
                final_draft.manifest.precision: trained,
            }
            holdout_metrics.HoldoutScores.from_models(
                models, corpus, dataset.get_split(TEST), labels
            ).print_report(thresholds)
    bundle_output.copy_other_bundles(output_directory, models_dir)


def _generate_examples(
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


def _extract_features(
    model: BundleClassifier,
    corpus: Corpus,
    recordings: Sequence[Recording],
    labels: list[str],
    augmented_copies: int,
) -> linear.Features:
    manifest = model.bundle.manifest
    columns = [find_label_indices(model, label) for label in labels]
    memory = Memory(paths.get_cache_directory() / "embeddings", verbose=0)
    compute_cached = memory.cache(_compute_embeddings, ignore=["model", "waveforms"])
    parts = []
    for examples in _generate_examples(corpus, recordings, labels, augmented_copies):
        waveforms = [example.samples for example in examples]
        key = manifest.checksum + hashlib.sha256(np.concatenate(waveforms).data).hexdigest()
        parts.append((*compute_cached(key, columns, model, waveforms), [e.truth for e in examples]))
    memory.reduce_size(bytes_limit=_CACHE_BYTES)
    return linear.Features(*map(np.concatenate, zip(*parts, strict=True)))


def _build_draft(
    model: BundleClassifier,
    labels: list[str],
    weights: np.ndarray,
    bias: np.ndarray,
    float_model: BundleClassifier | None = None,
    thresholds: dict[str, float] | None = None,
) -> bundle_builder.BundleDraft:
    """With `float_model` as the parity reference, the head takes the bundle's precision."""
    base = model.bundle.manifest
    graph, is_int8 = GraphBuilder(), float_model and base.precision == "int8"
    x = graph.add_input(1, weights.shape[1])
    files = {
        n: (model.bundle.directory / n).read_bytes() for n in base.files if n != KNOWN_ANSWER_FILE
    }
    files[TRAINED_HEAD_FILE] = graph.serialize_model(
        [graph.add_dense(x, quantize_nearest(weights) if is_int8 else weights, bias)]
    )
    merged_thresholds = {
        name: value for name, value in base.thresholds.items() if name not in labels
    }
    merged_thresholds |= {name: DEFAULT_THRESHOLD for name in SOUND_CLASSES if name in labels}
    manifest = Manifest.model_validate(base.model_dump() | {
        "name": f"{base.name}+{hashlib.sha256(weights.tobytes()).hexdigest()[:8]}",
        "recipe": [*base.recipe, "a linear head on the embedding, added to the logits"],
        "labels": base.labels + [label for label in labels if label not in base.labels],
        "learnt": {label: find_label_indices(model, label) for label in labels},
        "groups": {name: group for name, group in base.groups.items() if name not in labels},
        "thresholds": merged_thresholds | (thresholds or {}),
        "alerts": {name: value for name, value in base.alerts.items() if name not in labels},
        "evidence": base.evidence and list(dict.fromkeys([*base.evidence, *labels])),
    })  # fmt: skip
    return bundle_builder.BundleDraft(
        manifest, files, lambda x: (float_model or model).compute_logits(x, model.rate_hz)[0]
    )
