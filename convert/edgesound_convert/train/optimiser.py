"""Muon (Jordan et al., 2024) for the hidden layers, and AdamW for the rest.

Keras has a Muon too, but it leaves convolutions to AdamW, and they are nearly all of CNN10.
"""

from collections.abc import Sequence
from typing import Any

from edgesound_convert.train.network import keras

_WEIGHT_DECAY = 0.05
_MOMENTUM = 0.95
_STEP_RMS = 0.2  # about AdamW's, so that one learning rate serves both
_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_OUTER_LAYERS = "conv_block1.conv1/", "out/"


def orthogonalize(matrix: Any) -> Any:
    """Keep the singular vectors and move all singular values near 1 (Newton-Schulz iteration)."""
    if matrix.shape[0] > matrix.shape[1]:
        return keras.ops.transpose(orthogonalize(keras.ops.transpose(matrix)))
    x, (a, b, c) = matrix / (keras.ops.norm(matrix) + 1e-7), _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ keras.ops.transpose(x)
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


class Muon(keras.optimizers.AdamW):  # type: ignore[misc]
    def __init__(self, variables: Sequence[Any]) -> None:
        super().__init__(0.0, weight_decay=_WEIGHT_DECAY, beta_2=0.99, global_clipnorm=5)
        self.exclude_from_weight_decay([v for v in variables if v.ndim == 1])
        self.build(variables)
        self._is_hidden = [v.ndim > 1 and not v.path.startswith(_OUTER_LAYERS) for v in variables]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        if not self._is_hidden[index]:
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = gradient + _MOMENTUM * self._momentums[index]
        self.assign(self._momentums[index], momentum)
        nesterov_update = keras.ops.reshape(
            gradient + _MOMENTUM * momentum, (-1, variable.shape[-1])
        )
        step = orthogonalize(nesterov_update) * (_STEP_RMS * max(nesterov_update.shape) ** 0.5)
        self.assign_sub(variable, learning_rate * keras.ops.reshape(step, variable.shape))
