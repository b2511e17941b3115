"""Parses spans of hours, such as `22:00 to 06:00` and `sunrise-1h to sunrise+3h`."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, PlainValidator, model_validator

from edgesound.common.yaml_settings import Section

DAY_S = 86_400
_MAX_SPANS = 24
_NOMINAL_S = {"sunrise": 6 * 3600, "sunset": 18 * 3600, "midnight": 0}
_SUN_VARIATION_S = 4 * 3600
_OFFSET = r"(?:(\d+(?:[.,]\d+)?)h(?:ours?|rs?)?(?:(\d+)(?:m|mins?)?)?|(\d+)m(?:in(?:ute)?s?)?)"
_POINT = rf"(sunrise|sunset)(?:([+-]){_OFFSET})?|(\d\d?)(?:[:.h]?([0-5]\d)|h)?(am|pm)?"
_SPAN = re.compile(rf"(?P<start>{_POINT})(?:to|-)(?P<end>{_POINT})")
_REPLACEMENTS = {"midnight": "0:00", "noon": "12:00", "\N{EN DASH}": "-", "\N{MINUS SIGN}": "-"}


@dataclass(frozen=True)
class Point:
    base: str  # sunrise, sunset or midnight
    offset_s: int

    @property
    def nominal_s(self) -> int:
        return _NOMINAL_S[self.base] + self.offset_s


@dataclass(frozen=True)
class Span:
    start: Point
    end: Point

    @property
    def needs_sun(self) -> bool:
        return (self.start.base, self.end.base) != ("midnight", "midnight")

    @property
    def is_overnight(self) -> bool:
        """Uses nominal sun times, so that `05:00 to sunrise` is empty if sunrise is earlier."""
        mixes_sun_and_clock = (self.start.base == "midnight") != (self.end.base == "midnight")
        return self.end.nominal_s <= self.start.nominal_s - mixes_sun_and_clock * _SUN_VARIATION_S


def _parse_point(text: str) -> Point:
    match = re.fullmatch(_POINT, text)
    assert match
    sun_event, sign, hours, minutes, only_minutes, hour, minute, meridiem = match.groups(default="")
    if sun_event:
        offset_s = (
            float(hours.replace(",", ".") or 0) * 3600 + int(minutes or only_minutes or 0) * 60
        )
        if offset_s > DAY_S / 2:
            raise ValueError(f"{text} is more than 12 hours from {sun_event}.")
        return Point(sun_event, round(-offset_s if sign == "-" else offset_s))
    hour_of_day = int(hour) % 12 + 12 * (meridiem == "pm") if meridiem else int(hour)
    offset_s = hour_of_day * 3600 + int(minute or 0) * 60
    if offset_s > DAY_S or (meridiem and int(hour) > 12):
        raise ValueError(f"{text} is not a time of day from 00:00 to 24:00.")
    return Point("midnight", offset_s)


def _parse_span(raw_value: object) -> Span:
    text = "".join(str(raw_value)[:100].casefold().split())
    for word, replacement in _REPLACEMENTS.items():
        text = text.replace(word, replacement)
    if not (match := _SPAN.fullmatch(text)):
        raise ValueError(
            f"{str(raw_value)[:80]!r} should look like "
            "`22:00 to 06:00` or `sunrise-1h to sunrise+3h`."
        )
    span = Span(_parse_point(match["start"]), _parse_point(match["end"]))
    if span.start == span.end:
        raise ValueError(f"{raw_value!r} starts where it ends. Leave hours out to mean all day.")
    return span


def parse_hours(raw_value: Any) -> tuple[Span, ...]:
    """Parse one span or a list of spans. An empty tuple means the whole day."""
    parts = re.split(r";|,(?!\d+ *h)", raw_value) if isinstance(raw_value, str) else raw_value
    if not isinstance(parts, list | tuple) or len(parts) > _MAX_SPANS:
        raise ValueError(f"should be a span of hours, or a list of up to {_MAX_SPANS}.")
    return tuple(part if isinstance(part, Span) else _parse_span(part) for part in parts)


Hours = Annotated[tuple[Span, ...], PlainValidator(parse_hours)]


class Cycle(Section):
    """A duty cycle: on for `length_s` in every `every_s`, counted from midnight UTC."""

    length_s: Annotated[float, Field(ge=5, le=DAY_S)] = 60  #: Active seconds in each cycle.
    #: Cycle period in seconds, counted from midnight UTC.
    every_s: Annotated[float, Field(ge=5, le=DAY_S)] = 1800

    @model_validator(mode="after")
    def _validate_length(self) -> "Cycle":
        if self.length_s > self.every_s:
            raise ValueError(
                f"length_s is {self.length_s:g}, but every_s is only {self.every_s:g}."
            )
        return self

    def is_on(self, utc_s: float) -> bool:
        return utc_s % DAY_S % self.every_s < self.length_s
