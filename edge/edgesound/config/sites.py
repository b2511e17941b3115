"""Reads the table of sites, for `--sites` and `provision`. Each row is one deployment."""

import hashlib
import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from pathlib import Path
from typing import Any

from edgesound.common.errors import ConfigError
from edgesound.common.tabular import Row, read_table
from edgesound.common.yaml_settings import validate_settings
from edgesound.config.coordinates import parse_coordinate, reject_reversed_headings
from edgesound.config.recorder import RecorderConfig, StationSettings
from edgesound.protocol.topics import STATION_PATTERN

DEFAULT_STATION_ID = "analyze"  # of recordings that have no sites table
MAX_SITES = 10_000
_NAME_HEADINGS = ("name", "station name", "site name")
_COLUMNS = {
    "id": ("station", "station id", "id", "site", "site id", *_NAME_HEADINGS),
    "name": ("display name", *_NAME_HEADINGS),
    "latitude": ("latitude", "lat", "decimal latitude"),
    "longitude": ("longitude", "lon", "long", "lng", "decimal longitude"),
    "timezone": ("timezone", "tz"),
    "device": ("device", "microphone"),
    "start": ("start", "start date", "deployment start", "deployed", "date deployed"),
    "start time": ("start time",),
    "end": ("end", "end date", "deployment end", "retrieved", "date retrieved"),
    "end time": ("end time",),
}
_TIME = re.compile(
    r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
    r"(?:[T ]+(\d\d?):(\d\d)(?::(\d\d)(?:\.0+)?)? ?(Z|[+-]\d\d:?\d\d)?)?"
)
_MAX_DERIVED_ID_LENGTH = 56
_DAY_S = 86_400


@dataclass(frozen=True, kw_only=True)
class Site:
    """One deployment of a station."""

    station: StationSettings
    name: str  # for display
    start_s: float | None = None
    end_s: float | None = None  # exclusive
    covariates: dict[str, str] = field(default_factory=dict)  # by heading
    device: str = ""

    def includes_time(self, time_s: float) -> bool:
        return (self.start_s or -math.inf) <= time_s < (self.end_s or math.inf)


def derive_station_id(name: str) -> str:
    """`Plot 4` gives `Plot-4`. A name with letters that ASCII lacks gets a hash suffix."""
    if re.fullmatch(STATION_PATTERN, name):
        return name
    decomposed = unicodedata.normalize("NFKD", name)
    letters = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    text = re.sub(r"\W+", "-", letters).strip("-")
    if text and text.isascii() and len(text) <= _MAX_DERIVED_ID_LENGTH:
        return text
    prefix = re.sub(r"\W+", "-", text, flags=re.ASCII)[:_MAX_DERIVED_ID_LENGTH].strip("-")
    digest = hashlib.sha256(decomposed.casefold().encode(errors="replace")).hexdigest()
    return f"{prefix or 'site'}-{digest[:6]}"


def read_site_table(path: Path, default_zone: tzinfo | None = None) -> list[Site]:
    """By station and start. `default_zone` is for the times of rows without a time zone."""
    rows = read_table(path, _COLUMNS, ["id", "latitude", "longitude"])
    if not 0 < len(rows) <= MAX_SITES:
        raise ConfigError(f"{path} has {len(rows)} sites, and should have 1 to {MAX_SITES:,}.")
    reject_reversed_headings(path)
    # Directories that differ only in case are the same on macOS and Windows.
    by_station: dict[str, list[tuple[Row, Site]]] = defaultdict(list)
    for row in rows:
        site = _parse_site(row, default_zone)
        by_station[site.station.id.casefold()].append((row, site))
    return [site for entries in by_station.values() for site in _order_deployments(entries)]


def read_sites(path: Path) -> dict[str, dict[str, Any]]:
    """Return the partial recorder settings of each station's last deployment, by station id."""
    return {
        site.station.id: _build_settings(
            site.station.id, site.station.position, format_zone(site.station.timezone), site.device
        )
        for site in read_site_table(path, timezone.utc)
    }


def format_zone(zone: tzinfo | None) -> str | None:
    """The inverse of `parse_timezone`."""
    return None if zone is None else str(zone)


