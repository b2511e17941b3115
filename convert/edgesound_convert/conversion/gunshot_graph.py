"""The layers of the gunshot network, and its trained weights as a TFLite graph."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgesound.models.gunshot_features import (
    BAND_COUNT,
    CHANNEL_COUNT,
    FRAME_COUNT,
    compute_features,
)
from edgesound_convert.conversion.cnn10_source import Tensors, fold_batch_norm
from edgesound_convert.conversion.graph_builder import GraphBuilder


class Block(NamedTuple):
    """A convolution, batch normalization, ReLU and max pooling. Pairs are (time, frequency)."""

    name: str
    width: int
    kernel: tuple[int, int]
    padding: tuple[int, int]
    pool: tuple[int, int]


BLOCKS = (
    Block("conv_block1", 16, (3, 3), (1, 1), (2, 2)),
    Block("conv_block2", 32, (3, 3), (1, 1), (2, 2)),
    Block("conv_block3", 48, (3, 3), (1, 1), (2, 2)),
    Block("conv_block4", 64, (3, 3), (1, 1), (1, 2)),
    Block("conv_block5", 64, (7, 2), (3, 0), (1, 1)),  # spans all bands, and 1.3 s
)


def build_gunshot_graph(tensors: Tensors) -> bytes:
    """Map one window's features to one logit: the maximum over time."""
    graph = GraphBuilder()
    x = graph.add_input(1, FRAME_COUNT, BAND_COUNT, CHANNEL_COUNT)
    for block in BLOCKS:
        scale, bias = fold_batch_norm(tensors, f"{block.name}.bn1")
        weights = tensors[f"{block.name}.conv1.weight"].transpose(0, 2, 3, 1)
        x = graph.add_pad(x, [[size, size] for size in (0, *block.padding, 0)])
        x = graph.add_conv(x, weights * scale[:, None, None, None], bias, relu=True)
        if block.pool != (1, 1):
            x = graph.add_pool("MAX_POOL_2D", x, *block.pool)
    x = graph.add_conv(x, tensors["out.weight"].transpose(0, 2, 3, 1), tensors["out.bias"])
    return graph.serialize_model([graph.add_pool("MAX_POOL_2D", x, *x.shape[1:3])])


def compute_reference_logits(tensors: Tensors, window: np.ndarray) -> np.ndarray:
    """Run the network in NumPy, as a bundle's parity reference: a GPU's products are rounded."""
    x = compute_features(window)
    for block in BLOCKS:
        scale, bias = fold_batch_norm(tensors, f"{block.name}.bn1")
        padded = np.pad(x, [(size, size) for size in (*block.padding, 0)])
        patches = sliding_window_view(padded, block.kernel, (0, 1))
        x = np.tensordot(patches, tensors[f"{block.name}.conv1.weight"], ((2, 3, 4), (1, 2, 3)))
        x = np.maximum(x * scale + bias, 0)
        x = x.reshape(-1, block.pool[0], x.shape[1] // block.pool[1], block.pool[1], block.width)
        x = x.max(axis=(1, 3))
    return (x @ tensors["out.weight"].ravel()).max() + tensors["out.bias"]
