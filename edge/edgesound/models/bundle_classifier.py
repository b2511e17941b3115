"""The base class of classifiers whose weights are in a bundle."""

from abc import abstractmethod

import numpy as np

from edgesound.common import memory
from edgesound.common.errors import ModelError
from edgesound.models.base import Mode, WindowSpec
from edgesound.models.base_classifier import BaseClassifier
from edgesound.models.bundle import KNOWN_ANSWER_FILE, REBUILD_ADVICE, Bundle
from edgesound.models.litert import LITERT_DIRECTORY, TfliteGraph
from edgesound.models.trained_head import TrainedHead

# Mean logit error. Other CPUs round activations differently, which causes an error under 0.1.
KNOWN_ANSWER_TOLERANCE = 0.3


def compute_top_logit_error(
    expected: np.ndarray, actual: np.ndarray, label_count: int = 10
) -> np.ndarray:
    """Return each row's mean absolute error on the `label_count` highest logits of either array."""
    top_indices = np.argsort(-np.maximum(expected, actual), axis=-1)[..., :label_count]
    return np.take_along_axis(np.abs(expected - actual), top_indices, axis=-1).mean(axis=-1)


class BundleClassifier(BaseClassifier):
    known_answer_keys: dict[Mode, str]  # each mode of the bundle, and its array in the known answer

    def __init__(self, bundle: Bundle, threads: int) -> None:
        manifest = bundle.manifest
        if manifest.architecture != self.architecture:
            raise ModelError(
                f"{bundle.directory} contains {manifest.name}, not a {self.architecture} bundle. "
                f"Move it to a directory named {manifest.architecture}."
            )
        self.bundle = bundle
        self.name = manifest.name
        self.checksum = manifest.checksum
        self.labels = manifest.labels
        self.groups = manifest.groups
        self.thresholds = manifest.thresholds
        self.evidence = manifest.evidence
        self.alerts = manifest.alerts
        self.trained_labels = frozenset(manifest.learnt)
        self._threads = threads
        self._trained_head = TrainedHead(bundle) if manifest.learnt else None
        self._loaded_modes: set[Mode] = set()

    def load_weights(self) -> None:
        self._load_mode(self.mode)

    def _load_mode(self, mode: Mode) -> None:
        if mode in self._loaded_modes:
            return
        self._load_graphs(mode)
        self._loaded_modes.add(mode)  # The known-answer check opens a stream, which calls this.
        try:
            self._check_known_answer(mode)
        except BaseException:
            self._loaded_modes.remove(mode)
            raise
        # XNNPACK has packed its own copy of the weights.
        memory.release_memory(self.bundle.directory, LITERT_DIRECTORY)

    def compute_embedding(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spec = WindowSpec(self.window_s, with_embedding=True, require_window=True)
        window = next(self._iterate_windows(samples, self.rate_hz, spec, self.mode))
        assert window.embedding is not None
        return window.logits, window.embedding

    @abstractmethod
    def _load_graphs(self, mode: Mode) -> None: ...

    def _load_graph(self, file_name: str) -> TfliteGraph:
        return TfliteGraph(self.bundle.directory / file_name, self._threads)

    def _apply_trained_head(
        self, logits: np.ndarray, embedding: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return one window's logits, adjusted by the trained head if any, and its embedding."""
        logits, embedding = logits.ravel(), embedding.ravel()
        if self._trained_head:
            logits = self._trained_head.adjust_logits(logits, embedding)
        return logits, embedding

    def _check_known_answer(self, mode: Mode) -> None:
        if KNOWN_ANSWER_FILE not in self.bundle.manifest.files:
            return  # A draft that `convert` has not yet compared with its source.
        with np.load(self.bundle.directory / KNOWN_ANSWER_FILE) as known_answer:
            actual = self.compute_logits(known_answer["samples"], self.rate_hz, mode=mode)
            expected = known_answer[self.known_answer_keys[mode]]
            error = float(compute_top_logit_error(expected, actual).max())
        if not error <= KNOWN_ANSWER_TOLERANCE:
            raise ModelError(
                f"The bundle in {self.bundle.directory} fails its known-answer check on this "
                f"machine: the logit error is {error:.2f}, and the limit is "
                f"{KNOWN_ANSWER_TOLERANCE}. Upgrade ai-edge-litert. {REBUILD_ADVICE}"
            )
