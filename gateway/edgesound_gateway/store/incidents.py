"""Read incidents, and append acknowledgements, notes and verdicts to their timelines."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sqlalchemy as sql

from edgesound.protocol.events import AlertEvent
from edgesound_gateway.config.incidents import IncidentSettings
from edgesound_gateway.store.deployments import Position
from edgesound_gateway.store.dialect import upsert_rows
from edgesound_gateway.store.incident_schema import alerts, incident_settings, incidents, timeline
from edgesound_gateway.store.interruptions import EPISODE_QUERY
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import episodes, reviews, stations
from edgesound_gateway.store.stored_event import (
    StoredEvent,
    build_interrupted_event,
    build_stored_event,
)

Scope = Literal["alert", "incident"]
EntryKind = Literal["acknowledgement", "note", "verdict"]
Verdict = Literal["confirmed", "rejected"]

IS_ALERTS_EPISODE = (alerts.c.station == episodes.c.station) & (
    alerts.c.episode == episodes.c.episode
)
_IS_OPEN_EPISODE = (episodes.c.kind == "alert") & (episodes.c.is_open == sql.true())
_OPEN_INCIDENT_IDS = sql.select(alerts.c.incident_id).where(IS_ALERTS_EPISODE, _IS_OPEN_EPISODE)


@dataclass(frozen=True)
class StoredAlert:
    id: str
    incident_id: str
    event: StoredEvent  # the closing event, or the first opening event while there is none
    is_likely: bool
    sound_count: int | None
    position: Position | None
    verdict: str | None
    acknowledged_s: float | None
    note: str | None  # of the latest acknowledgement that had one
    is_station_online: bool  # False only if the station is known to be offline
    is_closed_by_gateway: bool
    is_incident_likely: bool

    @property
    def body(self) -> AlertEvent:
        assert isinstance(self.event.body, AlertEvent)
        return self.event.body

    @property
    def is_open(self) -> bool:
        return self.body.state == "open"


@dataclass(frozen=True)
class Incident:
    id: str
    number: int  # in order of arrival
    label: str
    is_likely: bool
    acknowledged_s: float | None
    alerts: Sequence[StoredAlert]  # by start time

    @property
    def is_open(self) -> bool:
        return any(alert.is_open for alert in self.alerts)

    @property
    def stations(self) -> list[str]:
        return list(dict.fromkeys(alert.body.station for alert in self.alerts))

    @property
    def start_s(self) -> float | None:
        return self.alerts[0].event.start_s

    @property
    def end_s(self) -> float | None:
        """The latest end of its closed alerts. None if there is none."""
        events = (alert.event for alert in self.alerts if not alert.is_open)
        end_times = (e.start_s + e.body.length_s for e in events if e.start_s is not None)
        return max(end_times, default=None)

    @property
    def sound_count(self) -> int | None:
        """The highest count of one station, because the stations record the same sounds."""
        counts: Counter[str] = Counter()
        for alert in self.alerts:
            counts[alert.body.station] += alert.sound_count or 0
        return max(counts.values()) or None

    @property
    def verdict(self) -> Verdict | None:
        """`confirmed` if any alert is, and `rejected` if all are."""
        verdicts = {alert.verdict for alert in self.alerts}
        if "confirmed" in verdicts:
            return "confirmed"
        return "rejected" if verdicts == {"rejected"} else None


class TimelineEntry(NamedTuple):
    alert_id: str  # with the scope `incident`, any alert of the incident
    scope: Scope
    kind: EntryKind
    verdict: Verdict | None  # with the kind `verdict`, None withdraws it
    note: str
    author: str | None
    time_s: float


class IncidentRepository(Repository):
    def get_incident(self, alert_id: str) -> Incident | None:
        """The incident that has this alert. An incident's id is that of one of its alerts."""
        return next(iter(load_incidents(self._connection, [alert_id])), None)

    def list_incidents(
        self,
        *,
        limit: int,
        before: int | None = None,
        is_open: bool | None = None,
        is_likely: bool | None = None,
        is_acknowledged: bool | None = None,
        label: str | None = None,
        station: str | None = None,
    ) -> list[Incident]:
        """The latest to arrive first. `before` is a `number`. A filter of None selects all."""
        query = sql.select(incidents.c.id).order_by(incidents.c.number.desc()).limit(limit)
        is_member = IS_ALERTS_EPISODE & (alerts.c.incident_id == incidents.c.id)
        query = query.where(sql.exists().where(is_member, episodes.c.kind == "alert"))
        for expected, condition in (
            (is_open, incidents.c.id.in_(_OPEN_INCIDENT_IDS)),
            (is_likely, incidents.c.is_likely),
            (is_acknowledged, incidents.c.acknowledged_s.is_not(None)),
        ):
            if expected is not None:
                query = query.where(condition if expected else ~condition)
        if before:
            query = query.where(incidents.c.number < before)
        if label:
            query = query.where(incidents.c.label == label)
        if station:
            station_query = sql.select(alerts.c.incident_id).filter_by(station=station)
            query = query.where(incidents.c.id.in_(station_query))
        return load_incidents(self._connection, self._connection.scalars(query).all())[::-1]

    def list_alerts(
        self, *, is_open: bool, limit: int, before: int | None = None
    ) -> list[StoredAlert]:
        """The latest to arrive first. `before` is an event number."""
        query = _ALERT_QUERY.where(episodes.c.kind == "alert", episodes.c.is_open == is_open)
        if before:
            query = query.where(episodes.c.number < before)
        query = query.order_by(episodes.c.number.desc()).limit(limit)
        return [_build_alert(row) for row in self._connection.execute(query)]

    def count_open_incidents(self) -> dict[bool, int]:
        """By `is_likely`."""
        query = sql.select(incidents.c.is_likely, sql.func.count()).group_by(incidents.c.is_likely)
        query = query.where(incidents.c.id.in_(_OPEN_INCIDENT_IDS))
        return dict(self._connection.execute(query).all())

    def list_timeline(self, incident: Incident) -> list[TimelineEntry]:
        """The earliest first."""
        query = sql.select(*timeline.c[TimelineEntry._fields]).order_by(timeline.c.number)
        query = query.where(timeline.c.alert_id.in_([alert.id for alert in incident.alerts]))
        return [TimelineEntry(*row) for row in self._connection.execute(query)]

    def append_entry(
        self,
        alert_id: str,
        scope: Scope,
        kind: EntryKind,
        *,
        note: str = "",
        author: str | None = None,
        verdict: Verdict | None = None,
    ) -> bool:
        """Returns False if there is no such alert.

        The scope `incident` applies to the alerts that it has now. One that arrives later gets no
        verdict, because nobody has reviewed its clip.
        """
        if not (incident := self.get_incident(alert_id)):
            return False
        entry = TimelineEntry(alert_id, scope, kind, verdict, note, author, time.time())
        self._connection.execute(timeline.insert().values(entry._asdict()))
        selected = [a for a in incident.alerts if scope == "incident" or a.id == alert_id]
        if kind == "verdict":
            alert_ids = [alert.id for alert in selected]
            update = alerts.update().where(alerts.c.id.in_(alert_ids))
            self._connection.execute(update.values(verdict=verdict))
            copy_verdict_to_reviews(self._connection, alert_ids)
        elif kind == "acknowledgement":
            self._acknowledge_alerts(incident, selected, entry)
        return True

    def _acknowledge_alerts(
        self, incident: Incident, selected: Sequence[StoredAlert], entry: TimelineEntry
    ) -> None:
        update = incidents.update().filter_by(id=incident.id, acknowledged_s=None)
        self._connection.execute(update.values(acknowledged_s=entry.time_s))
        for alert in selected:
            key = {"station": alert.body.station, "episode": alert.body.episode}
            values = {"acknowledged_s": entry.time_s, "note": entry.note or alert.note or ""}
            self._connection.execute(episodes.update().filter_by(**key).values(values))

    def store_settings(self, settings: IncidentSettings) -> None:
        self._connection.execute(incident_settings.delete())
        self._connection.execute(incident_settings.insert().values(settings.model_dump()))


