"""Resolution of spans to UTC, including sunrise and sunset."""

from datetime import date, datetime, timedelta, timezone
from itertools import pairwise
from zoneinfo import ZoneInfo

import astral.sun
import pytest

from edgesound.schedule.hours import parse_hours
from edgesound.schedule.resolver import ScheduleResolver, compute_sunrise_and_sunset

TROMSO = 69.6, 18.9


def _count_active_hours(text, day, position=None, zone="UTC"):
    resolver, hours = ScheduleResolver(position, ZoneInfo(zone)), parse_hours(text)
    start_s, end_s = (
        datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone)) + timedelta(n) for n in (0, 1)
    )
    minutes = range(int(start_s.timestamp()), int(end_s.timestamp()), 60)
    return sum(resolver.is_within(hours, utc_s) for utc_s in minutes) / 60


@pytest.mark.parametrize(
    "position", [(43.6, 3.9), (42.5, -76.45), (-1, 0), (-41.3, 174.8), (21.3, -157.9), (60.2, 24.9)]
)
def test_compute_sunrise_and_sunset_matches_astral_within_two_minutes(position):
    solar_zone = timezone(timedelta(hours=position[1] / 15))
    for day in (date(2027, 1, 1) + timedelta(n) for n in range(0, 365, 5)):
        sun_functions = astral.sun.sunrise, astral.sun.sunset
        expected = [
            function(astral.Observer(*position), day, solar_zone).timestamp()
            for function in sun_functions
        ]
        assert compute_sunrise_and_sunset(day, *position) == pytest.approx(expected, abs=120, rel=0)


@pytest.mark.parametrize(
    ("hours", "summer", "winter"),
    [
        ("sunrise to sunset", 24, 0),
        ("sunset to sunrise", 0, 24),
        ("sunrise-1h to sunrise+3h", 4, 4),
    ],
)
def test_is_within_handles_polar_day_and_night(hours, summer, winter):
    active_hours = [
        _count_active_hours(hours, day, TROMSO, "Europe/Oslo")
        for day in ("2027-06-21", "2027-12-21")
    ]
    assert active_hours == pytest.approx([summer, winter], abs=0.02)


@pytest.mark.parametrize(
    ("position", "zone"), [(TROMSO, "UTC"), ((-41, 179), "UTC"), ((2, -157), "Pacific/Kiritimati")]
)
def test_resolve_span_gives_one_sunrise_per_day_all_year(position, zone):
    resolver, (dawn,) = (
        ScheduleResolver(position, ZoneInfo(zone)),
        parse_hours("sunrise to sunrise+2h"),
    )
    starts = [resolver.resolve_span(date(2027, 1, 1) + timedelta(n), dawn)[0] for n in range(366)]
    assert all(22 < (b - a) / 3600 < 26 for a, b in pairwise(starts))


def test_is_within_follows_daylight_saving_time():
    days = "2027-03-28", "2027-06-01", "2027-10-31"
    assert [_count_active_hours("22:00 to 06:00", day, zone="Europe/Paris") for day in days] == [
        7,
        8,
        9,
    ]


def test_is_within_is_false_if_sunrise_precedes_the_start():
    days = "2027-01-15", "2027-06-21"
    winter, summer = (_count_active_hours("05:00 to sunrise", day, (51.5, 0)) for day in days)
    assert (round(winter), summer) == (3, 0)
