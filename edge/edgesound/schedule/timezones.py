"""Time zones by name or by offset."""

import re
from datetime import timedelta, timezone, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import PlainValidator

from edgesound.common.errors import ConfigError, format_suggestion

_OFFSET = re.compile(r"(?:UTC|GMT)?(?:([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?)?", re.IGNORECASE)


def parse_timezone(text: str) -> tzinfo:
    if match := _OFFSET.fullmatch(text.strip()):
        sign, hours, minutes = match.groups(default="0")
        offset = timedelta(hours=int(hours), minutes=int(minutes))
        return timezone(-offset if sign == "-" else offset)
    names = {name.casefold(): name for name in available_timezones()}
    if text.casefold() not in names:
        raise ConfigError(
            f"Unknown time zone {text!r}.{format_suggestion(text, names.values())} "
            "Give a name such as Europe/Paris, or an offset such as +02:00."
        )
    return ZoneInfo(names[text.casefold()])


def _validate_timezone(raw_value: object) -> tzinfo:
    try:
        return raw_value if isinstance(raw_value, tzinfo) else parse_timezone(str(raw_value))
    except ConfigError as error:
        raise ValueError(str(error)) from None


Timezone = Annotated[tzinfo, PlainValidator(_validate_timezone)]
