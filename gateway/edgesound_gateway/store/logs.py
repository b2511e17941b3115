"""For each recorder log: the extent that its station reports, and how much of it is stored."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql

from edgesound.protocol.status import Extent, StationStatus
from edgesound_gateway.store.dialect import build_max, upsert_rows
from edgesound_gateway.store.ranges import Ranges, clip_ranges, parse_ranges
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import events, logs, rewinds
from edgesound_gateway.store.stored_event import StoredEvent

LOGS_WITH_REWINDS = logs.outerjoin(
    rewinds, (rewinds.c.station == logs.c.station) & (rewinds.c.log == logs.c.log)
)
MAX_KNOWN_SEQ = build_max(logs.c.max_reported_seq, logs.c.max_stored_seq)
# False if every seq from `first_seq` to MAX_KNOWN_SEQ is stored.
HAS_GAPS = logs.c.stored_count - logs.c.stored_below_first < (
    MAX_KNOWN_SEQ - build_max(logs.c.first_seq - 1, sql.literal(0))
)
_DEFAULT_COUNTS = {c.key: 0 for c in logs.c if not c.primary_key and c.key != "sent_seq"}


class StoredLog(NamedTuple):
    station: str
    log: str
    stored_count: int
    max_stored_seq: int
    max_reported_seq: int
    first_seq: int
    sent_seq: int | None  # None if no status has listed the log
    request_count: int  # unanswered resend requests
    unverified: Ranges  # see rewinds.py


class EventCounts(NamedTuple):
    stored: int = 0
    logged: int = 0  # by the recorder
    lost: int = 0  # pruned or overwritten before they arrived


class LogRepository(Repository):
    def get_event_counts(self, station: str | None = None) -> dict[str, EventCounts]:
        conditions = [logs.c.station == station] if station else []
        pruned_count = build_max(logs.c.first_seq - 1 - logs.c.stored_below_first, sql.literal(0))
        overwritten_count = sql.func.coalesce(rewinds.c.overwritten_count, 0)
        query = sql.select(
            logs.c.station,
            sql.func.sum(logs.c.stored_count + logs.c.reused_id_count),
            sql.func.sum(MAX_KNOWN_SEQ + logs.c.reused_id_count + overwritten_count),
            sql.func.sum(pruned_count + overwritten_count),
        )
        query = query.select_from(LOGS_WITH_REWINDS).where(*conditions).group_by(logs.c.station)
        rows = self._connection.execute(query)
        counts = {name: EventCounts(*map(int, sums)) for name, *sums in rows}
        query = sql.select(logs.c.station, logs.c.first_seq, logs.c.last_seq, rewinds.c.unverified)
        query = query.select_from(LOGS_WITH_REWINDS).where(*conditions, rewinds.c.fork_seq > 0)
        for name, first_seq, last_seq, unverified in self._connection.execute(query):
            ranges = clip_ranges(parse_ranges(unverified), first_seq, last_seq)
            stored, logged, lost = counts.get(name, EventCounts())
            unverified_count = sum(high - low + 1 for low, high in ranges)
            counts[name] = EventCounts(stored, logged + unverified_count, lost)
        return counts

    def list_incomplete_logs(self, station: str) -> list[StoredLog]:
        """The logs with missing or unverified events, those with the fewest requests first."""
        query = sql.select(*logs.c[StoredLog._fields[:-1]], rewinds.c.unverified)
        query = query.select_from(LOGS_WITH_REWINDS).order_by(logs.c.request_count, logs.c.log)
        query = query.where(logs.c.station == station, HAS_GAPS | (rewinds.c.unverified != "[]"))
        return [
            StoredLog._make((*row[:-1], parse_ranges(row.unverified)))
            for row in self._connection.execute(query)
        ]

    def increment_request_counts(self, station: str, log_ids: Collection[str]) -> None:
        update = logs.update().where(logs.c.station == station, logs.c.log.in_(log_ids))
        self._connection.execute(update.values(request_count=logs.c.request_count + 1))


def update_event_counts(connection: sql.Connection, new_events: Sequence[StoredEvent]) -> None:
    if not new_events:
        return
    seqs_by_log: dict[tuple[str, str], list[int]] = defaultdict(list)
    reused_id_counts: Counter[tuple[str, str]] = Counter()
    for event in new_events:
        key = event.body.station, event.body.log
        seqs = seqs_by_log[key]
        if event.has_reused_id:
            reused_id_counts[key] += 1
        else:
            seqs.append(event.body.seq)
    rows = [
        _DEFAULT_COUNTS
        | {"station": station, "log": log, "reused_id_count": reused_id_counts[station, log]}
        | {"stored_count": len(seqs), "max_stored_seq": max(seqs, default=0)}
        for (station, log), seqs in seqs_by_log.items()
    ]
    upsert_rows(connection, logs, rows, _merge_event_counts)
    # An import can contain events that the station has since pruned.
    pruned_query = sql.select(*logs.c["station", "log", "first_seq"]).where(logs.c.first_seq > 1)
    for station, log, first_seq in connection.execute(pruned_query).all():
        if count := sum(seq < first_seq for seq in seqs_by_log.get((station, log), ())):
            update = logs.update().filter_by(station=station, log=log)
            connection.execute(update.values(stored_below_first=logs.c.stored_below_first + count))


def _merge_event_counts(old: Any, new: Any) -> dict[str, Any]:
    return {
        "stored_count": old.stored_count + new.stored_count,
        "max_stored_seq": build_max(old.max_stored_seq, new.max_stored_seq),
        "reused_id_count": old.reused_id_count + new.reused_id_count,
        "request_count": 0,
    }


def update_extents(
    connection: sql.Connection, statuses: Iterable[tuple[str, StationStatus]]
) -> None:
    """`statuses` holds pairs of station and status, in order of arrival."""
    extents: dict[tuple[str, str], Extent] = {}
    max_seqs: dict[tuple[str, str], int] = defaultdict(int)
    for station, status in statuses:
        for extent in status.extents:
            key = station, extent.log
            extents[key], max_seqs[key] = extent, max(max_seqs[key], extent.last)
    rows = [
        _DEFAULT_COUNTS
        | {"station": station, "log": log, "max_reported_seq": max_seqs[station, log]}
        | {"last_seq": extent.last, "sent_seq": extent.sent}
        for (station, log), extent in extents.items()
    ]
    upsert_rows(connection, logs, rows, _merge_extent)
    for (station, log), extent in extents.items():
        count_query = sql.select(sql.func.count()).where(
            events.c.station == station, events.c.log == log, events.c.seq < extent.first
        )
        update = logs.update().filter_by(station=station, log=log)
        update = update.values(
            first_seq=extent.first, stored_below_first=count_query.scalar_subquery()
        )
        connection.execute(update.where(logs.c.first_seq != extent.first))


def _merge_extent(old: Any, new: Any) -> dict[str, Any]:
    values = {key: new[key] for key in ("last_seq", "sent_seq", "request_count")}
    return values | {"max_reported_seq": build_max(old.max_reported_seq, new.max_reported_seq)}
