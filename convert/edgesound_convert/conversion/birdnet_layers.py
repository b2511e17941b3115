"""BirdNET's layers, restructured for XNNPACK. Indices are operators of the official graph."""

from collections.abc import Callable, Iterable

import numpy as np

from edgesound.models.birdnet_front_end import MEL_BANDS, MelBand
from edgesound_convert.conversion.birdnet_weights import MEL_COUNT, BirdNetWeights
from edgesound_convert.conversion.graph_builder import GraphBuilder, Tensor, Weights

# The first operator of each inverted residual block, by stage. A stage's first block has stride 2.
STAGES = ((100, 108, 116), (124, 143, 162, 181), (200, 219, 238, 257, 276), (295, 314, 333, 352))
BLOCKS = tuple(index for stage in STAGES for index in stage)
_STEM, _POOL_MIXER, _FINAL_SCALE, _FINAL_SHIFT, EMBEDDING, CLASSIFIER = 95, 99, 371, 372, 373, 375
_FIRST_INT8_OPERATOR = 125
# In these projections a few channels are far larger than the rest, so int8 adds the most error.
# Windowed mode keeps them in float32, to agree with the official model window by window.
SENSITIVE_PROJECTIONS = (313, 369)
_CHANNEL_GROUP_COUNT = 3

# Maps an operator's index, input and float weights to the weights to store.
Quantizer = Callable[[int, Tensor, np.ndarray], Weights]


def keep_float(operator_index: int, x: Tensor, weights: np.ndarray) -> Weights:
    return weights


def is_strided(block_index: int) -> bool:
    return any(block_index == stage[0] for stage in STAGES)


