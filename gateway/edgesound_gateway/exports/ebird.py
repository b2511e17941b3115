"""Confirmed detections in eBird's record format, which has no header row."""

import re
from collections.abc import Iterator
from datetime import datetime

from edgesound.common.errors import ConfigError
from edgesound.common.tabular import escape_cell
from edgesound_gateway.exports.filters import ExportQuery, get_site_name
from edgesound_gateway.exports.records import stream_detections

MAX_FILE_BYTES = 1_000_000
_CHECKLIST_COMMENT = "Autonomous recording unit; analysed with edgesound"


def _format_line(*cells: object) -> str:
    """eBird accepts no quotation marks or line breaks, so cells cannot have commas either."""
    return ",".join(re.sub(r'[\s,"]+', " ", escape_cell(cell)).strip() for cell in cells) + "\n"


def _generate_rows(query: ExportQuery) -> Iterator[str]:
    for station in query.stations:
        checklist_key, checklist_time, labels = None, "", set[str]()
        for body, start_s, _, clock, _, _, _, deployment in stream_detections(query, station):
            if clock == "unsynced":
                continue
            start = datetime.fromtimestamp(start_s, query.get_zone(deployment))
            # eBird makes one checklist of the rows that share a location, date and start time.
            if (key := (deployment.id, start.date())) != checklist_key:
                checklist_key, checklist_time, labels = key, f"{start:%H:%M}", set()
            if body.label not in labels:
                labels.add(body.label)
                genus, _, species = body.label.partition(" ")
                yield _format_line(
                    body.common_name, genus, species, "X",
                    f"Recorded at {start:%H:%M}; confirmed by a reviewer",
                    get_site_name(deployment), *query.blur_position(deployment.position),
                    f"{start:%m/%d/%Y}", checklist_time, None, None, "incidental", 1, None, "N",
                    None, None, _CHECKLIST_COMMENT,
                )  # fmt: skip


def generate_ebird_records(query: ExportQuery) -> Iterator[str]:
    """One row for each species, site and local day. Pass `confirmed_only`."""
    lines, byte_count = [], 0
    for line in _generate_rows(query):
        lines.append(line)
        byte_count += len(line.encode())
        if byte_count > MAX_FILE_BYTES:
            raise ConfigError(
                f"eBird takes files of at most {MAX_FILE_BYTES:,} bytes. Export fewer stations, "
                "or set `from` and `to`."
            )
    yield from lines
