"""List incidents, and give one with its timeline."""

from typing import Any, NamedTuple

from edgesound.protocol.timestamps import format_time
from edgesound_gateway.services import responses
from edgesound_gateway.services.events import build_alerts
from edgesound_gateway.store import Database, Incident, Repositories

_MAX_OPEN_COUNT = 2_000
_MAX_ENDED_COUNTS = {True: 200, False: 50}  # by `is_likely`


class PendingIncidents(NamedTuple):
    open: list[responses.Incident]
    unacknowledged: list[responses.Incident]  # ended and without a verdict, the likely ones first
    has_more: bool  # Older unacknowledged incidents are omitted.


def list_open_incidents(database: Database, **filters: Any) -> list[responses.Incident]:
    """The unacknowledged first, and among those the likely."""
    incidents = list_incidents(database, limit=_MAX_OPEN_COUNT, is_open=True, **filters)
    return sorted(incidents, key=lambda i: (bool(i.acknowledged), i.confidence != "likely"))


def list_pending_incidents(database: Database) -> PendingIncidents:
    """Each confidence has its own limit, so that possible incidents displace no likely one."""
    unacknowledged, has_more = [], False
    for is_likely, limit in _MAX_ENDED_COUNTS.items():
        incidents = list_incidents(
            database, limit=limit + 1, is_open=False, is_acknowledged=False, is_likely=is_likely
        )
        unacknowledged += [incident for incident in incidents[:limit] if not incident.verdict]
        has_more |= len(incidents) > limit
    return PendingIncidents(list_open_incidents(database), unacknowledged, has_more)


def list_incidents(database: Database, **filters: Any) -> list[responses.Incident]:
    """`filters` are the arguments of `IncidentRepository.list_incidents`."""
    with database.begin_read() as repositories:
        incidents = repositories.incidents.list_incidents(**filters)
        return _build_incidents(repositories, incidents)


def get_incident(database: Database, incident_id: str) -> responses.IncidentDetails | None:
    """`incident_id` may be that of any of its alerts, or of an incident that was merged into it."""
    with database.begin_read() as repositories:
        if not (incident := repositories.incidents.get_incident(incident_id)):
            return None
        (overview,) = _build_incidents(repositories, [incident])
        entries = repositories.incidents.list_timeline(incident)
    stations_by_alert = {alert.id: alert.body.station for alert in incident.alerts}
    timeline = [
        responses.TimelineEntry(
            kind=entry.kind,
            verdict=entry.verdict,
            note=entry.note,
            author=entry.author,
            time=format_time(entry.time_s),
            alert_id=entry.alert_id if entry.scope == "alert" else None,
            station=stations_by_alert[entry.alert_id] if entry.scope == "alert" else None,
        )
        for entry in entries
    ]
    return responses.IncidentDetails(**dict(overview), timeline=timeline)


def _build_incidents(
    repositories: Repositories, incidents: list[Incident]
) -> list[responses.Incident]:
    stored_alerts = [alert for incident in incidents for alert in incident.alerts]
    alerts = {alert.alert_id: alert for alert in build_alerts(repositories, stored_alerts)}
    return [
        responses.Incident(
            id=incident.id,
            number=incident.number,
            label=incident.label,
            state="open" if incident.is_open else "closed",
            confidence="likely" if incident.is_likely else "possible",
            start=_format_optional_time(incident.start_s),
            end=None if incident.is_open else _format_optional_time(incident.end_s),
            stations=incident.stations,
            count=incident.sound_count,
            acknowledged=_format_optional_time(incident.acknowledged_s),
            verdict=incident.verdict,
            alerts=[alerts[alert.id] for alert in incident.alerts],
        )
        for incident in incidents
    ]


def _format_optional_time(time_s: float | None) -> str | None:
    return None if time_s is None else format_time(time_s)
