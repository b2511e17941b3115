"""List alerts, detections and rejected messages."""

from collections.abc import Sequence
from typing import Any

from edgesound.protocol.events import DetectionEvent, ScoredEvent
from edgesound.protocol.timestamps import format_time
from edgesound_gateway.services.durations import describe_interruption
from edgesound_gateway.services.responses import (
    Alert,
    ClipState,
    Detection,
    EventResponse,
    RejectedMessage,
    RejectedMessages,
)
from edgesound_gateway.store import ClipState as StoredClipState
from edgesound_gateway.store import Database, Repositories, StoredAlert, StoredEvent

_CLIP_STATES: dict[str | None, ClipState] = {"waiting": "fetching", "refused": "refused"}


def list_alerts(
    database: Database, *, is_open: bool, limit: int, before: int | None = None
) -> list[Alert]:
    """The latest to arrive first. `before` is an exclusive upper bound of `number`."""
    with database.begin_read() as repositories:
        alerts = repositories.incidents.list_alerts(is_open=is_open, limit=limit, before=before)
        return build_alerts(repositories, alerts)


def build_alerts(repositories: Repositories, alerts: Sequence[StoredAlert]) -> list[Alert]:
    clips = repositories.clips.get_clip_states([alert.event.number for alert in alerts])
    return [_build_alert(alert, clips.get(alert.event.number)) for alert in alerts]


def list_latest_detections(database: Database, station: str | None, limit: int) -> list[Detection]:
    """One station's are ordered by start time, and the whole fleet's by arrival."""
    with database.begin_read() as repositories:
        events = repositories.events.list_latest_detections(station or None, limit)
        return build_detections(repositories, events)


def list_review_queue(
    database: Database, station: str | None, label: str | None, limit: int
) -> list[Detection]:
    """Detections with a clip and no verdict, those whose clip is stored first."""
    with database.begin_read() as repositories:
        reviews = repositories.reviews
        events = reviews.list_unreviewed_detections(station or None, label or None, limit)
        return build_detections(repositories, events)


def list_rejected_messages(database: Database, limit: int) -> RejectedMessages:
    with database.begin_read() as repositories:
        message_count = repositories.rejected_messages.count_messages()
        rows = repositories.rejected_messages.list_messages(limit)
    latest = [
        RejectedMessage(
            time=format_time(row.rejected_s), topic=row.topic, cause=row.cause, sample=row.sample
        )
        for row in rows
    ]
    return RejectedMessages(count=message_count, latest=latest)


def build_detections(repositories: Repositories, events: Sequence[StoredEvent]) -> list[Detection]:
    clips = repositories.clips.get_clip_states([event.number for event in events])
    return [
        Detection(
            **_build_common_fields(event, clips.get(event.number), is_open=False),
            common_name=event.body.common_name,
            range=event.body.range,
            note=event.note,
            corrected_label=event.corrected_label,
        )
        for event in events
        if isinstance(event.body, DetectionEvent)
    ]


def _build_alert(alert: StoredAlert, clip: StoredClipState | None) -> Alert:
    body = alert.body
    interruption = None if alert.is_open else describe_interruption(body.reason)
    return Alert(
        **_build_common_fields(alert.event, clip, is_open=alert.is_open),
        note=alert.note,
        episode=body.episode,
        state=body.state,
        reason=body.reason,
        interrupted=interruption is not None,
        interruption=interruption,
        acknowledged=format_time(alert.acknowledged_s) if alert.acknowledged_s else None,
        station_online=alert.is_station_online,
        alert_id=alert.id,
        incident=alert.incident_id,
        confidence="likely" if alert.is_likely else "possible",
        incident_confidence="likely" if alert.is_incident_likely else "possible",
        count=alert.sound_count,
        position=alert.position,
    )


def _build_common_fields(
    event: StoredEvent, clip: StoredClipState | None, *, is_open: bool
) -> dict[str, Any]:
    """Keyword arguments for an `EventResponse`, with corrected times."""
    body, start_s = event.body, event.start_s
    assert isinstance(body, ScoredEvent)
    clip_state: ClipState | None = None
    if clip:
        clip_state = (
            "held" if clip.is_stored else _CLIP_STATES.get(clip.request_state, "on_station")
        )
    return {
        "levels": None,
        **body.model_dump(include=set(EventResponse.model_fields)),
        "number": event.number,
        "start": None if start_s is None else format_time(start_s),
        "end": None if start_s is None or is_open else format_time(start_s + body.length_s),
        "duration_s": None if is_open else body.length_s,
        "clock": event.clock,
        "review": event.verdict,
        "clip_state": clip_state,
        "clip_problem": clip.error_message if clip and not clip.is_stored else None,
    }
