"""The interfaces between a classifier and its callers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from edgesound.models.bundle import AlertCalibration

Role = Literal["species", "soundscape", "speech", "alert"]
Mode = Literal["windowed", "streamed"]


class WindowSpec(NamedTuple):
    """One series of windows that a stream scores.

    Only a classifier with the role `soundscape` must support `length_s` and `boundary_s`.
    """

    hop_s: float
    length_s: float | None = None  # None: the classifier's window_s
    boundary_s: float | None = None  # no window crosses a multiple of this
    with_embedding: bool = False
    require_window: bool = False  # flush_windows yields one window even for too little audio


@dataclass(frozen=True)
class ScoredWindow:
    start_s: float
    end_s: float
    logits: np.ndarray  # one for each label
    embedding: np.ndarray | None = None  # set if the WindowSpec has with_embedding


class ClassifierStream(Protocol):
    """Scores one contiguous run of audio. Exhaust each iterator before the next call.

    Each window is paired with the index of its WindowSpec, and is yielded up to the classifier's
    `latency_s` after its last sample was pushed.
    """

    def push_samples(self, samples: np.ndarray) -> Iterator[tuple[int, ScoredWindow]]:
        """Append float32 mono `samples`, and yield the windows that are now complete."""

    def flush_windows(self) -> Iterator[tuple[int, ScoredWindow]]:
        """End the audio, and yield all remaining windows."""

    def set_hop(self, spec_index: int, hop_s: float) -> None:
        """Change the hop, with effect after the next window."""

    def get_next_start_s(self, spec_index: int) -> float:
        """Return a time before which no later window of this WindowSpec starts."""

    def get_analyzed_end_s(self) -> float:
        """Return the end time of the audio that has been analyzed."""


class Classifier(Protocol):
    """Use a classifier and its streams from one thread at a time."""

    name: str  # the `model` field of events
    architecture: str  # the module name in `architectures`
    checksum: str  # changes whenever the scores can change
    roles: frozenset[Role]
    mode: Mode  # used by open_stream
    rate_hz: int
    window_s: float
    min_window_s: float  # shorter audio gives no window
    latency_s: float
    labels: list[str]
    groups: dict[str, list[str]]  # a group's score is the maximum of its labels' scores
    thresholds: dict[str, float]  # fitted, by label or group
    evidence: list[str] | None  # if set, alert rules may use only these labels and groups
    alerts: dict[str, AlertCalibration]  # by label, for those fitted to serve alert rules
    alert_window: WindowSpec | None  # the windows that `alerts` was fitted on
    trained_labels: frozenset[str]  # the outputs of a trained head
    speech_labels: list[str]  # not empty if `roles` has "speech"
    non_species_labels: frozenset[str]

    def load_weights(self) -> None:
        """Load and verify the weights for `mode`, unless they are loaded."""

    def open_stream(
        self, rate_hz: float, specs: Sequence[WindowSpec], origin_s: float = 0
    ) -> ClassifierStream:
        """Start a run of audio at `rate_hz`, whose first sample is at the time `origin_s`."""

    def compute_logits(
        self, samples: ArrayLike, rate_hz: float, hop_s: float = 1.0, mode: Mode = "windowed"
    ) -> np.ndarray:
        """Return logits, [windows, labels]. Audio shorter than a window gives one row.

        A classifier that has only one mode ignores `mode`.
        """

    def score(
        self, samples: ArrayLike, rate_hz: float, hop_s: float = 1.0, mode: Mode = "windowed"
    ) -> np.ndarray:
        """Return the sigmoid of `compute_logits`."""


@runtime_checkable
class SupportsEmbedding(Protocol):
    def compute_embedding(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits and the embedding of up to one window, at the classifier's rate."""


@runtime_checkable
class SupportsCommonNames(Protocol):
    languages: list[str]  # the default language first

    def get_common_names(self, language: str = ...) -> list[str]:
        """Return one name for each label."""


@runtime_checkable
class SupportsRangeFilter(Protocol):
    def compute_weekly_masks(
        self, latitude: float, longitude: float, threshold: float
    ) -> dict[int, np.ndarray]:
        """Map each week number to a boolean mask of the labels expected at the position."""


def iterate_windows(
    stream: ClassifierStream, blocks: Iterable[np.ndarray]
) -> Iterator[ScoredWindow]:
    """Push all `blocks` into `stream`, flush it, and yield its windows."""
    for block in blocks:
        yield from (window for _, window in stream.push_samples(block))
    yield from (window for _, window in stream.flush_windows())


def sigmoid(logits: ArrayLike) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(logits, -80, 80)))


def logit(scores: ArrayLike) -> np.ndarray:
    probabilities = np.asarray(scores)
    with np.errstate(divide="ignore"):
        return np.log(probabilities) - np.log1p(-probabilities)
