"""Hits from a score of 0.1, with which an export can apply a threshold below the recorded one."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import sqlalchemy as sql

from edgesound.protocol.events import CandidatesRecord
from edgesound.protocol.timestamps import parse_time
from edgesound_gateway.store.dialect import insert_new_rows
from edgesound_gateway.store.project_schema import analyses, candidates
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import clocks

_MAX_RECORD_S = 120  # between a record's start and its last hit
_STREAM_BATCH_SIZE = 1_000
_IS_CURRENT = ~sql.exists().where(
    analyses.c.number == candidates.c.analysis, analyses.c.superseded_by.is_not(None)
)


class Candidates(NamedTuple):
    label: str
    model: str
    start_s: float  # corrected, if the boot's clock offset is known
    clock: str  # synced, corrected or unsynced
    hits: list[list[float]]  # pairs of seconds after `start_s` and score


class CandidateRepository(Repository):
    def add_candidates(self, records: Iterable[CandidatesRecord], analysis: int = 0) -> int:
        """Returns the number of new records. Replays are not stored."""
        rows = [
            {"analysis": analysis, "start_s": parse_time(record.start) if record.start else None}
            | {key: getattr(record, key) for key in ("station", "boot", "mono_s", "label", "model")}
            | {"clock": record.clock, "hits": json.dumps(record.hits, separators=(",", ":"))}
            for record in records
            if not record.replay
        ]
        return len(insert_new_rows(self._connection, candidates, rows, "station"))

    def stream_candidates(
        self,
        station: str,
        labels: Collection[str] = (),
        from_s: float | None = None,
        to_s: float | None = None,
    ) -> Iterator[Candidates]:
        """The records that can have a hit from `from_s` to `to_s`, by start time."""
        is_same_boot = (clocks.c.station == station) & (clocks.c.boot == candidates.c.boot)
        corrected_s = clocks.c.mono_to_utc_s + candidates.c.mono_s
        start_s = sql.func.coalesce(corrected_s, candidates.c.start_s)
        clock = sql.case((corrected_s.is_(None), candidates.c.clock), else_="corrected")
        query = (
            sql.select(candidates.c.label, candidates.c.model, start_s, clock, candidates.c.hits)
            .outerjoin_from(candidates, clocks, is_same_boot & (candidates.c.clock != "synced"))
            .where(candidates.c.station == station, _IS_CURRENT)
            .where(start_s >= (from_s or 0) - _MAX_RECORD_S)
        )
        if labels:
            query = query.where(candidates.c.label.in_(labels))
        if to_s is not None:
            query = query.where(start_s < to_s)
        query = query.order_by(start_s, candidates.c.label)
        rows = self._connection.execute(query.execution_options(yield_per=_STREAM_BATCH_SIZE))
        return (Candidates._make((*row[:-1], json.loads(row[-1]))) for row in rows)

    def list_labels(self, station: str | None = None) -> set[str]:
        query = sql.select(candidates.c.label).distinct().where(_IS_CURRENT)
        if station:
            query = query.where(candidates.c.station == station)
        return set(self._connection.scalars(query))
