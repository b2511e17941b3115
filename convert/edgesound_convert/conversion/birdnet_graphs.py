"""Rebuilds BirdNET as static graphs with a folded front end."""

from collections.abc import Iterable

import numpy as np

from edgesound.models.birdnet_front_end import WINDOW_FRAMES, WINDOW_SAMPLES, WindowFrontEnd
from edgesound.models.litert import TfliteGraph
from edgesound_convert.conversion.birdnet_layers import (
    BLOCKS,
    SENSITIVE_PROJECTIONS,
    BirdNetLayers,
    Quantizer,
    build_lowpass_kernel,
    keep_float,
)
from edgesound_convert.conversion.birdnet_streamed_graphs import (
    EdgeCorrection,
    build_streamed_graphs,
)
from edgesound_convert.conversion.birdnet_weights import BirdNetWeights
from edgesound_convert.conversion.graph_builder import GraphBuilder, Tensor, Weights
from edgesound_convert.conversion.quantize import quantize_gptq

RECIPE = {
    "float32": [
        "Hann window, cosine basis and mel folded into one matrix for each band",
        "mel rows under 3.7 kHz read at a quarter of the rate",
        "static backbone, whose largest tensors are made a third at a time",
        "streamed: 13 blocks once for each chunk of 512 frames, 3 blocks for each window",
        "streamed: the mean effect of zero padding, from synthetic audio, added to each window",
    ]
}
RECIPE["int8"] = [
    *RECIPE["float32"],
    "int8 weights per channel, by GPTQ on synthetic audio, activations quantised per position",
    "float32: front end, first stage, depthwise, squeeze-and-excitation; windowed, two projections",
]
_MIN_PRODUCT_ROWS = 512  # A matrix product of fewer rows is inefficient.


def build_graphs(
    weights: BirdNetWeights,
    calibration_windows: Iterable[np.ndarray] | None,
    correction: EdgeCorrection,
) -> dict[str, bytes]:
    """Return the graphs by file name: int8 with `calibration_windows`, otherwise float32."""
    lowpass = build_lowpass_graph()
    quantizer: Quantizer = keep_float
    if calibration_windows is not None:
        front_end = WindowFrontEnd(TfliteGraph(lowpass))
        moments = _compute_input_moments(weights, front_end, calibration_windows)
        quantizer = _create_gptq_quantizer(moments)
    files = {
        "lowpass.tflite": lowpass,
        "model.tflite": _build_window_graph(weights, quantizer, SENSITIVE_PROJECTIONS),
    }
    return files | build_streamed_graphs(weights, quantizer, correction)


def _create_gptq_quantizer(moments: dict[int, np.ndarray]) -> Quantizer:
    quantized: dict[int, Weights] = {}  # Both modes use the same weights.

    def quantize_weights(index: int, x: Tensor, values: np.ndarray) -> Weights:
        if index not in quantized:
            quantized[index] = quantize_gptq(values, moments.pop(index))
        return quantized[index]

    return quantize_weights


def build_window_layers(
    weights: BirdNetWeights,
    quantizer: Quantizer,
    last_block: int = BLOCKS[-1],
    float_operators: tuple[int, ...] = (),
) -> tuple[BirdNetLayers, Tensor]:
    """Return the windowed layers up to and including `last_block`, and their output."""
    layers = BirdNetLayers(weights, quantizer, float_operators)
    x = layers.add_stem(layers.add_compression(layers.add_mel_products(WINDOW_FRAMES)))
    return layers, layers.add_blocks(x, [index for index in BLOCKS if index <= last_block])


def _build_window_graph(
    weights: BirdNetWeights,
    quantizer: Quantizer,
    float_operators: tuple[int, ...] = (),
    outputs: Iterable[Tensor] = (),
) -> bytes:
    """Without `outputs`, the graph returns the logits and the embedding."""
    layers, x = build_window_layers(weights, quantizer, float_operators=float_operators)
    default_outputs = layers.add_classifier(x)
    return layers.graph.serialize_model(list(outputs) or default_outputs)


def _compute_input_moments(
    weights: BirdNetWeights, front_end: WindowFrontEnd, windows: Iterable[np.ndarray]
) -> dict[int, np.ndarray]:
    """Map each int8 operator's index to the sum of its inputs' outer products over `windows`."""
    inputs: dict[int, Tensor] = {}

    def record_input(index: int, x: Tensor, values: np.ndarray) -> np.ndarray:
        inputs[index] = x
        return values

    graph = TfliteGraph(_build_window_graph(weights, record_input, outputs=inputs.values()))
    moments = {index: np.zeros((x.shape[-1],) * 2, np.float32) for index, x in inputs.items()}
    buffered: dict[int, list[np.ndarray]] = {index: [] for index in inputs}

    def flush_rows(index: int) -> None:
        rows = np.concatenate(buffered[index])
        moments[index] += rows.T @ rows
        buffered[index].clear()

    for window in windows:
        front_end.set_inputs(window, graph)
        graph.invoke()
        for output_index, (index, x) in enumerate(inputs.items()):
            buffered[index].append(graph.get_output(output_index).reshape(-1, x.shape[-1]))
            if len(buffered[index]) * len(buffered[index][0]) >= _MIN_PRODUCT_ROWS:
                flush_rows(index)
    for index in inputs:
        if buffered[index]:
            flush_rows(index)
    return moments


def build_lowpass_graph() -> bytes:
    block_size = 32
    kernel = build_lowpass_kernel(block_size, decimation=2)
    graph = GraphBuilder()
    x = graph.add_input(1, 1, WINDOW_SAMPLES // block_size, block_size)
    return graph.serialize_model([graph.add_conv(x, kernel, np.zeros(len(kernel)), same=True)])
