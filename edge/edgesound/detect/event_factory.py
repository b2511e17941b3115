"""Converts findings to event drafts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

from edgesound.detect.findings import Alert, Fault, Finding
from edgesound.protocol.events import (
    EVENT_TYPES,
    FORMAT_VERSION,
    AlertEvent,
    CandidatesRecord,
    FaultEvent,
    LogRecord,
    build_closing_event,
    generate_id,
)
from edgesound.protocol.timestamps import format_time


@dataclass(frozen=True, kw_only=True)
class TimeAnchor:
    """The time of the stream's origin on each clock."""

    utc_s: float | None  # None for a file with an unknown start time
    mono_s: float
    boot: str
    is_synced: bool

    def format_utc(self, position_s: float) -> str | None:
        return None if self.utc_s is None else format_time(self.utc_s + position_s)


class EventExtras(TypedDict, total=False):
    """Event fields that do not come from the finding."""

    clip: str
    clip_offset_s: float
    no_clip: str
    position: tuple[float, float]
    offset_s: float


class EventFactory:
    """Drafts are not validated, so that a value out of range cannot stop a recorder."""

    def __init__(
        self,
        station: str,
        generate_episode_id: Callable[[], str] = generate_id,
        **common_fields: str | bool,
    ) -> None:
        self._station = station
        self._generate_episode_id = generate_episode_id
        self._common_fields = common_fields
        self.open_episodes: dict[tuple[str, str], AlertEvent | FaultEvent] = {}  # by kind and name

    def create_event(
        self, finding: Finding, anchor: TimeAnchor, extras: EventExtras | None = None
    ) -> LogRecord:
        """Return a draft, to which the event log adds `log`, `seq` and `id`."""
        header = self._build_header(finding, anchor)
        body = {**_build_body(finding), **(extras or {}), **self._common_fields}
        if not isinstance(finding, Alert | Fault):
            return EVENT_TYPES.get(finding.kind, CandidatesRecord).model_construct(**header, **body)
        key = finding.kind, finding.label if isinstance(finding, Alert) else finding.code
        if finding.state == "closed":
            latest = _update_event(self.open_episodes.pop(key), body)
            return build_closing_event(latest, header["duration_s"], finding.reason)
        del body["reason"]
        if opening := self.open_episodes.get(key):  # The alert has risen to `likely`.
            self.open_episodes[key] = _update_event(opening, body)
        else:
            event_type = AlertEvent if isinstance(finding, Alert) else FaultEvent
            episode = self._generate_episode_id()
            self.open_episodes[key] = event_type.model_construct(**header, episode=episode, **body)
        return self.open_episodes[key]

    def _build_header(self, finding: Finding, anchor: TimeAnchor) -> dict[str, Any]:
        header = {
            "v": FORMAT_VERSION,
            "kind": finding.kind,
            "station": self._station,
            "start": anchor.format_utc(finding.start_s),
            "clock": "synced" if anchor.is_synced else "unsynced",
            "boot": anchor.boot,
            "mono_s": round(anchor.mono_s + finding.start_s, 3),
        }
        if finding.end_s is not None:
            header["end"] = anchor.format_utc(finding.end_s)
            header["duration_s"] = round(finding.end_s - finding.start_s, 3)
        return header


def _update_event(event: AlertEvent | FaultEvent, body: dict[str, Any]) -> AlertEvent | FaultEvent:
    """Keep the episode's id and start, and its latest clip if `body` has none."""
    fields = {name: getattr(event, name) for name in event.model_fields_set} | body
    if "clip" in fields:
        fields.pop("no_clip", None)
    return event.model_construct(**fields)


def _build_body(finding: Finding) -> dict[str, Any]:
    body = {name: _convert_tuples(value) for name, value in vars(finding).items()}
    del body["start_s"], body["end_s"]
    if not body.get("indices"):  # They are off by default, and then cost no bytes.
        body.pop("indices", None)
    for name in ("mode", "count"):
        if not body.get(name):
            body.pop(name, None)
    body.pop("best_window_s", None)
    return body


def _convert_tuples(value: object) -> object:
    return [_convert_tuples(item) for item in value] if isinstance(value, tuple) else value
