"""Detections as Darwin Core occurrences."""

import math
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote

from edgesound.protocol.events import encode_json
from edgesound_gateway.exports.cells import (
    format_csv_cell,
    format_csv_line,
    format_time_cell,
    join_csv_cells,
)
from edgesound_gateway.exports.filters import ExportQuery
from edgesound_gateway.exports.records import stream_detections
from edgesound_gateway.store import Deployment

_DETECTION_RADIUS_M = 100
_COLUMNS = (
    "occurrenceID", "basisOfRecord", "type", "occurrenceStatus", "eventDate", "scientificName",
    "vernacularName", "locationID", "decimalLatitude", "decimalLongitude", "geodeticDatum",
    "coordinateUncertaintyInMeters", "dataGeneralizations", "identifiedBy",
    "identificationVerificationStatus", "identificationRemarks", "eventRemarks",
    "samplingProtocol", "associatedMedia", "dynamicProperties",
)  # fmt: skip
_CLOCK_REMARKS = {"unsynced": "The recorder's clock was not set"}


def _format_location_cells(query: ExportQuery, deployment: Deployment) -> str:
    blur_km = query.options.blur_km
    uncertainty_m = _DETECTION_RADIUS_M + math.ceil(blur_km * 1000 / math.sqrt(2))
    generalization = f"Position moved to the middle of a {blur_km:g} km cell" if blur_km else None
    precision = ("EPSG:4326", uncertainty_m, generalization) if deployment.position else [None] * 3
    return join_csv_cells(deployment.id, *query.blur_position(deployment.position), *precision)


@lru_cache(16_384)  # Scores have four decimal places.
def _format_properties_cell(score: float, threshold: float | None, range_result: str) -> str:
    properties = {"score": score, "threshold": threshold, "range": range_result}
    return format_csv_cell(encode_json(properties))


def _format_media_cell(query: ExportQuery, station: str, clip_name: str) -> str:
    """Empty if the clip is not stored, or if the only link would be to a file with exact tags."""
    path, options = query.find_clip_path(station, clip_name), query.options
    if path and options.media_url:
        return format_csv_cell(f"{options.media_url.rstrip('/')}/{quote(f'{station}/{clip_name}')}")
    return format_csv_cell(path.absolute().as_uri()) if path and not options.blur_km else ""


def generate_occurrences(query: ExportQuery) -> Iterator[str]:
    yield format_csv_line(_COLUMNS)
    previous_deployment, location_cells = None, ""
    for station in query.stations:
        records = stream_detections(query, station)
        for body, start_s, duration_s, clock, event_id, verdict, note, deployment in records:
            if deployment is not previous_deployment:
                location_cells = _format_location_cells(query, deployment)
                previous_deployment = deployment
            identification_cells = join_csv_cells(
                body.model,
                verdict or "unverified",
                note,
                _CLOCK_REMARKS.get(clock),
                "passive acoustic monitoring",
            )
            media_cell = _format_media_cell(query, station, body.clip) if body.clip else ""
            yield (
                f"{format_csv_cell(f'urn:edgesound:{station}:{event_id}')},"
                "MachineObservation,Sound,detected,"
                f"{format_time_cell(start_s)}/{format_time_cell(start_s + (duration_s or 0))},"
                f"{join_csv_cells(body.label, body.common_name)},{location_cells},"
                f"{identification_cells},{media_cell},"
                f"{_format_properties_cell(body.score, body.threshold, body.range)}\n"
            )
