"""`edgesound train soundscape`: train all layers of a CNN10, optionally by distillation."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

from edgesound.common.atomic_output import check_outputs, replace_atomically
from edgesound.common.errors import ConfigError, format_suggestion
from edgesound.models.base import sigmoid
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound.models.cnn10_trunk import RATE_HZ
from edgesound.models.registry import load_bundle_classifier
from edgesound.protocol.events import SOUND_CLASSES
from edgesound_convert.conversion import bundle_builder, cnn10_source
from edgesound_convert.conversion.cnn10_source import DEFAULT_THRESHOLD, Cnn10Source, Tensors
from edgesound_convert.labelled.label_names import SILENCE, LabelResolver
from edgesound_convert.labelled.loader import load_recordings
from edgesound_convert.labelled.recordings import TEST, TRAIN, VALIDATION, Recording
from edgesound_convert.train import bundle_output, example_generator, holdout_metrics, prefetch
from edgesound_convert.train.corpus import Corpus, compute_fingerprint
from edgesound_convert.train.dataset import Dataset, DatasetOptions, prepare_dataset
from edgesound_convert.train.false_detections import print_false_detections
from edgesound_convert.train.teachers import Teacher, load_teacher

log = logging.getLogger(__name__)

WEIGHTS_FILE = "cnn10.npz"
_EXAMPLE_S = 2.0
_SINGLE_BIN_BANDS = 17
_VALIDATION_CROPS = (4, 768)  # per recording, and in total
_SCRATCH_LEARNING_RATE, _FINE_TUNING_LEARNING_RATE = 5e-3, 3e-4


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    start: Path | None
    width: float | None
    teachers: Sequence[str]
    steps: int
    batch_size: int
    learning_rate: float | None
    runs: int
    mixer: float
    silence: bool
    bfloat16: bool
    seed: int
    workers: int | None  # does not affect the result, so it is not in the fingerprint
    distance: float = 0
    emphasized_labels: Sequence[str] = ()
    reuse: int = 1
    low_bands: bool = False
    frozen_blocks: int = 0

    @property
    def augmentation(self) -> example_generator.Augmentation:
        return example_generator.Augmentation(
            mixer=self.mixer, distance=self.distance, emphasized_labels=self.emphasized_labels
        )


def train_soundscape(
    dataset_options: DatasetOptions,
    options: TrainingOptions,
    models_dir: Path,
    output_directory: Path,
    *,
    overwrite: bool,
) -> None:
    if options.start and options.width:
        raise ConfigError(
            f"--width is {options.width:g}, but --from sets the width. Give only one of them."
        )
    if options.frozen_blocks and not options.start:
        raise ConfigError(f"--freeze is {options.frozen_blocks}, which needs weights from --from.")
    if options.start and options.low_bands:
        raise ConfigError("--from sets the filterbank, so --low-bands cannot be used with it.")
    if dataset_options.unlabelled and not options.teachers:
        raise ConfigError("--unlabelled needs a --teacher to produce pseudo-labels.")
    check_outputs([output_directory / WEIGHTS_FILE], [options.start])
    start = cnn10_source.read_cnn10(options.start) if options.start else None
    teachers = [load_teacher(specification, models_dir) for specification in options.teachers]
    dataset = _load_dataset(dataset_options, options)
    options = replace(options, emphasized_labels=_resolve_emphasis(options, dataset.labels))
    target = bundle_output.prepare_output_directory(output_directory, "cnn10", overwrite=overwrite)
    with (
        Corpus(dataset.recordings, RATE_HZ, _EXAMPLE_S, output_directory) as corpus,
        ExitStack() as stack,
    ):
        checkpoint_path = (
            output_directory / f"checkpoint-{_compute_fingerprint(corpus, dataset, options)}.npz"
        )
        with threadpool_limits(1):  # TensorFlow and the workers already use every core.
            tensors, thresholds = _train_network(
                corpus, dataset, options, start, teachers, models_dir, checkpoint_path
            )
        with replace_atomically(output_directory / WEIGHTS_FILE) as weights_path:
            cnn10_source.save_trained_weights(weights_path, tensors, dataset.labels, thresholds)
        source = cnn10_source.read_cnn10(output_directory / WEIGHTS_FILE)

        def open_trial_model(
            source: Cnn10Source, precision: bundle_builder.Precision
        ) -> BundleClassifier:
            return stack.enter_context(
                bundle_builder.open_draft(bundle_builder.build_cnn10_draft(source, precision))
            )

        models = {"before int8": load_bundle_classifier(models_dir, "cnn10")}
        if start:
            models = {
                "before float": open_trial_model(start, "float32"),
                "before int8": open_trial_model(start, "int8"),
            }
        models["float"] = open_trial_model(source, "float32")
        models["int8"] = open_trial_model(source, "int8")
        trained = bundle_output.install_cnn10(source, target, dataset.recordings)
        checkpoint_path.unlink()
        holdout_metrics.HoldoutScores.from_models(
            models, corpus, dataset.get_split(TEST), dataset.labels
        ).print_report(thresholds)
        print_false_detections(trained, corpus, dataset.get_split(TEST), dataset.labels)
    bundle_output.copy_other_bundles(output_directory, models_dir)


def _load_dataset(dataset_options: DatasetOptions, options: TrainingOptions) -> Dataset:
    resolver = LabelResolver()
    recordings = load_recordings(dataset_options.sources, resolver)
    for recording in recordings:
        _add_implied_classes(recording)
    dataset = prepare_dataset(recordings, dataset_options, resolver)
    labels = [name for name in SOUND_CLASSES if name in dataset.labels]
    labels += [SILENCE] * options.silence
    labels += [name for name in dataset.labels if name not in (*SOUND_CLASSES, SILENCE)]
    if not options.silence:
        return Dataset(labels, [r for r in dataset.recordings if r.labels != {SILENCE}])
    return replace(dataset, labels=labels)


def _resolve_emphasis(options: TrainingOptions, labels: list[str]) -> list[str]:
    by_name = {label.casefold(): label for label in labels}
    for name in options.emphasized_labels:
        if name.casefold() not in by_name:
            raise ConfigError(
                f"--emphasize is {name!r}, which is not a trained label."
                f"{format_suggestion(name, labels)}"
            )
    return [by_name[name.casefold()] for name in options.emphasized_labels]


def _add_implied_classes(recording: Recording) -> None:
    """Add the class that a label implies. For a label outside AudioSet, classes are unknown."""
    if recording.labels and recording.labels.isdisjoint((*SOUND_CLASSES, SILENCE)):
        for annotation in list(recording.annotations):
            implied = cnn10_source.find_label_groups(annotation.label) & set(SOUND_CLASSES)
            recording.annotations |= {replace(annotation, label=name) for name in implied}
            recording.uncertain_labels |= set() if implied else set(SOUND_CLASSES)
    if not recording.annotations or any(
        annotation.is_timed for annotation in recording.annotations
    ):
        recording.uncertain_labels.add(SILENCE)


def _serialize_options(options: TrainingOptions) -> str:
    """The keys and their order are part of checkpoint file names, and must not change."""
    fields: dict[str, object] = {
        "start": options.start, "width": options.width, "teachers": options.teachers,
        "steps": options.steps, "batch": options.batch_size, "learning_rate": options.learning_rate,
        "runs": options.runs, "mixer": options.mixer, "silence": options.silence,
        "bfloat16": options.bfloat16, "seed": options.seed,
    }  # fmt: skip
    later_fields = {
        "distance": options.distance, "emphasize": options.emphasized_labels,
        "reuse": options.reuse - 1, "low_bands": options.low_bands,
        "freeze": options.frozen_blocks,
    }  # fmt: skip
    fields |= {key: value for key, value in later_fields.items() if value}
    return f"Method({', '.join(f'{key}={value!r}' for key, value in fields.items())})"


def _compute_fingerprint(corpus: Corpus, dataset: Dataset, options: TrainingOptions) -> str:
    options_key = f"({_serialize_options(options)}, {dataset.labels!r})"
    return compute_fingerprint(corpus, dataset.recordings, options_key)


def _select_filterbank(start: Cnn10Source | None, options: TrainingOptions) -> np.ndarray:
    """Return [FFT bins, bands]: the checkpoint's, PANNs', or one for distant machines."""
    if start:
        return start.mel_filterbank
    panns = cnn10_source.build_slaney_filterbank()
    if not options.low_bands:
        return panns
    # One band per FFT bin at first, which resolves an engine's harmonics; logarithmic above.
    bin_count, band_count = panns.shape
    top_bin = 14_000 / (RATE_HZ / 2) * (bin_count - 1)
    edges = np.r_[
        1:_SINGLE_BIN_BANDS,
        np.geomspace(_SINGLE_BIN_BANDS, top_bin, band_count + 3 - _SINGLE_BIN_BANDS),
    ]
    filters = np.array([
        np.interp(np.arange(bin_count), corners, [0, 1, 0])
        for corners in sliding_window_view(edges, 3)
    ])  # fmt: skip
    return (filters / filters.sum(axis=1, keepdims=True) * panns.sum(axis=0).mean()).T.astype("f4")


def _train_network(
    corpus: Corpus,
    dataset: Dataset,
    options: TrainingOptions,
    start: Cnn10Source | None,
    teachers: list[Teacher],
    models_dir: Path,
    checkpoint_path: Path,
) -> tuple[Tensors, dict[str, float]]:
    # Deferred, because importing Keras takes seconds.
    from edgesound_convert.train import network, trainer, warm_start

    labels, filters = dataset.labels, _select_filterbank(start, options)
    widths = [max(4, round(w * (options.width or 0.25))) for w in network.FULL_WIDTHS for _ in "12"]
    dimensions = network.get_dimensions(start.tensors) if start else (widths, widths[-1])
    workers = network.allocate_cores(
        options.workers, is_small=dimensions[0][-1] < network.FULL_WIDTHS[-1] / 2
    )
    plan = example_generator.SoundscapeBatchPlan(
        corpus=corpus,
        recordings=dataset.get_split(TRAIN),
        labels=labels,
        filters=filters,
        teachers=options.teachers,
        models_dir=models_dir,
        augmentation=options.augmentation,
        batch_size=prefetch.count_new_examples(options.batch_size, options.reuse),
        seed=options.seed,
    )
    output_labels = labels + [label for teacher in teachers for label in teacher.labels]
    network.keras.utils.set_random_seed(options.seed)
    model = network.build_cnn10(*dimensions, len(output_labels), bfloat16=options.bfloat16)
    network.freeze_blocks(model, options.frozen_blocks)
    validation = _build_validation_batch(corpus, dataset, options, filters)
    with prefetch.prefetch_batches(plan, workers, options.batch_size) as batch_source:
        training_plan = trainer.TrainingPlan(
            batches=batch_source,
            validation=validation,
            label_count=len(labels),
            steps=options.steps,
            runs=options.runs,
            learning_rate=options.learning_rate
            or (_FINE_TUNING_LEARNING_RATE if start else _SCRATCH_LEARNING_RATE),
            from_scratch=not start,
        )
        if start and not checkpoint_path.exists():
            warm_start.initialize_from_checkpoint(
                model, start, output_labels, training_plan, options.batch_size
            )
        tensors = trainer.Trainer(model, training_plan, checkpoint_path).fit_weights()
    tensors |= {key: tensors[key][: len(labels)] for key in ("out.weight", "out.bias")}
    final_model = network.build_cnn10(*dimensions, len(labels))
    network.set_tensors(final_model, tensors)
    scores = sigmoid(final_model.predict(validation[0], verbose=0))
    thresholds = dict.fromkeys(labels, DEFAULT_THRESHOLD)
    thresholds |= holdout_metrics.fit_thresholds(labels, validation[1], scores)
    return tensors | {"logmel_extractor.melW": filters}, thresholds


def _build_validation_batch(
    corpus: Corpus, dataset: Dataset, options: TrainingOptions, filters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return plain crops and more augmented ones, since a threshold must suit both."""
    recordings, rng = dataset.get_split(VALIDATION), np.random.default_rng(0)
    crops_per_recording, max_crops = _VALIDATION_CROPS
    plain_examples = [
        (corpus.crop_example(rng, r, dataset.labels), False)
        for r in recordings[:: 1 + len(recordings) // max_crops]
    ]
    generator = example_generator.ExampleGenerator(
        corpus, recordings, dataset.labels, options.augmentation
    )
    examples = plain_examples + [
        generator.generate_example(rng)
        for _ in range(min(max_crops, crops_per_recording * len(recordings)))
    ]
    return example_generator.build_batch(examples, dataset.labels, filters, [])
