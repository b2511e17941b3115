"""Narrow queries for survey tables, which read a season of events without parsing each one."""

import sqlite3
from collections.abc import Collection, Iterator
from typing import Any, cast

import sqlalchemy as sql

from edgesound_gateway.store.event_filter import EventFilter, build_conditions
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import SLOT_S, effort_slots, events, reviews

# start_s, the corrected or else the model's label, score, verdict, has_unset_clock, and the
# payload if it must be parsed
DetectionRow = tuple[float, str, float, str | None, bool, str | None]
# log, payload, start_s, is_corrected, verdict, note, corrected_label
ExportRow = tuple[str, str, float, bool, str | None, str | None, str | None]

_EVENTS_WITH_REVIEWS = events.outerjoin(reviews, reviews.c.number == events.c.number)
_STREAM_BATCH_SIZE = 1_000
_HAS_UNSET_CLOCK = events.c.unsynced_boot.is_not(None) & ~events.c.is_corrected


class SurveyRepository(Repository):
    def stream_detection_rows(self, where: EventFilter) -> Iterator[DetectionRow]:
        """A payload of None means that the detection is neither a replay nor unexpected."""
        payload = events.c.payload
        is_flagged = payload.contains('"replay"') | payload.contains('"unexpected"')
        columns: tuple[sql.ColumnElement[Any], ...] = (
            events.c.start_s,
            sql.func.coalesce(reviews.c.corrected_label, events.c.label),
            events.c.score,
            reviews.c.verdict,
            _HAS_UNSET_CLOCK,
            sql.case((is_flagged, payload)),
        )
        query = sql.select(*columns).select_from(_EVENTS_WITH_REVIEWS)
        return self._stream_query(query, where)

    def stream_labelled_payloads(
        self, where: EventFilter
    ) -> Iterator[tuple[str, float, str, str | None]]:
        """The label, start, payload and corrected label of each event, by start time."""
        query = sql.select(*events.c["label", "start_s", "payload"], reviews.c.corrected_label)
        query = query.outerjoin_from(events, reviews, reviews.c.number == events.c.number)
        return self._stream_query(query.order_by(events.c.start_s), where)

    def stream_export_rows(self, where: EventFilter) -> Iterator[ExportRow]:
        """By start time. `where` must have `has_start`."""
        columns = (
            *events.c["log", "payload", "start_s", "is_corrected"],
            *reviews.c["verdict", "note", "corrected_label"],
        )
        query = sql.select(*columns).select_from(_EVENTS_WITH_REVIEWS)
        return self._stream_query(query.order_by(events.c.start_s), where)

    def _stream_query(self, query: sql.Select[Any], where: EventFilter) -> Iterator[Any]:
        """Booleans can be 0 and 1."""
        query = query.where(*build_conditions(where))
        if self._connection.dialect.name == "sqlite":
            # The driver's cursor streams, and its tuples cost a third less than SQLAlchemy's rows.
            with self._connection.execute(query) as result:
                try:
                    yield from cast(sqlite3.Cursor, result.cursor)
                except sqlite3.Error as error:
                    raise sql.exc.DatabaseError(None, None, error) from error
        else:
            options = {"yield_per": _STREAM_BATCH_SIZE}
            yield from self._connection.execute(query, execution_options=options)

    def get_species_effort_by_slot(self, station: str) -> dict[int, float]:
        query = sql.select(effort_slots.c.slot, sql.func.sum(effort_slots.c.species_s))
        query = query.filter_by(station=station).group_by(effort_slots.c.slot)
        return dict(self._connection.execute(query).all())

    def find_unset_clock_slots(self, station: str) -> set[int]:
        """The slots with an event whose start is from an unset clock, and was not corrected."""
        query = sql.select(events.c.start_s).where(events.c.station == station, _HAS_UNSET_CLOCK)
        query = query.execution_options(yield_per=_STREAM_BATCH_SIZE)
        start_times_s = self._connection.scalars(query)
        return {int(start_s // SLOT_S) for start_s in start_times_s if start_s is not None}

    def count_undated_detections(self, stations: Collection[str]) -> int:
        conditions = build_conditions(EventFilter(stations=stations, kinds=["detection"]))
        query = sql.select(sql.func.count()).where(events.c.start_s.is_(None), *conditions)
        return self._connection.scalar(query) or 0

    def list_reviewed_scores(self, labels: Collection[str] = ()) -> list[tuple[str, float, str]]:
        """The model's label, the score and the verdict of each detection, except `unsure`."""
        where = EventFilter(kinds=["detection"])
        reviewed_numbers = sql.select(reviews.c.number).where(reviews.c.verdict != "unsure")
        query = sql.select(events.c.label, events.c.score, reviews.c.verdict)
        query = query.join_from(reviews, events, reviews.c.number == events.c.number)
        query = query.where(events.c.number.in_(reviewed_numbers.correlate(None)))
        if labels:
            query = query.where(events.c.label.in_(labels))
        rows = self._connection.execute(query.where(*build_conditions(where)))
        return [(label, score, verdict) for label, score, verdict in rows]