def _build_settings(
    station_id: str, position: tuple[float | None, ...] | None, zone_name: str | None, device: str
) -> dict[str, Any]:
    latitude, longitude = position or (None, None)
    station = {"id": station_id, "timezone": zone_name, "latitude": latitude}
    station |= {"longitude": longitude}
    settings = {"station": {key: value for key, value in station.items() if value is not None}}
    return settings | ({"audio": {"device": device}} if device else {})


def _parse_site(row: Row, default_zone: tzinfo | None) -> Site:
    if not (id_text := row.get_text("id")):
        raise row.create_error("the station has no name.")
    if id_text.casefold() in ("total", "sum", "mean", "average"):
        raise row.create_error(f"{id_text} looks like a spreadsheet's last row. Remove it.")
    position = parse_coordinate(row, "latitude"), parse_coordinate(row, "longitude")
    if position == (None, None) and not re.fullmatch(STATION_PATTERN, id_text):
        raise row.create_error(f"{id_text[:40]!r} has no position. If it is a note, remove it.")
    device = row.get_text("device")
    settings = _build_settings(
        derive_station_id(id_text), position, row.get_text("timezone") or None, device
    )
    station = validate_settings(settings, RecorderConfig, row.path, {(): row.line}).station
    zone = station.timezone or default_zone
    start_s, end_s = _parse_time(row, "start", zone), _parse_time(row, "end", zone)
    if start_s is not None and end_s is not None and start_s >= end_s:
        raise row.create_error("start is not before end.")
    return Site(
        station=station,
        name=unicodedata.normalize("NFC", row.get_text("name") or id_text),
        start_s=start_s,
        end_s=end_s,
        covariates=dict(row.extra_cells),
        device=device,
    )


def _get_time_text(row: Row, column: str) -> str:
    return f"{row.get_text(column)} {row.get_text(f'{column} time')}".strip()


def _parse_time(row: Row, column: str, zone: tzinfo | None) -> float | None:
    """An `end` without a time of day includes that day."""
    if not (text := _get_time_text(row, column)):
        return None
    try:
        if not (match := _TIME.fullmatch(text.upper())):
            raise ValueError(text)
        *parts, offset = match.groups()
        year, month, day, hour, minute, second = (int(part or 0) for part in parts)
        if not (zone := datetime.strptime(offset, "%z").tzinfo if offset else zone):
            raise row.create_error(
                f"{column} has no time zone. Add a timezone column, or use --timezone."
            )
        time = datetime(year, month, day, hour, minute, second, tzinfo=zone)
        return (time + timedelta(column == "end" and match[4] is None)).timestamp()
    except (ValueError, OverflowError):
        raise row.create_error(
            f"{column} is {text[:40]!r}, but should have its year first, as in 2027-05-20 or "
            "2027-05-20 18:00."
        ) from None


def _order_deployments(entries: list[tuple[Row, Site]]) -> list[Site]:
    """Sort one station's rows. A row without an end lasts until the next one starts."""
    entries = sorted(entries, key=lambda entry: entry[1].start_s or -math.inf)
    sites = []
    for (row, site), (next_row, next_site) in pairwise(entries):
        name, start_s = next_row.get_text("id"), next_site.start_s
        names = {unicodedata.normalize("NFC", text) for text in (name, row.get_text("id"))}
        if len(names) > 1 or start_s is None or start_s == site.start_s:
            raise next_row.create_error(
                f"{name} is also on line {row.line}, as {row.get_text('id')}. Rename one, or "
                "give both rows the same name and each its own start."
            )
        # A card is changed on the day that ends one row and starts the next.
        is_same_day = ":" not in _get_time_text(row, "end") and (
            site.station.position == next_site.station.position
        )
        if site.end_s is not None and site.end_s - start_s > is_same_day * 1.05 * _DAY_S:
            raise next_row.create_error(
                f"{name} starts before its deployment on line {row.line} ends. Correct the "
                "dates, or add times of day."
            )
        sites.append(replace(site, end_s=min(site.end_s or math.inf, start_s)))
    return [*sites, entries[-1][1]]
