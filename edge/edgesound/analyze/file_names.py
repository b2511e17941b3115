"""The start times and positions that recorders write in file names."""

import re
from datetime import datetime, timedelta, timezone, tzinfo

from edgesound.schedule.timezones import parse_timezone

_HEXADECIMAL = re.compile(r"(5[7-9A-F][0-9A-F]{6})\.WAV")  # AudioMoths of 2016 to 2020
_TIME = r"(?P<time>\d\d[-_.:]?\d\d[-_.:]?\d\d)(?!\d)(?:\.(?P<fraction>\d{1,6})(?![\da-zA-Y]))?"
_LONG_DATE = r"(?P<date>\d{4}[-_]?\d\d[-_]?\d\d)"
# The first that matches applies. Frontier Labs writes S before the start, and E before the end.
_START_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"(?<![0-9A-Za-z])S?{_LONG_DATE}(?:_T|[_$T -]){_TIME}",
        rf"(?<![0-9A-Za-z])(?P<date>20\d{{6}}){_TIME}",
        # Elsewhere, six digits could be day first. These are SoundTrap's and Zoom's names.
        rf"^\d{{3,10}}\.(?P<date>\d{{6}}){_TIME}(?=\.\w+$)",
        rf"^(?P<date>\d{{6}})-{_TIME}(?=(?:_Tr\w+)?\.\w+$)",
    )
]
_OFFSET = re.compile(
    r"_?(?:Z|UTC|GMT)(?![A-Za-z0-9+-])|Z(?![A-Za-z])"
    r"|_?\(?(?:UTC|GMT)(?P<named>[+-]\d\d?(?::?\d\d)?)(?!\d)"
    r"|(?P<separator>_?)(?P<sign>[+-])(?P<hours>0\d|1[0-4])[:_]?(?P<minutes>00|30|45)(?!\d|\.\d+\.)"
)
_POSITION = re.compile(
    r"[\[_ ]([+-]?\d{1,2}\.\d{3,})(?:,? |,|_(?=[+-])|(?=[+-]))([+-]?\d{1,3}\.\d{3,})(?!\d)"
)
_TWELVE_HOUR_SUFFIX = re.compile(r"[ _-]?[AP]M(?![A-Z0-9])", re.IGNORECASE)
_ZONES_WEST = {"0230", "0330", "0930"}  # the only negative offsets that are not whole hours


def parse_start_time(name: str) -> datetime | None:
    """The result is naive unless `name` has an offset. Raises ValueError for an invalid date."""
    if match := _HEXADECIMAL.fullmatch(name):
        return datetime.fromtimestamp(int(match[1], 16), timezone.utc)
    if not (match := next(filter(None, (p.search(name) for p in _START_PATTERNS)), None)):
        return None
    suffix = name[match.end() :]
    digits = re.sub(r"\D", "", match["date"] + match["time"])
    has_short_year = len(digits) == 12
    digits = "20" * has_short_year + digits
    fields = [int(digits[index : index + 2]) for index in range(4, 14, 2)]
    month, day, hour, minute, second = fields
    if meridiem := _TWELVE_HOUR_SUFFIX.match(suffix):
        # A survey's name may end in AM or PM too, after a 24-hour time.
        is_afternoon = "P" in meridiem[0].upper()
        hour = hour % 12 + 12 * is_afternoon if 1 <= hour <= 12 else hour
    start = datetime(int(digits[:4]), month, day, hour, minute, second)
    if has_short_year and start > datetime.now() + timedelta(days=2):
        return None
    start += timedelta(seconds=float(f"0.{match['fraction'] or 0}"))
    return start.replace(tzinfo=_parse_offset(suffix, is_iso="T" in match[0]))


def _parse_offset(suffix: str, *, is_iso: bool) -> tzinfo | None:
    if not (match := _OFFSET.match(suffix)):
        return None
    if match["sign"] == "-":
        # In 20270520_060000-0700, the hyphen may as well introduce an end time or a counter.
        if not (is_iso or match["separator"]):
            return None
        if match["minutes"] != "00" and match["hours"] + match["minutes"] not in _ZONES_WEST:
            return None
    if match["sign"]:
        return parse_timezone(match["sign"] + match["hours"] + match["minutes"])
    return parse_timezone(match["named"] or "UTC")


def find_position_text(name: str) -> str:
    """Return the latitude and longitude in `[42.5000 -76.4500]` or `_+42.5000-076.4500`."""
    match = _POSITION.search(name)
    # Without brackets or a sign, the numbers may be a clip's offsets in seconds.
    is_marked = match and (match[0].startswith("[") or match[1][0] in "+-")
    return f"{match[1]} {match[2]}" if match and is_marked else ""
