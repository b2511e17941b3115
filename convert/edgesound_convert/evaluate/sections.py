"""The report sections of `evaluate`. Titles and headings are keys of its JSON output."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from edgesound.detect.classifier_set import ClassifierSet
from edgesound_convert.evaluate import metrics, soundscape_metrics, species_metrics
from edgesound_convert.evaluate.inference import InferenceResult
from edgesound_convert.evaluate.metrics import Counts
from edgesound_convert.evaluate.report import Section
from edgesound_convert.labelled.recordings import format_list

COUNT_HEADINGS = "TP", "FP", "FN", "TN", "precision", "recall", "FPR", "F1"
AREA_HEADINGS = "PR area", "PR area over its range", "ROC area", "ROC area over its range"
LEVEL_NAMES = {"calls": "Vocalisations", "community": "Species lists"}
_DEFINITIONS = {
    "calls": (
        "A call counts once, however many windows overlap it; notes under 1 s apart are one call. "
        "A negative is a 3 s segment in which a species that passes the location filter has no "
        "call. It is false if a hit that overlaps no call has its middle there, and otherwise true."
    ),
    "community": (
        "Each site has one list. One hit on an annotated call makes a species true. A negative is "
        "a species that passes the location filter and is not annotated at the site. It is false "
        "if it has any hit, and otherwise true."
    ),
}


def format_counts(counts: Counts) -> tuple[object, ...]:
    rate = f"{counts.false_positive_rate:.2g}".replace("nan", "")  # often under 0.001
    return *vars(counts).values(), counts.precision, counts.recall, rate, counts.f1


def draw_curves(figure: Any, curves: dict[str, list[Counts]]) -> None:
    left, right = figure.subplots(1, 2)
    for name, curve in curves.items():
        left.plot([c.recall for c in curve], [c.precision for c in curve], label=name)
        right.plot(species_metrics.THRESHOLDS, [c.f1 for c in curve], label=name)
    left.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    right.set(xlabel="Threshold", ylabel="F1", xlim=(0, 1), ylim=(0, 1.02))
    if len(curves) > 1:
        figure.legend(*left.get_legend_handles_labels(), loc="outside right", fontsize="small")


def select_levels(
    results: Sequence[InferenceResult], label_indices: species_metrics.LabelIndices
) -> list[str]:
    """Vocalisations can be counted only if annotations have times."""
    has_times = any(
        m.is_timed and m.label in label_indices
        for result in results
        for m in result.recording.annotations
    )
    return list(species_metrics.LEVELS) if has_times else ["community"]


def build_species_sections(
    results: Sequence[InferenceResult], label_indices: species_metrics.LabelIndices
) -> Iterator[Section]:
    for level in select_levels(results, label_indices):
        name, build_units = LEVEL_NAMES[level], species_metrics.LEVELS[level]
        curve = build_units(
            results, label_indices, species_metrics.select_every_nth_window(1)
        ).compute_curve()
        best = species_metrics.find_best_f1_index(curve)
        rows = [
            (
                "as configured",
                *format_counts(
                    build_units(
                        results, label_indices, species_metrics.select_detections(label_indices)
                    ).count_outcomes(0)
                ),
            ),
            (f"best F1, at {species_metrics.THRESHOLDS[best]:.2f}", *format_counts(curve[best])),
        ]
        yield Section(name, ["threshold", *COUNT_HEADINGS], rows, _DEFINITIONS[level])
        yield Section(
            f"{name}: areas, thresholds 0.10 to 0.99",
            AREA_HEADINGS,
            [species_metrics.compute_curve_areas(curve)],
        )
        yield Section(
            f"{name} at each threshold",
            ["threshold", *COUNT_HEADINGS],
            [
                (float(t), *format_counts(counts))
                for t, counts in zip(species_metrics.THRESHOLDS, curve, strict=True)
            ],
            draw=partial(draw_curves, curves={"": curve}),
            is_long=True,
        )
    names = {index: name for name, index in label_indices.items()}
    labels = [names[index] for index in results[0].max_logits]
    truth = np.array([result.recording.get_truth(labels) for result in results])
    logits = np.array([list(result.max_logits.values()) for result in results])
    species_rows = [
        (
            label,
            int((t == 1).sum()),
            metrics.compute_average_precision(t, s),
            metrics.compute_auroc(t, s),
        )
        for label, t, s in zip(labels, truth.T, logits.T, strict=True)
    ]
    means = [
        metrics.compute_macro_average(m, truth, logits)
        for m in (metrics.compute_average_precision, metrics.compute_auroc)
    ]
    note = "Each recording counts by its best window, with no location filter (Ghani et al.)."
    yield Section("Ranking", ["species", "mAP", "AUROC"], [(len(labels), *means)], note)
    yield Section(
        "Ranking by species", ["species", "recordings", "AP", "AUROC"], species_rows, is_long=True
    )


def find_annotated_classes(minutes: soundscape_metrics.MinuteScores) -> list[int]:
    """A class without a positive annotation is treated as not annotated, and is not scored."""
    return np.flatnonzero((minutes.truth == 1).any(axis=0)).tolist()


def build_class_sections(
    results: Sequence[InferenceResult], classifiers: ClassifierSet, min_annotation_s: float
) -> Iterator[Section]:
    minutes = soundscape_metrics.MinuteScores.from_results(
        results, [sound.name for sound in classifiers.classes], min_annotation_s
    )
    if not (columns := find_annotated_classes(minutes)):
        return
    active = minutes.mask_active(
        [c.threshold for c in classifiers.classes], [c.min_hits for c in classifiers.classes]
    )
    counts = [Counts.from_predictions(minutes.truth[:, n], active[:, n]) for n in columns]
    intervals = soundscape_metrics.bootstrap_f1_intervals(minutes, active, columns).tolist()
    rows = [
        (minutes.classes[n], *format_counts(class_counts), *interval)
        for n, class_counts, interval in zip(columns, counts, intervals, strict=False)
    ]
    rows.append(
        ("macro", *[None] * 7, metrics.compute_nanmean(c.f1 for c in counts), *intervals[-1])
    )

    def draw_intervals(figure: Any) -> None:
        axes = figure.subplots(subplot_kw={"xlabel": "F1, with 95% interval", "xlim": (0, 1.02)})
        names = [row[0] for row in rows[::-1]]
        axes.hlines(names, *np.transpose(intervals[::-1]))
        axes.plot([row[-3] for row in rows[::-1]], names, "o")

    note = "By the minute. Intervals are 95%, from 1,000 resamplings of the recordings."
    if min_annotation_s:
        note += (
            f" Anthropophony and geophony annotations under {min_annotation_s:g} s were dropped."
        )
    yield Section(
        "Soundscape classes",
        ["class", *COUNT_HEADINGS, "F1 from", "F1 to"],
        rows,
        note,
        draw_intervals,
    )
    errors = [
        (minutes.classes[n], other_classes, *format_counts(class_counts)[:4])
        for n in columns
        for other_classes, class_counts in soundscape_metrics.count_errors_by_cooccurrence(
            minutes, active, n
        )
    ]
    yield Section("Errors by what else was present", ["class", "with", *COUNT_HEADINGS[:4]], errors)


def build_alert_sections(
    results: Sequence[InferenceResult], classifiers: ClassifierSet
) -> Iterator[Section]:
    scores = {
        rule.name: soundscape_metrics.score_alerts(results, rule) for rule in classifiers.rules
    }
    rows = []
    for rule in (rule for rule in classifiers.rules if scores[rule.name].hours):
        score = scores[rule.name]
        likely = soundscape_metrics.score_alerts(results, rule, only_likely=True)
        caught_count, false_count = len(score.delays_s), len(score.false_alerts)
        rows.append((
            rule.name, score.event_count, caught_count,
            caught_count / score.event_count if score.event_count else None,
            float(np.median(score.delays_s)) if score.delays_s else None,
            false_count, false_count / score.hours, len(likely.delays_s), len(likely.false_alerts),
        ))  # fmt: skip
    headings = ["rule", "events", "caught", "share", "median delay, s", "false", "false an hour"]
    headings += ["caught as likely", "false as likely"]
    note = "An alert is false if it overlaps no annotation of its sound. The delay runs from the "
    note += "start of the sound to the second in which a recorder raises the alert."
    note += "".join(
        f" False {name}: {format_list(s.false_alerts)}."
        for name, s in scores.items()
        if s.false_alerts
    )
    if rows:
        yield Section("Alerts", headings, rows, note)
