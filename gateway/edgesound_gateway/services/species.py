"""Species across the fleet. A time is the start of the half hour that has the detection."""

import time
from collections import Counter
from datetime import tzinfo

import numpy as np

from edgesound.protocol.timestamps import format_time
from edgesound.schedule.hours import DAY_S
from edgesound_gateway.services.day_grid import (
    MAX_DAY_COUNT,
    DayGrid,
    SunTimes,
    get_slot_day,
    mask_without_effort,
)
from edgesound_gateway.services.responses import ResponseModel
from edgesound_gateway.store import SLOT_S, Database, Deployment, Repositories

_END_SLOT = 1 << 40


class Occurrence(ResponseModel):
    detections: int
    detections_per_hour: float | None
    """For each hour of the species classifier's effort. Null without effort."""
    first: str | None
    last: str | None


class SpeciesOverview(Occurrence):
    label: str
    common_name: str | None
    station_count: int
    review_count: int
    """Of its detections with a verdict other than `unsure`."""
    precision: float | None
    """Of the reviewed detections, which are not a random sample."""


class StationOccurrence(Occurrence):
    station: str
    effort_s: float


class SpeciesDistribution(Occurrence):
    label: str
    common_name: str | None
    stations: list[StationOccurrence]
    """Also those that listened and did not detect it. The highest rate is first."""
    days: list[str]
    """From the fleet's first to its last day with data, and at most 3,660."""
    counts: list[list[int | None]]
    """By day, then by hour. Null means that no station was listening."""
    effort_s: list[list[int]]
    """By day, then by hour, summed over stations."""
    sun: SunTimes
    """At the last position of the station that is first in `stations`."""


def _compute_rate(count: int, effort_s: float) -> float | None:
    return float(f"{count * 3600 / effort_s:.4g}") if effort_s else None


def _format_slot(slot: int | None) -> str | None:
    return None if slot is None else format_time(slot * SLOT_S)


def list_species(database: Database) -> list[SpeciesOverview]:
    """Those with a detection that counts, the most detected first."""
    with database.begin_read() as repositories:
        totals = repositories.totals.list_species_totals()
        effort_s = sum(repositories.totals.get_effort_totals_s().values())
        common_names = repositories.aggregates.get_common_names()
        reviews = repositories.surveys.list_reviewed_scores()
    review_counts = Counter(label for label, _, _ in reviews)
    confirmed_counts = Counter(label for label, _, verdict in reviews if verdict == "confirmed")
    return [
        SpeciesOverview(
            label=label,
            common_name=common_names.get(label),
            detections=count,
            detections_per_hour=_compute_rate(count, effort_s),
            station_count=station_count,
            first=_format_slot(first_slot),
            last=_format_slot(last_slot),
            review_count=review_counts[label],
            precision=confirmed_counts[label] / review_counts[label]
            if review_counts[label]
            else None,
        )
        for label, count, station_count, first_slot, last_slot in sorted(
            totals, key=lambda total: (-total.detection_count, total.label)
        )
    ]


def _build_fleet_grid(slots: np.ndarray, zone: tzinfo | None) -> DayGrid:
    """One recorder's clock that is years off must not move the range away from the real data."""
    now_s = time.time()
    past_slots = slots[slots < (now_s + DAY_S) // SLOT_S]
    last_slot = int(past_slots.max()) if len(past_slots) else int(now_s // SLOT_S)
    is_recent = past_slots > last_slot - (MAX_DAY_COUNT - 2) * DAY_S // SLOT_S
    first_day = get_slot_day(int(past_slots[is_recent].min(initial=last_slot)), zone)
    last_day = get_slot_day(last_slot, zone)
    return DayGrid(last_day, (last_day - first_day).days + 1, zone)


def _list_occurrences(repositories: Repositories, label: str) -> list[StationOccurrence]:
    efforts_s = repositories.totals.get_effort_totals_s()
    totals = {station: total for station, *total in repositories.totals.list_station_totals(label)}
    occurrences = []
    for station in sorted(efforts_s | totals):
        count, first_slot, last_slot = totals.get(station, (0, None, None))
        occurrence = StationOccurrence(
            station=station,
            detections=count,
            effort_s=efforts_s.get(station, 0),
            detections_per_hour=_compute_rate(count or 0, efforts_s.get(station, 0)),
            first=_format_slot(first_slot),
            last=_format_slot(last_slot),
        )
        occurrences.append(occurrence)
    return sorted(
        occurrences, key=lambda item: (-(item.detections_per_hour or 0), -item.detections)
    )


def get_species_distribution(
    repositories: Repositories, label: str, zone: tzinfo | None
) -> SpeciesDistribution | None:
    """None if no station has detected `label`. Rejected and out-of-range detections give zeros."""
    common_names = repositories.aggregates.get_common_names()
    if label not in common_names:
        common_names = repositories.detections.get_common_names()
    if label not in common_names:
        return None
    stations, totals = _list_occurrences(repositories, label), repositories.totals
    effort = totals.get_fleet_effort_series_ms(0, _END_SLOT)
    no_series = np.zeros(0, int), np.zeros(0, int)
    slots, counts = totals.get_fleet_species_series(0, _END_SLOT, label).get(label, no_series)
    grid = _build_fleet_grid(np.concatenate([effort.slots, slots]), zone)

    def sum_within_grid(slots: np.ndarray, values: np.ndarray) -> np.ndarray:
        is_within = (slots >= grid.first_slot) & (slots < grid.end_slot)
        return grid.sum_slots(slots[is_within], values[is_within])

    effort_s = sum_within_grid(*effort) / 1000
    deployments = [Deployment("", None, None)]
    if stations:
        deployments = repositories.aggregates.list_deployments(stations[0].station)[-1:]
    return SpeciesDistribution(
        label=label,
        common_name=common_names[label],
        detections=int(counts.sum()),
        detections_per_hour=_compute_rate(int(counts.sum()), effort.totals.sum() / 1000),
        first=_format_slot(int(slots.min())) if len(slots) else None,
        last=_format_slot(int(slots.max())) if len(slots) else None,
        stations=stations,
        days=grid.day_texts,
        counts=mask_without_effort(sum_within_grid(slots, counts), effort_s),
        effort_s=effort_s.round().astype(int).tolist(),
        sun=grid.compute_sun_times(deployments),
    )
