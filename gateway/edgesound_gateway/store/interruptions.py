"""Close the alerts and faults whose closing event will never arrive, as after an SD card swap.

A closing event that does arrive later replaces the result.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import sqlalchemy as sql

from edgesound.protocol.events import AlertEvent, EpisodeEvent, FaultEvent
from edgesound.protocol.status import StationStatus
from edgesound_gateway.store.duplicate_stations import is_duplicate_recent
from edgesound_gateway.store.logs import HAS_GAPS
from edgesound_gateway.store.schema import episodes, events, logs, stations
from edgesound_gateway.store.stored_event import (
    EVENT_QUERY,
    StoredEvent,
    build_interrupted_event,
    build_stored_event,
    fetch_events,
)

DELIVERY_TIMEOUT_S = 600.0  # for a closing event that may still be in a backlog
EPISODE_QUERY = EVENT_QUERY.join(episodes, episodes.c.number == events.c.number)
_PAGE_SIZE = 1_000


def build_open_episode_query(
    station_names: Iterable[str] | None, kinds: Collection[str] = ("alert", "fault")
) -> sql.Select[Any]:
    """Selects opening events. If `station_names` is None, those of all stations."""
    query = EPISODE_QUERY.where(episodes.c.kind.in_(kinds), episodes.c.is_open == sql.true())
    if station_names is None:
        return query
    return query.where(episodes.c.station.in_(set(station_names)))


def interrupt_by_status(
    connection: sql.Connection, statuses: Mapping[str, StationStatus], now_s: float
) -> list[StoredEvent]:
    """`statuses` holds each station's latest live status. Returns the closing events."""
    if not statuses:
        return []
    query = build_open_episode_query(statuses)
    query = query.add_columns(episodes.c.abandoned_s, stations.c.duplicate_s)
    query = query.join(stations, stations.c.station == events.c.station)
    openings = []
    for row in connection.execute(query).all():
        opening = build_stored_event(row)
        status = statuses[opening.body.station]
        abandoned_s = None
        # With a duplicate id, the other recorder may have the episode open.
        if not is_duplicate_recent(row.duplicate_s, now_s) and _is_abandoned(
            connection, opening, status
        ):
            abandoned_s = row.abandoned_s or now_s
        if abandoned_s != row.abandoned_s:
            _update_episode(connection, opening, abandoned_s=abandoned_s)
        if abandoned_s and (
            now_s - abandoned_s >= DELIVERY_TIMEOUT_S
            or not _is_closing_event_expected(connection, opening, status)
        ):
            openings.append(opening)
    return _interrupt_episodes(connection, openings)


def _is_abandoned(connection: sql.Connection, opening: StoredEvent, status: StationStatus) -> bool:
    """Whether `status` shows that the recorder does not have the episode open."""
    body = opening.body
    assert isinstance(body, EpisodeEvent)
    if status.open_episodes is not None:
        return body.episode not in status.open_episodes
    if isinstance(body, FaultEvent) and body.code not in status.faults:
        return True
    is_in_extents = any(e.log == body.log and e.last >= body.seq for e in status.extents)
    return not is_in_extents or _has_rebooted(connection, opening, status)


def _has_rebooted(connection: sql.Connection, opening: StoredEvent, status: StationStatus) -> bool:
    query = EVENT_QUERY.where(
        events.c.station == opening.body.station,
        events.c.log == status.log,
        events.c.seq == status.last,
    )
    return any(
        latest.body.boot != opening.body.boot and latest.number > opening.number
        for latest in fetch_events(connection, query)
    )


def _is_closing_event_expected(
    connection: sql.Connection, opening: StoredEvent, status: StationStatus
) -> bool:
    """Whether the closing event may be not yet logged, in the backlog, or in a gap."""
    body = opening.body
    if status.backlog or (status.log == body.log and status.last >= body.seq):
        return True
    # While a recorder with `instance` recovers its log, the previous log is briefly unlisted.
    is_inferred = isinstance(body, AlertEvent) and status.instance and status.open_episodes is None
    if is_inferred and not _has_rebooted(connection, opening, status):
        return True
    query = sql.select(logs.c.log).filter_by(station=body.station)
    query = query.where(logs.c.log.in_((body.log, status.log)), HAS_GAPS)
    return connection.scalar(query.limit(1)) is not None


def interrupt_by_later_boot(
    connection: sql.Connection, station_names: Iterable[str]
) -> list[StoredEvent]:
    """For stations whose logs are imported, and which may never send a status."""
    openings = []
    for opening in fetch_events(connection, build_open_episode_query(station_names)):
        query = EVENT_QUERY.where(
            events.c.station == opening.body.station,
            events.c.kind == "summary",
            events.c.start_s > (opening.start_s or 0),
            events.c.unsynced_boot.is_(None) | events.c.is_corrected,
        )
        latest = fetch_events(connection, query.order_by(events.c.start_s.desc()).limit(1))
        if opening.clock != "unsynced" and latest and latest[0].body.boot != opening.body.boot:
            openings.append(opening)
    return _interrupt_episodes(connection, openings)


def interrupt_open_episodes(connection: sql.Connection, station: str) -> list[StoredEvent]:
    openings = fetch_events(connection, build_open_episode_query([station]))
    return _interrupt_episodes(connection, openings)


def _interrupt_episodes(
    connection: sql.Connection, openings: Iterable[StoredEvent]
) -> list[StoredEvent]:
    closings = []
    for opening in openings:
        bodies = (event.body for event in _read_consecutive_events(connection, opening))
        end_s = max(body.mono_s + body.length_s for body in bodies)
        duration_s = round(end_s - opening.body.mono_s, 3)
        _update_episode(connection, opening, is_open=False, interrupted_duration_s=duration_s)
        closings.append(build_interrupted_event(opening, duration_s))
    return closings


def _update_episode(connection: sql.Connection, opening: StoredEvent, **values: Any) -> None:
    update = episodes.update().filter_by(station=opening.body.station, number=opening.number)
    connection.execute(update.values(values))


def _read_consecutive_events(
    connection: sql.Connection, opening: StoredEvent
) -> Iterator[StoredEvent]:
    """`opening` and the events of its boot up to the first gap, which may hold the closing one."""
    yield opening
    if opening.has_reused_id:
        return
    body, seq = opening.body, opening.body.seq
    query = EVENT_QUERY.where(events.c.station == body.station, events.c.log == body.log)
    query = query.order_by(events.c.seq).limit(_PAGE_SIZE)
    while rows := connection.execute(query.where(events.c.seq > seq)).all():
        for event in map(build_stored_event, rows):
            seq += 1
            if (event.body.seq, event.body.boot) != (seq, body.boot):
                return
            yield event
