"""Quantizes float weights to int8, with one scale for each output channel."""

import numpy as np

from edgesound_convert.conversion.graph_builder import Int8Weights

_DAMPING = 0.1  # high, because real audio activates channels that synthetic audio does not
_BLOCK_SIZE = 64


def _compute_scales(weights: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(weights).max(axis=1) / 127, 1e-12).astype(np.float32)


def compute_balancing_gain(levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a factor for each input channel, by which to divide its weights.

    Channels share an int8 range, in the inputs and in the weights, so one large channel reduces
    the precision of the others. The factors equalize both (SmoothQuant, Xiao et al. 2023).
    """
    weight_norms = np.linalg.norm(weights.reshape(-1, len(levels)), axis=0)
    weight_norms, levels = (
        values / (values.mean() + 1e-30) + 0.01 for values in (weight_norms, levels)
    )
    return np.sqrt(weight_norms / levels).astype(np.float32)


def quantize_nearest(weights: np.ndarray) -> Int8Weights:
    """Round `weights`, whose first axis is the output channel."""
    rows = weights.reshape(len(weights), -1)
    scales = _compute_scales(rows)
    return Int8Weights(np.rint(rows / scales[:, None]).astype("i1").reshape(weights.shape), scales)


def quantize_gptq(weights: np.ndarray, moments: np.ndarray) -> Int8Weights:
    """GPTQ (Frantar et al. 2022): later inputs compensate for earlier rounding errors.

    `moments` is the mean outer product of the layer's inputs.
    """
    order = np.argsort(-np.diag(moments))
    damped = moments[np.ix_(order, order)].astype(np.float64)
    damped += _DAMPING * np.diag(damped).mean() * np.eye(len(damped))
    inverse_factor = np.linalg.cholesky(np.linalg.inv(damped)).T.astype(np.float32)
    scales = _compute_scales(weights)
    rows = np.ascontiguousarray((weights / scales[:, None]).T[order], np.float32)
    for start in range(0, len(rows), _BLOCK_SIZE):
        end = min(start + _BLOCK_SIZE, len(rows))
        errors = np.zeros((end - start, rows.shape[1]), np.float32)
        for i in range(start, end):
            unrounded = rows[i] - inverse_factor[start:i, i] @ errors[: i - start]
            rows[i] = np.clip(np.rint(unrounded), -127, 127)
            errors[i - start] = (unrounded - rows[i]) / inverse_factor[i, i]
        rows[end:] -= inverse_factor[start:end, end:].T @ errors
    return Int8Weights(np.ascontiguousarray(rows[np.argsort(order)].T, np.int8), scales)
