"""Classification metrics. In `truth`, 1 is present, 0 is absent and NaN is unknown."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from edgesound.models.base import logit, sigmoid

Criterion = Literal["f1", "youden"]


def _divide_or_nan(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan


@dataclass(frozen=True)
class Counts:
    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    true_negatives: int = 0

    @classmethod
    def from_predictions(cls, truth: np.ndarray, predictions: np.ndarray) -> "Counts":
        cells = [(1, True), (0, True), (1, False), (0, False)]
        return cls(*(int(((truth == t) & (predictions == f)).sum()) for t, f in cells))

    @property
    def precision(self) -> float:
        return _divide_or_nan(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float:
        return _divide_or_nan(self.true_positives, self.true_positives + self.false_negatives)

    @property
    def false_positive_rate(self) -> float:
        return _divide_or_nan(self.false_positives, self.false_positives + self.true_negatives)

    @property
    def f1(self) -> float:
        errors = self.false_positives + self.false_negatives
        return _divide_or_nan(2 * self.true_positives, 2 * self.true_positives + errors)


def compute_nanmean(values: Iterable[float]) -> float:
    """Return the mean of the values that are not NaN."""
    known = [value for value in values if not math.isnan(value)]
    return _divide_or_nan(sum(known), len(known))


def _compute_ranking_metric(
    metric: Callable[..., float], truth: np.ndarray, scores: np.ndarray
) -> float:
    known = ~np.isnan(truth) & ~np.isnan(scores)
    return float(metric(truth[known], scores[known])) if len(set(truth[known])) == 2 else math.nan


def compute_average_precision(truth: np.ndarray, scores: np.ndarray) -> float:
    return _compute_ranking_metric(average_precision_score, truth, scores)


def compute_auroc(truth: np.ndarray, scores: np.ndarray) -> float:
    return _compute_ranking_metric(roc_auc_score, truth, scores)


def compute_macro_average(
    metric: Callable[[np.ndarray, np.ndarray], float], truth: np.ndarray, scores: np.ndarray
) -> float:
    """Return the mean of `metric` over the columns of [recordings, labels]."""
    return compute_nanmean(map(metric, truth.T, scores.T))


def find_best_threshold(
    truth: np.ndarray, scores: np.ndarray, criterion: Criterion = "f1"
) -> float | None:
    """Return the midpoint, in logits, of the lowest accepted and the highest rejected score."""
    known = ~np.isnan(truth)
    positive_count, negative_count = (truth == 1).sum(), (truth == 0).sum()
    if not positive_count or not negative_count:
        return None
    false_rate, recall, thresholds = roc_curve(truth[known], scores[known], drop_intermediate=False)
    f1 = (
        2
        * recall
        * positive_count
        / (recall * positive_count + false_rate * negative_count + positive_count)
    )
    best_index = 1 + int((f1 if criterion == "f1" else recall - false_rate)[1:].argmax())
    middle = sigmoid(logit(thresholds[best_index : best_index + 2].clip(1e-4, 1 - 1e-4)).mean())
    return float(np.clip(middle.round(3), 0.001, 0.999))
