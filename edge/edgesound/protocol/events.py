"""The event schema, and its JSON encoding."""

import json
import secrets
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from edgesound.protocol.fields import (
    Count,
    Decibels,
    Lenient,
    Name,
    Number,
    Position,
    Seconds,
    SequenceNumber,
    Text,
    Timestamp,
    WireModel,
)
from edgesound.protocol.timestamps import format_time, parse_time

FORMAT_VERSION = 1
SOUND_CLASSES = ("anthropophony", "biophony", "geophony")

ClockState = Literal["synced", "unsynced", "corrected"]
EpisodeState = Literal["open", "closed"]
Confidence = Literal["possible", "likely"]


class Levels(WireModel):
    unit: Literal["dBFS", "dB SPL"]  #: `dB SPL` after calibration.
    leq_db: Decibels  #: The A-weighted equivalent level.
    lmax_db: Decibels  #: The highest A-weighted fast level.
    l90_db: Lenient[Decibels | None] = None  #: In summaries: the level exceeded 90% of the time.
    peak_dbfs: Lenient[Decibels | None] = None  #: In summaries: the largest sample.


class ClassResult(WireModel):
    active: bool  #: Whether enough windows reached the threshold.
    score: Lenient[Number | None] = None  #: The highest score of a 10 s window.
    threshold: Lenient[Number | None] = None  #: The threshold that applied.
    hits: Lenient[Count | None] = None  #: Windows that reached the threshold.
    windows: Lenient[Count | None] = None  #: Windows scored: 51 in a whole minute.


class Effort(WireModel):
    captured_s: Lenient[Seconds] = 0  #: Audio received.
    analysed_s: Lenient[Seconds] = 0  #: Of that, the audio that the models scored.
    usable_s: Seconds = 0  #: Of that, the audio without a signal fault.
    #: Seconds by reason. With usable_s they add up to the summary's duration.
    gaps: Lenient[dict[str, Seconds]] = {}
    #: Usable seconds of each model, without those in which it ran for alert rules alone.
    by_model: dict[str, Seconds] | None = None
    species_s: Lenient[Seconds | None] = None  #: Usable seconds in which species were detectable.
    savings: Lenient[dict[str, Seconds]] = {}  #: Seconds in each power or data saving.
    hop_s: Lenient[Seconds | None] = None  #: The species classifier's widest hop.
    mode: Lenient[Name | None] = None  #: The species classifier's mode. Absent means `windowed`.

    @property
    def species_effort_s(self) -> float:
        """`species_s`, or its equivalent in a summary from release 0.1.0."""
        if self.species_s is not None:
            return self.species_s
        return self.usable_s if self.by_model is None else self.by_model.get("birdnet", 0)


class EventBase(WireModel):
    """A draft has no `log`, `seq` or `id`. Only fields that were set are encoded."""

    v: int
    kind: Name
    station: str
    log: Name = ""
    seq: SequenceNumber = 0
    id: str = ""
    start: Timestamp | None
    clock: ClockState
    boot: Name
    mono_s: Number
    end: Lenient[Timestamp | None] = None
    duration_s: Lenient[Seconds | None] = None
    source: Lenient[Name | None] = None
    replay: Lenient[bool] = False
    clip: Lenient[Name | None] = None
    clip_offset_s: Lenient[Number] = 0
    no_clip: Lenient[Name | None] = None
    file: Lenient[Text | None] = None
    recording: Lenient[Name | None] = None
    offset_s: Lenient[Number | None] = None

    @property
    def length_s(self) -> float:
        """`duration_s`, or else the time from `start` to `end`, or else 0."""
        if self.duration_s is None and self.start and self.end:
            return max(0, round(parse_time(self.end) - parse_time(self.start), 3))
        return self.duration_s or 0


class ScoredEvent(EventBase):
    label: Name  #: The scientific name, or the alert rule's name.
    score: Number  #: The highest score so far.
    model: Lenient[Name | None] = None  #: The bundle's name, or `level` for a level-only rule.
    #: `streamed` or `windowed`, for the species classifier. Absent means `windowed`.
    mode: Lenient[Name | None] = None
    threshold: Lenient[Number | None] = None  #: The threshold that applied.


class EpisodeEvent(EventBase):
    episode: Name  #: The same in the opening and closing events, which also share `start`.
    state: EpisodeState  #: Whether this event opens or closes the episode.
    #: Why it closed. Only `quiet` (alerts) and `cleared` (faults) mean that the condition ended.
    reason: Lenient[Name | None] = None


class DetectionEvent(ScoredEvent):
    kind: Literal["detection"]
    common_name: Lenient[Name | None] = None  #: In the recorder's language.
    hits: Lenient[Count | None] = None  #: Windows that reached the threshold.
    hop_s: Lenient[Seconds | None] = None  #: The widest hop during the detection.
    best_s: Lenient[Seconds] = 0  #: From `start` to the start of the highest-scoring window.
    #: The location filter's result: `expected`, `unexpected` or `unfiltered`.
    range: Lenient[Name] = "unfiltered"
    noise: Lenient[list[Name]] = []  #: Alert rules that reached their threshold meanwhile.


