"""An event as it is read from the database, with its corrected time and its review."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sql

from edgesound.protocol.events import DetectionEvent, Event
from edgesound.protocol.parsing import parse_event
from edgesound_gateway.store.schema import events, reviews

_MAX_SEQ_DIGITS = 14

# The rows of this query are what `build_stored_event` takes. Callers may append columns.
EVENT_QUERY: sql.Select[Any] = sql.select(
    *events.c["number", "log", "kind", "payload", "start_s", "is_corrected"],
    *reviews.c["verdict", "note", "corrected_label"],
).select_from(events.outerjoin(reviews, reviews.c.number == events.c.number))


@dataclass(frozen=True, slots=True)
class StoredEvent:
    number: int  # in order of arrival
    body: Event
    start_s: float | None
    is_corrected: bool = False
    verdict: str | None = None
    note: str | None = None
    corrected_label: str | None = None

    @property
    def label(self) -> str:
        """The species that a reviewer heard instead, or else the event's own label."""
        return self.corrected_label or getattr(self.body, "label", "")

    @property
    def clock(self) -> str:
        return "corrected" if self.is_corrected else self.body.clock

    @property
    def has_reused_id(self) -> bool:
        """If true, `body.id` is the id that the gateway assigned, not the payload's."""
        return self.body.id != f"{self.body.log}-{self.body.seq}"

    @property
    def is_countable(self) -> bool:
        """Whether it belongs in species lists, aggregates and survey tables."""
        body = self.body
        if body.replay or self.start_s is None:
            return False
        if self.verdict:
            return self.verdict in ("confirmed", "corrected")
        return not (type(body) is DetectionEvent and body.range == "unexpected")


def build_stored_event(row: Sequence[Any]) -> StoredEvent:
    number, log_key, kind, payload, start_s, is_corrected, *review = row[:9]
    body = apply_log_key(parse_event(payload, kind), log_key)
    return StoredEvent(number, body, start_s, bool(is_corrected), *review)


def fetch_events(connection: sql.Connection, query: sql.Select[Any]) -> list[StoredEvent]:
    """`query` is derived from `EVENT_QUERY`."""
    return [build_stored_event(row) for row in connection.execute(query).all()]


def apply_log_key(body: Event, log_key: str) -> Event:
    """`body` with the id that `build_id_condition` matches, given its `events.log` value."""
    return body if log_key == body.log else body.model_copy(update={"id": f"{log_key}-{body.seq}"})


def build_interrupted_event(opening: StoredEvent, duration_s: float) -> StoredEvent:
    """The closing event of an episode that the gateway closed. It is never stored."""
    fields = {"state": "closed", "reason": "interrupted", "duration_s": duration_s}
    return replace(opening, body=opening.body.model_copy(update=fields))


def build_id_condition(station: str, event_id: str) -> sql.ColumnElement[bool]:
    log_key, _, digits = event_id.rpartition("-")
    is_valid = digits.isascii() and digits.isdigit() and len(digits) <= _MAX_SEQ_DIGITS
    seq = int(digits) if is_valid else 0
    return (events.c.station == station) & (events.c.log == log_key) & (events.c.seq == seq)
