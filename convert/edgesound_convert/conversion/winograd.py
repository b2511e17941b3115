"""A 3x3 convolution as six 1x3 ones for every four rows: half the multiplications.

This is Winograd's F(4, 3) (Lavin and Gray 2016) along time, on the points 0, ±1, ±B and infinity.
Doing the same along frequency would halve them again, but doubles the weights and spends more on
additions than it saves.
"""

from typing import Any

import numpy as np

from edgesound_convert.conversion.graph_builder import GraphBuilder, Tensor
from edgesound_convert.conversion.quantize import quantize_nearest

TILE_ROWS = 4
B = 0.5
_POINTS = (0, 1, -1, B, -B)


def build_kernel_transform() -> np.ndarray:
    rows = [
        np.array([1, p, p * p]) / np.prod([p - other for other in _POINTS if other != p])
        for p in _POINTS
    ]
    return np.array([*rows, [0, 0, 1]], np.float32)


def _add_filter(graph: GraphBuilder, x: Tensor, taps: list[list[float]], **options: Any) -> Tensor:
    """Apply the same filter `taps` to every channel, in one pass."""
    weights = np.repeat(np.array(taps, float)[None, ..., None], x.shape[3], axis=3)
    return graph.add_depthwise(x, weights, np.zeros(x.shape[3]), **options)


def _add_input_transform(graph: GraphBuilder, x: Tensor) -> list[Tensor]:
    """Transform each tile's six input rows to one row for each interpolation point."""
    shifted = graph.add_slice(x, {1: (1, x.shape[1] - 1)})
    first, last = (
        _add_filter(
            graph, rows, [[B * B], [-1 - B * B], [1]], stride=(TILE_ROWS, 1), dilation=(2, 1)
        )
        for rows in (x, shifted)
    )
    inner = [
        _add_filter(
            graph, shifted, [[-p * other**2], [-(other**2)], [p], [1]], stride=(TILE_ROWS, 1)
        )
        for p, other in ((1, B), (-1, B), (B, 1), (-B, 1))
    ]
    return [first, *inner, last]


def _add_output_transform(graph: GraphBuilder, products: list[Tensor]) -> list[Tensor]:
    """Transform the product at each point to a tile's four output rows, with ReLU."""
    even = graph.add_sum(products[1], products[2]), graph.add_sum(products[3], products[4])
    odd = (
        graph.add_difference(products[1], products[2]),
        graph.add_difference(products[3], products[4]),
    )
    return [
        graph.add_sum(graph.add_sum(*even), products[0], relu=True),
        graph.add_sum(odd[0], graph.add_product(odd[1], B), relu=True),
        graph.add_sum(even[0], graph.add_product(even[1], B**2), relu=True),
        graph.add_sum(
            graph.add_sum(odd[0], graph.add_product(odd[1], B**3)), products[5], relu=True
        ),
    ]


def add_conv_relu(
    graph: GraphBuilder, x: Tensor, weights: np.ndarray, bias: np.ndarray, pool_size: int
) -> Tensor:
    """Map [1, rows + 2, width, in] to [1, rows, width, out], then average-pool by `pool_size`."""
    kernels = np.einsum("ai,oijc->aojc", build_kernel_transform(), weights)[:, :, None]
    products = [
        # The point 1 contributes equally to all four rows, so it holds the bias.
        graph.add_conv(values, quantize_nearest(kernel), bias * (index == 1), same=True)
        for index, (values, kernel) in enumerate(
            zip(_add_input_transform(graph, x), kernels, strict=True)
        )
    ]
    rows = _add_output_transform(graph, products)
    if pool_size == 2:
        pairs = graph.add_sum(*rows[:2]), graph.add_sum(*rows[2:])
        rows = [_add_filter(graph, pair, [[0.25, 0.25]], stride=(1, 2)) for pair in pairs]
    return graph.add_reshape(graph.add_concatenation(rows, axis=2), 1, -1, *rows[0].shape[2:])
