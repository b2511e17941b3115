"""BirdNET 2.4, which scores 6,522 labels for each 3 s window."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from edgesound.common.errors import ConfigError, ModelError
from edgesound.models import range_filter
from edgesound.models.base import ClassifierStream, Mode, Role, WindowSpec
from edgesound.models.birdnet_front_end import (
    MIN_WINDOW_SAMPLES,
    RATE_HZ,
    WINDOW_SAMPLES,
    WindowFrontEnd,
)
from edgesound.models.birdnet_stream import LATENCY_S, STREAMED_FILES, BirdNetStream, StreamedGraphs
from edgesound.models.bundle import Bundle
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound.models.windowed_stream import WindowedStream, check_fixed_windows

ROLES: frozenset[Role] = frozenset({"species"})
REQUIRES_DIRECTORY = True
DEFAULT_LANGUAGE = "en_us"
NON_SPECIES_LABELS = frozenset({
    "Dog", "Engine", "Environmental", "Fireworks", "Gun", "Human non-vocal", "Human vocal",
    "Human whistle", "Noise", "Power tools", "Siren",
})  # fmt: skip


class Settings(BaseModel, extra="forbid"):
    mode: Mode = "streamed"  # A bundle without streamed graphs is windowed regardless.


class BirdNet(BundleClassifier):
    architecture = "birdnet"
    roles = ROLES | {"speech"}
    rate_hz = RATE_HZ
    window_s = WINDOW_SAMPLES / RATE_HZ
    min_window_s = MIN_WINDOW_SAMPLES / RATE_HZ
    speech_labels = ["Human vocal"]
    non_species_labels = NON_SPECIES_LABELS

    def __init__(self, bundle: Bundle, threads: int, mode: Mode) -> None:
        super().__init__(bundle, threads)
        self.known_answer_keys = {"windowed": "logits"}
        if STREAMED_FILES[0] in bundle.manifest.files:
            self.known_answer_keys["streamed"] = "streamed_logits"
            self.mode = mode
        self.latency_s = LATENCY_S if self.mode == "streamed" else 0.0
        paths = map(Path, bundle.manifest.files)
        languages = [path.stem for path in paths if path.parent.name == "names"]
        self.languages = sorted(languages, key=lambda language: language != DEFAULT_LANGUAGE)

    def _load_graphs(self, mode: Mode) -> None:
        if mode == "windowed":
            self._front_end = WindowFrontEnd(self._load_graph("lowpass.tflite"))
            self._backbone = self._load_graph("model.tflite")
        elif mode in self.known_answer_keys:
            self._streamed_graphs = StreamedGraphs(*map(self._load_graph, STREAMED_FILES))
        else:
            raise ModelError(
                f"The bundle in {self.bundle.directory} has no graphs for mode={mode!r}. "
                "Convert BirdNET again with `edgesound convert --int8`, or use mode='windowed'."
            )

    def open_stream(
        self, rate_hz: float, specs: Sequence[WindowSpec], origin_s: float = 0
    ) -> ClassifierStream:
        return self._open_stream_in_mode(self.mode, rate_hz, specs, origin_s)

    def _open_stream_in_mode(
        self, mode: Mode, rate_hz: float, specs: Sequence[WindowSpec], origin_s: float = 0
    ) -> ClassifierStream:
        self._load_mode(mode)
        if mode == "windowed":
            return WindowedStream(self, self.classify_window, rate_hz, specs, origin_s)
        check_fixed_windows(self, specs)
        graphs = self._streamed_graphs
        return BirdNetStream(graphs, rate_hz, specs, origin_s, self._apply_trained_head)

    def classify_window(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits and the embedding of WINDOW_SAMPLES samples at RATE_HZ."""
        backbone = self._backbone
        self._front_end.set_inputs(samples, backbone)
        backbone.invoke()
        return self._apply_trained_head(backbone.get_output(0), backbone.get_output(1))

    def get_common_names(self, language: str = DEFAULT_LANGUAGE) -> list[str]:
        code = language.casefold().replace("-", "_")
        code = DEFAULT_LANGUAGE if code == "en" else code
        if code not in self.languages:
            raise ConfigError(
                f"The BirdNET bundle has no names in the language {language!r}, only in "
                f"{', '.join(self.languages)}. "
                "The official zip, which `edgesound convert --int8` downloads, has 27 languages."
            )
        names = (self.bundle.directory / f"names/{code}.txt").read_text("utf-8").splitlines()
        return names + self.labels[len(names) :]  # A label added by training is its own name.

    def compute_weekly_masks(
        self, latitude: float, longitude: float, threshold: float
    ) -> dict[int, np.ndarray]:
        return range_filter.compute_weekly_masks(self.bundle, latitude, longitude, threshold)


def create_classifier(settings: Settings, directory: Path, threads: int) -> BirdNet:
    return BirdNet(Bundle(directory), threads, settings.mode)
