"""Format the cells of large tables. Most repeat from row to row, so their text is cached."""

import csv
from collections.abc import Iterable
from datetime import datetime, timezone, tzinfo
from functools import lru_cache
from types import SimpleNamespace

from edgesound.common.tabular import escape_cell
from edgesound.protocol.timestamps import format_time

CACHE_SIZE = 4096
QUARTER_HOUR_S = 900  # Every zone's offset and summer-time change is at a multiple of this.
_MINUTES_AND_SECONDS = [f"{second // 60:02}:{second % 60:02}" for second in range(3600)]
_MILLISECONDS = [f".{millisecond:03}" for millisecond in range(1000)]


def format_csv_line(cells: Iterable[object]) -> str:
    writer = csv.writer(SimpleNamespace(write=str), lineterminator="\n")
    return writer.writerow(map(escape_cell, cells))


def format_csv_cell(text: str) -> str:
    """For text that is not empty and does not repeat, such as an id or a clip's name."""
    is_plain = text[0].isalnum() and text.isprintable() and "," not in text and '"' not in text
    return text if is_plain else format_csv_line([text])[:-1]


@lru_cache(CACHE_SIZE, typed=True)
def join_csv_cells(*cells: object) -> str:
    """Two or more adjacent cells of a line."""
    return format_csv_line(cells)[:-1]


@lru_cache(CACHE_SIZE)
def _format_hour(hour_index: int) -> str:
    return format_time(hour_index * 3600).removesuffix("00:00.000Z")


class TimeFormatter:
    """Formats the times of events in `zone`, fastest if they are in order."""

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._load_quarter_hour(0)

    def _load_quarter_hour(self, start_s: int) -> None:
        local_time = datetime.fromtimestamp(start_s, timezone.utc).astimezone(self._zone)
        text = local_time.isoformat(timespec="seconds")
        self._start_s, self._utc_hour = start_s, _format_hour(start_s // 3600)
        self._local_hour, self._offset = text[:14], text[19:]
        self._local_shift_s = local_time.minute * 60 + local_time.second - start_s

    def format_times(self, start_s: float, duration_s: float | None) -> tuple[str, str]:
        """The adjacent cells of the start and end in UTC, and the cell of the local start."""
        unix_ms = round(start_s * 1000)
        unix_s, fraction = unix_ms // 1000, _MILLISECONDS[unix_ms % 1000]
        if not 0 <= unix_s - self._start_s < QUARTER_HOUR_S:
            self._load_quarter_hour(unix_s - unix_s % QUARTER_HOUR_S)
        second, hour = unix_s % 3600, self._utc_hour
        if duration_s is None:
            end = ""
        elif duration_s % 1 or second + duration_s >= 3600:
            end = format_time_cell(start_s + duration_s)
        else:
            end = f"{hour}{_MINUTES_AND_SECONDS[second + int(duration_s)]}{fraction}Z"
        local_second = _MINUTES_AND_SECONDS[(unix_s + self._local_shift_s) % 3600]
        return (
            f"{hour}{_MINUTES_AND_SECONDS[second]}{fraction}Z,{end}",
            f"{self._local_hour}{local_second}{fraction}{self._offset}",
        )


def format_time_cell(unix_s: float) -> str:
    """Equal to `format_time`, and several times faster for times that are close together."""
    unix_ms = round(unix_s * 1000)
    return (
        f"{_format_hour(unix_ms // 3_600_000)}{_MINUTES_AND_SECONDS[unix_ms // 1000 % 3600]}"
        f"{_MILLISECONDS[unix_ms % 1000]}Z"
    )