_ALERT_COLUMNS = (
    *alerts.c["id", "incident_id", "is_likely", "sound_count", "latitude", "longitude"],
    *episodes.c["acknowledged_s", "note", "interrupted_duration_s"],
    stations.c.online,
    incidents.c.is_likely,
)
_ALERT_QUERY = (
    EPISODE_QUERY.join(alerts, IS_ALERTS_EPISODE)
    .join(incidents, incidents.c.id == alerts.c.incident_id)
    .outerjoin(stations, stations.c.station == alerts.c.station)
    .add_columns(*_ALERT_COLUMNS)
)


def _build_alert(row: Sequence[Any]) -> StoredAlert:
    (
        alert_id, incident_id, is_likely, sound_count, latitude, longitude,
        acknowledged_s, note, interrupted_duration_s, is_online, is_incident_likely,
    ) = row[-len(_ALERT_COLUMNS) :]  # fmt: skip
    event, is_closed_by_gateway = build_stored_event(row), interrupted_duration_s is not None
    if is_closed_by_gateway:
        event = build_interrupted_event(event, interrupted_duration_s)
    position = None if latitude is None else (latitude, longitude)
    return StoredAlert(
        alert_id, incident_id, event, is_likely, sound_count, position, event.verdict,
        acknowledged_s, note, is_online is not False, is_closed_by_gateway, is_incident_likely,
    )  # fmt: skip


def load_incidents(connection: sql.Connection, alert_ids: Collection[str]) -> list[Incident]:
    """The incidents that have any of `alert_ids`, in order of arrival."""
    if not alert_ids:
        return []
    id_query = sql.select(alerts.c.incident_id).where(alerts.c.id.in_(set(alert_ids)))
    query = incidents.select().where(incidents.c.id.in_(id_query)).order_by(incidents.c.number)
    rows = connection.execute(query).all()
    alert_query = _ALERT_QUERY.where(
        alerts.c.incident_id.in_([row.id for row in rows]), episodes.c.kind == "alert"
    )
    alerts_by_incident = defaultdict(list)
    for alert_row in connection.execute(alert_query.order_by(alerts.c.start_s, alerts.c.id)):
        alert = _build_alert(alert_row)
        alerts_by_incident[alert.incident_id].append(alert)
    # A concurrent merge can have emptied an incident between the two queries.
    return [
        Incident(**row._asdict(), alerts=alerts_by_incident[row.id])
        for row in rows
        if row.id in alerts_by_incident
    ]


def copy_verdict_to_reviews(connection: sql.Connection, alert_ids: Collection[str]) -> None:
    """Exports read an alert's verdict from the event that `episodes.number` refers to."""
    query = sql.select(episodes.c.number, alerts.c.verdict)
    query = query.where(IS_ALERTS_EPISODE, alerts.c.id.in_(alert_ids))
    rows = [row._asdict() | {"reviewed_s": time.time()} for row in connection.execute(query)]
    upsert_rows(connection, reviews, rows, _merge_verdict)


def _merge_verdict(_: Any, new: Any) -> dict[str, Any]:
    return {"verdict": new.verdict, "reviewed_s": new.reviewed_s}
