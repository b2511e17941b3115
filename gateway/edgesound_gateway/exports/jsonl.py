"""Every event's payload, unchanged unless times are corrected or positions blurred."""

import json
import re
from collections.abc import Iterator

from edgesound.protocol.events import SummaryEvent, encode_json
from edgesound.protocol.parsing import parse_event
from edgesound.protocol.timestamps import format_time
from edgesound_gateway.exports.filters import ExportQuery

# Frontier Labs recorders write their position in file names.
_COORDINATES = re.compile(r"\d\.\d{3,}\D{1,3}\d{1,3}\.\d{3,}")


def generate_jsonl(query: ExportQuery) -> Iterator[str]:
    options = query.options
    for station in query.stations:
        with query.database.begin_read() as repositories:
            rows = repositories.events.stream_payloads(query.build_filter(station))
            for payload, kind, is_corrected, start_s in rows:
                # Applied to the payload's own JSON, which keeps the fields of later releases.
                changes: dict[str, object] = {}
                if is_corrected and options.correct_times and start_s is not None:
                    body = parse_event(payload, kind)
                    changes = {"start": format_time(start_s), "clock": "corrected"}
                    changes |= {"end": format_time(start_s + body.length_s)} if body.end else {}
                if options.blur_km and '"position":' in payload:
                    body = parse_event(payload, kind)
                    position = body.position if isinstance(body, SummaryEvent) else None
                    changes["position"] = position and query.blur_position(position)
                if options.blur_km and '"file":' in payload:
                    file_name = parse_event(payload, kind).file or ""
                    changes |= {"file": None} if _COORDINATES.search(file_name) else {}
                yield f"{encode_json(json.loads(payload) | changes) if changes else payload}\n"
