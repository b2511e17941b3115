"""The JSON API of incidents, and of the entries in their timelines."""

import time
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from edgesound.protocol.events import Confidence, EpisodeState
from edgesound.protocol.fields import Text
from edgesound_gateway.services import incidents, responses
from edgesound_gateway.store import EntryKind, Scope, Verdict, compute_alert_id
from edgesound_gateway.store.incidents import TimelineEntry
from edgesound_gateway.web.api import BeforeNumber, Limit, NoteText
from edgesound_gateway.web.context import GatewayContext, GatewayDependency
from edgesound_gateway.web.roles import User, UserDependency, require_role

router = APIRouter(prefix="/api")
_RETRY_WINDOW_S = 300
_ALERT_PATH = "/stations/{name}/alerts/{episode}"


class Note(BaseModel):
    note: NoteText = ""
    author: Annotated[Text, Field(max_length=100, description="Ignored with an account.")] = ""


class VerdictNote(Note):
    verdict: Verdict | None
    entry_count: Annotated[
        int | None,
        Field(ge=0, description="The timeline's length as read. A later, other verdict gives 409."),
    ] = None


@router.get("/incidents", operation_id="list_incidents")
def list_incidents(
    gateway: GatewayDependency,
    state: EpisodeState | None = None,
    confidence: Confidence | None = None,
    acknowledged: bool | None = None,
    rule: str | None = None,
    station: str | None = None,
    limit: Limit = 50,
    before: BeforeNumber = None,
) -> list[responses.Incident]:
    """The latest to arrive first. For the next page, pass the last one's `number` as `before`."""
    return incidents.list_incidents(
        gateway.database,
        limit=limit,
        before=before,
        is_open=state and state == "open",
        is_likely=confidence and confidence == "likely",
        is_acknowledged=acknowledged,
        label=rule,
        station=station,
    )


@router.get("/incidents/{incident_id}", operation_id="get_incident")
def get_incident(gateway: GatewayDependency, incident_id: str) -> responses.IncidentDetails:
    """One incident with its timeline. An id stays valid after its incident is merged."""
    if not (incident := incidents.get_incident(gateway.database, incident_id)):
        raise HTTPException(404, "There is no such incident.")
    return incident


def _append_entry(
    gateway: GatewayContext, user: User, alert_id: str, scope: Scope, kind: EntryKind, body: Note
) -> None:
    verdict: Verdict | None = body.verdict if isinstance(body, VerdictNote) else None
    author = user.name or body.author.strip() or None
    with gateway.database.begin_write() as repositories:
        if not (incident := repositories.incidents.get_incident(alert_id)):
            raise HTTPException(404, f"There is no such {scope}.")
        timeline = repositories.incidents.list_timeline(incident)
        if isinstance(body, VerdictNote) and body.entry_count is not None:
            _reject_conflicting_verdict(timeline[body.entry_count :], verdict)
        if kind == "note" and _has_recent_note(timeline, author, body.note):
            return
        repositories.incidents.append_entry(
            alert_id, scope, kind, note=body.note, author=author, verdict=verdict
        )
    gateway.record_change()


def _reject_conflicting_verdict(unread: Sequence[TimelineEntry], verdict: Verdict | None) -> None:
    for entry in unread:
        if entry.kind == "verdict" and entry.verdict != verdict:
            author = entry.author or "Someone"
            raise HTTPException(
                409, f"{author} has just given another verdict. Read the timeline, then retry."
            )


def _has_recent_note(timeline: Sequence[TimelineEntry], author: str | None, note: str) -> bool:
    """A client that lost the response sends the same note again."""
    return any(
        (entry.kind, entry.author, entry.note) == ("note", author, note)
        and time.time() - entry.time_s < _RETRY_WINDOW_S
        for entry in timeline[-1:]
    )


@router.post(
    "/incidents/{incident_id}/acknowledge", status_code=204, operation_id="acknowledge_incident"
)
@require_role("reviewer")
def acknowledge_incident(
    gateway: GatewayDependency, user: UserDependency, incident_id: str, body: Note
) -> None:
    _append_entry(gateway, user, incident_id, "incident", "acknowledgement", body)


@router.post("/incidents/{incident_id}/notes", status_code=204, operation_id="add_incident_note")
@require_role("reviewer")
def add_incident_note(
    gateway: GatewayDependency, user: UserDependency, incident_id: str, body: Note
) -> None:
    if not body.note.strip():
        raise HTTPException(400, "note is empty.")
    _append_entry(gateway, user, incident_id, "incident", "note", body)


@router.post("/incidents/{incident_id}/review", status_code=204, operation_id="review_incident")
@require_role("reviewer")
def review_incident(
    gateway: GatewayDependency, user: UserDependency, incident_id: str, body: VerdictNote
) -> None:
    """Set the verdict of each alert that the incident has now. Null withdraws it."""
    _append_entry(gateway, user, incident_id, "incident", "verdict", body)


@router.post(
    f"{_ALERT_PATH}/acknowledge",
    status_code=204,
    operation_id="acknowledge_api_stations__name__alerts__episode__acknowledge_post",
)
@require_role("reviewer")
def acknowledge_alert(
    gateway: GatewayDependency, user: UserDependency, name: str, episode: str, body: Note
) -> None:
    _append_entry(gateway, user, compute_alert_id(name, episode), "alert", "acknowledgement", body)


@router.post(f"{_ALERT_PATH}/review", status_code=204, operation_id="review_alert")
@require_role("reviewer")
def review_alert(
    gateway: GatewayDependency, user: UserDependency, name: str, episode: str, body: VerdictNote
) -> None:
    """Set one alert's verdict. Null withdraws it."""
    _append_entry(gateway, user, compute_alert_id(name, episode), "alert", "verdict", body)
