"""The score at which reviewed detections reach a precision, for `tune` and for exports."""

import numpy as np

from edgesound.models.base import logit, sigmoid

MIN_REVIEWS = 20
_SLOPE_PENALTY = 0.01  # L2, which keeps the slope finite if the verdicts are separable
_MAX_ITERATION_COUNT = 100
_STEP_FRACTIONS = 0.5 ** np.arange(20)


def fit_precision_curve(scores: np.ndarray, is_correct: np.ndarray) -> tuple[float, float]:
    """The slope and intercept of a logistic regression of `is_correct` on the logit of `scores`.

    `is_correct` must have both values. Uses Newton's method with a line search.
    """
    logits = logit(scores.astype(float).clip(1e-4, 1 - 1e-4))
    features = np.column_stack([logits, np.ones(len(logits))])
    signs, penalty = np.where(is_correct, -1, 1), np.diag([_SLOPE_PENALTY, 0])

    def compute_loss(weights: np.ndarray) -> float:
        return np.logaddexp(0, signs * (features @ weights)).sum() + weights @ penalty @ weights / 2

    weights = np.zeros(2)
    for _ in range(_MAX_ITERATION_COUNT):
        predicted = sigmoid(features @ weights)
        gradient = features.T @ (predicted - is_correct) + penalty @ weights
        hessian = features.T * (predicted * (1 - predicted)) @ features + penalty
        step = np.linalg.lstsq(hessian, gradient)[0]
        if np.abs(step).max() < 1e-6:
            break
        weights = min(weights - np.outer(_STEP_FRACTIONS, step), key=compute_loss)
    return float(weights[0]), float(weights[1])


def fit_precision_threshold(
    scores: np.ndarray, is_correct: np.ndarray, precision: float
) -> float | None:
    """Return the score at which a detection is correct with probability `precision`.

    Uses logistic regression: clips are sampled by score band, so raw precision would be biased.
    The result is within the range of `scores`, or None if no score in it reaches `precision`.
    """
    if is_correct.all():  # Rule of three: no error in n trials supports a precision of 1 - 3/n.
        return float(scores.min()) if 1 - 3 / len(is_correct) >= precision else None
    if not is_correct.any():
        return None
    slope, intercept = fit_precision_curve(scores, is_correct)
    if slope <= 0:
        return None
    threshold = sigmoid((logit(precision) - intercept) / slope)
    if threshold > scores.max():
        return None
    return max(float(np.clip(threshold, 0.001, 0.999).round(4)), float(scores.min()))
