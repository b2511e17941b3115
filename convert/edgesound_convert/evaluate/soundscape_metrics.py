"""Class metrics per minute, after Gebhard et al. 2026, and alert metrics per episode."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgesound.detect.rules import AlertRule
from edgesound.detect.summary import MINUTE_S, compute_required_hits
from edgesound_convert.evaluate import metrics
from edgesound_convert.evaluate.inference import InferenceResult
from edgesound_convert.evaluate.metrics import Counts
from edgesound_convert.labelled.recordings import Annotation

_RESAMPLES = 1000


@dataclass(frozen=True)
class MinuteScores:
    """Scores and truth per minute, for the classes that the model has."""

    classes: list[str]
    truth: np.ndarray  # [minutes, classes]
    windows: list[np.ndarray]  # each minute's scores, [windows, classes], highest first
    recordings: np.ndarray  # each minute's recording index

    @classmethod
    def from_results(
        cls, results: Sequence[InferenceResult], classes: list[str], min_annotation_s: float
    ) -> "MinuteScores":
        truth, windows, recordings = [], [], []
        for index, result in enumerate(results):
            annotations = {
                annotation
                for annotation in result.recording.annotations
                if annotation.label == "biophony"
                or min(annotation.end_s, result.duration_s) - annotation.start_s >= min_annotation_s
            }
            filtered = replace(result.recording, annotations=annotations)
            for minute, scores in sorted(result.minutes.items()):
                truth.append(
                    filtered.get_truth(classes, minute * MINUTE_S, (minute + 1) * MINUTE_S)
                )
                windows.append(-np.sort(-np.array(scores), axis=0))
                recordings.append(index)
        return cls(classes, np.reshape(truth, (-1, len(classes))), windows, np.array(recordings))

    def get_scores(self, column: int, count: int) -> np.ndarray:
        """Return the highest threshold at which each minute has `count` passing windows."""
        return np.array([w[compute_required_hits(count, len(w)) - 1, column] for w in self.windows])

    def mask_active(self, thresholds: Sequence[float], counts: Sequence[int]) -> np.ndarray:
        pairs = enumerate(zip(thresholds, counts, strict=True))
        return np.transpose(
            [self.get_scores(c, count) >= threshold for c, (threshold, count) in pairs]
        )


def bootstrap_f1_intervals(
    minutes: MinuteScores, active: np.ndarray, columns: Sequence[int]
) -> np.ndarray:
    """Return 95% intervals for each class and their mean, by resampling whole recordings."""
    truth, active = minutes.truth[:, columns], active[:, columns]
    counts = np.zeros((minutes.recordings.max() + 1, 2, len(columns)))
    is_true_positive, is_error = (truth == 1) & active, truth == ~active
    np.add.at(counts, minutes.recordings, np.stack([is_true_positive, is_error], axis=1))
    rng, samples = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        true_positives, errors = counts[rng.integers(len(counts), size=len(counts))].sum(axis=0)
        with np.errstate(invalid="ignore"):
            f1 = 2 * true_positives / (2 * true_positives + errors)
        samples.append([*f1, metrics.compute_nanmean(f1)])
    return np.nanquantile(samples, [0.025, 0.975], axis=0).T


def count_errors_by_cooccurrence(
    minutes: MinuteScores, active: np.ndarray, column: int
) -> Iterator[tuple[str, Counts]]:
    """Yield one class's counts for each combination of other classes that was present."""
    others = [n for n in range(len(minutes.classes)) if n != column]
    cooccurring = np.array([
        " and ".join(minutes.classes[n] for n in others if row[n] == 1) or "no other class"
        for row in minutes.truth
    ])  # fmt: skip
    for name in sorted(set(cooccurring)):
        is_selected = cooccurring == name
        yield (
            name,
            Counts.from_predictions(
                minutes.truth[is_selected, column], active[is_selected, column]
            ),
        )


@dataclass(frozen=True)
class AlertScore:
    event_count: int
    delays_s: list[float]  # of the detected events
    false_alerts: list[str]  # file and time of each
    hours: float


def _merge_episodes(
    annotations: Sequence[Annotation], gap_s: float, duration_s: float
) -> list[list[float]]:
    """Merge annotations at most `gap_s` apart, as the rule does."""
    merged: list[list[float]] = []
    for start_s, end_s in sorted((m.start_s, min(m.end_s, duration_s)) for m in annotations):
        if merged and start_s - merged[-1][1] <= gap_s:
            merged[-1][1] = max(merged[-1][1], end_s)
        else:
            merged.append([start_s, end_s])
    return merged


def score_alerts(
    results: Sequence[InferenceResult], rule: AlertRule, *, only_likely: bool = False
) -> AlertScore:
    rule_labels = {name.casefold() for name in (rule.name, *rule.labels)}
    event_count, delays_s, false_alerts, total_s = 0, [], [], 0.0
    for result in results:
        recording = result.recording
        if recording.label_scope is not None or rule_labels & {
            name.casefold() for name in recording.uncertain_labels
        }:
            continue
        annotations = [
            annotation
            for annotation in recording.annotations
            if annotation.label.casefold() in rule_labels
        ]
        episodes = _merge_episodes(annotations, rule.gap_s, result.duration_s)
        event_count, total_s = event_count + len(episodes), total_s + result.duration_s
        first_s: dict[int, float] = {}
        for alert, alert_s in result.alerts:
            if alert.label != rule.name or (only_likely and alert.confidence != "likely"):
                continue
            matched = [
                index
                for index, (start_s, end_s) in enumerate(episodes)
                if alert.start_s <= end_s and start_s <= (alert.end_s or math.inf)
            ]
            first_s = dict.fromkeys(matched, alert_s) | first_s
            false_alerts += [f"{recording.path.name} at {alert.start_s:.0f} s"] * (not matched)
        delays_s += [max(0, opened_s - episodes[index][0]) for index, opened_s in first_s.items()]
    return AlertScore(event_count, delays_s, false_alerts, total_s / 3600)
