"""Search detections without scanning a season.

`detection_counts` gives the totals of whole UTC days. It also shows which days, or which score
percents, hold the next page, and only those index ranges are read and sorted.
"""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import sqlalchemy as sql

from edgesound.common.errors import EdgesoundError
from edgesound.protocol.timestamps import MAX_UNIX_S
from edgesound_gateway.store.detection_index import (
    DAY_S,
    STATES,
    ClipLocation,
    ReviewState,
    compute_score_percent,
)
from edgesound_gateway.store.detection_schema import detection_counts, detection_labels, detections
from edgesound_gateway.store.events import EventRepository
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.stored_event import StoredEvent

DetectionSort = Literal["newest", "oldest", "highest", "lowest"]
_Conditions = list[sql.ColumnElement[bool]]


@dataclass(frozen=True, kw_only=True)
class DetectionFilter:
    """A detection must match every criterion. An empty collection or None matches all."""

    station: str | None = None
    label: str | None = None  # the corrected species, or else the model's
    verdicts: Collection[ReviewState] = ()
    clip_states: Collection[ClipLocation] = ()
    is_unexpected: bool | None = None
    score_percents: range = range(101)
    from_s: float = -DAY_S  # inclusive; a negative value includes unknown start times
    to_s: float = math.ceil(MAX_UNIX_S / DAY_S) * DAY_S  # exclusive

    @property
    def has_counts(self) -> bool:
        """Counts by both station and label would have nearly a row for each detection."""
        return not (self.station and self.label)


@dataclass(frozen=True)
class DetectionPage:
    items: list[StoredEvent]
    previous_cursor: str | None  # None on the first page
    next_cursor: str | None  # None on the last page


def _build_shared_conditions(table: sql.Table, where: DetectionFilter) -> _Conditions:
    codes = [
        code
        for code, (verdict, location, is_unexpected) in enumerate(STATES)
        if (not where.verdicts or verdict in where.verdicts)
        and (not where.clip_states or location in where.clip_states)
        and where.is_unexpected in (None, is_unexpected)
    ]
    # Lists rather than ranges, so that the index also applies to the following column.
    return [table.c.state.in_(codes), table.c.score_percent.in_(list(where.score_percents))]


def _build_row_conditions(where: DetectionFilter) -> _Conditions:
    columns = detections.c
    conditions = [columns.start_s >= where.from_s, columns.start_s < where.to_s]
    for column, value in (columns.station, where.station), (columns.label, where.label):
        if value:
            conditions.append(column == value)
    return conditions + _build_shared_conditions(detections, where)


def _parse_cursor(cursor: str) -> tuple[bool, float, int]:
    """Whether it points backward, and the sort value and event number that it starts after."""
    try:
        direction, value_text, number_text = cursor.split("_")
        value, number = float(value_text), int(number_text)
        if direction in ("after", "before") and math.isfinite(value) and 0 < number < 1 << 62:
            return direction == "before", value, number
    except ValueError:
        pass
    raise EdgesoundError(f"cursor {cursor[:80]!r} is not the cursor of a page.")


class DetectionRepository(Repository):
    def get_common_names(self) -> dict[str, str | None]:
        """By label, for every species that has had a detection, countable or not."""
        return dict(self._connection.execute(sql.select(*detection_labels.c)).all())

    def count_detections(self, where: DetectionFilter) -> Counter[ReviewState]:
        state_counts: Counter[int] = Counter()
        remainders = [where]
        first_s, end_s = math.ceil(where.from_s / DAY_S) * DAY_S, where.to_s // DAY_S * DAY_S
        if where.has_counts and first_s < end_s:
            state_counts.update(self._sum_whole_days(where, "state"))
            remainders = [replace(where, to_s=first_s), replace(where, from_s=end_s)]
        for remainder in remainders:
            if remainder.from_s < remainder.to_s:
                query = sql.select(detections.c.state, sql.func.count())
                query = query.where(*_build_row_conditions(remainder)).group_by(detections.c.state)
                state_counts.update(dict(self._connection.execute(query).all()))
        counts: Counter[ReviewState] = Counter()
        for code, count in state_counts.items():
            counts[STATES[code][0]] += count
        return counts

    def list_detections(
        self, where: DetectionFilter, sort: DetectionSort, limit: int, cursor: str | None = None
    ) -> DetectionPage:
        """A cursor is a position in the order, so new detections and verdicts shift no page."""
        is_backward, *position = _parse_cursor(cursor) if cursor else (False,)
        is_by_time = sort in ("newest", "oldest")
        is_descending = (sort in ("newest", "highest")) != is_backward
        keys = detections.c["start_s" if is_by_time else "score", "number"]
        if where.has_counts:
            start_value = position[0] if position else None
            where = self._narrow_filter(where, is_by_time, is_descending, start_value, limit + 1)
        query = sql.select(*keys).where(*_build_row_conditions(where))
        if position:
            # `+ 0` keeps the planner from using the cursor instead of the narrowed range.
            key, bound = sql.tuple_(keys[0] + 0, keys[1]), tuple(position)
            query = query.where(key < bound if is_descending else key > bound)
        query = query.order_by(*(key.desc() if is_descending else key for key in keys))
        rows = list(self._connection.execute(query.limit(limit + 1)))
        has_previous, has_next = bool(cursor), len(rows) > limit
        rows = rows[:limit]
        if is_backward:
            rows.reverse()
            has_previous, has_next = has_next, has_previous
        return DetectionPage(
            EventRepository(self._connection).get_events([row.number for row in rows]),
            "before_{!r}_{}".format(*rows[0]) if rows and has_previous else None,
            "after_{!r}_{}".format(*rows[-1]) if rows and has_next else None,
        )

    def _narrow_filter(
        self,
        where: DetectionFilter,
        is_by_time: bool,
        is_descending: bool,
        start_value: float | None,
        row_count: int,
    ) -> DetectionFilter:
        """A filter that still matches the first `row_count` detections after `start_value`."""
        counts = self._sum_whole_days(where, "day" if is_by_time else "score_percent")
        # Inclusive bounds, in days or in percents.
        low, high = where.score_percents.start, where.score_percents.stop - 1
        if is_by_time:
            low, high = int(where.from_s // DAY_S), int(where.to_s // DAY_S)
        if start_value is not None:
            start = int(start_value // DAY_S) if is_by_time else compute_score_percent(start_value)
            low, high = (low, min(high, start)) if is_descending else (max(low, start), high)
            counts.pop(start, None)  # Its rows may all precede the cursor.
        for group in sorted((key for key in counts if low <= key <= high), reverse=is_descending):
            row_count -= counts[group]
            if row_count <= 0:
                low, high = (group, high) if is_descending else (low, group)
                break
        if not is_by_time:
            return replace(where, score_percents=range(low, high + 1))
        from_s, to_s = (min(max(day * DAY_S, where.from_s), where.to_s) for day in (low, high + 1))
        return replace(where, from_s=from_s, to_s=to_s)

    def _sum_whole_days(self, where: DetectionFilter, group_key: str) -> dict[int, int]:
        """Counts by `group_key`, of the UTC days that lie entirely in the filter's time range."""
        columns = detection_counts.c
        query = sql.select(columns[group_key], sql.func.sum(columns.detection_count)).where(
            columns.station == (where.station or ""),
            columns.label == (where.label or ""),
            columns.day.between(math.ceil(where.from_s / DAY_S), int(where.to_s // DAY_S) - 1),
            *_build_shared_conditions(detection_counts, where),
        )
        rows = self._connection.execute(query.group_by(columns[group_key]))
        return {group: int(count) for group, count in rows}
