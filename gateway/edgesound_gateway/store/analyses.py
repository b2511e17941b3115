"""The analyses of recordings, from a project or from the JSONL output of `analyze`."""

import json
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sql

from edgesound.protocol.events import EventBase, SummaryEvent
from edgesound.protocol.parsing import Message
from edgesound.protocol.timestamps import parse_time
from edgesound_gateway.store.dialect import insert_new_rows, replace_values, upsert_rows
from edgesound_gateway.store.ingestion import ingest_messages
from edgesound_gateway.store.project_schema import analyses, file_digests, methods
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import events
from edgesound_gateway.store.stored_event import EVENT_QUERY, StoredEvent, fetch_events
from edgesound_gateway.store.superseding import START_TOLERANCE_S, make_current, withdraw_analysis

_PAGE_SIZE = 2_000
_IS_CURRENT = analyses.c.superseded_by.is_(None)


class Analysis(NamedTuple):
    number: int
    station: str
    start_s: float | None
    content: str | None
    path: str
    input_digest: str | None


class AnalysisResult(NamedTuple):
    number: int
    new_event_count: int
    superseded_count: int  # of analyses


class Method(NamedTuple):
    description: dict[str, Any]
    recording_count: int
    duration_s: float


_CURRENT_QUERY = sql.select(*analyses.c[Analysis._fields]).where(_IS_CURRENT)


def _build_start_condition(start_s: float | None) -> sql.ColumnElement[bool]:
    if start_s is None:
        return analyses.c.start_s.is_(None)
    return analyses.c.start_s.between(start_s - START_TOLERANCE_S, start_s + START_TOLERANCE_S)


def get_analysis_key(body: object) -> Hashable | None:
    """Equal for the events of one analysis of one file. None for a recorder's message."""
    if isinstance(body, EventBase) and body.file and not body.replay:
        return body.station, body.log, body.file
    return None


class AnalysisRepository(Repository):
    def add_analysis(
        self, messages: Sequence[Message], now_s: float, **values: str | None
    ) -> AnalysisResult:
        """Store one file's events, which supersede any other analysis of the same recording.

        `values` sets the columns `path`, `method` and `input_digest`, in a project.
        """
        connection = self._connection
        bodies = [message.body for message in messages if isinstance(message.body, EventBase)]
        number = _register_analysis(connection, bodies, values)
        # Stored events are not compared, because a project adds clips to their payloads.
        stored_seqs = set(connection.scalars(sql.select(events.c.seq).filter_by(analysis=number)))
        new_messages = [
            m for m, b in zip(messages, bodies, strict=True) if b.seq not in stored_seqs
        ]
        new_events: list[StoredEvent] = []
        for index in range(0, len(new_messages), _PAGE_SIZE):
            page = new_messages[index : index + _PAGE_SIZE]
            new_events += ingest_messages(connection, page, now_s).events
        _assign_events(connection, new_events, number)
        return AnalysisResult(number, len(new_events), make_current(connection, number))

    def find_analysis(
        self, station: str, start_s: float | None, content: str | None = None
    ) -> Analysis | None:
        """A current analysis with this start, and with this `content` unless that is None."""
        query = _CURRENT_QUERY.where(analyses.c.station == station, _build_start_condition(start_s))
        if content:
            query = query.where(analyses.c.content == content)
        row = self._connection.execute(query.limit(1)).first()
        return Analysis._make(row) if row else None

    def withdraw_analysis(self, path: str, start_s: float) -> None:
        """Supersede the analysis of a file that now lies outside its site's deployments."""
        query = _CURRENT_QUERY.where(analyses.c.path == path, _build_start_condition(start_s))
        for row in self._connection.execute(query).all():
            withdraw_analysis(self._connection, row.number)

    def list_unsampled_analyses(self) -> list[Analysis]:
        """A project's current analyses whose clips are not extracted, by station and start."""
        query = _CURRENT_QUERY.where(analyses.c.method.is_not(None)).filter_by(is_sampled=None)
        rows = self._connection.execute(query.order_by(*analyses.c["station", "start_s", "number"]))
        return list(map(Analysis._make, rows))

    def list_scored_events(self, number: int) -> list[StoredEvent]:
        """The detections and alerts of one analysis."""
        query = EVENT_QUERY.where(events.c.analysis == number, events.c.label.is_not(None))
        return fetch_events(self._connection, query.order_by(events.c.number))

    def update_analysis(self, number: int, **values: str | bool) -> None:
        """`values` sets `path` or `is_sampled`."""
        self._connection.execute(analyses.update().filter_by(number=number).values(values))

    def get_current_paths(self, station: str) -> dict[str, str]:
        """Where each of the station's files was last seen, by the events' `recording`."""
        query = sql.select(*analyses.c["content", "path"]).filter_by(station=station)
        query = query.where(_IS_CURRENT, analyses.c.content.is_not(None))
        return dict(self._connection.execute(query).all())

    def add_method(self, method: str, description: Mapping[str, Any]) -> None:
        row = {"method": method, "description": json.dumps(description)}
        insert_new_rows(self._connection, methods, [row])

    def list_methods(self, stations: Collection[str] = ()) -> list[Method]:
        """Those of a project's current analyses, the most used first."""
        count = sql.func.count()
        query = sql.select(methods.c.description, count, sql.func.sum(analyses.c.duration_s))
        query = query.join_from(analyses, methods, analyses.c.method == methods.c.method)
        if stations:
            query = query.where(analyses.c.station.in_(stations))
        query = query.where(_IS_CURRENT).group_by(methods.c.description)
        rows = self._connection.execute(query.order_by(count.desc(), methods.c.description))
        return [Method(json.loads(text), count, duration_s) for text, count, duration_s in rows]

    def get_file_digest(self, path: str, state: str) -> str | None:
        query = sql.select(file_digests.c.content).filter_by(path=path, state=state)
        return self._connection.scalar(query)

    def set_file_digest(self, path: str, state: str, content: str) -> None:
        row = {"path": path, "state": state, "content": content}
        upsert_rows(self._connection, file_digests, [row], replace_values)


