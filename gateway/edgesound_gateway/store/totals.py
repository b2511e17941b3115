"""Sums over stations, over time or by model, so that no page reads a season's slots.

Each table has its key columns and an integer `total`: detections, or milliseconds of effort.
Integers subtract exactly, so a row is deleted when its total is 0.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql
from sqlalchemy import Column, Table, Text

from edgesound.protocol.events import SummaryEvent
from edgesound_gateway.store.dialect import upsert_rows
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import SLOT_S, Integer, events, metadata, species_slots
from edgesound_gateway.store.stored_event import EVENT_QUERY, StoredEvent, fetch_events

_MAX_MODEL_COUNT = 16  # of one summary
_MAX_MODEL_LENGTH = 200
_PAGE_SIZE = 2_000


def _create_table(name: str, *keys: str) -> Table:
    columns = (Column(key, Integer if key == "slot" else Text, primary_key=True) for key in keys)
    return Table(name, metadata, *columns, Column("total", Integer))


model_slots = _create_table("model_slots", "station", "model", "slot")
fleet_effort_slots = _create_table("fleet_effort_slots", "slot")  # of the species classifier
fleet_species_slots = _create_table("fleet_species_slots", "label", "slot")
effort_totals = _create_table("effort_totals", "station")  # of the species classifier
species_totals = _create_table("species_totals", "label", "station")
sql.Index("species_slots_by_label", *species_slots.c["label", "station", "slot", "detection_count"])


class SlotSeries(NamedTuple):
    slots: np.ndarray
    totals: np.ndarray


class SpeciesTotal(NamedTuple):
    label: str
    detection_count: int
    station_count: int
    first_slot: int
    last_slot: int


class StationTotal(NamedTuple):
    station: str
    detection_count: int
    first_slot: int
    last_slot: int


def _select_slot_bounds(table: Table, *conditions: Any) -> list[Any]:
    """Two subqueries, because SQLite reads only a lone MIN or MAX from an index."""
    return [
        sql.select(function(table.c.slot)).where(*conditions).scalar_subquery()
        for function in (sql.func.min, sql.func.max)
    ]


def _select_series(total: Any, first_slot: int, end_slot: int, *conditions: Any) -> Any:
    """One text of all slots and then all totals, which is far faster to fetch than a row each."""
    slot = total.table.c.slot
    slots, totals = (sql.func.aggregate_strings(sql.cast(c, Text), " ") for c in (slot, total))
    query = sql.select(slots.concat(" ").concat(totals))
    return query.where(slot >= first_slot, slot < end_slot, *conditions).scalar_subquery()


def _parse_series(text: str | None) -> SlotSeries:
    return SlotSeries(*np.fromstring(text or "", np.int64, sep=" ").reshape(2, -1))


class TotalsRepository(Repository):
    """A range of slots excludes `end_slot`."""

    def list_species_totals(self) -> list[SpeciesTotal]:
        label, total = species_totals.c["label", "total"]
        bounds = _select_slot_bounds(fleet_species_slots, fleet_species_slots.c.label == label)
        query = sql.select(label, sql.cast(sql.func.sum(total), Integer), sql.func.count(), *bounds)
        return [SpeciesTotal(*row) for row in self._connection.execute(query.group_by(label))]

    def list_station_totals(self, label: str) -> list[StationTotal]:
        station, total = species_totals.c["station", "total"]
        conditions = species_slots.c.label == label, species_slots.c.station == station
        query = sql.select(station, total, *_select_slot_bounds(species_slots, *conditions))
        rows = self._connection.execute(query.where(species_totals.c.label == label))
        return [StationTotal(*row) for row in rows]

    def get_effort_totals_s(self) -> dict[str, float]:
        """The species classifier's effort, by station."""
        rows = self._connection.execute(effort_totals.select())
        return {station: total_ms / 1000 for station, total_ms in rows}

    def get_fleet_effort_series_ms(self, first_slot: int, end_slot: int) -> SlotSeries:
        series = _select_series(fleet_effort_slots.c.total, first_slot, end_slot)
        return _parse_series(self._connection.scalar(sql.select(series)))

    def get_fleet_species_series(
        self, first_slot: int, end_slot: int, label: str | None = None
    ) -> dict[str, SlotSeries]:
        """By label, for each species with a detection in the range; only `label`, if given."""
        query = sql.select(species_totals.c.label).distinct()
        labels = (query if label is None else query.filter_by(label=label)).subquery()
        is_match = fleet_species_slots.c.label == labels.c.label
        series = _select_series(fleet_species_slots.c.total, first_slot, end_slot, is_match)
        rows = self._connection.execute(sql.select(labels.c.label, series))
        return {label: _parse_series(text) for label, text in rows if text}

    def get_species_series(
        self, station: str, first_slot: int, end_slot: int
    ) -> dict[str, SlotSeries]:
        """By label, for each species with a detection in the range."""
        label = species_totals.c.label
        conditions = species_slots.c.label == label, species_slots.c.station == station
        series = _select_series(species_slots.c.detection_count, first_slot, end_slot, *conditions)
        query = sql.select(label, series).where(species_totals.c.station == station)
        rows = self._connection.execute(query)
        return {label: _parse_series(text) for label, text in rows if text}

    def get_model_series_ms(
        self, station: str, first_slot: int, end_slot: int
    ) -> dict[str, SlotSeries]:
        """For each model that the station has ever run, even if it was idle in the range."""
        models = sql.select(model_slots.c.model).filter_by(station=station).distinct().subquery()
        conditions = model_slots.c.station == station, model_slots.c.model == models.c.model
        series = _select_series(model_slots.c.total, first_slot, end_slot, *conditions)
        query = sql.select(models.c.model, series).order_by(models.c.model)
        rows = self._connection.execute(query.limit(_MAX_MODEL_COUNT))
        return {model: _parse_series(text) for model, text in rows}


