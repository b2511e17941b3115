"""`edgesound evaluate` and `edgesound tune`."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TextIO

from edgesound.analyze.context import AnalysisContext
from edgesound.common.atomic_output import open_atomically
from edgesound.common.errors import AudioError, ConfigError, format_suggestion
from edgesound.detect.classifier_set import ClassifierSet, load_classifier_set
from edgesound.detect.findings import Alert, Finding
from edgesound.protocol.events import SOUND_CLASSES, encode_json
from edgesound_convert.conversion.cnn10_source import find_label_groups
from edgesound_convert.evaluate import leakage, report, review_tuning, sections, tuning
from edgesound_convert.evaluate.inference import InferenceResult, run_inference
from edgesound_convert.evaluate.tuned_config import render_tuned_config
from edgesound_convert.labelled.label_names import SILENCE, LabelResolver
from edgesound_convert.labelled.loader import LabelSources, load_recordings
from edgesound_convert.labelled.recordings import (
    TEST,
    Recording,
    count_labels,
    filter_by_split,
    format_list,
)
from edgesound_convert.labelled.splits import assign_splits
from edgesound_convert.labelled.tables import parse_split

log = logging.getLogger(__name__)

_HOLDOUT_FRACTION = 0.3


@dataclass(frozen=True)
class OutputPaths:
    open_output: Callable[[Path], AbstractContextManager[TextIO]]
    report_path: Path | None
    output_path: Path | None
    events_path: Path | None = None

    def check_paths(self) -> None:
        """Validate the paths before inference, which is slow."""
        for path in filter(None, (self.report_path, self.output_path, self.events_path)):
            if path.is_dir() or not path.parent.is_dir():
                raise ConfigError(
                    f"Cannot write {path}: it must be a file in an existing directory."
                )

    def write_file(self, path: Path | None, render: Callable[[], str]) -> None:
        if path:
            with self.open_output(path) as file:
                file.write(render())


@dataclass(frozen=True)
class _EvaluationSet:
    recordings: list[Recording]
    label_indices: dict[str, int]  # all of BirdNET's species
    species: list[int]  # indices of the annotated species
    unmatched: list[report.Section]


def _load_evaluation_set(
    sources: LabelSources, classifiers: ClassifierSet, split: str | None = None
) -> _EvaluationSet:
    recordings = load_recordings(sources, LabelResolver(classifiers.models))
    if split and not (recordings := filter_by_split(recordings, parse_split(split) or split)):
        raise ConfigError(f"--split is {split!r}, but no recording is in that split.")
    label_indices = {
        name: index
        for classifier in filter(None, [classifiers.species_classifier])
        for index, name in enumerate(classifier.labels)
        if name not in classifier.non_species_labels
    }
    known = {SILENCE, *SOUND_CLASSES, *(rule.name for rule in classifiers.rules)}
    known |= {name for m in classifiers.models for name in (*m.labels, *m.groups)}
    counts = count_labels(recordings)
    implied = {
        name: {"biophony"} if name in label_indices else find_label_groups(name) for name in counts
    }
    unknown = [name for name in sorted(counts) if name not in known and not implied[name]]
    for recording in recordings:
        if recording.labels.intersection(unknown) and recording.labels.isdisjoint(SOUND_CLASSES):
            recording.uncertain_labels |= set(SOUND_CLASSES)
        recording.annotations |= {
            replace(m, label=g) for m in recording.annotations for g in implied[m.label]
        }
    hints = [(name, counts[name], _suggest_label(name, known)) for name in unknown]
    note = "These were not scored. Match them with --rename OLD=NEW, or they may count as errors."
    unmatched = report.Section(
        "Labels that match no class", ["label", "recordings", ""], hints, note
    )
    species = sorted(label_indices[name] for name in counts if name in label_indices)
    return _EvaluationSet(recordings, label_indices, species, [unmatched] * bool(unknown))


def _suggest_label(name: str, known: set[str]) -> str:
    """Suggest species with the same epithet, since a genus can change; else a close spelling."""
    same_epithet = sorted(other for other in known if other.split()[1:] == name.split()[1:] != [])
    return (
        f"Perhaps {format_list(same_epithet)}"
        if same_epithet
        else format_suggestion(name, known).strip()
    )


def _drop_training_recordings(
    evaluation_set: _EvaluationSet, classifiers: ClassifierSet
) -> _EvaluationSet:
    """A model's scores on its training recordings suit neither fitting nor reporting."""
    recordings = evaluation_set.recordings
    seen = {r.path for r in leakage.find_training_recordings(classifiers.models, recordings)}
    if len(seen) == len(recordings):
        raise ConfigError(
            f"The models were trained on all {len(seen)} recordings, so tune has none to fit or "
            "to report on. Give recordings that training did not use."
        )
    if seen:
        log.warning(
            "Omitting %d of %d recordings, because the models were trained on them: %s.",
            *(len(seen), len(recordings), format_list(sorted(path.name for path in seen))),
        )
    return replace(evaluation_set, recordings=[r for r in recordings if r.path not in seen])


def _run_required_inference(
    context: AnalysisContext,
    classifiers: ClassifierSet,
    recordings: Sequence[Recording],
    species: list[int],
) -> list[InferenceResult]:
    if not (results := run_inference(context, classifiers, recordings, species)):
        raise AudioError(f"None of the {len(recordings)} recordings could be used.")
    return results


def _describe_methods(
    context: AnalysisContext,
    classifiers: ClassifierSet,
    results: Sequence[InferenceResult],
    gate_description: str = "",
) -> str:
    return report.describe_methods(
        context,
        classifiers,
        len(results),
        sum(h.duration_s for h in results) / 3600,
        gate_description,
    )


