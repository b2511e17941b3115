"""Parsing of spans of hours."""

from datetime import timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesound.schedule.hours import parse_hours
from edgesound.schedule.resolver import ScheduleResolver
from support.stations import NOON

TROMSO = 69.6, 18.9


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("10pm - 6 AM", "22:00 to 06:00"),
        ("22h\N{EN DASH}6h00", "22:00 to 06:00"),
        ("2200-0600", "22:00 to 06:00"),
        ("22-6", "22:00 to 06:00"),
        ("Sunrise - 90 min - sunrise + 1,5 h", "sunrise-1h30 to sunrise+1.5h"),
        ("sunset-06:00", "sunset to 6:00"),
        ("5:00-9:00, noon to midnight", ["05:00 to 09:00", "12:00 to 00:00"]),
    ],
)
def test_parse_hours_accepts_common_notations(text, canonical):
    assert parse_hours(text) == parse_hours(canonical)


@pytest.mark.parametrize(
    "text", ["dawn", "25:00 to 03:00", "6:00 to 6:00", "sunrise+2 to sunset", "sunset+13h to 9", 5]
)
def test_parse_hours_rejects_invalid_spans(text):
    with pytest.raises(ValueError, match=r"should|is not|starts where|more than"):
        parse_hours(text)


@given(st.lists(st.sampled_from("sunrise sunset to - + 1 30 06 : h m pm ,".split()), max_size=9))  # noqa: SIM905
def test_parse_hours_raises_or_returns_resolvable_spans(words):
    try:
        hours = parse_hours("".join(words))
    except ValueError:
        return
    assert ScheduleResolver(TROMSO, timezone.utc).is_within(hours, NOON) in (True, False)
