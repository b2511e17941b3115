"""Threshold fitting for `tune`: fitted on one split, reported on another."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from edgesound.config.detection import MAX_HOP_S, WINDOWS_PER_MINUTE
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.models.base import logit, sigmoid
from edgesound_convert.evaluate import metrics, sections, soundscape_metrics, species_metrics
from edgesound_convert.evaluate.inference import FLOOR_LOGIT, InferenceResult
from edgesound_convert.evaluate.metrics import Counts
from edgesound_convert.evaluate.report import Section

OVERLAPS, SENSITIVITIES = (0, 1, 2), (0.5, 1.0, 1.5)
WINDOW_COUNTS = 1, *(WINDOWS_PER_MINUTE * percent // 100 for percent in range(5, 26, 5))
MIN_CALLS = 10  # for a per-species threshold; at most three count per recording


@dataclass(frozen=True)
class TuningObjectives:
    goal: str
    criterion: metrics.Criterion
    precision: float
    min_annotation_s: float


@dataclass
class TuningResult:
    birds: dict[str, Any] = field(default_factory=dict)
    soundscape: dict[str, Any] = field(default_factory=dict)
    alerts: dict[str, dict[str, float]] = field(default_factory=dict)  # settings by rule
    sections: list[Section] = field(default_factory=list)


def _convert_to_score(value: float) -> float:
    return float(np.clip(sigmoid(value), 0.001, 0.999).round(4))


def tune_species(
    tuned: TuningResult,
    fit_set: list[InferenceResult],
    holdout: list[InferenceResult],
    classifiers: ClassifierSet,
    label_indices: species_metrics.LabelIndices,
    goal: str,
) -> None:
    """Fit from one pass at overlap 2. `classifiers` has the settings from before tuning."""
    levels = sections.select_levels(fit_set, label_indices)
    goal = goal if goal in levels else levels[0]
    for level in levels:
        units = {
            overlap: [
                species_metrics.LEVELS[level](part, label_indices, _select_windows(overlap))
                for part in (fit_set, holdout)
            ]
            for overlap in OVERLAPS
        }
        overlap, threshold = _search_grid(tuned, level, units)
        if level == goal:
            chosen, chosen_overlap, chosen_threshold = units[overlap], overlap, threshold
    settings = {
        "hop_s": MAX_HOP_S - chosen_overlap,
        "threshold": _convert_to_score(chosen_threshold),
        "min_hits": 1,
    }
    assert classifiers.species
    thresholds = np.full(len(classifiers.species.labels), logit(settings["threshold"]))
    species_thresholds = (
        _fit_species_thresholds(fit_set, chosen[0], label_indices) if goal == "calls" else {}
    )
    per_species = thresholds.copy()
    per_species[[label_indices[name] for name in species_thresholds]] = logit(
        np.array(list(species_thresholds.values()))
    )
    tuned.birds |= settings | {"thresholds": species_thresholds}
    before = species_metrics.LEVELS[goal](
        holdout,
        label_indices,
        species_metrics.select_every_nth_window(round(classifiers.settings.birds.hop_s) or 1),
    )
    rows = [
        (
            "before",
            *sections.format_counts(before.count_outcomes(logit(classifiers.species.thresholds))),
        ),
        ("one threshold", *sections.format_counts(chosen[1].count_outcomes(thresholds))),
        (
            f"and {len(species_thresholds)} species' own",
            *sections.format_counts(chosen[1].count_outcomes(per_species)),
        ),
    ]
    title = f"{sections.LEVEL_NAMES[goal]} on {len(holdout)} held-out recordings"
    note = "Chosen: a window every {hop_s:g} s, and a plain threshold of {threshold:g}."
    tuned.sections.append(
        Section(
            title,
            ["settings", *sections.COUNT_HEADINGS],
            rows[: 2 + bool(species_thresholds)],
            note.format(**settings),
        )
    )


def _select_windows(overlap: int) -> species_metrics.HitSelector:
    return species_metrics.select_every_nth_window(round(MAX_HOP_S) - overlap)


def _search_grid(
    tuned: TuningResult, level: str, units: dict[int, list[species_metrics.EvaluationUnits]]
) -> tuple[int, float]:
    """Return the best overlap and logit threshold. Ties go to the overlap that needs least CPU."""
    rows, ranks, curves = [], [], {}
    for overlap, (fit_set, holdout) in units.items():
        for sensitivity in SENSITIVITIES:
            fitted, tested = fit_set.compute_curve(sensitivity), holdout.compute_curve(sensitivity)
            best = species_metrics.find_best_f1_index(fitted)
            score = float(species_metrics.THRESHOLDS[best])
            threshold = species_metrics.convert_threshold(score, sensitivity)
            choice = overlap, f"{sensitivity:g}", f"{score:.2f}", _convert_to_score(threshold)
            rows.append(
                (
                    *choice,
                    fitted[best].f1,
                    tested[best].f1,
                    *species_metrics.compute_curve_areas(tested)[:2],
                )
            )
            ranks.append((np.nan_to_num(fitted[best].f1), -overlap, sensitivity == 1, threshold))
            curves[f"overlap {overlap}, sensitivity {sensitivity:g}"] = tested
    headings = "overlap", "sensitivity", "threshold", "as a plain score", "F1 fitted", "F1 held out"
    tuned.sections.append(
        Section(
            f"{sections.LEVEL_NAMES[level]}: the best threshold of each setting",
            [*headings, *sections.AREA_HEADINGS[:2]],
            rows,
            "Sensitivity s is a slope of 2 - s. Areas and curves are of the held-out recordings.",
            partial(sections.draw_curves, curves=curves),
        )
    )
    _, minus_overlap, _, threshold = max(ranks)
    return -minus_overlap, threshold


def _fit_species_thresholds(
    fit_set: list[InferenceResult],
    units: species_metrics.EvaluationUnits,
    label_indices: species_metrics.LabelIndices,
) -> dict[str, float]:
    counts: dict[str, int] = defaultdict(int)
    for result in fit_set:
        for name in result.recording.labels & label_indices.keys():
            counts[name] += sum(
                call.is_timed
                for call in species_metrics.merge_calls(result.recording, {name: 0})[0][:3]
            )
    thresholds = {}
    for name in sorted(name for name, count in counts.items() if count >= MIN_CALLS):
        truth, logits = units.get_label_units(label_indices[name])
        # Logits below FLOOR_LOGIT were discarded, so pad with negatives that it would accept.
        truth = np.append(truth, np.zeros(100 * len(truth)))
        scores = sigmoid(
            np.pad(logits, (0, len(truth) - len(logits)), constant_values=-np.inf).clip(FLOOR_LOGIT)
        )
        if threshold := metrics.find_best_threshold(truth, scores):
            thresholds[name] = max(threshold, _convert_to_score(FLOOR_LOGIT + 0.01))
    return thresholds


def tune_classes(
    tuned: TuningResult,
    fit_set: list[InferenceResult],
    holdout: list[InferenceResult],
    classifiers: ClassifierSet,
    objectives: TuningObjectives,
) -> None:
    names = [sound_class.name for sound_class in classifiers.classes]
    fitting, testing = (
        soundscape_metrics.MinuteScores.from_results(part, names, objectives.min_annotation_s)
        for part in (fit_set, holdout)
    )
    rows = []

    def compute_criterion(counts: Counts) -> float:
        return (
            counts.f1
            if objectives.criterion == "f1"
            else counts.recall - counts.false_positive_rate
        )

    def count_outcomes(
        minutes: soundscape_metrics.MinuteScores, column: int, threshold: float, count: int
    ) -> Counts:
        return Counts.from_predictions(
            minutes.truth[:, column], minutes.get_scores(column, count) >= threshold
        )

    for column in sections.find_annotated_classes(fitting):
        truth, sound_class = fitting.truth[:, column], classifiers.classes[column]
        options = [
            (threshold, count)
            for count in WINDOW_COUNTS
            if (
                threshold := metrics.find_best_threshold(
                    truth, fitting.get_scores(column, count), objectives.criterion
                )
            )
        ]
        if options:
            threshold, count = max(
                options, key=lambda o: compute_criterion(count_outcomes(fitting, column, *o))
            )
            tuned.soundscape.setdefault("thresholds", {})[sound_class.name] = threshold
            tuned.soundscape.setdefault("count_rule", {})[sound_class.name] = count
            before = count_outcomes(testing, column, sound_class.threshold, sound_class.min_hits)
            rows.append(
                (
                    sound_class.name,
                    threshold,
                    count,
                    before.f1,
                    count_outcomes(testing, column, threshold, count).f1,
                )
            )
    if rows:
        headings = "class", "threshold", "windows of 51", "F1 before", "F1 after"
        title = f"Soundscape classes on {len(testing.windows)} held-out minutes"
        tuned.sections.append(Section(title, headings, rows))
