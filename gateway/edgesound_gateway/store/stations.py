"""The state of each station: last contact, status, provisioning and retirement."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql

from edgesound.protocol.parsing import Message
from edgesound.protocol.status import OnlineState, StationStatus
from edgesound_gateway.store.dialect import upsert_rows
from edgesound_gateway.store.duplicate_stations import is_duplicate_recent, parse_stored_status
from edgesound_gateway.store.interruptions import interrupt_open_episodes
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import gateway_info, logs, stations

_CONTACT_KEYS = ("online", "last_received_s", "status")


class Station(NamedTuple):
    station: str
    online: bool | None  # None before the first `online` message
    last_received_s: float | None
    status: StationStatus | None
    open_conditions: frozenset[str]  # that the station monitor has notified
    provisioned_s: float | None
    retired_s: float | None
    duplicate_s: float | None

    @property
    def has_never_connected(self) -> bool:
        has_connected = any(getattr(self, key) is not None for key in _CONTACT_KEYS)
        return self.provisioned_s is not None and not has_connected

    def has_duplicate_id(self, now_s: float) -> bool:
        return is_duplicate_recent(self.duplicate_s, now_s)


STATION_COLUMNS = tuple(stations.c[Station._fields])


def build_station(row: Sequence[Any]) -> Station:
    """`row` holds the values of `STATION_COLUMNS`."""
    name, is_online, last_received_s, status, conditions, *times = row
    open_conditions = frozenset((conditions or "").split())
    return Station(
        name, is_online, last_received_s, parse_stored_status(status), open_conditions, *times
    )


class StationRepository(Repository):
    def list_stations(self, station: str | None = None) -> list[Station]:
        """By name; only `station`, if it is not None."""
        query = sql.select(*STATION_COLUMNS).order_by(stations.c.station)
        if station is not None:
            query = query.filter_by(station=station)
        return [build_station(row) for row in self._connection.execute(query)]

    def get_station(self, station: str) -> Station | None:
        return next(iter(self.list_stations(station)), None)

    def list_station_names(self) -> list[str]:
        return sorted(self._connection.scalars(sql.select(stations.c.station)))

    def find_retired_stations(self, names: Collection[str]) -> set[str]:
        query = sql.select(stations.c.station).where(stations.c.retired_s.is_not(None))
        return set(self._connection.scalars(query)).intersection(names) if names else set()

    def set_retired(self, station: str, *, is_retired: bool) -> bool:
        """Retiring closes the station's open episodes. Returns False if it is unknown."""
        is_known = self._update_station(station, retired_s=time.time() if is_retired else None)
        if is_known and is_retired:
            interrupt_open_episodes(self._connection, station)
        return is_known

    def set_open_conditions(self, station: str, conditions: Collection[str]) -> None:
        self._update_station(station, open_conditions=" ".join(sorted(conditions)) or None)

    def _update_station(self, station: str, **values: Any) -> bool:
        update = stations.update().filter_by(station=station).values(values)
        return bool(self._connection.execute(update).rowcount)

    def set_provisioned_stations(self, names: Collection[str], now_s: float) -> None:
        """A station that is not in `names` and has never sent a message is deleted."""
        rows = [{"station": name, "provisioned_s": now_s} for name in names]
        upsert_rows(self._connection, stations, rows, _merge_provisioned_time)
        is_revoked = stations.c.provisioned_s.is_not(None) & stations.c.station.not_in(names)
        has_no_contact = (column.is_(None) for column in stations.c[_CONTACT_KEYS])
        has_logs = sql.exists().where(logs.c.station == stations.c.station)
        self._connection.execute(stations.delete().where(is_revoked, *has_no_contact, ~has_logs))
        self._connection.execute(stations.update().where(is_revoked).values(provisioned_s=None))

    def get_broker_outage_start_s(self) -> float | None:
        """None unless the start of an outage was notified and its end was not."""
        return self._connection.scalar(sql.select(gateway_info.c.broker_outage_s))

    def set_broker_outage_start_s(self, start_s: float | None) -> None:
        self._connection.execute(gateway_info.update().values(broker_outage_s=start_s))


def _merge_provisioned_time(old: Any, new: Any) -> dict[str, Any]:
    return {"provisioned_s": sql.func.coalesce(old.provisioned_s, new.provisioned_s)}


def update_stations(connection: sql.Connection, messages: Sequence[Message], now_s: float) -> None:
    rows: dict[str, dict[str, Any]] = {
        station: {"station": station, **dict.fromkeys(_CONTACT_KEYS)}
        for station in {message.station for message in messages}
    }
    for message in messages:
        row, body = rows[message.station], message.body
        if type(body) is OnlineState:
            row["online"] = body.online
            continue  # The broker publishes a last will, so it is no contact with the station.
        if message.is_live:
            row["last_received_s"] = now_s
        if type(body) is StationStatus:
            row["status"] = message.payload
    upsert_rows(connection, stations, list(rows.values()), _merge_contact)


def _merge_contact(old: Any, new: Any) -> dict[str, Any]:
    return {key: sql.func.coalesce(new[key], old[key]) for key in _CONTACT_KEYS}
