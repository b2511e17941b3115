"""Which events have a clip, and whether the gateway stores its file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sql

from edgesound.protocol.clip_names import is_valid_clip_name
from edgesound.protocol.events import DetectionEvent, encode_event
from edgesound_gateway.store.detection_index import reindex_detections
from edgesound_gateway.store.dialect import insert_new_rows
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import clips, events, requests
from edgesound_gateway.store.stored_event import StoredEvent, build_id_condition


class Clip(NamedTuple):
    number: int  # of the event
    station: str
    name: str
    is_stored: bool


class ClipState(NamedTuple):
    is_stored: bool
    request_state: str | None = None  # of the latest request for the clip
    error_message: str | None = None


_CLIP_QUERY = sql.select(*clips.c[Clip._fields])


class ClipRepository(Repository):
    def get_clip(self, station: str, event_id: str) -> Clip | None:
        query = _CLIP_QUERY.join(events, events.c.number == clips.c.number)
        row = self._connection.execute(query.where(build_id_condition(station, event_id))).first()
        return Clip(*row) if row else None

    def get_clip_states(self, event_numbers: Collection[int]) -> dict[int, ClipState]:
        """By event number. An event without a clip has no entry."""
        rows = self._connection.execute(_CLIP_QUERY.where(clips.c.number.in_(event_numbers))).all()
        query = sql.select(*requests.c["station", "text", "state", "error_message"])
        query = query.where(requests.c.kind == "clip", requests.c.text.in_({r.name for r in rows}))
        latest_requests = {
            row[:2]: row[2:] for row in self._connection.execute(query.order_by(requests.c.number))
        }
        return {
            number: ClipState(is_stored, *latest_requests.get((station, name), ()))
            for number, station, name, is_stored in rows
        }

    def attach_clip(self, event: StoredEvent, fields: Mapping[str, object]) -> None:
        """Add `clip` and `clip_offset_s` of a stored file, or `no_clip`, to a project's event."""
        body = event.body.model_copy(update=fields)
        update = events.update().filter_by(number=event.number)
        self._connection.execute(update.values(payload=encode_event(body)))
        self._connection.execute(clips.delete().filter_by(number=event.number))
        if body.clip:
            insert_clips(self._connection, [replace(event, body=body)])
            self.mark_stored(body.station, body.clip)
        else:
            reindex_detections(self._connection, [event.number])

    def list_unstored_clips(self, stations: Collection[str]) -> list[tuple[str, str]]:
        """The station and name of each clip whose file has never been stored."""
        query = sql.select(clips.c.station, clips.c.name).distinct()
        query = query.where(clips.c.station.in_(stations), ~clips.c.is_stored)
        return [(station, name) for station, name in self._connection.execute(query)]

    def mark_stored(self, station: str, name: str) -> None:
        update = clips.update().filter_by(station=station, name=name)
        numbers = self._connection.scalars(update.values(is_stored=True).returning(clips.c.number))
        reindex_detections(self._connection, numbers.all())


def insert_clips(connection: sql.Connection, new_events: Sequence[StoredEvent]) -> None:
    """Only names that are safe as relative paths are inserted."""
    rows = [
        {"number": event.number, "station": body.station, "name": body.clip, "is_stored": False}
        | {"label": body.label if isinstance(body, DetectionEvent) else None}
        for event in new_events
        if (body := event.body).clip and is_valid_clip_name(body.clip)
    ]
    insert_new_rows(connection, clips, rows)