def _format_finding(path: Path, finding: Finding) -> str:
    fields = asdict(finding)
    if isinstance(finding, Alert):
        del fields["best_window_s"]
        fields["levels"] = finding.levels.model_dump(exclude_none=True) if finding.levels else {}
    return encode_json({"file": str(path), "kind": finding.kind} | fields) + "\n"


def evaluate(
    context: AnalysisContext,
    sources: LabelSources,
    split: str | None,
    min_annotation_s: float,
    outputs: OutputPaths,
) -> bool:
    """Return whether every recording could be used."""
    outputs.check_paths()
    classifiers = context.load_classifiers()
    evaluation_set = _load_evaluation_set(sources, classifiers, split)
    results = _run_required_inference(
        context, classifiers, evaluation_set.recordings, evaluation_set.species
    )
    report_sections = (
        list(sections.build_species_sections(results, evaluation_set.label_indices))
        if evaluation_set.species
        else []
    )
    report_sections += (
        sections.build_class_sections(results, classifiers, min_annotation_s)
        if classifiers.classes
        else ()
    )
    report_sections += [
        *sections.build_alert_sections(results, classifiers),
        *evaluation_set.unmatched,
    ]
    if seen := leakage.find_training_recordings(classifiers.models, evaluation_set.recordings):
        note = "The models were trained on these recordings, so the scores above are too high: "
        note += f"{format_list(recording.path.name for recording in seen)}."
        row = len(seen), len(evaluation_set.recordings)
        report_sections.append(
            report.Section("Training recordings", ["used in training", "of"], [row], note)
        )
    report.print_sections(report_sections)
    outputs.write_file(outputs.output_path, lambda: report.render_json(report_sections))
    outputs.write_file(
        outputs.report_path,
        lambda: report.render_html(
            "Evaluation", _describe_methods(context, classifiers, results), report_sections
        ),
    )
    event_lines = (
        _format_finding(result.recording.path, finding)
        for result in results
        for finding in (*result.detections, *(alert for alert, _ in result.alerts))
    )
    outputs.write_file(outputs.events_path, lambda: "".join(event_lines))
    return len(results) == len(evaluation_set.recordings)


def tune(
    context: AnalysisContext,
    sources: LabelSources,
    objectives: tuning.TuningObjectives,
    config: Path | None,
    outputs: OutputPaths,
) -> bool:
    """Return whether every recording could be used."""
    outputs.check_paths()
    classifiers = context.load_classifiers()
    evaluation_set = _load_evaluation_set(sources, classifiers)
    evaluation_set = _drop_training_recordings(evaluation_set, classifiers)
    assign_splits(evaluation_set.recordings, {TEST: _HOLDOUT_FRACTION})
    clips = [recording for recording in evaluation_set.recordings if recording.score is not None]
    annotated = [recording for recording in evaluation_set.recordings if recording.score is None]
    tuned, results = tuning.TuningResult(), []
    if len({recording.split == TEST for recording in evaluation_set.recordings}) < 2:
        raise ConfigError(
            f"tune needs both a fitting and a test split, and the {len(evaluation_set.recordings)} "
            "recordings fill only one. Add recordings."
        )
    if annotated:
        birds = context.settings.birds
        dense = (
            birds.model_copy(update={"hop_s": 1.0, "min_hits": 1})
            if classifiers.species_classifier
            else birds
        )
        dense_context = replace(
            context, settings=context.settings.model_copy(update={"birds": dense})
        )
        dense_classifiers = load_classifier_set(
            dense_context.settings, context.models_dir, loaded=classifiers, quiet=True
        )
        results = _run_required_inference(
            dense_context, dense_classifiers, annotated, evaluation_set.species
        )
        fit_results, holdout_results = (
            [h for h in results if (h.recording.split == TEST) == is_test] for is_test in (0, 1)
        )
        if any(h.recording.labels & evaluation_set.label_indices.keys() for h in fit_results):
            tuning.tune_species(
                tuned,
                fit_results,
                holdout_results,
                classifiers,
                evaluation_set.label_indices,
                objectives.goal,
            )
        if classifiers.classes:
            tuning.tune_classes(tuned, fit_results, holdout_results, classifiers, objectives)
    species, precision = evaluation_set.label_indices, objectives.precision
    review_tuning.tune_reviewed_species(tuned, clips, species, precision)
    review_tuning.tune_reviewed_alerts(tuned, clips, classifiers.rules, precision)
    report_sections = tuned.sections + evaluation_set.unmatched
    report.print_sections(report_sections)
    if not (tuned.birds or tuned.soundscape or tuned.alerts):
        raise ConfigError("The labels are too few to fit any threshold; no file was written.")
    assert outputs.output_path
    try:  # The settings may contain a password, so only the owner may read them.
        with open_atomically(outputs.output_path, permissions=0o600) as file:
            file.write(render_tuned_config(tuned, context, config))
    except OSError as error:
        raise ConfigError(f"Cannot write {outputs.output_path}: {error.strerror}.") from error
    gate_description = (
        "Overlap, sensitivity and threshold were searched on some recordings and tested on others."
    )
    outputs.write_file(
        outputs.report_path,
        lambda: report.render_html(
            "Tuning",
            _describe_methods(context, classifiers, results, gate_description),
            report_sections,
        ),
    )
    log.info("The settings are in %s.", outputs.output_path)
    return len(results) == len(annotated)
