"""The logistic regression that fits a threshold to verdicts."""

import numpy as np
import pytest

from edgesound.detect.precision import fit_precision_curve, fit_precision_threshold
from edgesound.models.base import logit, sigmoid


def test_fit_precision_threshold_recovers_a_known_curve():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.1, 0.99, 20_000)
    is_correct = rng.random(len(scores)) < sigmoid(2 * logit(scores) + 1)
    assert fit_precision_curve(scores, is_correct) == pytest.approx((2, 1), abs=0.06)
    expected = sigmoid((logit(0.9) - 1) / 2)
    assert fit_precision_threshold(scores, is_correct, 0.9) == pytest.approx(expected, abs=0.01)


def test_fit_precision_threshold_is_none_if_scores_do_not_predict_verdicts():
    is_correct = np.arange(40) % 2 == 0
    assert fit_precision_threshold(np.full(40, 0.8), is_correct, 0.9) is None
    assert fit_precision_threshold(np.where(is_correct, 0.3, 0.9), is_correct, 0.9) is None
