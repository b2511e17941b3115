"""Builds the graphs of streamed CNN10 from its float weights."""

import numpy as np

from edgesound.models.cnn10_trunk import CHUNK_FRAMES, FFT_SIZE, LAYER_COUNT
from edgesound_convert.conversion import winograd
from edgesound_convert.conversion.cnn10_source import MEL_COUNT, Cnn10Source
from edgesound_convert.conversion.graph_builder import GraphBuilder
from edgesound_convert.conversion.quantize import compute_balancing_gain, quantize_nearest

# Rows per invocation in each block: fewer where rows are wide, so that they fit the CPU cache.
_ROW_COUNTS = (16, 16, 32, 16)

RECIPE = {
    "float32": ["batch norms folded into the convolutions", "one streamed trunk"],
    "int8": [
        "batch norms folded into the convolutions",
        "one streamed trunk",
        "channels balanced between convolutions",
        "convolutions 2 to 8 as Winograd F(4, 3) along time",
        "int8 weights per channel, activations quantised at run time",
        "mel and first convolution in float32",
    ],
}


def build_graphs(source: Cnn10Source, *, int8: bool) -> dict[str, bytes]:
    graphs = {
        "mel.tflite": _build_mel_graph(source),
        "head.tflite": _build_head_graph(source, int8=int8),
    }
    for layer_index, (weights, bias) in enumerate(_fold_convolutions(source)):
        graphs[f"conv{layer_index + 1}.tflite"] = _build_conv_graph(
            layer_index, weights, bias, int8=int8
        )
    return graphs


def _fold_convolutions(source: Cnn10Source) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return weights [out, time, mel, in] and biases, with batch norms folded and balanced."""
    layers: list[tuple[np.ndarray, np.ndarray]] = []
    levels = np.ones(1)
    for layer_index in range(LAYER_COUNT):
        block, layer = f"conv_block{layer_index // 2 + 1}", layer_index % 2 + 1
        scale, bias = source.fold_batch_norm(f"{block}.bn{layer}")
        weights = source.tensors[f"{block}.conv{layer}.weight"]
        weights = weights.transpose(0, 2, 3, 1) * scale[:, None, None, None]
        if layers:  # A positive factor passes through ReLU and pooling unchanged.
            gain = compute_balancing_gain(levels, weights)
            layers[-1] = layers[-1][0] * gain[:, None, None, None], layers[-1][1] * gain
            weights = weights / gain
        layers.append((weights, bias))
        # A batch norm defines its output's deviation and mean, so no calibration audio is needed.
        deviation, mean = (
            source.tensors[f"{block}.bn{layer}.{part}"] for part in ("weight", "bias")
        )
        levels = np.abs(deviation) + np.maximum(mean, 0)
    return layers


def _build_mel_graph(source: Cnn10Source) -> bytes:
    graph = GraphBuilder()
    spectra = graph.add_input(CHUNK_FRAMES, FFT_SIZE + 2)  # each bin's real and imaginary parts
    power = graph.add_dense(
        graph.add_product(spectra, spectra), source.mel_filterbank.T.repeat(2, axis=1)
    )
    logarithm = graph.add_unary("LOG", graph.add_binary("MAXIMUM", power, 1e-10))
    scale, shift = source.fold_batch_norm("bn0")
    decibels = graph.add_product(logarithm, graph.add_constant(scale * 10 / np.log(10)))
    return graph.serialize_model([graph.add_sum(decibels, graph.add_constant(shift))])


def _build_conv_graph(
    layer_index: int, weights: np.ndarray, bias: np.ndarray, *, int8: bool
) -> bytes:
    block, is_second = divmod(layer_index, 2)
    graph = GraphBuilder()
    x = graph.add_input(1, _ROW_COUNTS[block] + 2, MEL_COUNT >> block, weights.shape[3])
    if int8 and layer_index:
        return graph.serialize_model(
            [winograd.add_conv_relu(graph, x, weights, bias, pool_size=1 + is_second)]
        )
    x = graph.add_conv(graph.add_pad(x, [[0, 0], [0, 0], [1, 1], [0, 0]]), weights, bias, relu=True)
    return graph.serialize_model([graph.add_pool("AVERAGE_POOL_2D", x, 2, 2) if is_second else x])


def _build_head_graph(source: Cnn10Source, *, int8: bool) -> bytes:
    graph = GraphBuilder()
    tensors = [graph.add_input(1, source.tensors["fc1.weight"].shape[1])]
    for name in ("fc1", "out"):
        weights, bias = source.tensors[f"{name}.weight"], source.tensors[f"{name}.bias"]
        stored_weights = quantize_nearest(weights) if int8 else weights
        tensors.append(graph.add_dense(tensors[-1], stored_weights, bias, relu=name == "fc1"))
    return graph.serialize_model([tensors[2], tensors[1]])  # the logits and the embedding