def register_imported_analyses(connection: sql.Connection) -> None:
    """Group by file the events that earlier formats imported from `analyze`."""
    query = EVENT_QUERY.where(events.c.payload.contains('"file":')).order_by(events.c.number)
    last_number = 0
    numbers: dict[int, None] = {}  # an ordered set
    while page := fetch_events(
        connection, query.where(events.c.number > last_number).limit(_PAGE_SIZE)
    ):
        for key, group in groupby(page, lambda event: get_analysis_key(event.body)):
            if key and (members := list(group)):
                number = _register_analysis(connection, [event.body for event in members], {})
                _assign_events(connection, members, number)
                numbers[number] = None
        last_number = page[-1].number
    for number in numbers:
        make_current(connection, number)


def _register_analysis(
    connection: sql.Connection, bodies: Sequence[EventBase], values: Mapping[str, Any]
) -> int:
    """Returns the number of the analysis of `bodies`, which is added if it is new."""
    first = bodies[0]
    start_s = round(parse_time(first.start) - first.mono_s, 3) if first.start else None
    row = {"station": first.station, "start_s": start_s, "content": first.recording}
    row |= {"log": first.log, "path": values.get("path", first.file)}
    is_match = analyses.c.path == row["path"]
    if values:  # A project's `log` is specific to the recording, wherever its file is.
        is_match = analyses.c.content == first.recording
    query = sql.select(analyses.c.number).where(is_match)
    query = query.filter_by(station=first.station, log=first.log, content=first.recording)
    if number := connection.scalar(query):
        if values:
            connection.execute(analyses.update().filter_by(number=number).values(values))
        return int(number)
    row["duration_s"] = sum(body.length_s for body in bodies if type(body) is SummaryEvent)
    insert = analyses.insert().values(row | dict(values)).returning(analyses.c.number)
    return int(connection.execute(insert).scalar_one())


def _assign_events(connection: sql.Connection, members: Sequence[StoredEvent], number: int) -> None:
    """`members` are consecutive in order of arrival."""
    if members:
        is_member = events.c.number.between(members[0].number, members[-1].number)
        connection.execute(events.update().where(is_member).values(analysis=number))
