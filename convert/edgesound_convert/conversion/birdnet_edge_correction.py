"""Restores the effect of zero padding, which streamed BirdNET's trunk lacks.

In windowed mode, the padding at a window's ends gives the first and last columns of features a
large and nearly constant offset, on which stage 4 depends. Without it, logits rise by 1 to 3. So
the mean difference between the modes is measured on synthetic audio and added to each window.
"""

from collections.abc import Iterable

import numpy as np

from edgesound.models import birdnet_stream
from edgesound.models.birdnet_front_end import RATE_HZ, WINDOW_SAMPLES, WindowFrontEnd
from edgesound.models.birdnet_trunk import CHUNK_STEPS, BirdNetTrunk
from edgesound.models.litert import TfliteGraph
from edgesound_convert.conversion import birdnet_graphs, birdnet_streamed_graphs
from edgesound_convert.conversion.birdnet_layers import keep_float
from edgesound_convert.conversion.birdnet_streamed_graphs import LAST_TRUNK_BLOCK, EdgeCorrection
from edgesound_convert.conversion.birdnet_weights import BirdNetWeights


def estimate_edge_correction(
    weights: BirdNetWeights, clips: Iterable[np.ndarray]
) -> EdgeCorrection:
    """Compare both modes in float32, on the concatenation of `clips` at a hop of 1 s."""
    samples = np.concatenate(list(clips))
    start_indices = range(0, len(samples) - WINDOW_SAMPLES + 1, RATE_HZ)
    squeeze, columns = _compute_windowed_means(weights, samples, start_indices)
    decimator = TfliteGraph(birdnet_streamed_graphs.build_decimator())

    def open_trunk(squeeze_shift: np.ndarray | None) -> BirdNetTrunk:
        graph = birdnet_streamed_graphs.build_trunk(weights, keep_float, squeeze_shift)
        return BirdNetTrunk(decimator, TfliteGraph(graph))

    squeeze_shift = squeeze - np.mean([*open_trunk(None).push_samples(samples)], axis=0).ravel()
    trunk = open_trunk(squeeze_shift)
    chunks = [*trunk.push_samples(samples)]
    step_indices = np.array([*map(birdnet_stream.list_window_steps, start_indices)])
    while len(chunks) * CHUNK_STEPS <= step_indices.max():
        chunks.append(trunk.flush_chunk())
    return EdgeCorrection(
        squeeze_shift, columns - np.concatenate(chunks)[step_indices].mean(axis=0)
    )


def _compute_windowed_means(
    weights: BirdNetWeights, samples: np.ndarray, start_indices: range
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means of LAST_TRUNK_BLOCK's squeeze, and of its output with time first."""
    front_end = WindowFrontEnd(TfliteGraph(birdnet_graphs.build_lowpass_graph()))
    layers, output = birdnet_graphs.build_window_layers(weights, keep_float, LAST_TRUNK_BLOCK)
    graph = TfliteGraph(layers.graph.serialize_model([layers.squeezes[LAST_TRUNK_BLOCK], output]))
    squeezes, outputs = [], []
    for start_index in start_indices:
        front_end.set_inputs(samples[start_index:][:WINDOW_SAMPLES], graph)
        graph.invoke()
        squeezes.append(graph.get_output(0).ravel())
        outputs.append(graph.get_output(1)[0].transpose(1, 0, 2))
    return np.mean(squeezes, axis=0), np.mean(outputs, axis=0)
