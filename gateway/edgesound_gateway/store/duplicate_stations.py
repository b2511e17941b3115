"""Detect two recorders that use one station id.

One recorder only advances: to a higher seq, a new log or a new instance. The messages of two
recorders interleave, so the station appears to reverse.
"""

import json
from collections.abc import Collection, Iterable, Sequence

import sqlalchemy as sql

from edgesound.protocol.parsing import parse_status
from edgesound.protocol.status import StationStatus
from edgesound_gateway.store.dialect import insert_new_rows
from edgesound_gateway.store.schema import logs, stations

DUPLICATE_WINDOW_S = 3_600
# Swapping one SD card out and back in causes at most two reversals.
_MIN_DUPLICATE_REVERSALS = 3
_MAX_STORED_INSTANCES = 8


def parse_stored_status(payload: str | None) -> StationStatus | None:
    """None if there is no stored status, or it is invalid."""
    try:
        return parse_status(payload) if payload else None
    except ValueError:
        return None


def is_duplicate_recent(duplicate_s: float | None, now_s: float) -> bool:
    return duplicate_s is not None and now_s - duplicate_s < DUPLICATE_WINDOW_S


def detect_duplicate_ids(
    connection: sql.Connection,
    live_statuses: Iterable[tuple[str, StationStatus]],
    rewound_stations: Collection[str],
    now_s: float,
) -> None:
    """Call before `stations` and `logs` are updated with `live_statuses`."""
    statuses: dict[str, list[StationStatus]] = {station: [] for station in rewound_stations}
    for station, status in live_statuses:
        statuses.setdefault(station, []).append(status)
    if not statuses:
        return
    insert_new_rows(connection, stations, [{"station": station} for station in statuses])
    for row in connection.execute(stations.select().where(stations.c.station.in_(statuses))).all():
        instances, is_duplicate = json.loads(row.instances or "[]"), False
        for status in statuses[row.station]:
            if status.instance and [status.instance] != instances[-1:]:
                is_duplicate |= status.instance in instances
                instances = [*instances, status.instance][-_MAX_STORED_INSTANCES:]
        reversal_count = max(
            _count_log_reversals(connection, row.station, row.status, statuses[row.station]),
            row.station in rewound_stations,
        )
        times = [*json.loads(row.reversal_times or "[]"), *[now_s] * reversal_count]
        times = [t for t in times if now_s - t < DUPLICATE_WINDOW_S][-_MIN_DUPLICATE_REVERSALS:]
        is_duplicate |= reversal_count > 0 and len(times) == _MIN_DUPLICATE_REVERSALS
        update = stations.update().filter_by(station=row.station)
        update = update.values(
            reversal_times=json.dumps(times),
            instances=json.dumps(instances),
            duplicate_s=now_s if is_duplicate else row.duplicate_s,
        )
        connection.execute(update)


def _count_log_reversals(
    connection: sql.Connection,
    station: str,
    stored_status: str | None,
    statuses: Sequence[StationStatus],
) -> int:
    """Count the returns to an earlier log, by a recorder that reports no `instance`."""
    reversal_count, previous, seen_logs = 0, parse_stored_status(stored_status), set()
    for status in statuses:
        # A recorder that returns to its disk after a storage fault lists its temporary log.
        listed_logs = {extent.log for extent in status.extents}
        if previous and previous.log not in listed_logs and not status.instance:
            query = sql.select(logs.c.sent_seq).filter_by(station=station, log=status.log)
            reversal_count += status.log in seen_logs or connection.scalar(query) is not None
        previous = status
        seen_logs.add(status.log)
    return reversal_count
