"""Keeps the tables of the detection search consistent with events, verdicts and clips."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, Literal, get_args

import sqlalchemy as sql

from edgesound.protocol.clip_names import is_valid_clip_name
from edgesound.protocol.events import DetectionEvent
from edgesound_gateway.store.detection_schema import detection_counts, detection_labels, detections
from edgesound_gateway.store.dialect import insert_plain_rows, upsert_rows
from edgesound_gateway.store.schema import clips, events
from edgesound_gateway.store.stored_event import EVENT_QUERY, StoredEvent, build_stored_event

ReviewState = Literal["unreviewed", "confirmed", "rejected", "unsure", "corrected"]
ClipLocation = Literal["none", "on_station", "stored"]

DAY_S = 86_400
# Review state, clip location and whether it is out of range. The index in this list is stored.
STATES = list(product(get_args(ReviewState), get_args(ClipLocation), (False, True)))
_STATE_CODES = {state: code for code, state in enumerate(STATES)}
_COUNT_KEYS = tuple(detection_counts.c.keys())
_PAGE_SIZE = 2_000


def compute_score_percent(score: float) -> int:
    return int(min(1, max(0, score)) * 100 + 1e-9)  # 0.29 * 100 is below 29.


def index_detections(
    connection: sql.Connection,
    stored_events: Iterable[StoredEvent],
    stored_clip_numbers: frozenset[int] = frozenset(),
) -> None:
    """Add the detections among `stored_events`, none of which may be in the index."""
    rows, common_names = [], {}
    for event in stored_events:
        if type(body := event.body) is not DetectionEvent:
            continue
        location = "on_station" if body.clip and is_valid_clip_name(body.clip) else "none"
        if event.number in stored_clip_numbers:
            location = "stored"
        state = event.verdict or "unreviewed", location, body.range == "unexpected"
        common_names[event.label] = None if event.corrected_label else body.common_name
        rows.append(
            {
                "number": event.number,
                "station": body.station,
                "label": event.label,
                "state": _STATE_CODES[state],
                "score_percent": compute_score_percent(body.score),
                "start_s": -1 if event.start_s is None else event.start_s,
                "score": body.score,
            }
        )
    insert_plain_rows(connection, detections, rows)
    _update_counts(connection, rows, 1)
    label_rows = [{"label": label, "common_name": name} for label, name in common_names.items()]
    upsert_rows(connection, detection_labels, label_rows, _merge_common_names)


def reindex_detections(connection: sql.Connection, numbers: Sequence[int]) -> None:
    """Call it after a change to the start, verdict, clip or `is_superseded` of these events."""
    query = EVENT_QUERY.add_columns(events.c.is_superseded, clips.c.is_stored)
    query = query.outerjoin(clips, clips.c.number == events.c.number)
    for index in range(0, len(numbers), _PAGE_SIZE):
        page = numbers[index : index + _PAGE_SIZE]
        delete = detections.delete().where(detections.c.number.in_(page)).returning(detections)
        old_rows = [row._asdict() for row in connection.execute(delete)]
        _update_counts(connection, old_rows, -1)
        all_rows = connection.execute(query.where(events.c.number.in_(page)))
        rows = [row for row in all_rows if row.kind == "detection" and not row.is_superseded]
        stored_clip_numbers = frozenset(row.number for row in rows if row.is_stored)
        index_detections(connection, map(build_stored_event, rows), stored_clip_numbers)


def populate_detection_index(connection: sql.Connection) -> None:
    query = sql.select(events.c.number).filter_by(kind="detection").order_by(events.c.number)
    reindex_detections(connection, connection.scalars(query).all())


def _update_counts(
    connection: sql.Connection, rows: Iterable[Mapping[str, Any]], sign: int
) -> None:
    counts: Counter[tuple[Any, ...]] = Counter()
    for row in rows:
        cell = int(row["start_s"] // DAY_S), row["state"], row["score_percent"]
        for scope in ("", ""), (row["station"], ""), ("", row["label"]):
            counts[scope + cell] += sign
    count_rows = [dict(zip(_COUNT_KEYS, (*key, n), strict=True)) for key, n in counts.items()]
    upsert_rows(connection, detection_counts, count_rows, _merge_counts)


def _merge_counts(old: Any, new: Any) -> dict[str, Any]:
    return {"detection_count": old.detection_count + new.detection_count}


def _merge_common_names(old: Any, new: Any) -> dict[str, Any]:
    return {"common_name": sql.func.coalesce(old.common_name, new.common_name)}