def add_detection_totals(
    connection: sql.Connection, counts: Mapping[tuple[str, int, str], int]
) -> None:
    """`counts` is by station, slot and label, and is negative to subtract."""
    by_slot: Counter[tuple[Any, ...]] = Counter()
    by_station: Counter[tuple[Any, ...]] = Counter()
    for (station, slot, label), count in counts.items():
        by_slot[label, slot] += count
        by_station[label, station] += count
    _add_totals(connection, fleet_species_slots, by_slot)
    _add_totals(connection, species_totals, by_station)


def add_effort_totals(
    connection: sql.Connection, stored_events: Iterable[StoredEvent], sign: int
) -> None:
    changes: dict[Table, dict[tuple[Any, ...], int]] = defaultdict(lambda: defaultdict(int))
    for event in stored_events:
        if type(body := event.body) is not SummaryEvent or not event.is_countable:
            continue
        slot = int((event.start_s or 0) // SLOT_S)
        species_ms = sign * round(body.effort.species_effort_s * 1000)
        changes[fleet_effort_slots][slot,] += species_ms
        changes[effort_totals][body.station,] += species_ms
        for model, usable_s in islice((body.effort.by_model or {}).items(), _MAX_MODEL_COUNT):
            name = model[:_MAX_MODEL_LENGTH].replace("\0", "\ufffd")  # PostgreSQL rejects NUL.
            changes[model_slots][body.station, name, slot] += sign * round(usable_s * 1000)
    for table, table_changes in changes.items():
        _add_totals(connection, table, table_changes)


def populate_totals(connection: sql.Connection) -> None:
    """Rebuild this module's tables from `species_slots` and the stored summaries."""
    for table in (fleet_species_slots, species_totals):
        keys = species_slots.c[tuple(table.primary_key.columns.keys())]
        sums = sql.select(*keys, sql.func.sum(species_slots.c.detection_count)).group_by(*keys)
        connection.execute(table.delete())
        connection.execute(table.insert().from_select(table.c.keys(), sums))
    for table in (model_slots, fleet_effort_slots, effort_totals):
        connection.execute(table.delete())
    query = EVENT_QUERY.where(events.c.kind == "summary", events.c.is_superseded.is_(None))
    query, last_number = query.order_by(events.c.number).limit(_PAGE_SIZE), 0
    while page := fetch_events(connection, query.where(events.c.number > last_number)):
        add_effort_totals(connection, page, 1)
        last_number = page[-1].number


def _add_totals(
    connection: sql.Connection, table: Table, changes: Mapping[tuple[Any, ...], int]
) -> None:
    names = table.c.keys()
    rows = [dict(zip(names, (*key, n), strict=True)) for key, n in changes.items() if n]
    upsert_rows(connection, table, rows, _merge_totals)
    if reduced_rows := [row for row in rows if row["total"] < 0]:
        is_match = (column == sql.bindparam(column.key) for column in table.primary_key)
        delete = table.delete().where(table.c.total == sql.literal_column("0"), *is_match)
        connection.execute(delete, reduced_rows)


def _merge_totals(old: Any, new: Any) -> dict[str, Any]:
    return {"total": old.total + new.total}
