"""The results of the gates. Times are seconds on the stream's timeline.

Field names are those of the events in `protocol/events.py`, which describes them.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from edgesound.protocol.events import ClassResult, Confidence, Effort, EpisodeState, Levels


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: ClassVar[str]
    start_s: float
    end_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class Detection(Finding):
    kind = "detection"
    label: str
    common_name: str
    score: float
    model: str
    mode: str | None = None
    threshold: float
    hits: int
    hop_s: float
    best_s: float = 0
    range: Literal["expected", "unexpected", "unfiltered"]
    noise: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Candidates(Finding):
    """Up to a minute of one species' hits, including those below the threshold."""

    kind = "candidates"
    label: str
    model: str
    hits: tuple[tuple[float, float], ...]  # pairs of seconds after start_s and score


@dataclass(frozen=True, kw_only=True)
class Alert(Finding):
    kind = "alert"
    label: str
    state: EpisodeState
    score: float
    model: str
    mode: str | None = None
    heard: str
    threshold: float
    levels: Levels | None = None
    reason: str | None = None
    confidence: Confidence = "likely"
    count: int | None = None
    best_window_s: tuple[float, float] | None = None  # start and end; for the clip, not the event


@dataclass(frozen=True, kw_only=True)
class Fault(Finding):
    kind = "fault"
    code: str
    state: EpisodeState
    detail: str
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Summary(Finding):
    kind = "summary"
    classes: dict[str, ClassResult] = field(default_factory=dict)
    silence: bool | None = None
    effort: Effort
    levels: Levels | None = None
    indices: dict[str, float] = field(default_factory=dict)
    models: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Sample(Finding):
    """A scheduled recording."""

    kind = "sample"


@dataclass(frozen=True, kw_only=True)
class ClockSet(Finding):
    kind = "clock"
    mono_to_utc_s: float
