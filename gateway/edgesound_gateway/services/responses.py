"""The JSON responses of the API. Field names are API keys, and times are RFC 3339 text."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from edgesound.protocol.events import ClockState, Confidence, EpisodeState
from edgesound.protocol.status import RemoteStatus

Position = Annotated[tuple[float, float], Field(description="Latitude and longitude in degrees.")]
ClipState = Literal["held", "fetching", "refused", "on_station"]
StationState = Literal["online", "offline", "silent", "retired", "recordings"]


class ResponseModel(BaseModel, use_attribute_docstrings=True):
    pass


class SoundLevels(ResponseModel):
    unit: Literal["dBFS", "dB SPL"]
    leq_db: float
    lmax_db: float


class EventResponse(ResponseModel):
    kind: str
    station: str
    id: str
    number: int
    """The event's position in the gateway's order of arrival."""
    start: str | None
    """Corrected by a `clock` event, if there is one."""
    end: str | None
    duration_s: float | None
    clock: ClockState
    replay: bool
    label: str
    score: float
    model: str | None
    threshold: float | None
    levels: SoundLevels | None
    clip: str | None
    clip_offset_s: float
    no_clip: str | None
    clip_state: ClipState | None
    """`held` if the gateway has the clip. Null if the event has no clip."""
    clip_problem: str | None
    """The error of the latest attempt to fetch the clip."""
    review: str | None
    """`confirmed` or `rejected`. A detection can also be `unsure` or `corrected`."""
    note: str | None


class Detection(EventResponse):
    common_name: str | None
    range: str
    corrected_label: str | None
    """The species that a reviewer heard instead of `label`."""


class Alert(EventResponse):
    episode: str
    state: EpisodeState
    reason: str | None
    interrupted: bool
    """If true, the sound may have continued: `end` and `duration_s` are lower bounds."""
    interruption: str | None
    acknowledged: str | None
    station_online: bool
    alert_id: str
    incident: str
    """The id of its incident."""
    confidence: Confidence
    incident_confidence: Confidence
    """It is also `likely` if two stations agree."""
    count: int | None
    """Separate sounds, such as shots, for a rule of zero duration."""
    position: Position | None


class Alerts(ResponseModel):
    open: list[Alert]
    ended: list[Alert]


class Incident(ResponseModel):
    id: str
    number: int
    """Its position in the gateway's order of arrival."""
    label: str
    """The rule's name."""
    state: EpisodeState
    confidence: Confidence
    start: str | None
    end: str | None
    stations: list[str]
    count: int | None
    """The highest count of separate sounds at one station."""
    acknowledged: str | None
    """The time of the first acknowledgement."""
    verdict: Literal["confirmed", "rejected"] | None
    """`confirmed` if any of its alerts is, and `rejected` if all are."""
    alerts: list[Alert]


class TimelineEntry(ResponseModel):
    kind: Literal["acknowledgement", "note", "verdict"]
    verdict: Literal["confirmed", "rejected"] | None
    """With the kind `verdict`, null means that it was withdrawn."""
    note: str
    author: str | None
    time: str
    alert_id: str | None
    """Null, like `station`, if the entry applies to the whole incident."""
    station: str | None


class IncidentDetails(Incident):
    timeline: list[TimelineEntry]


class StationOverview(ResponseModel):
    station: str
    name: str
    """For display: its name in a project's sites table, or else its id."""
    state: StationState
    """`recordings` if its events come only from analyzed files."""
    heard: str | None
    """The time of the latest message."""
    provisioned: str | None
    retired: str | None
    urgency: int
    """The sum of the weights of `concerns`."""
    concerns: list[str]
    faults: list[str]
    battery_percent: float | None
    stored: int
    """The number of events in the gateway."""
    logged: int
    """The number of events that the station has logged."""
    lost: int
    """The number of events pruned or overwritten before they arrived."""
    completeness: float | None
    """`stored` divided by `logged`."""
    backlog: int
    position: Position | None
    level_dbfs: float | None
    disk_free_mb: float | None
    temperature_c: float | None
    replay: bool
    remote: RemoteStatus | None


class SpeciesActivity(ResponseModel):
    """Detection counts. Null means no listening effort."""

    label: str
    common_name: str | None
    detections: int
    by_day: list[int | None]
    by_hour: list[int | None]


class Activity(ResponseModel):
    days: list[str]
    usable_s: list[list[int]]
    """By day, then by hour."""
    species: list[SpeciesActivity]
    step: Literal["hour", "day"]
    """The interval of each value in `classes` and `leq_db`."""
    classes: dict[str, list[float | None]]
    """The fraction of minutes in which each class was active."""
    level_unit: Literal["dBFS", "dB SPL"]
    leq_db: list[float | None]


class StationDeployment(ResponseModel):
    id: str
    start: str | None = Field(serialization_alias="from")
    position: Position | None


class SentSettings(ResponseModel):
    version: str
    asked: str
    state: str
    """`waiting`, `done` or `refused`."""
    problem: str | None
    text: str


class StationDetails(StationOverview):
    deployments: list[StationDeployment]
    settings_sent: list[SentSettings]
    activity: Activity


class RejectedMessage(ResponseModel):
    time: str
    topic: str
    cause: str
    sample: str


class RejectedMessages(ResponseModel):
    count: int
    latest: list[RejectedMessage]


class OutputStatus(ResponseModel):
    output: str
    """The key path of its entry in the settings file."""
    pending: int
    failed: int
    error_message: str | None


class DeliveryFailure(ResponseModel):
    output: str
    title: str
    station: str | None
    type: str | None
    """Null, like `time`, if the message is not a notification."""
    time: str | None
    failed: str
    error_message: str | None


class DeliveryStatus(ResponseModel):
    pending: int
    failed: int
    outputs: list[OutputStatus]
    failures: list[DeliveryFailure]


class QueuedRequest(ResponseModel):
    request: int
    """The request's number."""
