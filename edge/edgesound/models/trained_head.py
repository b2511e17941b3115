"""The linear layer that `train head` adds to a bundle."""

import numpy as np

from edgesound.models.bundle import TRAINED_HEAD_FILE, Bundle
from edgesound.models.litert import TfliteGraph


class TrainedHead:
    """Maps an embedding to offsets for existing logits, and to the logits of added labels."""

    def __init__(self, bundle: Bundle) -> None:
        labels, base_outputs = bundle.manifest.labels, bundle.manifest.learnt
        self._graph = TfliteGraph(bundle.directory / TRAINED_HEAD_FILE)
        self._label_count = len(labels)
        self._label_indices = np.array([labels.index(label) for label in base_outputs])
        # An added label has no base output, so it reads its own index, where the logit is 0.
        sources = [
            outputs or [int(index)]
            for outputs, index in zip(base_outputs.values(), self._label_indices, strict=True)
        ]
        self._source_indices = np.concatenate(sources)
        self._source_offsets = np.cumsum([0, *map(len, sources[:-1])])

    def adjust_logits(self, logits: np.ndarray, embedding: np.ndarray) -> np.ndarray:
        adjusted = np.zeros(self._label_count, np.float32)
        adjusted[: len(logits)] = logits
        base_logits = np.maximum.reduceat(adjusted[self._source_indices], self._source_offsets)
        adjusted[self._label_indices] = base_logits + self._graph.run(embedding)[0]
        return adjusted
