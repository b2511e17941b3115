"""Alerts and statuses of neighbouring stations."""

from dataclasses import replace

from edgesound.protocol.events import assign_sequence_number, build_closing_event
from support.gateways import build_status_fields, store_messages
from support.samples import ANCHOR, build_alert, build_events

# Neighbours are 2.2 km apart, so oak-07 and yew-9 are not within the default radius.
POSITIONS = {"oak-07": (43.60, 3.9), "ash-02": (43.62, 3.9), "yew-9": (43.64, 3.9)}


def store_positions(database, positions=POSITIONS, received_s=None):
    messages = (
        (station, "status", build_status_fields(position=position))
        for station, position in positions.items()
    )
    return store_messages(database, *messages, received_s=received_s)


def build_episode(station, offset_s=0, duration_s=4, anchor=ANCHOR, reason="quiet", **fields):
    """The opening event, a rise to `likely`, and the closing event. It is `possible` by default."""
    finding = replace(build_alert(label=fields.pop("label", "gunshot")), start_s=offset_s)
    (opening,) = build_events(finding, station=station, anchor=anchor)
    opening = opening.model_copy(update={"confidence": "possible"} | fields)
    rise = opening.model_copy(update={"confidence": "likely"})
    events = opening, rise, build_closing_event(opening, duration_s, reason)
    return [
        assign_sequence_number(e, opening.episode, seq) for seq, e in enumerate(events, start=1)
    ]


def store_alerts(database, *events, received_s=None):
    return store_messages(
        database, *((e.station, e.kind, e) for e in events), received_s=received_s
    )


def list_incidents(database, **filters):
    with database.begin_read() as repositories:
        return repositories.incidents.list_incidents(limit=500, **filters)
