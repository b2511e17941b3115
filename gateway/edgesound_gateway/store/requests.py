"""Settings and clip requests to recorders. Each stays `waiting` until its station replies."""

import time
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sql

from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import requests, stations
from edgesound_gateway.store.stations import STATION_COLUMNS, Station, build_station


class StoredRequest(NamedTuple):
    number: int
    station: str
    kind: str  # settings or clip
    text: str  # the YAML, or the clip's name
    requested_s: float
    state: str  # waiting, done or refused
    error_message: str | None


_REQUEST_QUERY = sql.select(*requests.c[StoredRequest._fields])
_FIELD_COUNT = len(StoredRequest._fields)


class RequestRepository(Repository):
    def add_request(self, station: str, kind: str, text: str) -> int:
        """Returns its number, which is that of an identical clip request if one is waiting."""
        row = {"station": station, "kind": kind, "text": text, "state": "waiting"}
        duplicate_query = sql.select(requests.c.number).filter_by(**row)
        if kind == "clip" and (number := self._connection.scalar(duplicate_query)):
            return int(number)
        insert = requests.insert().values(requested_s=time.time(), **row)
        return int(self._connection.execute(insert.returning(requests.c.number)).scalar_one())

    def get_requests(self, numbers: Collection[int]) -> list[StoredRequest]:
        """In order of number."""
        query = _REQUEST_QUERY.where(requests.c.number.in_(numbers)).order_by(requests.c.number)
        return [StoredRequest(*row) for row in self._connection.execute(query)]

    def list_requests(self, station: str, kind: str, limit: int) -> list[StoredRequest]:
        """The latest first."""
        query = _REQUEST_QUERY.filter_by(station=station, kind=kind)
        query = query.order_by(requests.c.number.desc()).limit(limit)
        return [StoredRequest(*row) for row in self._connection.execute(query)]

    def get_next_requests(self) -> list[tuple[StoredRequest, Station]]:
        """Each station's oldest waiting settings request, or else its oldest clip request."""
        query = _REQUEST_QUERY.add_columns(*STATION_COLUMNS).where(requests.c.state == "waiting")
        query = query.join(stations, stations.c.station == requests.c.station)
        query = query.order_by(requests.c.kind, requests.c.number.desc())
        last_rows = {row.station: row for row in self._connection.execute(query)}
        return [
            (StoredRequest(*row[:_FIELD_COUNT]), build_station(row[_FIELD_COUNT:]))
            for row in last_rows.values()
        ]

    def set_state(self, number: int, state: str, error_message: str | None) -> None:
        error_message = error_message and error_message.replace("\0", "")  # PostgreSQL rejects NUL.
        update = requests.update().filter_by(number=number)
        self._connection.execute(update.values(state=state, error_message=error_message))
