"""Maps half-hour slots to the local days and hours of a date range."""

import math
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Any

import numpy as np

from edgesound.schedule.hours import DAY_S
from edgesound.schedule.resolver import compute_sunrise_and_sunset
from edgesound_gateway.services.responses import ResponseModel
from edgesound_gateway.store import SLOT_S, Deployment, find_deployment

MAX_DAY_COUNT = 3_660
MIN_EFFORT_S = 0.01  # above the rounding error of sums that were added and then subtracted
_MAX_SUN_SAMPLE_COUNT = 60  # Other days are interpolated.

_compute_sun_times_s = lru_cache(4_096)(compute_sunrise_and_sunset)


class SunTimes(ResponseModel):
    """The local hour of each day, as in 6.5 for 06:30. Null without a position or such an event."""

    sunrise: list[float | None]
    sunset: list[float | None]


def get_slot_day(slot: int, zone: tzinfo | None) -> date:
    return datetime.fromtimestamp((slot + 0.5) * SLOT_S, zone).date()


def mask_without_effort(counts: np.ndarray, effort_s: np.ndarray) -> list[Any]:
    """`counts` as lists of integers, with None where there is no count and no effort."""
    is_known = (counts > 0) | (effort_s > MIN_EFFORT_S)
    return np.where(is_known, counts.astype(int).astype(object), np.array(None)).tolist()


class DayGrid:
    """A slot belongs to the day and hour of its midpoint."""

    def __init__(self, last_day: date, day_count: int, zone: tzinfo | None) -> None:
        self.zone = zone
        self.days = [last_day - timedelta(offset) for offset in reversed(range(day_count))]
        self._midnights_s = [
            datetime.combine(day, time(), zone).timestamp()
            for day in (*self.days, last_day + timedelta(1))
        ]
        bounds = [math.ceil(midnight_s / SLOT_S - 0.5) for midnight_s in self._midnights_s]
        self.first_slot, self.end_slot = bounds[0], bounds[-1]
        cells: list[int] = []
        for index in range(day_count):
            slots = range(bounds[index], bounds[index + 1])
            if len(slots) == DAY_S // SLOT_S:
                cells += (index * 24 + offset * SLOT_S // 3600 for offset in range(len(slots)))
            else:  # The clock changes on this day.
                cells += (index * 24 + int(self._get_hour((s + 0.5) * SLOT_S)) for s in slots)
        self._cells = np.array(cells, int)

    @property
    def day_texts(self) -> list[str]:
        return [day.isoformat() for day in self.days]

    def sum_slots(self, slots: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The sums of `values` by day and hour. `slots` must be within the range."""
        cells = self._cells[slots.astype(int) - self.first_slot]
        return np.bincount(cells, values, len(self.days) * 24).reshape(-1, 24)

    def compute_sun_times(self, deployments: Sequence[Deployment]) -> SunTimes:
        day_count = len(self.days)
        indices = np.linspace(0, day_count - 1, min(day_count, _MAX_SUN_SAMPLE_COUNT)).round()
        samples_s = np.full((len(indices), 2), np.nan)  # after the UTC midnight of each date
        utc_midnights_s = np.array(self.days, "datetime64[s]").astype(float)
        for sample_index, index in enumerate(indices.astype(int)):
            if position := find_deployment(deployments, self._midnights_s[index + 1]).position:
                sunrise_s, sunset_s = _compute_sun_times_s(self.days[index], *position)
                if 0 < sunset_s - sunrise_s < DAY_S:  # not in polar night or day
                    samples_s[sample_index] = (
                        np.array([sunrise_s, sunset_s]) - utc_midnights_s[index]
                    )
        sunrise, sunset = (
            [
                None if math.isnan(time_s) else round(self._get_hour(time_s), 2)
                for time_s in utc_midnights_s + np.interp(np.arange(day_count), indices, column)
            ]
            for column in samples_s.T
        )
        return SunTimes(sunrise=sunrise, sunset=sunset)

    def _get_hour(self, time_s: float) -> float:
        local_time = datetime.fromtimestamp(time_s, self.zone)
        return local_time.hour + local_time.minute / 60
