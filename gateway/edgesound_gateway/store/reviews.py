"""Reviewers' verdicts on detections, and their history."""

import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import sqlalchemy as sql

from edgesound_gateway.store.aggregates import update_aggregates
from edgesound_gateway.store.detection_index import reindex_detections
from edgesound_gateway.store.detection_schema import review_history
from edgesound_gateway.store.dialect import insert_new_rows, replace_values, upsert_rows
from edgesound_gateway.store.events import EventRepository
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import clips, events, reviews, species
from edgesound_gateway.store.stored_event import EVENT_QUERY, StoredEvent, fetch_events


@dataclass(frozen=True)
class ReviewChange:
    verdict: str | None  # None removes the verdict
    note: str | None = None  # None keeps the note
    corrected_label: str | None = None
    author: str | None = None
    request_id: str = field(default_factory=lambda: secrets.token_hex(8))


class HistoryEntry(NamedTuple):
    verdict: str | None
    corrected_label: str | None
    note: str | None
    author: str | None
    reviewed_s: float
    request_id: str


def _load_histories(
    connection: sql.Connection, numbers: Collection[int]
) -> dict[int, list[HistoryEntry]]:
    query = sql.select(review_history.c.number, *review_history.c[HistoryEntry._fields])
    query = query.where(review_history.c.number.in_(numbers)).order_by(review_history.c.revision)
    histories: dict[int, list[HistoryEntry]] = defaultdict(list)
    for number, *values in connection.execute(query):
        histories[number].append(HistoryEntry(*values))
    return histories


def copy_history(connection: sql.Connection, source_number: int, target_number: int) -> None:
    """Append the entries of one event's history that another's lacks."""
    histories = _load_histories(connection, [source_number, target_number])
    existing = histories[target_number]
    missing = [entry for entry in histories[source_number] if entry not in existing]
    rows = [
        {"number": target_number, "revision": revision, **entry._asdict()}
        for revision, entry in enumerate(missing, start=len(existing) + 1)
    ]
    insert_new_rows(connection, review_history, rows)


def _apply_review(event: StoredEvent, change: ReviewChange) -> StoredEvent:
    """A correction to the model's own label is a confirmation."""
    verdict, label = change.verdict, change.corrected_label
    if label == getattr(event.body, "label", ""):
        verdict, label = "confirmed", None
    note = (event.note or "") if change.note is None else change.note
    return replace(event, verdict=verdict, note=note, corrected_label=label)


def _get_review_values(event: StoredEvent, reviewed_s: float) -> dict[str, Any]:
    keys = "number", "verdict", "note", "corrected_label"
    return {key: getattr(event, key) for key in keys} | {"reviewed_s": reviewed_s}


def replace_reviews(
    connection: sql.Connection,
    old_events: Sequence[StoredEvent],
    new_events: Sequence[StoredEvent],
    reviewed_s: float,
) -> set[str]:
    """Store the reviews of `new_events`, and update all counts. Returns labels of new species."""
    rows = [_get_review_values(event, reviewed_s) for event in new_events]
    upsert_rows(connection, reviews, rows, replace_values)
    reindex_detections(connection, [event.number for event in new_events])
    update_aggregates(connection, old_events, sign=-1)
    return update_aggregates(connection, new_events)


class ReviewRepository(Repository):
    def get_histories(self, numbers: Collection[int]) -> dict[int, list[HistoryEntry]]:
        """By event number, the oldest entry first. An unreviewed event maps to an empty list."""
        return _load_histories(self._connection, numbers)

    def find_superseded_numbers(self, numbers: Collection[int]) -> set[int]:
        query = sql.select(events.c.number).where(events.c.is_superseded)
        return set(self._connection.scalars(query.where(events.c.number.in_(numbers))))

    def set_verdict(self, station: str, event_id: str, *args: Any, **kwargs: Any) -> bool:
        """Apply `ReviewChange(*args, **kwargs)`. False if there is no such current detection."""
        event = EventRepository(self._connection).get_detection(station, event_id)
        if not event or self.find_superseded_numbers([event.number]):
            return False
        self.apply_change([event], ReviewChange(*args, **kwargs))
        return True

    def apply_change(self, detections: Sequence[StoredEvent], change: ReviewChange) -> None:
        """`detections` are distinct and not superseded, and were read in this transaction."""
        connection, now_s = self._connection, time.time()
        new_events = [_apply_review(event, change) for event in detections]
        histories = self.get_histories([event.number for event in detections])
        rows = [
            {"revision": len(histories[event.number]) + 1}
            | _get_review_values(event, now_s)
            | {"author": change.author, "request_id": change.request_id}
            for event in new_events
        ]
        insert_new_rows(connection, review_history, rows)
        new_labels = replace_reviews(connection, detections, new_events, now_s)
        update = species.update().where(species.c.label.in_(new_labels))
        connection.execute(update.values(confirmed_only=True))

    def list_unreviewed_detections(
        self, station: str | None, label: str | None, limit: int
    ) -> list[StoredEvent]:
        """Those with a clip and no verdict: stored clips first, then the latest to arrive."""
        has_verdict = sql.exists().where(
            reviews.c.number == clips.c.number, reviews.c.verdict.is_not(None)
        )
        query = sql.select(clips.c.number).where(clips.c.label.is_not(None), ~has_verdict)
        if station:
            query = query.where(clips.c.station == station)
        if label:
            query = query.where(clips.c.label == label)
        detections: list[StoredEvent] = []
        for is_stored in (True, False):
            page = query.where(clips.c.is_stored == is_stored).order_by(clips.c.number.desc())
            numbers = self._connection.scalars(page.limit(limit - len(detections))).all()
            page = EVENT_QUERY.where(events.c.number.in_(numbers))
            detections += fetch_events(self._connection, page.order_by(events.c.number.desc()))
        return detections
