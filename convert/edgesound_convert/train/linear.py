"""A linear layer on frozen embeddings, fitted as a correction to a model's logits."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from edgesound.common.console import track_progress
from edgesound.models.base import sigmoid

_L2_PENALTIES = (30, 10, 3, 1, 0.3)


@dataclass(frozen=True)
class Features:
    embeddings: np.ndarray
    logits: np.ndarray  # the base model's, or 0
    truth: np.ndarray


def _compute_loss(logits: np.ndarray, truth: np.ndarray) -> tuple[float, np.ndarray]:
    """Return binary cross-entropy over known targets, and its gradient by the logits."""
    losses = np.logaddexp(0, logits) - truth * logits
    return float(np.nansum(losses, dtype=float)), np.nan_to_num(sigmoid(logits) - truth)


def fit_linear_layer(training: Features, validation: Features) -> tuple[np.ndarray, np.ndarray]:
    """Return weights [labels, embedding] and biases at the L2 penalty of least validation loss."""
    mean = training.embeddings.mean(axis=0)
    scale = (training.embeddings - mean).std() * math.sqrt(len(mean)) / 10 + 1e-9
    inputs = np.pad((training.embeddings - mean) / scale, [(0, 0), (0, 1)], constant_values=3)

    def compute_objective(parameters: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        matrix = parameters.reshape(inputs.shape[1], -1)
        loss, logit_gradient = _compute_loss(
            inputs @ matrix.astype(np.float32) + training.logits, training.truth
        )
        gradient = inputs.T @ logit_gradient.astype(np.float32)
        gradient[:-1] += penalty * matrix[:-1]
        return loss + penalty / 2 * (matrix[:-1] ** 2).sum(), gradient.astype(float).ravel()

    parameters, candidates = np.zeros(inputs.shape[1] * training.truth.shape[1]), []
    for penalty in track_progress(_L2_PENALTIES, "Fitting"):
        options = {"maxiter": 150}
        parameters = minimize(
            compute_objective, parameters, (penalty,), "L-BFGS-B", jac=True, options=options
        ).x
        matrix = parameters.reshape(inputs.shape[1], -1).astype(np.float32)
        weights = matrix[:-1].T / np.float32(scale)
        bias = 3 * matrix[-1] - weights @ mean
        logits = validation.embeddings @ weights.T + bias + validation.logits
        candidates.append((_compute_loss(logits, validation.truth)[0], weights, bias))
    return min(candidates, key=lambda candidate: candidate[0])[1:]
