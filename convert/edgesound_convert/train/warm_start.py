"""Warm start for fine-tuning: a checkpoint's layers, under an output layer fitted to new labels.

An untrained output layer distorts pretrained features in the first steps (Kumar et al., 2022).
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from edgesound.common.names import normalize_name
from edgesound_convert.conversion.cnn10_source import Cnn10Source
from edgesound_convert.train import linear, network
from edgesound_convert.train.network import keras
from edgesound_convert.train.prefetch import Batch
from edgesound_convert.train.trainer import TrainingPlan

_MAX_EXAMPLES = 2048


def initialize_from_checkpoint(
    model: Any, start: Cnn10Source, output_labels: list[str], plan: TrainingPlan, batch_size: int
) -> None:
    """Load `start` into `model`, and fit its output layer as a linear probe."""
    initial_tensors = network.get_tensors(model)
    weights, bias = np.zeros_like(initial_tensors["out.weight"]), initial_tensors["out.bias"]
    rows = {normalize_name(label): index for index, label in enumerate(start.labels)}
    rows |= {n: start.labels.index(g[0]) for n, g in start.groups.items() if len(g) == 1}
    for index, label in enumerate(map(normalize_name, output_labels)):
        if label in rows:
            weights[index] = start.tensors["out.weight"][rows[label]]
            bias[index] = start.tensors["out.bias"][rows[label]]
    tensors = start.tensors | {"out.weight": weights, "out.bias": bias}
    network.set_tensors(model, tensors)
    trunk, label_rows = (
        keras.Model(model.input, model.get_layer("fc1").output),
        slice(plan.label_count),
    )

    def extract_features(batches: Iterable[Batch]) -> linear.Features:
        parts = [(trunk.predict(x, verbose=0), targets[:, label_rows]) for x, targets in batches]
        embeddings, truth = map(np.concatenate, zip(*parts, strict=True))
        return linear.Features(
            embeddings, embeddings @ weights[label_rows].T + bias[label_rows], truth
        )

    steps = range(min(plan.steps, math.ceil(_MAX_EXAMPLES / batch_size)))
    corrections = linear.fit_linear_layer(
        extract_features(plan.batches(0, steps)), extract_features([plan.validation])
    )
    weights[label_rows] += corrections[0]
    bias[label_rows] += corrections[1]
    network.set_tensors(model, tensors)
