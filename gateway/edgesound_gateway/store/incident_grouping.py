"""Group alerts into incidents.

Two alerts are linked if they have one rule, come from different stations within `radius_m`, and
overlap or start within `window_s`. An incident is a connected component of these links, so the
order of arrival does not matter: a late alert can merge incidents, and nothing splits one.
"""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sql

from edgesound.protocol.events import AlertEvent, ClockEvent, SummaryEvent
from edgesound.protocol.parsing import Message
from edgesound.protocol.status import HEARTBEAT_S, StationStatus
from edgesound_gateway.config.incidents import IncidentSettings
from edgesound_gateway.store.deployments import Position, compute_distance_m
from edgesound_gateway.store.duplicate_stations import parse_stored_status
from edgesound_gateway.store.incident_schema import (
    alerts,
    compute_alert_id,
    incident_settings,
    incidents,
    timeline,
)
from edgesound_gateway.store.incidents import (
    IS_ALERTS_EPISODE,
    Incident,
    copy_verdict_to_reviews,
    load_incidents,
)
from edgesound_gateway.store.interruptions import EPISODE_QUERY
from edgesound_gateway.store.schema import SLOT_S, clips, effort_slots, episodes, events, stations
from edgesound_gateway.store.stored_event import EVENT_QUERY, StoredEvent, fetch_events

# Only an alert's first hour links it, so that a stuck one does not hide its neighbours' alerts.
_MAX_LINKED_DURATION_S = 3600
_MAX_LIVE_DELAY_S = 120
_PAGE_SIZE = 1_000


def update_incidents(
    connection: sql.Connection,
    messages: Sequence[Message],
    changed_events: Sequence[StoredEvent],
    now_s: float,
) -> list[Incident]:
    """Call after `messages` are stored. Returns the incidents that changed.

    `changed_events` holds the new events, and the closing events of interrupted episodes.
    """
    alert_events = [event for event in changed_events if type(event.body) is AlertEvent]
    station_names = {m.station for m in messages if _has_time_or_position(m.body)}
    ungrouped_events = _load_ungrouped_events(connection, station_names)
    if not alert_events and not ungrouped_events:
        return []
    grouper = _Grouper(connection)
    alert_ids = [grouper.store_alert(event, now_s) for event in alert_events]
    # Read after the loop above, because a `clock` event in this batch can have changed the times.
    for event in _load_ungrouped_events(connection, station_names):
        grouper.store_alert(event, None)
    return load_incidents(connection, [*alert_ids, *grouper.merged_alert_ids])


def populate_incidents(connection: sql.Connection) -> None:
    """Group the alerts of a database from before format 4, and keep their acknowledgements."""
    grouper, last_number = _Grouper(connection), 0
    query = EVENT_QUERY.where(events.c.kind == "alert").order_by(events.c.number).limit(_PAGE_SIZE)
    while page := fetch_events(connection, query.where(events.c.number > last_number)):
        for event in page:
            grouper.store_alert(event, None)
        last_number = page[-1].number
    acknowledged_query = sql.select(
        *alerts.c["id", "incident_id"], *episodes.c["acknowledged_s", "note"]
    ).where(IS_ALERTS_EPISODE, episodes.c.acknowledged_s.is_not(None))
    acknowledged_query = acknowledged_query.order_by(episodes.c.acknowledged_s)
    for alert_id, incident_id, time_s, note in connection.execute(acknowledged_query).all():
        entry = {"alert_id": alert_id, "scope": "alert", "kind": "acknowledgement"}
        connection.execute(timeline.insert().values(**entry, note=note or "", time_s=time_s))
        update = incidents.update().filter_by(id=incident_id, acknowledged_s=None)
        connection.execute(update.values(acknowledged_s=time_s))


def _has_time_or_position(body: Any) -> bool:
    if type(body) is ClockEvent:
        return True
    has_position = type(body) in (SummaryEvent, StationStatus) and body.position
    return bool(has_position) and body.clock != "unsynced" and not body.replay


def _load_ungrouped_events(
    connection: sql.Connection, station_names: Collection[str]
) -> list[StoredEvent]:
    """The alerts that lacked a time or a position, and now have a time."""
    if not station_names:
        return []
    query = EPISODE_QUERY.join(alerts, IS_ALERTS_EPISODE).where(
        alerts.c.station.in_(station_names),
        alerts.c.is_groupable == sql.false(),
        events.c.unsynced_boot.is_(None) | events.c.is_corrected,
    )
    return fetch_events(connection, query)