class AlertEvent(EpisodeEvent, ScoredEvent):
    kind: Literal["alert"]
    heard: Lenient[Text | None] = None  #: The model's label with that score.
    levels: Lenient[Levels | None] = None  #: Sound levels so far. Empty if not measured.
    #: Absent means `likely`. A second `open` event of the episode raises it to `likely`.
    confidence: Lenient[Confidence] = "likely"
    count: Lenient[Count | None] = None  #: Separate sounds so far, for a rule of zero duration.

    @property
    def is_likely(self) -> bool:
        return self.confidence == "likely"


class FaultEvent(EpisodeEvent):
    kind: Literal["fault"]
    code: Name  #: The fault's type.
    detail: Lenient[Text | None] = None  #: A description, with what to check.


class SummaryEvent(EventBase):
    kind: Literal["summary"]
    classes: Lenient[dict[str, ClassResult]] = {}  #: Anthropophony, biophony and geophony.
    silence: Lenient[bool | None] = None  #: No class is active. Null if nothing usable was scored.
    effort: Lenient[Effort] = Effort.model_construct()  #: How much of the time was analysed.
    levels: Lenient[Levels | None] = None  #: Sound levels. Empty if not measured.
    indices: Lenient[dict[str, Number]] = {}  #: `aci`, `adi` and `ndsi`, if enabled.
    models: Lenient[list[Name]] = []  #: The bundles' names.
    position: Lenient[Position | None] = None  #: Latitude and longitude, if known.


class SampleEvent(EventBase):
    kind: Literal["sample"]


class ClockEvent(EventBase):
    kind: Literal["clock"]
    #: Add it to the mono_s of this boot's unsynced events to get Unix time.
    mono_to_utc_s: Lenient[Number | None] = None

    @property
    def clock_offset_s(self) -> float:
        """`mono_to_utc_s`, or else the offset that this event's own `start` implies."""
        implied_s = parse_time(self.start) - self.mono_s if self.start else 0
        return implied_s if self.mono_to_utc_s is None else self.mono_to_utc_s


class CandidatesRecord(EventBase):
    """Up to a minute of one species' hits. It stays on the recorder and has no sequence number."""

    kind: Literal["candidates"]
    label: Name
    model: Name
    hits: list[list[Number]]  # pairs of seconds after `start` and score


class UnknownEvent(EventBase):
    """A kind from a later release."""


Event = (
    DetectionEvent
    | AlertEvent
    | FaultEvent
    | SummaryEvent
    | SampleEvent
    | ClockEvent
    | UnknownEvent
)
LogRecord = Event | CandidatesRecord
EVENT_TYPES: dict[str, type[Event]] = {
    "detection": DetectionEvent,
    "alert": AlertEvent,
    "fault": FaultEvent,
    "summary": SummaryEvent,
    "sample": SampleEvent,
    "clock": ClockEvent,
}
EventT = TypeVar("EventT", bound=EventBase)
EpisodeT = TypeVar("EpisodeT", bound=EpisodeEvent)


def generate_id() -> str:
    return secrets.token_hex(8)


def encode_json(message: Mapping[str, Any]) -> str:
    """Compact ASCII. Recovery of a damaged log finds records by this form."""
    return json.dumps(message, separators=(",", ":"), allow_nan=False)


def encode_event(event: EventBase) -> str:
    fields = event.model_dump(include=event.model_fields_set)
    if effort := fields.get("effort"):
        fields["effort"] = {k: v for k, v in effort.items() if v is not None or k == "hop_s"}
    if "levels" in fields:
        fields["levels"] = {k: v for k, v in (fields["levels"] or {}).items() if v is not None}
    return encode_json(fields)


def assign_sequence_number(draft: EventT, log_id: str, seq: int) -> EventT:
    return draft.model_copy(update={"log": log_id, "seq": seq, "id": f"{log_id}-{seq}"})


def build_closing_event(opening: EpisodeT, duration_s: float, reason: str | None) -> EpisodeT:
    """A draft that keeps the opening event's start, and therefore its clock."""
    end = opening.start and format_time(parse_time(opening.start) + duration_s)
    fields = {name: getattr(opening, name) for name in opening.model_fields_set}
    fields = {name: value for name, value in fields.items() if name not in ("log", "seq", "id")}
    fields |= {"state": "closed", "end": end, "duration_s": duration_s, "reason": reason}
    return opening.model_construct(**fields)


def correct_times(event: EventT, mono_to_utc_s: float | None) -> EventT:
    """Apply the offset from a `clock` event of the same boot to an unsynced event."""
    if event.clock == "synced" or mono_to_utc_s is None:
        return event
    start_s = mono_to_utc_s + event.mono_s
    times = {"start": format_time(start_s), "clock": "corrected"}
    if event.duration_s is not None:
        times["end"] = format_time(start_s + event.duration_s)
    return event.model_copy(update=times)
