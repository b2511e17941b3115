"""Parses latitudes and longitudes as people type them."""

import re
from pathlib import Path

from edgesound.common.errors import ConfigError
from edgesound.common.tabular import Row, read_text

_HEMISPHERES = {"latitude": ("N", "S"), "longitude": ("E", "W")}  # the positive one first
_NUMBER = r"\d+(?:[.,]\d*)?"
_ANGLE = re.compile(
    rf"(?P<prefix>[A-Z])?\s*(?P<sign>[+\-\N{{MINUS SIGN}}])?(?P<degrees>{_NUMBER})\s*[°º]?"
    rf"(?:(?<=[°º\s])\s*(?P<minutes>{_NUMBER})\s*['\N{{PRIME}}\N{{RIGHT SINGLE QUOTATION MARK}}]?"
    rf"(?:(?<=\D)\s*(?P<seconds>{_NUMBER})\s*(?:''|[\"\N{{DOUBLE PRIME}}”])?)?)?"
    r"\s*(?P<suffix>[A-Z])?"
)
_MAX_TEXT_LENGTH = 40
_REVERSED_HEADING = re.compile(
    r"\b(lat(itude)? ?\((°|deg\w{0,4} )? ?s(outh)?|(lon|long|lng|longitude) ?\((°|deg\w{0,4} )? ?"
    r"w(est)?)\)",
    re.IGNORECASE,
)


def reject_reversed_headings(path: Path) -> None:
    """`read_table` ignores a heading's unit, which would put `Longitude (°W)` in the east."""
    if match := _REVERSED_HEADING.search(read_text(path)):
        raise ConfigError(
            f"{path} has the heading {match[0]!r}. Remove its unit, and give each value its "
            "hemisphere or a sign, as in 76.45 W or -76.45."
        )


def parse_coordinate(row: Row, column: str) -> float | None:
    """Return degrees north or east, from `-76.45`, `76.45 W` or `76°27'00"W`."""
    text, (positive, negative) = row.get_text(column), _HEMISPHERES[column]
    match = _ANGLE.fullmatch(text.upper()) if len(text) <= _MAX_TEXT_LENGTH else None
    if not match or not (match["prefix"] or match["suffix"] or re.search("[°º]", text)):
        return row.get_number(column)
    hemisphere = (match["prefix"] or "") + (match["suffix"] or "")
    parts = [
        float(part.replace(",", "."))
        for part in match.group("degrees", "minutes", "seconds")
        if part
    ]
    if (
        hemisphere not in ("", positive, negative)
        or (hemisphere and match["sign"])
        or any(part >= 60 for part in parts[1:])
        or any(part % 1 for part in parts[:-1])
    ):
        raise row.create_error(
            f"{column} is {text!r}, but should have either a sign or one of {positive} and "
            f"{negative}, as in -43.6, 43.6 {negative} or 43°36'{negative}."
        )
    degrees = round(sum(part / 60**index for index, part in enumerate(parts)), 10)
    return -degrees if hemisphere == negative or match["sign"] not in (None, "+") else degrees