class _Grouper:
    def __init__(self, connection: sql.Connection) -> None:
        self._connection = connection
        row = connection.execute(incident_settings.select()).first()
        self._settings = IncidentSettings(**row._asdict()) if row else IncidentSettings()
        self.merged_alert_ids: list[str] = []

    def store_alert(self, event: StoredEvent, received_s: float | None) -> str:
        """Returns the alert's id. `received_s` is None if `event` was stored earlier."""
        body, start_s = event.body, event.start_s
        assert isinstance(body, AlertEvent)
        alert_id = compute_alert_id(body.station, body.episode)
        query = alerts.select().filter_by(id=alert_id)
        if not (row := self._connection.execute(query).first()):
            delay_s = None if received_s is None else abs(received_s - (start_s or 0))
            self._insert_alert(alert_id, event, delay_s is not None and delay_s < _MAX_LIVE_DELAY_S)
            row = self._connection.execute(query).one()
        values: dict[str, Any] = {"is_likely": row.is_likely or body.is_likely}
        if body.count is not None:
            values["sound_count"] = max(row.sound_count or 0, body.count)
        if start_s is not None and not body.replay:
            values["start_s"] = start_s
            if body.state == "closed":
                values["end_s"] = start_s + body.length_s
            if row.latitude is None and (position := self._find_position(row, start_s)):
                values["latitude"], values["longitude"] = position
            has_position = values.get("latitude", row.latitude) is not None
            values["is_groupable"] = has_position and event.clock != "unsynced"
        update = alerts.update().filter_by(id=alert_id).values(values).returning(*alerts.c)
        row = self._connection.execute(update).one()
        if body.clip:
            self._inherit_clip_state(event)
        if row.verdict:
            copy_verdict_to_reviews(self._connection, [alert_id])
        if row.is_likely:
            update_incident = incidents.update().filter_by(id=row.incident_id)
            self._connection.execute(update_incident.values(is_likely=True))
        if row.is_groupable and (incident_ids := self._find_linked_incidents(row)):
            self._merge_incidents({row.incident_id, *incident_ids})
            self.merged_alert_ids.append(alert_id)
        return alert_id

    def _insert_alert(self, alert_id: str, event: StoredEvent, is_live: bool) -> None:
        """`is_groupable` stays null for a replay, or an alert with no start: neither is grouped."""
        body = event.body
        assert isinstance(body, AlertEvent)
        values = {"id": alert_id, "label": body.label, "is_likely": False}
        self._connection.execute(incidents.insert().values(**values, number=event.number))
        values |= {"station": body.station, "episode": body.episode, "is_live": is_live}
        self._connection.execute(alerts.insert().values(**values, incident_id=alert_id))

    def _inherit_clip_state(self, event: StoredEvent) -> None:
        """An alert's events name one clip, which may have been stored before `event` arrived."""
        query = sql.select(clips.c.number).where(clips.c.is_stored)
        query = query.filter_by(station=event.body.station, name=event.body.clip)
        if self._connection.scalar(query.limit(1)):
            update = clips.update().filter_by(number=event.number)
            self._connection.execute(update.values(is_stored=True))

    def _find_position(self, alert: Any, start_s: float) -> Position | None:
        """The status has the current position, and the summaries have those of earlier times."""
        status_query = sql.select(stations.c.status).filter_by(station=alert.station)
        status = parse_stored_status(self._connection.scalar(status_query))
        current_position = status.position if status else None
        if alert.is_live and current_position:
            return current_position
        columns = effort_slots.c
        query = sql.select(columns.position).filter_by(station=alert.station)
        query = query.where(columns.position != "").limit(1)
        is_earlier = (columns.slot <= int(start_s // SLOT_S)) & (columns.first_s <= start_s)
        text = self._connection.scalar(
            query.where(is_earlier).order_by(columns.slot.desc(), columns.first_s.desc())
        ) or self._connection.scalar(query.order_by(columns.slot, columns.first_s))
        if not text:
            return current_position
        latitude, longitude = map(float, text.split())
        return latitude, longitude

    def _find_linked_incidents(self, alert: Any) -> set[str]:
        query = sql.select(alerts, stations.c.last_received_s).join(episodes, IS_ALERTS_EPISODE)
        query = query.join(stations, stations.c.station == alerts.c.station).where(
            alerts.c.label == alert.label,
            alerts.c.start_s.between(
                alert.start_s - _MAX_LINKED_DURATION_S, alert.start_s + _MAX_LINKED_DURATION_S
            ),
            alerts.c.is_groupable,
            episodes.c.kind == "alert",  # null once a later analysis supersedes it
            (alerts.c.id == alert.id)
            | ((alerts.c.station != alert.station) & (alerts.c.incident_id != alert.incident_id)),
        )
        rows = {row.id: row for row in self._connection.execute(query)}
        if not (alert := rows.pop(alert.id, None)):
            return set()
        return {row.incident_id for row in rows.values() if self._is_linked(alert, row)}

    def _is_linked(self, *pair: Any) -> bool:
        first, second = sorted(pair, key=lambda row: row.start_s)
        end_s = first.end_s
        if end_s is None:
            # In a backlog, the closing event may be the next to arrive.
            is_current = first.is_live and second.is_live and first.last_received_s
            end_s = first.last_received_s + HEARTBEAT_S if is_current else first.start_s
        if second.start_s > max(end_s, first.start_s + self._settings.window_s):
            return False
        positions = ((row.latitude, row.longitude) for row in pair)
        return compute_distance_m(*positions) <= self._settings.radius_m

    def _merge_incidents(self, incident_ids: set[str]) -> None:
        """Only different stations are linked, so the result is `likely`."""
        query = incidents.select().where(incidents.c.id.in_(incident_ids))
        rows = self._connection.execute(query.order_by(incidents.c.number)).all()
        kept_id, removed_ids = rows[0].id, [row.id for row in rows[1:]]
        acknowledged_s = min(filter(None, (row.acknowledged_s for row in rows)), default=None)
        for statement in (
            alerts.update()
            .where(alerts.c.incident_id.in_(removed_ids))
            .values(incident_id=kept_id),
            incidents.delete().where(incidents.c.id.in_(removed_ids)),
            incidents.update()
            .filter_by(id=kept_id)
            .values(is_likely=True, acknowledged_s=acknowledged_s),
        ):
            self._connection.execute(statement)
