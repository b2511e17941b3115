"""Builds the graphs of streamed BirdNET, which `edgesound.models.birdnet_stream` runs.

Activations are [batch, time, frequency, channels], so that a range of time is contiguous.
"""

from typing import NamedTuple

import numpy as np

from edgesound.models import birdnet_trunk
from edgesound.models.birdnet_front_end import MelBand
from edgesound.models.birdnet_stream import PATCH_COLUMNS, STREAMED_FILES, WINDOW_COLUMNS
from edgesound_convert.conversion import birdnet_layers
from edgesound_convert.conversion.birdnet_layers import BLOCKS, STAGES, BirdNetLayers, Quantizer
from edgesound_convert.conversion.birdnet_weights import BirdNetWeights
from edgesound_convert.conversion.graph_builder import GraphBuilder, Tensor

# Added to every logit, so that a threshold gives as many hits as in windowed mode.
# `benchmarks/streamed_accuracy.py` fits it, on nips4b's train split and the focal recordings.
LOGIT_OFFSET = 0.3
LAST_TRUNK_BLOCK = STAGES[-1][0]
_COLUMN_SHAPE = 3, 192  # of that block's output and all later ones: frequency, channels
_TILE_COUNT = 4  # The stem and the first block run on parts of a chunk that fit the CPU cache.
_FREQUENCY_PADDING = [[0, 0], [0, 0], [1, 1], [0, 0]]


class EdgeCorrection(NamedTuple):
    """The mean differences between windowed and streamed activations in LAST_TRUNK_BLOCK."""

    squeeze_shift: np.ndarray  # [channels]
    column_shifts: np.ndarray  # of the output: [WINDOW_COLUMNS, frequency, channels]


def build_streamed_graphs(
    weights: BirdNetWeights, quantizer: Quantizer, correction: EdgeCorrection
) -> dict[str, bytes]:
    """Return the graphs by file name."""
    graphs = (
        build_decimator(),
        build_trunk(weights, quantizer, correction.squeeze_shift),
        _StreamedLayers(weights, quantizer).build_stage4(correction.column_shifts),
        _StreamedLayers(weights, quantizer).build_classifier(),
    )
    return dict(zip(STREAMED_FILES, graphs, strict=True))


def build_trunk(
    weights: BirdNetWeights, quantizer: Quantizer, squeeze_shift: np.ndarray | None
) -> bytes:
    """Without `squeeze_shift`, the first output is the squeeze from which it is estimated."""
    return _TrunkLayers(weights, quantizer).build_trunk(squeeze_shift)


def build_decimator() -> bytes:
    block_size = birdnet_trunk.DECIMATOR_BLOCK_SAMPLES
    kernel = birdnet_layers.build_lowpass_kernel(block_size, birdnet_trunk.DECIMATION)
    graph = GraphBuilder()
    x = graph.add_input(1, 1, birdnet_trunk.SPAN_BLOCKS, block_size)
    return graph.serialize_model([graph.add_conv(x, kernel, np.zeros(len(kernel)))])


