"""A small convolutional network that detects near and distant gunshots in 3 s windows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from edgesound.models.base import ClassifierStream, Mode, Role, WindowSpec
from edgesound.models.bundle import BUILT_IN_GUNSHOT_DIRECTORY, Bundle
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound.models.gunshot_features import RATE_HZ, WINDOW_SAMPLES, compute_features
from edgesound.models.windowed_stream import WindowedStream

ROLES: frozenset[Role] = frozenset({"alert"})
REQUIRES_DIRECTORY = False  # The built-in bundle is the default.
GRAPH_FILE = "gunshot.tflite"


class Settings(BaseModel, extra="forbid"):
    pass


class GunshotClassifier(BundleClassifier):
    architecture = "gunshot"
    roles = ROLES
    known_answer_keys: dict[Mode, str] = {"windowed": "logits"}
    rate_hz = RATE_HZ
    window_s = WINDOW_SAMPLES / RATE_HZ
    # Half a window: training pads no more than that, except in audio that is shorter still.
    min_window_s = window_s / 2
    alert_window: WindowSpec | None = WindowSpec(window_s / 2, require_window=True)

    def _load_graphs(self, mode: Mode) -> None:
        self._graph = self._load_graph(GRAPH_FILE)

    def open_stream(
        self, rate_hz: float, specs: Sequence[WindowSpec], origin_s: float = 0
    ) -> ClassifierStream:
        self.load_weights()
        return WindowedStream(self, self._classify_window, rate_hz, specs, origin_s)

    def _classify_window(self, samples: np.ndarray) -> tuple[np.ndarray, None]:
        return self._graph.run(compute_features(samples)).ravel(), None


def create_classifier(settings: Settings, directory: Path, threads: int) -> GunshotClassifier:
    directory = directory if directory.exists() else BUILT_IN_GUNSHOT_DIRECTORY
    return GunshotClassifier(Bundle(directory), threads)
