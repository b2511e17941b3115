"""Correct the start times of events that were recorded before the recorder's clock was set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sql

from edgesound.protocol.events import ClockEvent, Event
from edgesound.protocol.timestamps import MAX_UNIX_S, parse_time
from edgesound_gateway.store.aggregates import update_aggregates
from edgesound_gateway.store.detection_index import reindex_detections
from edgesound_gateway.store.dialect import replace_values, upsert_rows
from edgesound_gateway.store.schema import clocks, events
from edgesound_gateway.store.stored_event import EVENT_QUERY, StoredEvent, fetch_events

ClockOffsets = Mapping[tuple[str, str], float]  # mono_to_utc_s by station and boot

_PAGE_SIZE = 2_000


def load_clock_offsets(connection: sql.Connection, bodies: Iterable[Event]) -> ClockOffsets:
    boots = {(body.station, body.boot) for body in bodies if body.clock != "synced"}
    if not boots:
        return {}
    query = sql.select(*clocks.c["station", "boot", "mono_to_utc_s"]).where(
        clocks.c.station.in_({station for station, _ in boots}),
        clocks.c.boot.in_({boot for _, boot in boots}),
    )
    return {(station, boot): offset_s for station, boot, offset_s in connection.execute(query)}


def compute_start(body: Event, offsets: ClockOffsets) -> tuple[float | None, bool, str | None]:
    """The values of the columns start_s, is_corrected and unsynced_boot."""
    unsynced_boot = None if body.clock == "synced" else body.boot
    if unsynced_boot and (offset_s := offsets.get((body.station, unsynced_boot))) is not None:
        corrected_s = offset_s + body.mono_s
        if 0 <= corrected_s < MAX_UNIX_S:
            return round(corrected_s, 3), True, unsynced_boot
    return parse_time(body.start) if body.start else None, body.clock == "corrected", unsynced_boot


def update_start_times(
    connection: sql.Connection, stored_events: Sequence[StoredEvent], offsets: ClockOffsets
) -> list[StoredEvent]:
    """Returns `stored_events` with their new start times."""
    rows, updated_events = [], []
    for event in stored_events:
        start_s, is_corrected, unsynced_boot = compute_start(event.body, offsets)
        times = {"start_s": start_s, "is_corrected": is_corrected, "unsynced_boot": unsynced_boot}
        rows.append({"event_number": event.number, **times})
        updated_events.append(replace(event, start_s=start_s, is_corrected=is_corrected))
    connection.execute(events.update().filter_by(number=sql.bindparam("event_number")), rows)
    return updated_events


def apply_clock_event(connection: sql.Connection, clock: ClockEvent) -> None:
    """The latest `clock` event of a boot sets the start time of all its unsynced events."""
    boot_key = {"station": clock.station, "boot": clock.boot}
    later_query = clocks.select().filter_by(**boot_key).where(clocks.c.mono_s >= clock.mono_s)
    if clock.clock != "synced" or connection.scalar(later_query):
        return
    row = boot_key | {"mono_s": clock.mono_s, "mono_to_utc_s": clock.clock_offset_s}
    upsert_rows(connection, clocks, [row], replace_values)
    offsets = {(clock.station, clock.boot): clock.clock_offset_s}
    query = sql.select(events.c.number).filter_by(station=clock.station, unsynced_boot=clock.boot)
    numbers = connection.scalars(query).all()
    for index in range(0, len(numbers), _PAGE_SIZE):
        is_in_page = events.c.number.in_(numbers[index : index + _PAGE_SIZE])
        page = fetch_events(connection, EVENT_QUERY.where(is_in_page))
        update_aggregates(connection, page, sign=-1)
        update_aggregates(connection, update_start_times(connection, page, offsets))
    reindex_detections(connection, numbers)
