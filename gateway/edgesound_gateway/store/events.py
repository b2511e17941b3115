"""Queries of the `events` table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, Literal, TypeVar

import sqlalchemy as sql

from edgesound.common.errors import EdgesoundError
from edgesound.protocol.parsing import Message
from edgesound_gateway.store.event_filter import EventFilter, build_conditions
from edgesound_gateway.store.incident_schema import alerts
from edgesound_gateway.store.ingestion import IngestResult, ingest_messages
from edgesound_gateway.store.ranges import Ranges
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import events
from edgesound_gateway.store.stored_event import (
    EVENT_QUERY,
    StoredEvent,
    build_id_condition,
    build_stored_event,
    fetch_events,
)

T = TypeVar("T")
# payload, kind, is_corrected, start_s
PayloadRow = tuple[str, str, bool, float | None]
# number, log, kind, payload, start_s, is_corrected, verdict, note, corrected_label
EventRow = tuple[int, str, str, str, float | None, bool, str | None, str | None, str | None]

_STREAM_BATCH_SIZE = 1_000
_SEQ_PAGE_SIZE = 10_000
_SCANNED_EVENTS_PER_DETECTION = 1_000


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next_cursor: str | None  # None on the last page


def _parse_cursor(cursor: str) -> tuple[float, int]:
    start_text, _, number_text = cursor.partition("_")
    try:
        start_s, number = float(start_text), int(number_text)
        if 0 < number < 1 << 62:
            return start_s, number
    except ValueError:
        pass
    raise EdgesoundError(f"cursor {cursor[:80]!r} is not the next_cursor of a page.")


class EventRepository(Repository):
    def ingest_messages(self, messages: Sequence[Message], now_s: float) -> IngestResult:
        return ingest_messages(self._connection, messages, now_s)

    def get_event(self, station: str, event_id: str) -> StoredEvent | None:
        query = EVENT_QUERY.where(build_id_condition(station, event_id))
        return next(iter(fetch_events(self._connection, query)), None)

    def get_detection(self, station: str, event_id: str) -> StoredEvent | None:
        event = self.get_event(station, event_id)
        return event if event and event.body.kind == "detection" else None

    def get_events(self, numbers: Sequence[int]) -> list[StoredEvent]:
        """In the order of `numbers`."""
        query = EVENT_QUERY.where(events.c.number.in_(numbers))
        events_by_number = {event.number: event for event in fetch_events(self._connection, query)}
        return [events_by_number[number] for number in numbers]

    def list_events(
        self,
        where: EventFilter,
        limit: int,
        cursor: str | None = None,
        order: Literal["arrival", "start"] = "arrival",
    ) -> Page[StoredEvent]:
        """The latest first. The order `start` omits events whose start time is unknown."""
        query = EVENT_QUERY.where(*build_conditions(where))
        if order == "start":
            query = query.where(events.c.start_s.is_not(None)).order_by(events.c.start_s.desc())
        if cursor:
            start_s, number = _parse_cursor(cursor)
            is_older = events.c.number < number
            if order == "start":
                is_older = (events.c.start_s <= start_s) & ((events.c.start_s < start_s) | is_older)
            query = query.where(is_older)
        query = query.order_by(events.c.number.desc()).limit(limit + 1)
        items = fetch_events(self._connection, query)
        if len(items) <= limit:
            return Page(items, None)
        last = items[limit - 1]
        return Page(items[:limit], f"{last.start_s or 0!r}_{last.number}")

    def list_latest_detections(self, station: str | None, limit: int) -> list[StoredEvent]:
        """By start time for one station, or by arrival for all stations."""
        if station:
            where = EventFilter(stations=[station], kinds=["detection"])
            return self.list_events(where, limit, order="start").items
        # Without this bound, a fleet with few detections would scan a season of summaries.
        max_number = sql.select(sql.func.max(events.c.number)).scalar_subquery()
        is_recent = events.c.number > max_number - _SCANNED_EVENTS_PER_DETECTION * limit
        query = EVENT_QUERY.where(is_recent, *build_conditions(EventFilter(kinds=["detection"])))
        return fetch_events(self._connection, query.order_by(events.c.number.desc()).limit(limit))

    def stream_events(self, where: EventFilter) -> Iterator[StoredEvent]:
        """By start time, in constant memory. An index gives this order for one station and kind."""
        return map(build_stored_event, self.stream_rows(where))

    def stream_rows(self, where: EventFilter) -> Iterator[EventRow]:
        """`stream_events` without parsing the payloads."""
        return self._stream_query(EVENT_QUERY.order_by(events.c.start_s), where)

    def stream_payloads(self, where: EventFilter) -> Iterator[PayloadRow]:
        """By station, log and seq, in constant memory."""
        query = sql.select(*events.c["payload", "kind", "is_corrected", "start_s"])
        return self._stream_query(query.order_by(*events.c["station", "log", "seq"]), where)

    def _stream_query(self, query: sql.Select[Any], where: EventFilter) -> Iterator[Any]:
        query = query.where(*build_conditions(where))
        result = self._connection.execute(query.execution_options(yield_per=_STREAM_BATCH_SIZE))
        return chain.from_iterable(result.partitions())

    def get_earliest_start_s(self, where: EventFilter) -> float | None:
        query = sql.select(sql.func.min(events.c.start_s)).where(*build_conditions(where))
        return self._connection.scalar(query)

    def has_alert_label(self, label: str) -> bool:
        query = sql.select(alerts.c.id).filter_by(label=label.replace("\0", "")).limit(1)
        return self._connection.scalar(query) is not None

    def count_events_by_kind(self) -> dict[str, int]:
        query = sql.select(events.c.kind, sql.func.count()).group_by(events.c.kind)
        query = query.where(*build_conditions(EventFilter()))
        return dict(self._connection.execute(query).all())

    def find_missing_ranges(
        self, station: str, log: str, first: int, last: int, *, max_ranges: int, max_events: int
    ) -> Ranges:
        """The lowest ranges of seq from `first` to `last` that have no stored event."""
        ranges: Ranges = []
        expected_seq, remaining_count = first, max_events
        query = sql.select(events.c.seq).filter_by(station=station, log=log)
        query = query.order_by(events.c.seq).limit(_SEQ_PAGE_SIZE)
        while expected_seq <= last:
            page = self._connection.scalars(query.where(events.c.seq.between(expected_seq, last)))
            for seq in page.all() or [last + 1]:
                if count := min(seq - expected_seq, remaining_count):
                    ranges.append((expected_seq, expected_seq + count - 1))
                    remaining_count -= count
                    if not remaining_count or len(ranges) == max_ranges:
                        return ranges
                expected_seq = seq + 1
        return ranges
