"""Resolves spans of hours at a position to UTC timestamps."""

from datetime import date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

import ephem

from edgesound.schedule.hours import DAY_S, Hours, Point, Span


def compute_sunrise_and_sunset(day: date, latitude: float, longitude: float) -> tuple[float, float]:
    """Return UTC timestamps: the two solar midnights in polar day, and noon in polar night."""
    observer, sun = ephem.Observer(), ephem.Sun()
    observer.lat, observer.lon = str(latitude), str(longitude)
    observer.pressure, observer.horizon = 0, "-0:34"  # the refraction that almanacs assume
    midnight = datetime.combine(day, time()) - timedelta(hours=longitude / 15)
    noon = observer.next_transit(sun, start=midnight)
    observer.date = noon
    sun.compute(observer)
    noon_altitude = float(sun.alt)

    def compute_event_s(direction: int) -> float:
        find_event = observer.next_setting if direction > 0 else observer.previous_rising
        try:
            days = abs(find_event(sun, noon) - noon)
        except ephem.CircumpolarError:
            days = 1
        offset_s = days * DAY_S
        if days >= 0.5:  # Add 60 s, so that consecutive polar days overlap.
            offset_s = DAY_S / 2 + 60 if noon_altitude > 0 else 0
        return noon.datetime().replace(tzinfo=timezone.utc).timestamp() + direction * offset_s

    return compute_event_s(-1), compute_event_s(1)


class ScheduleResolver:
    """If `zone` is None, clock times are in the system's time zone."""

    def __init__(self, position: tuple[float, float] | None, zone: tzinfo | None) -> None:
        self._position = position
        self.zone = zone
        self._get_spans_near = lru_cache(256)(self._resolve_spans_near)

    def is_within(self, hours: Hours, utc_s: float) -> bool:
        return not hours or any(
            start_s <= utc_s < end_s
            for start_s, end_s in self._get_spans_near(hours, int(utc_s // DAY_S))
        )

    def _resolve_spans_near(self, hours: Hours, utc_day: int) -> list[tuple[float, float]]:
        days = (date(1970, 1, 1) + timedelta(utc_day + shift) for shift in range(-2, 3))
        return [self.resolve_span(day, span) for day in days for span in hours]

    def resolve_span(self, day: date, span: Span) -> tuple[float, float]:
        """Return the UTC start and end of `span` on `day`. An end before the start means empty."""
        end_day = day + timedelta(span.is_overnight)
        return self._resolve_point(day, span.start), self._resolve_point(end_day, span.end)

    def _resolve_point(self, day: date, point: Point) -> float:
        midnight = datetime.combine(day, time(), self.zone)
        if point.base == "midnight":
            return (midnight + timedelta(seconds=point.offset_s)).timestamp()
        assert self._position, "RecorderConfig requires a position for sunrise and sunset"
        # Near the date line, the solar day can differ from the calendar day.
        longitude_offset_s = self._position[1] / 360 * DAY_S
        solar_day = date(1970, 1, 1) + timedelta(
            (midnight.timestamp() + longitude_offset_s) / DAY_S + 0.5
        )
        return (
            compute_sunrise_and_sunset(solar_day, *self._position)[point.base == "sunset"]
            + point.offset_s
        )