class _StreamedLayers(BirdNetLayers):
    def build_stage4(self, column_shifts: np.ndarray) -> bytes:
        """Return the graph of the blocks that run for each window, for any batch size."""
        graph = self.graph
        x = graph.add_input(1, WINDOW_COLUMNS, *_COLUMN_SHAPE)
        x = self.add_blocks(graph.add_sum(x, graph.add_constant(column_shifts)), STAGES[-1][1:])
        return graph.serialize_model([self._add_final_normalization(x)])

    def build_classifier(self) -> bytes:
        """Return the graph from patches of stage 4's output to the logits and the embedding."""
        graph = self.graph
        frequency_count, channel_count = _COLUMN_SHAPE
        patch_size = PATCH_COLUMNS * frequency_count * channel_count
        x = graph.add_input(1, WINDOW_COLUMNS - PATCH_COLUMNS + 1, patch_size)
        weights, bias = self._get_dense_parameters(x, birdnet_layers.EMBEDDING)
        order = np.arange(patch_size).reshape(frequency_count, PATCH_COLUMNS, channel_count)
        weights = weights[:, order.transpose(1, 0, 2).ravel()]
        embedding = graph.add_mean(graph.add_dense(x, weights, bias, relu=True), (1,))
        weights, bias = self._get_dense_parameters(embedding, birdnet_layers.CLASSIFIER)
        logits = graph.add_dense(embedding, weights, bias + LOGIT_OFFSET)
        return graph.serialize_model([logits, embedding])

    def _get_depthwise_parameters(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        kernel, bias = super()._get_depthwise_parameters(index)
        return kernel.transpose(0, 2, 1, 3), bias


class _TrunkLayers(_StreamedLayers):
    """No layer pads in time. A block's state is the last columns of its previous input."""

    def build_trunk(self, squeeze_shift: np.ndarray | None) -> bytes:
        graph = self.graph
        self._squeeze_shift = squeeze_shift
        self._states: list[Tensor] = []
        x = self.add_mel_products(birdnet_trunk.INPUT_FRAMES)
        x = self.add_compression(graph.add_product(x, graph.add_input(x.shape[0], 1)))
        x = self._add_tiled_stem(x)
        for index in BLOCKS[1 : BLOCKS.index(LAST_TRUNK_BLOCK)]:
            if birdnet_layers.is_strided(index):
                x = self._add_block(self._add_state(x, 1), index)
            else:
                delayed = graph.add_slice(self._add_state(x, 1), {1: (0, x.shape[1])})
                x = graph.add_sum(self._add_block(x, index), delayed)
        x = self._add_last_block(x)
        output = self.squeezes[LAST_TRUNK_BLOCK] if squeeze_shift is None else x
        return graph.serialize_model([output, *self._states])

    def _get_mel_matrix(self, band: MelBand) -> np.ndarray:
        """Also subtract each frame's Hann-weighted mean, which affects only rows under 50 Hz."""
        matrix = super()._get_mel_matrix(band)
        hann = np.cos(np.pi / 2 * np.arange(band.folded_length) / band.folded_length) ** 2
        hann[0] /= 2
        return matrix - np.outer(matrix.sum(axis=1), hann / hann.sum())

    def _add_depthwise(
        self, x: Tensor, kernel: np.ndarray, bias: np.ndarray, stride: int
    ) -> Tensor:
        if stride == 1:  # Copying two expanded columns costs less than computing them again.
            x = self._add_state(x, 2)
        x = self.graph.add_pad(x, _FREQUENCY_PADDING)  # XNNPACK fuses this into the convolution.
        return self.graph.add_depthwise(x, kernel, bias, stride=(stride, stride))

    def _add_state(self, x: Tensor, column_count: int) -> Tensor:
        """Return `x` after the last `column_count` columns of the previous chunk."""
        previous = self.graph.add_input(1, column_count, *x.shape[2:])
        self._states.append(self._add_last_columns(x, column_count))
        return self.graph.add_concatenation([previous, x], axis=1)

    def _add_last_columns(self, x: Tensor, column_count: int) -> Tensor:
        return self.graph.add_slice(x, {1: (x.shape[1] - column_count, column_count)})

    def _add_tiled_stem(self, images: Tensor) -> Tensor:
        """Add the stem and the first block."""
        graph = self.graph
        patches = self._add_stem_patches(images, (0, 0), (0, 2, 1, 3))
        kernel, bias = self._get_stem_parameters()
        kernel = kernel.transpose(0, 2, 1, 3)
        overlap = kernel.shape[1] - 1
        tile_size = (patches.shape[1] - overlap) // _TILE_COUNT
        previous, tiles = graph.add_input(1, 1, patches.shape[2] - 1, len(bias)), []
        for tile_index in range(_TILE_COUNT):
            x = graph.add_slice(patches, {1: (tile_index * tile_size, tile_size + overlap)})
            x = graph.add_conv(x, kernel, bias, relu=True)
            shape = 1, -1, *x.shape[2:]
            x = graph.add_reshape(x, 1, tile_size, 1, -1)  # Pooling vectorizes over the last axis.
            maximum, average = (
                graph.add_reshape(graph.add_pool(name, x, 2, 1), *shape)
                for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")
            )
            x = self._add_pool_mixer(maximum, average)
            joined = graph.add_concatenation([previous, x], axis=1)
            tiles.append(self._add_block(joined, STAGES[0][0], group_count=1))
            previous = self._add_last_columns(x, 1)
        self._states.append(previous)
        return graph.add_concatenation(tiles, axis=1)

    def _add_last_block(self, x: Tensor) -> Tensor:
        """Add LAST_TRUNK_BLOCK without its stride in time: a window can start at any step."""
        graph, index = self.graph, LAST_TRUNK_BLOCK
        x = graph.add_swish(graph.add_dense(x, *self._get_dense_parameters(x, index)))
        x = graph.add_pad(self._add_state(x, 2), _FREQUENCY_PADDING)
        x = graph.add_depthwise(x, *self._get_depthwise_parameters(index), stride=(1, 2))
        return self._add_projection(graph.add_swish(x), index)

    def _add_squeeze(self, x: Tensor, index: int) -> Tensor:
        mean = super()._add_squeeze(x, index)
        if index != LAST_TRUNK_BLOCK or self._squeeze_shift is None:
            return mean
        return self.graph.add_sum(mean, self.graph.add_constant(self._squeeze_shift))
