"""CSV tables: detections with alerts, reviewed clips, and fitted thresholds."""

from collections.abc import Iterator
from functools import lru_cache

from edgesound_gateway.exports.cells import (
    CACHE_SIZE,
    TimeFormatter,
    format_csv_cell,
    format_csv_line,
    join_csv_cells,
)
from edgesound_gateway.exports.filters import ExportQuery, get_site_name
from edgesound_gateway.exports.records import stream_scored_events
from edgesound_gateway.exports.thresholds import DEFAULT_PRECISION, fit_species_precisions

_EVENT_COLUMNS = (
    "id", "station", "deployment", "latitude", "longitude", "start", "end", "clock", "kind",
    "label", "common_name", "score", "threshold", "model", "range", "leq_db", "lmax_db",
    "level_unit", "review", "note", "replay", "clip", "local_start", "noise", "site_name",
    "confidence", "mode",
)  # fmt: skip
# What each verdict says about the model's label. `unsure` says nothing.
_MODEL_VERDICTS: dict[str | None, str] = {
    "confirmed": "confirmed",
    "rejected": "rejected",
    "corrected": "rejected",
}


@lru_cache(CACHE_SIZE)
def _format_detection_cells(*values: object) -> tuple[str, str]:
    """The cells before and after the score."""
    clock, label, common_name, threshold, model, range_result, *review = values
    return (
        join_csv_cells(clock, "detection", label, common_name),
        join_csv_cells(threshold, model, range_result, None, None, None, *review),
    )


def generate_event_table(query: ExportQuery) -> Iterator[str]:
    yield format_csv_line(_EVENT_COLUMNS)
    previous_deployment = None
    for station, records in stream_scored_events(query):
        for body, start_s, duration_s, clock, event_id, verdict, note, deployment in records:
            if deployment is not previous_deployment:
                position = query.blur_position(deployment.position)
                site_cells = join_csv_cells(station, deployment.id, *position)
                site_name = format_csv_cell(get_site_name(deployment))
                format_times = TimeFormatter(query.get_zone(deployment)).format_times
                previous_deployment = deployment
            if body.kind == "detection":
                label_cells, detail_cells = _format_detection_cells(
                    clock, body.label, body.common_name, body.threshold, body.model, body.range,
                    verdict, note, body.replay,
                )  # fmt: skip
                noise = format_csv_cell(";".join(body.noise)) if body.noise else ""
                confidence = ""
            else:
                levels, noise, confidence = body.levels, "", body.confidence
                level_values = (
                    (levels.leq_db, levels.lmax_db, levels.unit) if levels else [None] * 3
                )
                label_cells = join_csv_cells(clock, "alert", body.label, None)
                detail_cells = join_csv_cells(
                    body.threshold, body.model, None, *level_values, verdict, note, body.replay
                )
            time_cells, local_start = format_times(start_s, duration_s)
            clip = format_csv_cell(body.clip) if body.clip else ""
            mode = format_csv_cell(body.mode) if body.mode else ""
            yield (
                f"{format_csv_cell(event_id)},{site_cells},{time_cells},{label_cells},{body.score},"
                f"{detail_cells},{clip},{local_start},{noise},{site_name},{confidence},{mode}\n"
            )


def generate_reviewed_table(query: ExportQuery) -> Iterator[str]:
    """For `train` and `tune`, which need rejected detections and alerts: pass `include_all`."""
    yield format_csv_line(("file", "label", "review", "score", "site"))
    for station, records in stream_scored_events(query, apply_corrections=False):
        for body, _, _, _, _, verdict, _, deployment in records:
            review = _MODEL_VERDICTS.get(verdict)
            if review and body.clip and (path := query.find_clip_path(station, body.clip)):
                cells = str(path.absolute()), body.label, review, body.score, deployment.id
                yield format_csv_line(cells)


def generate_threshold_table(query: ExportQuery) -> Iterator[str]:
    yield format_csv_line(("species", "reviewed", "confirmed", "precision", "threshold"))
    precision = query.options.precision or DEFAULT_PRECISION
    with query.database.begin_read() as repositories:
        fits = fit_species_precisions(repositories, query.labels, precision)
    for fit in fits:
        counts = fit.review_count, fit.confirmed_count
        yield format_csv_line((fit.label, *counts, precision, fit.threshold))
