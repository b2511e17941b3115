"""A station's battery charge, faults and sent settings over time."""

from collections.abc import Iterable
from contextlib import suppress

import sqlalchemy as sql
from sqlalchemy import Column, Double, Table, Text

from edgesound.protocol.parsing import Message
from edgesound.protocol.status import StationStatus
from edgesound.protocol.timestamps import parse_time
from edgesound_gateway.store.dialect import replace_values, upsert_rows
from edgesound_gateway.store.interruptions import EPISODE_QUERY
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.requests import StoredRequest
from edgesound_gateway.store.schema import SLOT_S, Integer, episodes, events, metadata, requests
from edgesound_gateway.store.stored_event import (
    StoredEvent,
    build_interrupted_event,
    build_stored_event,
)

# The last reading of each slot. Statuses are not stored, so this table cannot be rebuilt.
battery_slots = Table(
    "battery_slots",
    metadata,
    Column("station", Text, primary_key=True),
    Column("slot", Integer, primary_key=True),
    Column("percent", Double),
)


class HistoryRepository(Repository):
    def list_battery_slots(
        self, station: str, first_slot: int, end_slot: int
    ) -> list[tuple[int, float]]:
        slot, percent = battery_slots.c["slot", "percent"]
        query = sql.select(slot, percent).filter_by(station=station)
        query = query.where(slot >= first_slot, slot < end_slot)
        return list(map(tuple, self._connection.execute(query).all()))

    def list_faults(self, station: str, before_s: float, limit: int) -> list[StoredEvent]:
        """The current event of each fault that started before `before_s`, the latest first."""
        query = EPISODE_QUERY.add_columns(episodes.c.interrupted_duration_s).where(
            episodes.c.station == station, episodes.c.kind == "fault", events.c.start_s < before_s
        )
        faults = []
        for row in self._connection.execute(query.order_by(events.c.start_s.desc()).limit(limit)):
            event, duration_s = build_stored_event(row), row.interrupted_duration_s
            is_interrupted = duration_s is not None
            faults.append(build_interrupted_event(event, duration_s) if is_interrupted else event)
        return faults

    def get_latest_settings_requests(self) -> dict[str, StoredRequest]:
        """By station."""
        numbers = sql.select(sql.func.max(requests.c.number)).filter_by(kind="settings")
        is_latest = requests.c.number.in_(numbers.group_by(requests.c.station).correlate(None))
        query = sql.select(*requests.c[StoredRequest._fields]).where(is_latest)
        return {row.station: StoredRequest(*row) for row in self._connection.execute(query)}


def update_battery_slots(
    connection: sql.Connection, messages: Iterable[Message], now_s: float
) -> None:
    rows = []
    for message in messages:
        status = message.body
        if type(status) is not StationStatus or status.battery_percent is None or status.replay:
            continue
        time_s = now_s if message.is_live else None  # A retained status can be of any age.
        if status.time and status.clock == "synced":
            with suppress(ValueError, OverflowError):
                time_s = min(now_s, parse_time(status.time))
        if time_s is not None:
            key = {"station": message.station, "slot": int(time_s // SLOT_S)}
            rows.append(key | {"percent": status.battery_percent})
    upsert_rows(connection, battery_slots, rows, replace_values)
