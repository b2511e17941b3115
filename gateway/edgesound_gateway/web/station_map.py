"""The markers that static/map.js draws."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from edgesound_gateway.services.responses import Incident, Position, StationOverview

Tone = Literal["success", "warning", "danger", "neutral"]


class Marker(TypedDict):
    station: str
    name: str
    position: Position
    tone: Tone
    description: str
    has_alert: bool
    is_framed: bool  # The initial view contains every framed marker.


def _build_marker(
    station: StationOverview, position: Position, alert_label: str | None, *, is_framed: bool
) -> Marker:
    tone: Tone = "success" if station.state == "online" else "neutral"
    if station.urgency:
        tone = "warning" if station.state == "online" else "danger"
    return Marker(
        station=station.station,
        name=station.name,
        position=position,
        tone=tone,
        description=", ".join(
            dict.fromkeys(filter(None, (alert_label, station.state, *station.concerns)))
        ),
        has_alert=alert_label is not None,
        is_framed=is_framed,
    )


def build_fleet_markers(
    stations: Sequence[StationOverview], open_incidents: Sequence[Incident]
) -> list[Marker]:
    labels = {name: incident.label for incident in open_incidents for name in incident.stations}
    return [
        _build_marker(station, station.position, labels.get(station.station), is_framed=True)
        for station in stations
        if station.position and not station.retired
    ]


def build_incident_markers(stations: Sequence[StationOverview], incident: Incident) -> list[Marker]:
    """The incident's stations where they were then, among the others. Empty without a position."""
    positions = {alert.station: alert.position for alert in incident.alerts if alert.position}
    markers = [
        _build_marker(station, positions[station.station], incident.label, is_framed=True)
        for station in stations
        if station.station in positions
    ]
    return markers and markers + [
        _build_marker(station, station.position, None, is_framed=False)
        for station in stations
        if station.position and not station.retired and station.station not in positions
    ]
