"""Thresholds for a target precision, from verdicts on detections and alerts."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from edgesound.detect.precision import MIN_REVIEWS, fit_precision_threshold
from edgesound.detect.rules import AlertRule
from edgesound_convert.evaluate.metrics import Counts
from edgesound_convert.evaluate.report import Section
from edgesound_convert.evaluate.tuning import TuningResult
from edgesound_convert.labelled.recordings import TEST, Recording

_Review = tuple[float, bool, bool]  # score, is_correct, is_held_out


def tune_reviewed_species(
    tuned: TuningResult, clips: Sequence[Recording], species: Collection[str], precision: float
) -> None:
    if thresholds := _fit_reviews(tuned, clips, species, precision, "species", "Thresholds"):
        tuned.birds["thresholds"] = tuned.birds.get("thresholds", {}) | thresholds


def tune_reviewed_alerts(
    tuned: TuningResult, clips: Sequence[Recording], rules: Sequence[AlertRule], precision: float
) -> None:
    """Fit each rule's `likely_score`, so that less certain alerts are still logged as possible."""
    by_name = {rule.name: rule for rule in rules}
    thresholds = _fit_reviews(tuned, clips, by_name, precision, "rule", "Likely alert thresholds")
    for name, threshold in thresholds.items():
        tuned.alerts[name] = {"likely_score": max(threshold, by_name[name].open_score)}


def _fit_reviews(
    tuned: TuningResult,
    clips: Sequence[Recording],
    labels: Collection[str],
    precision: float,
    label_kind: str,
    title: str,
) -> dict[str, float]:
    """Return the thresholds of the `labels` that have enough reviews, and add their section."""
    by_label: dict[str, list[_Review]] = defaultdict(list)
    for clip in clips:
        for name in filter(labels.__contains__, clip.label_scope or ()):
            by_label[name].append((clip.score or 0, name in clip.labels, clip.split == TEST))
    rows, thresholds = [], {}
    for name, reviews in sorted(by_label.items()):
        scores, is_correct, holdout = map(np.array, zip(*reviews, strict=True))
        result: tuple[object, ...] = None, None, None, "too few"
        if (~holdout).sum() >= MIN_REVIEWS:
            result = None, None, None, "no score reaches it"
            if threshold := fit_precision_threshold(
                scores[~holdout], is_correct[~holdout], precision
            ):
                thresholds[name] = threshold
                counts = Counts.from_predictions(is_correct[holdout], scores[holdout] >= threshold)
                result = threshold, counts.precision, counts.recall, None
        rows.append((name, int((~holdout).sum()), int(holdout.sum()), *result))
    if rows:
        tuned.sections.append(
            Section(
                f"{title} for a precision of {precision:g}",
                (label_kind, "fitted", "held out", "threshold", "precision", "recall", "why not"),
                rows,
                f"A {label_kind} needs {MIN_REVIEWS} reviews to fit. "
                "Precision and recall are held out.",
                partial(_draw_precision_bands, [r for group in by_label.values() for r in group]),
            )
        )
    return thresholds


def _draw_precision_bands(reviews: list[_Review], figure: Any) -> None:
    axes = figure.subplots(subplot_kw={"xlabel": "Score", "ylabel": "Share confirmed"})
    scores, is_correct, _ = np.transpose(reviews)
    bands = np.floor(scores * 10).clip(0, 9)
    fractions = [is_correct[bands == band].mean() for band in np.unique(bands)]
    axes.bar(np.unique(bands) / 10 + 0.05, fractions, 0.09)
