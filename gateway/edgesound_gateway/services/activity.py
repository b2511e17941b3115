"""One station's effort, species, soundscape classes, levels and battery over a range of days."""

import math
import time
from collections.abc import Sequence
from datetime import date, tzinfo

import numpy as np

from edgesound.protocol.events import SOUND_CLASSES
from edgesound_gateway.services.day_grid import (
    MAX_DAY_COUNT,
    MIN_EFFORT_S,
    DayGrid,
    SunTimes,
    get_slot_day,
    mask_without_effort,
)
from edgesound_gateway.services.responses import Activity, SpeciesActivity
from edgesound_gateway.store import SLOT_S, Deployment, Repositories

__all__ = ["MAX_DAY_COUNT", "DetailedActivity", "build_station_grid", "compute_activity"]

MAX_HOURLY_DAY_COUNT = 7
_MAX_HOURLY_BATTERY_DAY_COUNT = 31


class DetailedActivity(Activity):
    detections: list[list[int | None]]
    """By day, then by hour: of `species` if given, or else of all. Null means no effort."""
    species_effort_s: float
    model_usable_s: dict[str, list[list[int]]]
    """By model, then by day, then by hour. It has every model that the station has ever run."""
    sun: SunTimes
    battery_percent: list[float | None]
    """The mean of each hour for up to 31 days, and otherwise of each day."""


def build_station_grid(
    repositories: Repositories,
    station: str,
    day_count: int,
    last_day: date | None,
    zone: tzinfo | None,
) -> DayGrid:
    """`last_day` defaults to the last day with data, so that a silent station still has charts."""
    if not last_day:
        last_slot = repositories.aggregates.get_last_slot(station) or int(time.time() // SLOT_S)
        last_day = get_slot_day(last_slot, zone)
    return DayGrid(last_day, day_count, zone)


def compute_activity(
    repositories: Repositories,
    station: str,
    grid: DayGrid,
    deployments: Sequence[Deployment],
    selected_label: str | None,
) -> DetailedActivity:
    selection = station, grid.first_slot, grid.end_slot
    columns = repositories.aggregates.get_effort_sums(*selection)
    sums = {key: grid.sum_slots(columns["slot"], values) for key, values in columns.items()}
    effort_s = sums["species_s"]

    common_names = repositories.aggregates.get_common_names()
    species, selected_counts = [], np.zeros_like(effort_s)
    for label, series in repositories.totals.get_species_series(*selection).items():
        counts = grid.sum_slots(*series)
        if selected_label in (None, label):
            selected_counts = selected_counts + counts
        species.append(
            SpeciesActivity(
                label=label,
                common_name=common_names.get(label),
                detections=int(counts.sum()),
                by_day=mask_without_effort(counts.sum(1), effort_s.sum(1)),
                by_hour=mask_without_effort(counts.sum(0), effort_s.sum(0)),
            )
        )

    is_hourly = len(grid.days) <= MAX_HOURLY_DAY_COUNT
    unit = "spl" if sums["spl_s"].sum() > MIN_EFFORT_S else "dbfs"
    energies = _compute_means(sums[f"{unit}_energy"], sums[f"{unit}_s"], is_hourly=is_hourly)
    return DetailedActivity(
        days=grid.day_texts,
        usable_s=sums["usable_s"].round().astype(int).tolist(),
        species=sorted(species, key=lambda item: (-item.detections, item.label)),
        step="hour" if is_hourly else "day",
        classes={
            name: _round_values(
                _compute_means(sums[name], sums["classified_count"], is_hourly=is_hourly), 3
            )
            for name in SOUND_CLASSES
        },
        level_unit="dB SPL" if unit == "spl" else "dBFS",
        leq_db=[round(10 * math.log10(e), 1) if e and e > 0 else None for e in energies],
        detections=mask_without_effort(selected_counts, effort_s),
        species_effort_s=round(effort_s.sum(), 2),
        model_usable_s={
            model: (grid.sum_slots(*series) / 1000).round().astype(int).tolist()
            for model, series in repositories.totals.get_model_series_ms(*selection).items()
        },
        sun=grid.compute_sun_times(deployments),
        battery_percent=_compute_battery_percent(repositories, station, grid),
    )


def _compute_battery_percent(
    repositories: Repositories, station: str, grid: DayGrid
) -> list[float | None]:
    rows = repositories.history.list_battery_slots(station, grid.first_slot, grid.end_slot)
    slots, percents = np.array(rows, float).reshape(-1, 2).T
    sums, counts = (grid.sum_slots(slots, values) for values in (percents, np.ones(len(slots))))
    is_hourly = len(grid.days) <= _MAX_HOURLY_BATTERY_DAY_COUNT
    return _round_values(_compute_means(sums, counts, is_hourly=is_hourly), 1)


def _compute_means(sums: np.ndarray, weights: np.ndarray, *, is_hourly: bool) -> list[float | None]:
    """From arrays by day and hour, one value for each hour or each day. None has no weight."""
    columns = ((array.ravel() if is_hourly else array.sum(1)).tolist() for array in (sums, weights))
    return [
        total / weight if weight > MIN_EFFORT_S else None
        for total, weight in zip(*columns, strict=True)
    ]


def _round_values(values: list[float | None], digit_count: int) -> list[float | None]:
    return [None if value is None else round(value, digit_count) for value in values]
