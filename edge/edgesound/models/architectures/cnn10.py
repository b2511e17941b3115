"""Streamed CNN10: the convolutions process the audio once, and windows pool their output."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from edgesound.audio.stream import Framer
from edgesound.models.base import ClassifierStream, Mode, Role, ScoredWindow, WindowSpec
from edgesound.models.bundle import BUILT_IN_DIRECTORY, Bundle
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound.models.cnn10_trunk import LATENCY_S, LAYER_COUNT, RATE_HZ, STEP_S, Trunk

ROLES: frozenset[Role] = frozenset({"soundscape"})
REQUIRES_DIRECTORY = False  # The built-in bundle is the default.
_EPSILON = 1e-6


class Settings(BaseModel, extra="forbid"):
    pass


class Cnn10(BundleClassifier):
    architecture = "cnn10"
    mode: Mode = "streamed"
    known_answer_keys = {"streamed": "logits"}
    rate_hz = RATE_HZ
    window_s = 10.0
    latency_s = LATENCY_S
    # Short, because one impulse would raise the scores of ten overlapping 10 s windows.
    alert_window: WindowSpec | None = WindowSpec(2 * STEP_S, 12 * STEP_S)

    def __init__(self, bundle: Bundle, threads: int) -> None:
        super().__init__(bundle, threads)
        speech_labels = [label for label in self.labels if label.casefold() == "speech"]
        trained_labels = [label for label in speech_labels if label in self.trained_labels]
        self.speech_labels = self.groups.get("speech") or trained_labels or speech_labels
        self.roles = ROLES | {"speech"} if self.speech_labels else ROLES

    def _load_graphs(self, mode: Mode) -> None:
        self._mel = self._load_graph("mel.tflite")
        self._layers = [self._load_graph(f"conv{index + 1}.tflite") for index in range(LAYER_COUNT)]
        self._head = self._load_graph("head.tflite")

    def open_trunk(self, rate_hz: float) -> Trunk:
        self.load_weights()
        return Trunk(self._mel, self._layers, rate_hz)

    def open_stream(
        self, rate_hz: float, specs: Sequence[WindowSpec], origin_s: float = 0
    ) -> ClassifierStream:
        poolers = [_WindowPooler(self, spec, origin_s) for spec in specs]
        return Cnn10Stream(self.open_trunk(rate_hz), poolers, origin_s)

    def classify_steps(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits and the embedding of any number of consecutive trunk steps."""
        logits = self._head.run(steps.max(axis=0) + steps.mean(axis=0))
        return self._apply_trained_head(logits, self._head.get_output(1))


class _WindowPooler:
    """Scores the windows of one WindowSpec. Framing restarts at each multiple of `boundary_s`."""

    def __init__(self, classifier: Cnn10, spec: WindowSpec, origin_s: float) -> None:
        self._classifier = classifier
        self._spec = spec
        self._origin_s = origin_s
        self._window_steps = max(1, int((spec.length_s or classifier.window_s) / STEP_S + _EPSILON))
        self._step_count = 0
        self._start_segment()

    @property
    def next_start_s(self) -> float:
        return self._segment_start_s + min(self._framer.next_start, self._framer.row_count) * STEP_S

    def set_hop(self, hop_s: float) -> None:
        self._spec = self._spec._replace(hop_s=hop_s)
        self._framer.set_hop(hop_s / STEP_S)

    def push_steps(self, steps: np.ndarray) -> Iterator[ScoredWindow]:
        while len(steps):
            count = int(min(len(steps), self._segment_steps - self._framer.row_count))
            for start_index, frame in self._framer.push_rows(steps[:count]):
                yield self._score_window(start_index, frame)
            self._step_count += count
            steps = steps[count:]
            if self._framer.row_count == self._segment_steps:
                yield from self.flush_windows()
                self._start_segment()

    def flush_windows(self) -> Iterator[ScoredWindow]:
        """Score a segment that is shorter than one window at its own length."""
        if self._framer.row_count and not self._framer.last_frame_end:
            yield self._score_window(0, self._framer.get_remainder())

    def _start_segment(self) -> None:
        self._framer = Framer(self._window_steps, self._spec.hop_s / STEP_S)
        self._segment_start_s = start_s = self._origin_s + self._step_count * STEP_S
        self._segment_steps = math.inf
        if boundary_s := self._spec.boundary_s:
            end_s = ((start_s + _EPSILON) // boundary_s + 1) * boundary_s
            self._segment_steps = math.ceil((end_s - start_s) / STEP_S - _EPSILON)

    def _score_window(self, start_index: int, steps: np.ndarray) -> ScoredWindow:
        start_s = self._segment_start_s + start_index * STEP_S
        logits, embedding = self._classifier.classify_steps(steps)
        end_s = start_s + len(steps) * STEP_S
        return ScoredWindow(
            start_s, end_s, logits, embedding if self._spec.with_embedding else None
        )


class Cnn10Stream:
    def __init__(self, trunk: Trunk, poolers: list[_WindowPooler], origin_s: float) -> None:
        self._trunk = trunk
        self._poolers = poolers
        self._origin_s = origin_s
        self._step_count = 0

    def push_samples(self, samples: np.ndarray) -> Iterator[tuple[int, ScoredWindow]]:
        yield from self._pool_steps(self._trunk.push_samples(samples))

    def flush_windows(self) -> Iterator[tuple[int, ScoredWindow]]:
        yield from self._pool_steps(self._trunk.flush_steps())
        for spec_index, pooler in enumerate(self._poolers):
            yield from ((spec_index, window) for window in pooler.flush_windows())

    def set_hop(self, spec_index: int, hop_s: float) -> None:
        self._poolers[spec_index].set_hop(hop_s)

    def get_next_start_s(self, spec_index: int) -> float:
        return self._poolers[spec_index].next_start_s

    def get_analyzed_end_s(self) -> float:
        return self._origin_s + self._step_count * STEP_S

    def _pool_steps(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[int, ScoredWindow]]:
        for steps in batches:
            for spec_index, pooler in enumerate(self._poolers):
                yield from ((spec_index, window) for window in pooler.push_steps(steps))
            self._step_count += len(steps)


def create_classifier(settings: Settings, directory: Path, threads: int) -> Cnn10:
    return Cnn10(Bundle(directory if directory.exists() else BUILT_IN_DIRECTORY), threads)