def build_lowpass_kernel(block_size: int, decimation: int) -> np.ndarray:
    """Return a decimating 65-tap filter, as a convolution over blocks of `block_size` samples."""
    # Flat to 3.7 kHz, and -90 dB from 8.3 kHz, where aliasing starts at a decimation of four.
    taps = np.sinc(np.arange(-32, 33) / 4) * np.kaiser(65, 9.5)
    weights = np.zeros((block_size // decimation, block_size + len(taps) - 1))
    for output_index, row in enumerate(weights):
        row[decimation * output_index :][: len(taps)] = taps / taps.sum()
    return weights.reshape(len(weights), 1, -1, block_size)


class BirdNetLayers:
    """Adds layers to `graph`. Activations are [batch, frequency, time, channels]."""

    def __init__(
        self, weights: BirdNetWeights, quantizer: Quantizer, float_operators: tuple[int, ...] = ()
    ) -> None:
        self.graph = GraphBuilder()
        self.squeezes: dict[int, Tensor] = {}  # the mean that each block's gate reads
        self._weights = weights
        self._quantizer = quantizer
        self._float_operators = float_operators

    def add_mel_products(self, frame_count: int) -> Tensor:
        """Add one input of folded frames for each mel band. Return [frames, 2 * MEL_COUNT]."""
        graph, products = self.graph, {}
        for band in MEL_BANDS:
            frames = graph.add_input(frame_count, band.folded_length)
            products[band] = graph.add_dense(frames, self._get_mel_matrix(band))
        order = sorted(MEL_BANDS, key=lambda band: (band.image_index, -band.rows.start))
        return graph.add_concatenation([products[band] for band in order], axis=1)

    def add_compression(self, x: Tensor) -> Tensor:
        """Apply the power law to the mel products `x`. Return [frames, image, mel]."""
        graph = self.graph
        # The power is computed with LOG and EXP, which XNNPACK vectorizes.
        x = graph.add_unary("LOG", graph.add_binary("MAXIMUM", graph.add_product(x, x), 1e-30))
        x = graph.add_product(x, graph.add_constant(self._weights.mel_exponents))
        x = graph.add_sum(graph.add_unary("EXP", x), graph.add_constant(self._weights.mel_shifts))
        return graph.add_reshape(x, -1, 2, MEL_COUNT)

    def add_stem(self, images: Tensor) -> Tensor:
        """Add the first convolution, both poolings and the layer that mixes them."""
        graph = self.graph
        patches = self._add_stem_patches(images, (3, 4), (2, 0, 1, 3))
        x = graph.add_conv(patches, *self._get_stem_parameters(), relu=True)
        average = graph.add_pool("AVERAGE_POOL_2D", x, 1, 2)
        return self._add_pool_mixer(graph.add_pool("MAX_POOL_2D", x, 1, 2), average)

    def add_blocks(self, x: Tensor, indices: Iterable[int]) -> Tensor:
        """Add the blocks that start at `indices`, with zero padding on both axes."""
        for index in indices:
            y = self._add_block(x, index)
            x = y if is_strided(index) else self.graph.add_sum(y, x)
        return x

    def add_classifier(self, x: Tensor) -> list[Tensor]:
        """Add the layers after the last stage. Return the logits and the embedding."""
        graph = self.graph
        x = self._add_patches(self._add_final_normalization(x), 3, 3)
        x = graph.add_dense(x, *self._get_dense_parameters(x, EMBEDDING), relu=True)
        embedding = graph.add_mean(x, (1, 2))
        return [self._add_dense(embedding, CLASSIFIER), embedding]

    def _get_mel_matrix(self, band: MelBand) -> np.ndarray:
        return self._weights.compute_mel_matrix(band)

    def _add_stem_patches(
        self, images: Tensor, time_padding: tuple[int, int], axes: tuple[int, ...]
    ) -> Tensor:
        """Make each 2x2 patch one position of 8 channels, because 2 are too few to vectorize."""
        graph = self.graph
        x = graph.add_pad(images, [time_padding, [0, 0], [1, 1]])
        x = graph.add_transpose(graph.add_reshape(x, -1, 4, MEL_COUNT // 2 + 1, 2), *axes)
        return graph.add_reshape(x, 1, *x.shape[:2], 8)

    def _get_stem_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        weights, bias = self._weights.get_parameters(_STEM)
        kernel = weights.reshape(-1, 2, 2, 4, 2, 2).transpose(0, 1, 3, 4, 5, 2)
        return kernel.reshape(-1, 2, 4, 8), bias

    def _add_pool_mixer(self, maximum: Tensor, average: Tensor) -> Tensor:
        """A layer on a concatenation equals the sum of a layer on each part, without the copy."""
        graph = self.graph
        weights, bias = self._weights.get_parameters(_POOL_MIXER)
        halves = np.split(weights.reshape(len(weights), -1), 2, axis=1)
        return graph.add_sum(
            graph.add_dense(maximum, halves[0], bias), graph.add_dense(average, halves[1])
        )

    def _add_block(self, x: Tensor, index: int, group_count: int | None = None) -> Tensor:
        """Add the block whose first operator is `index`, without its residual connection."""
        graph, stride = self.graph, 2 if is_strided(index) else 1
        weights, bias = self._get_dense_parameters(x, index)
        kernel, kernel_bias = self._get_depthwise_parameters(index)
        # A strided block has the largest tensors, so it is split by channel to fit the CPU cache.
        group_count = group_count or (_CHANNEL_GROUP_COUNT if stride == 2 else 1)
        groups = []
        for channels in np.split(np.arange(len(bias)), group_count):
            y = graph.add_swish(graph.add_dense(x, weights[channels], bias[channels]))
            y = self._add_depthwise(y, kernel[..., channels], kernel_bias[channels], stride)
            groups.append(graph.add_swish(y))
        y = graph.add_concatenation(groups, axis=3) if group_count > 1 else groups[0]
        return self._add_projection(y, index)

    def _get_depthwise_parameters(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        kernel, bias = self._weights.get_parameters(_get_depthwise_index(index))
        return kernel, bias

    def _add_depthwise(
        self, x: Tensor, kernel: np.ndarray, bias: np.ndarray, stride: int
    ) -> Tensor:
        if stride == 2:  # The official graph pads both sides, which SAME does not at this stride.
            x = self.graph.add_pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
        return self.graph.add_depthwise(x, kernel, bias, stride=(stride, stride), same=stride == 1)

    def _add_projection(self, x: Tensor, index: int) -> Tensor:
        """Add the block's squeeze-and-excitation, which stage 1 lacks, and its projection."""
        graph, depthwise_index = self.graph, _get_depthwise_index(index)
        if index in STAGES[0]:
            return self._add_dense(x, depthwise_index + 3)
        # These two layers are under 1% of the work, but in int8 a quarter of the error.
        gate = self._add_dense(self._add_squeeze(x, index), depthwise_index + 8, is_float=True)
        gate = self._add_dense(graph.add_swish(gate), depthwise_index + 11, is_float=True)
        x = graph.add_product(x, graph.add_unary("LOGISTIC", gate))
        return self._add_dense(x, depthwise_index + 14)

    def _add_squeeze(self, x: Tensor, index: int) -> Tensor:
        self.squeezes[index] = self.graph.add_mean(x, (1, 2))
        return self.squeezes[index]

    def _add_final_normalization(self, x: Tensor) -> Tensor:
        graph = self.graph
        (scale,), (shift,) = map(self._weights.get_parameters, (_FINAL_SCALE, _FINAL_SHIFT))
        x = graph.add_product(x, graph.add_constant(scale))
        return graph.add_sum(x, graph.add_constant(shift), relu=True)

    def _add_dense(self, x: Tensor, index: int, *, is_float: bool = False) -> Tensor:
        return self.graph.add_dense(x, *self._get_dense_parameters(x, index, is_float=is_float))

    def _get_dense_parameters(
        self, x: Tensor, index: int, *, is_float: bool = False
    ) -> tuple[Weights, np.ndarray]:
        """Return the weights to store for operator `index`, whose input is `x`, and its bias."""
        weights, bias = self._weights.get_parameters(index)
        weights = weights.reshape(len(weights), -1)
        if is_float or index < _FIRST_INT8_OPERATOR or index in self._float_operators:
            return weights, bias
        return self._quantizer(index, x, weights), bias

    def _add_patches(self, x: Tensor, height: int, width: int) -> Tensor:
        """Gather each position's unpadded patch (im2col), so that a convolution becomes dense."""
        graph = self.graph
        row_count, column_count = x.shape[1] - height + 1, x.shape[2] - width + 1
        # One axis at a time: XNNPACK concatenates at most five tensors.
        columns = [graph.add_slice(x, {2: (j, column_count)}) for j in range(width)]
        x = graph.add_concatenation(columns, axis=3)
        rows = [graph.add_slice(x, {1: (i, row_count)}) for i in range(height)]
        return graph.add_concatenation(rows, axis=3)


def _get_depthwise_index(block_index: int) -> int:
    return block_index + (4 if is_strided(block_index) else 3)
