"""Sums per station and half-hour slot, so that no page reads a season's events."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sql

from edgesound.protocol.events import SOUND_CLASSES, DetectionEvent, SummaryEvent
from edgesound_gateway.store.deployments import Deployment, build_deployments
from edgesound_gateway.store.dialect import build_min, insert_new_rows, upsert_rows
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import EFFORT_SUMS, SLOT_S, effort_slots, species, species_slots
from edgesound_gateway.store.sites import SiteRepository
from edgesound_gateway.store.stored_event import StoredEvent
from edgesound_gateway.store.totals import add_detection_totals, add_effort_totals

_SlotKey = tuple[str, int, str]  # station, slot, and label or position


class AggregateRepository(Repository):
    def get_last_slot(self, station: str) -> int | None:
        slots = (
            self._connection.scalar(sql.select(sql.func.max(t.c.slot)).filter_by(station=station))
            for t in (effort_slots, species_slots)
        )
        return max(filter(None, slots), default=None)

    def get_effort_sums(
        self, station: str, first_slot: int, end_slot: int
    ) -> dict[str, np.ndarray]:
        """The columns `slot` and `EFFORT_SUMS`, with one element for each slot and position."""
        keys, slot = ("slot", *EFFORT_SUMS), effort_slots.c.slot
        query = sql.select(*effort_slots.c[keys]).filter_by(station=station)
        rows = self._connection.execute(query.where(slot >= first_slot, slot < end_slot)).all()
        columns = np.array(list(map(tuple, rows)), float).reshape(-1, len(keys)).T
        return dict(zip(keys, columns, strict=True))

    def get_common_names(self) -> dict[str, str | None]:
        """By label, for every species that has had a countable detection."""
        query = sql.select(species.c.label, species.c.common_name)
        return dict(self._connection.execute(query).all())

    def claim_confirmed_species(self, labels: Collection[str]) -> set[str]:
        """The `labels` that only a review had added to the species list. Each is returned once."""
        if not labels:
            return set()
        update = species.update().where(species.c.confirmed_only, species.c.label.in_(labels))
        update = update.values(confirmed_only=None)
        return set(self._connection.scalars(update.returning(species.c.label)))

    def list_deployments(self, station: str) -> list[Deployment]:
        """At least one, in order. The first also covers all events before the first position."""
        sites = SiteRepository(self._connection).list_sites(station)
        if len(sites) > 1 or any(site.station.position for site in sites):
            return [
                Deployment(f"{station}.{number}", site.start_s, site.station.position, site)
                for number, site in enumerate(sites, start=1)
            ]
        query = sql.select(*effort_slots.c["first_s", "position"]).filter_by(station=station)
        query = query.where(effort_slots.c.position != "").order_by(effort_slots.c.first_s)
        deployments = build_deployments(station, self._connection.execute(query))
        return [replace(item, site=sites[0]) for item in deployments] if sites else deployments


def update_aggregates(
    connection: sql.Connection, stored_events: Sequence[StoredEvent], sign: int = 1
) -> set[str]:
    """Add events, or subtract them if `sign` is -1. Returns the labels of new species."""
    detection_counts: dict[_SlotKey, int] = defaultdict(int)
    common_names: dict[str, str | None] = {}
    efforts: dict[_SlotKey, dict[str, Any]] = {}
    for event in stored_events:
        body, start_s = event.body, event.start_s or 0
        if type(body) is DetectionEvent and event.is_countable:
            detection_counts[body.station, int(start_s // SLOT_S), event.label] += sign
            common_names.setdefault(event.label, None)
            if not event.corrected_label:
                common_names[event.label] = body.common_name
        elif type(body) is SummaryEvent and event.is_countable:
            position = "{} {}".format(*body.position) if body.position else ""
            key = body.station, int(start_s // SLOT_S), position
            if key not in efforts:
                efforts[key] = dict.fromkeys(EFFORT_SUMS, 0.0) | {"first_s": start_s}
            sums = efforts[key]
            sums["first_s"] = min(sums["first_s"], start_s)
            for name, value in _compute_effort_sums(body).items():
                sums[name] += sign * value
    detection_rows = [
        {"station": station, "slot": slot, "label": label, "detection_count": count}
        for (station, slot, label), count in detection_counts.items()
    ]
    effort_rows = [
        {"station": station, "slot": slot, "position": position, **sums}
        for (station, slot, position), sums in efforts.items()
    ]
    upsert_rows(connection, species_slots, detection_rows, _merge_detection_counts)
    upsert_rows(connection, effort_slots, effort_rows, _merge_effort_sums)
    add_detection_totals(connection, detection_counts)
    add_effort_totals(connection, stored_events, sign)
    if sign < 0:
        _delete_empty_slots(connection, species_slots.c.detection_count, detection_counts)
        _delete_empty_slots(connection, effort_slots.c.summary_count, efforts)
    species_rows = [{"label": label, "common_name": name} for label, name in common_names.items()]
    return {label for (label,) in insert_new_rows(connection, species, species_rows, "label")}


def _compute_effort_sums(summary: SummaryEvent) -> dict[str, float]:
    usable_s, classes = summary.effort.usable_s, summary.classes
    sums = {"summary_count": 1, "usable_s": usable_s, "species_s": summary.effort.species_effort_s}
    if classes and usable_s:
        sums["classified_count"] = 1
        sums |= {name: classes[name].active for name in SOUND_CLASSES if name in classes}
    if levels := summary.levels:
        unit = "dbfs" if levels.unit == "dBFS" else "spl"
        sums |= {f"{unit}_s": usable_s, f"{unit}_energy": usable_s * 10 ** (levels.leq_db / 10)}
    return sums


def _merge_detection_counts(old: Any, new: Any) -> dict[str, Any]:
    return {"detection_count": old.detection_count + new.detection_count}


def _merge_effort_sums(old: Any, new: Any) -> dict[str, Any]:
    sums = {key: old[key] + new[key] for key in EFFORT_SUMS}
    return sums | {"first_s": build_min(old.first_s, new.first_s)}


def _delete_empty_slots(
    connection: sql.Connection, count_column: sql.Column[Any], keys: Iterable[_SlotKey]
) -> None:
    delete = count_column.table.delete().where(count_column == 0)
    for station, slot in {key[:2] for key in keys}:
        connection.execute(delete.filter_by(station=station, slot=slot))
