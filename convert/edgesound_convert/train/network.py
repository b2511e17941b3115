"""CNN10 in Keras. Weights are imported and exported with PANNs' names and shapes."""

import logging
import os
import platform
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from edgesound.common.errors import ConfigError
from edgesound.models.gunshot_features import BAND_COUNT, CHANNEL_COUNT, FRAME_COUNT
from edgesound.models.litert import suppress_stderr
from edgesound_convert.conversion.cnn10_source import MEL_COUNT, NORM_PARTS, Tensors
from edgesound_convert.conversion.gunshot_graph import BLOCKS

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
if platform.machine() == "x86_64" and os.environ["KERAS_BACKEND"] == "tensorflow":
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off without AVX-512, at half the speed.
with suppress_stderr():
    import keras
    from keras import layers

    BACKEND = keras.backend.backend()
    if BACKEND == "tensorflow":
        import tensorflow as tf

        ON_GPU = bool(tf.config.list_physical_devices("GPU"))
    elif BACKEND == "jax":
        ON_GPU = keras.distribution.list_devices()[0].startswith("gpu")
    else:
        raise ConfigError(f"KERAS_BACKEND is {BACKEND}; training supports tensorflow and jax.")

log = logging.getLogger(__name__)

__all__ = ["keras"]
FULL_WIDTHS = (64, 128, 256, 512)
_MOMENTUM, _EPSILON = 0.95, 1e-5
_INITIAL_BIAS = -4.0


class _FusedBatchNorm(layers.Layer):  # type: ignore[misc]
    """Batch norm by TensorFlow's fused operator: Keras's own makes a step 50% slower."""

    def build(self, shape: Sequence[int]) -> None:
        initializers = ("ones", True), ("zeros", True), ("zeros", False), ("ones", False)
        self.parts = [
            self.add_weight(
                shape=shape[-1:], initializer=initializer, trainable=is_trainable, autocast=False
            )
            for initializer, is_trainable in initializers
        ]

    def call(self, x: Any, training: bool = False) -> Any:
        training = training and self.trainable
        x, *statistics = tf.compat.v1.nn.fused_batch_norm(
            x,
            *(part.value for part in self.parts),
            epsilon=_EPSILON,
            is_training=bool(training),
            exponential_avg_factor=1 - _MOMENTUM,
        )
        if training:
            for part, value in zip(self.parts[2:], statistics, strict=True):
                part.assign(value)
        return x

    def compute_output_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape


def _create_batch_norm(**options: str) -> Any:
    if BACKEND == "tensorflow":
        return _FusedBatchNorm(**options)
    return layers.BatchNormalization(momentum=_MOMENTUM, epsilon=_EPSILON, **options)


def build_cnn10(
    widths: Sequence[int], hidden_size: int, output_count: int, *, bfloat16: bool = False
) -> Any:
    """Map [clips, frames, mels] in decibels to logits. `widths` has one entry per convolution."""
    keras.config.set_dtype_policy("mixed_bfloat16" if bfloat16 else "float32")
    spectrograms = keras.Input((None, MEL_COUNT))
    x = _create_batch_norm(name="bn0", dtype="float32")(
        layers.Reshape((-1, 1, MEL_COUNT), dtype="float32")(spectrograms)
    )
    x = layers.Reshape((-1, MEL_COUNT, 1))(x)
    for index, width in enumerate(widths):
        block, layer = f"conv_block{index // 2 + 1}", index % 2 + 1
        convolution = layers.Conv2D(
            width, 3, padding="same", use_bias=False, name=f"{block}.conv{layer}"
        )
        x = layers.ReLU()(_create_batch_norm(name=f"{block}.bn{layer}")(convolution(x)))
        x = layers.AveragePooling2D(2)(x) if layer == 2 else x
    steps = keras.ops.mean(keras.ops.cast(x, "float32"), axis=2)
    x = keras.ops.max(steps, axis=1) + keras.ops.mean(steps, axis=1)
    x = layers.Dense(hidden_size, "relu", name="fc1", dtype="float32")(x)
    initializer = keras.initializers.Constant(_INITIAL_BIAS)
    logits = layers.Dense(output_count, bias_initializer=initializer, name="out", dtype="float32")(
        x
    )
    return keras.Model(spectrograms, logits)


def freeze_blocks(model: Any, block_count: int) -> None:
    """Keep the input normalization and the first `block_count` blocks, with their statistics."""
    prefixes = ("bn0", *(f"conv_block{index + 1}." for index in range(block_count)))
    for layer in model.layers:
        if block_count and layer.name.startswith(prefixes):
            layer.trainable = False


def build_gunshot_network() -> Any:
    """Map [windows, frames, bands, channels] to one logit: the maximum over time."""
    keras.config.set_dtype_policy("float32")
    x = features = keras.Input((FRAME_COUNT, BAND_COUNT, CHANNEL_COUNT))
    for block in BLOCKS:
        x = layers.ZeroPadding2D(block.padding)(x)
        x = layers.Conv2D(block.width, block.kernel, use_bias=False, name=f"{block.name}.conv1")(x)
        x = layers.ReLU()(_create_batch_norm(name=f"{block.name}.bn1")(x))
        x = layers.MaxPooling2D(block.pool)(x)
    bias = keras.initializers.Constant(_INITIAL_BIAS)
    x = layers.Conv2D(1, 1, bias_initializer=bias, name="out")(x)
    return keras.Model(features, keras.ops.max(x, axis=(1, 2)))


def allocate_cores(requested_workers: int | None, *, is_small: bool) -> int:
    """Return the worker count. A small network spends half of its time waiting for examples."""
    core_count = os.cpu_count() or 1
    log.info("Training on %s.", "a GPU" if ON_GPU else f"{core_count} cores")
    if ON_GPU:
        return requested_workers or min(32, max(1, core_count - 1))
    worker_count = requested_workers or min(4, max(1, core_count // 2))
    if BACKEND == "tensorflow":
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.config.threading.set_intra_op_parallelism_threads(
            max(1, core_count - worker_count * is_small)
        )
    return worker_count


def get_dimensions(tensors: Tensors) -> tuple[list[int], int]:
    """Return the `widths` and `hidden_size` that `build_cnn10` takes."""
    keys = (f"conv_block{block}.conv{layer}.weight" for block in range(1, 5) for layer in (1, 2))
    return [len(tensors[key]) for key in keys], len(tensors["fc1.weight"])


def _iterate_variables(model: Any) -> Iterator[tuple[str, Any, tuple[int, ...]]]:
    """Yield each variable with its PANNs name and the permutation to PANNs' axis order."""
    for layer in model.layers:
        parts = layer.parts if isinstance(layer, _FusedBatchNorm) else layer.weights
        for part, variable in zip(NORM_PARTS, parts, strict=False):
            axes = {1: (0,), 2: (1, 0), 4: (3, 2, 0, 1)}[variable.ndim]
            yield f"{layer.name}.{part}", variable, axes


def get_tensors(model: Any) -> Tensors:
    return {
        name: variable.numpy().transpose(axes) for name, variable, axes in _iterate_variables(model)
    }


def set_tensors(model: Any, tensors: Tensors) -> None:
    for name, variable, axes in _iterate_variables(model):
        variable.assign(tensors[name].transpose(np.argsort(axes).tolist()))
