"""Criteria that select stored events."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sql

from edgesound_gateway.store.schema import events, reviews


@dataclass(frozen=True, kw_only=True)
class EventFilter:
    """An event must match every criterion. An empty collection or None matches all events."""

    stations: Collection[str] = ()
    kinds: Collection[str] = ()
    labels: Collection[str] = ()  # matches the event's own label, and a reviewer's correction
    models: Collection[str] = ()
    sources: Collection[str] = ()
    verdicts: Collection[str | None] = ()  # None matches an event without a verdict
    min_score: float | None = None  # inclusive
    max_score: float | None = None  # inclusive
    from_s: float | None = None  # inclusive
    to_s: float | None = None  # exclusive
    has_start: bool = False  # True excludes events whose start time is unknown
    include_superseded: bool = False  # the events of a recording's earlier analyses


def build_conditions(where: EventFilter) -> list[sql.ColumnElement[bool]]:
    """For any query that selects from `events`."""
    verdict = sql.select(reviews.c.verdict).where(reviews.c.number == events.c.number)
    verdict_or_empty = sql.func.coalesce(verdict.correlate(events).scalar_subquery(), "")
    conditions: list[sql.ColumnElement[bool]] = [
        column.in_(list(values))
        for column, values in (
            (events.c.station, where.stations),
            (events.c.kind, where.kinds),
            (events.c.model, where.models),
            (events.c.source, where.sources),
            (verdict_or_empty, [value or "" for value in where.verdicts]),
        )
        if values
    ]
    if labels := list(where.labels):
        corrected = sql.select(reviews.c.number).where(reviews.c.corrected_label.in_(labels))
        is_corrected = events.c.number.in_(corrected.correlate(None))
        conditions.append(events.c.label.in_(labels) | is_corrected)
    if where.min_score is not None:
        conditions.append(events.c.score >= where.min_score)
    if where.max_score is not None:
        conditions.append(events.c.score <= where.max_score)
    if where.from_s is not None:
        conditions.append(events.c.start_s >= where.from_s)
    if where.to_s is not None:
        conditions.append(events.c.start_s < where.to_s)
    if not where.include_superseded:
        conditions.append(events.c.is_superseded.is_(None))
    if where.has_start:
        conditions.append(events.c.start_s.is_not(None))
    return conditions
