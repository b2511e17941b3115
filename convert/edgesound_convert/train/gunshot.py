"""`edgesound train gunshot`: train the small network that detects near and distant shots."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from edgesound.common.console import print_table
from edgesound.models.architectures.gunshot import GRAPH_FILE
from edgesound.models.base import Classifier, iterate_windows, sigmoid
from edgesound.models.bundle import AlertCalibration, Manifest
from edgesound.models.gunshot_features import RATE_HZ, WINDOW_SAMPLES
from edgesound.models.registry import load_installed_classifier
from edgesound_convert.conversion import bundle_builder
from edgesound_convert.conversion.cnn10_source import Tensors
from edgesound_convert.conversion.gunshot_graph import build_gunshot_graph, compute_reference_logits
from edgesound_convert.labelled.label_names import LabelResolver
from edgesound_convert.labelled.loader import load_recordings
from edgesound_convert.labelled.recordings import TEST, TRAIN, VALIDATION, Recording
from edgesound_convert.train import bundle_output, prefetch
from edgesound_convert.train.corpus import Corpus, compute_fingerprint
from edgesound_convert.train.dataset import Dataset, DatasetOptions, prepare_dataset
from edgesound_convert.train.gunshot_examples import LABEL, GunshotBatchPlan

ARCHITECTURE = "gunshot"
_LEARNING_RATE = 4e-3
_VALIDATION_WINDOWS = 12, 5_000  # per recording, and in total
# Of the augmented validation negatives, most of them impulsive, this fraction passes `possible`.
_FALSE_POSITIVE_RATE = 0.002
_LIKELY_MARGIN = 1.5  # logits above `possible`, at least


@dataclass(frozen=True, kw_only=True)
class GunshotOptions:
    steps: int
    batch_size: int
    reuse: int
    seed: int
    workers: int | None = None  # does not affect the result


def train_gunshot(
    dataset_options: DatasetOptions,
    options: GunshotOptions,
    models_dir: Path,
    output_directory: Path,
    *,
    overwrite: bool,
) -> None:
    resolver = LabelResolver([previous := load_installed_classifier(models_dir, ARCHITECTURE)])
    recordings = load_recordings(dataset_options.sources, resolver)
    dataset = prepare_dataset(recordings, replace(dataset_options, classes=[LABEL]), resolver)
    target = bundle_output.prepare_output_directory(
        output_directory, ARCHITECTURE, overwrite=overwrite
    )
    with Corpus(dataset.recordings, RATE_HZ, WINDOW_SAMPLES / RATE_HZ, output_directory) as corpus:
        key = f"gunshot {options.steps} {options.batch_size} {options.reuse} {options.seed}"
        checkpoint_path = (
            output_directory
            / f"checkpoint-{compute_fingerprint(corpus, dataset.recordings, key)}.npz"
        )
        with threadpool_limits(1):
            draft = _train_network(corpus, dataset, options, checkpoint_path)
        trained = bundle_builder.install_bundle(draft, target)
        checkpoint_path.unlink()
        _print_report({"before": previous, "trained": trained}, corpus, dataset.get_split(TEST))
    bundle_output.copy_other_bundles(output_directory, models_dir)


def fit_alert_logits(negative_logits: np.ndarray) -> tuple[float, float]:
    """Return the logits for `possible` and for `likely`, which no negative exceeds."""
    possible = max(0.0, float(np.quantile(negative_logits, 1 - _FALSE_POSITIVE_RATE)))
    return possible, max(possible + _LIKELY_MARGIN, float(negative_logits.max()))


def _train_network(
    corpus: Corpus, dataset: Dataset, options: GunshotOptions, checkpoint_path: Path
) -> bundle_builder.BundleDraft:
    # Deferred, because importing Keras takes seconds.
    from edgesound_convert.train import network, trainer

    workers = network.allocate_cores(options.workers, is_small=True)
    plan = GunshotBatchPlan(
        corpus=corpus,
        recordings=dataset.get_split(TRAIN),
        batch_size=prefetch.count_new_examples(options.batch_size, options.reuse),
        seed=options.seed,
    )
    recordings = dataset.get_split(VALIDATION)
    window_count = min(_VALIDATION_WINDOWS[0] * len(recordings), _VALIDATION_WINDOWS[1])
    features, truth = replace(
        plan, recordings=recordings, batch_size=window_count, seed=0
    ).build_batch(0, 0)
    network.keras.utils.set_random_seed(options.seed)
    model = network.build_gunshot_network()
    with prefetch.prefetch_batches(plan, workers, options.batch_size) as batch_source:
        training_plan = trainer.TrainingPlan(
            batches=batch_source,
            validation=(features, truth),
            label_count=1,
            steps=options.steps,
            runs=1,
            learning_rate=_LEARNING_RATE,
            from_scratch=True,
        )
        tensors = trainer.Trainer(model, training_plan, checkpoint_path).fit_weights()
    network.set_tensors(model, tensors)
    return build_draft(tensors, *fit_alert_logits(model.predict(features, verbose=0)[truth == 0]))


def build_draft(
    tensors: Tensors, possible_logit: float, likely_logit: float
) -> bundle_builder.BundleDraft:
    # Shots are far rarer in the field than in training, so move `possible` to a score of 0.5.
    tensors = tensors | {"out.bias": tensors["out.bias"] - np.float32(possible_logit)}
    likely = min(0.999, round(float(sigmoid(likely_logit - possible_logit)), 3))
    calibration = AlertCalibration(possible=0.5, likely=likely)
    graph = build_gunshot_graph(tensors)
    digest = hashlib.sha256(graph).hexdigest()
    manifest = Manifest(
        architecture=ARCHITECTURE,
        name=f"gunshot-{digest[:8]}-float32",
        precision="float32",
        licence="That of the training audio.",
        source_sha256=digest,
        recipe=["batch norms folded into the convolutions"],
        labels=[LABEL],
        thresholds={LABEL: calibration.possible},
        alerts={LABEL: calibration},
    )
    return bundle_builder.BundleDraft(
        manifest, {GRAPH_FILE: graph}, partial(compute_reference_logits, tensors)
    )


def _print_report(
    classifiers: dict[str, Classifier], corpus: Corpus, recordings: list[Recording]
) -> None:
    truth = np.array([recording.get_truth([LABEL])[0] for recording in recordings])
    rows = []
    for name, classifier in classifiers.items():
        scores = np.array([_score_recording(classifier, corpus.get_samples(r)) for r in recordings])
        for level in ("possible", "likely"):
            threshold = getattr(classifier.alerts[LABEL], level)
            counts = (int((scores[truth == value] >= threshold).sum()) for value in (1, 0))
            rows.append((name, level, threshold, *counts))
    title = f"Test recordings: {(truth == 1).sum()} with a shot and {(truth == 0).sum()} without"
    print_table(title, ["model", "level", "threshold", "detected", "false"], rows)


def _score_recording(classifier: Classifier, samples: np.ndarray) -> float:
    assert classifier.alert_window
    windows = iterate_windows(classifier.open_stream(RATE_HZ, [classifier.alert_window]), [samples])
    return float(sigmoid(max(window.logits[0] for window in windows)))
