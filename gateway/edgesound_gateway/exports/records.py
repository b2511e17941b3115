"""Stream the events of an export, by station, kind and start time.

Exports have millions of rows, so the loops here avoid building an object for each.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from edgesound.protocol.clip_names import sanitize_file_name
from edgesound.protocol.events import AlertEvent, DetectionEvent, EventBase
from edgesound.protocol.parsing import parse_event
from edgesound_gateway.exports.candidates import stream_candidate_detections
from edgesound_gateway.exports.filters import ExportQuery
from edgesound_gateway.exports.projections import build_projection, create_parser
from edgesound_gateway.store import (
    Deployment,
    build_interrupted_event,
    find_deployment,
)

EventT = TypeVar("EventT", bound=EventBase)
# The body, the corrected start, the duration (None while open), the clock state, the event's id,
# the verdict, the review's note and the deployment.
Record = tuple[EventT, float, float | None, str, str, str | None, str | None, Deployment]

_parse_detection = create_parser(
    build_projection(
        DetectionEvent, "kind", "seq", "clock", "duration_s", "replay", "clip", "clip_offset_s",
        "label", "score", "model", "threshold", "common_name", "range", "noise", "mode",
    )
)  # fmt: skip


def _correct_species(payload: str, label: str, common_name: str | None) -> Any:
    """The model, its threshold and its range check did not apply to `label`."""
    fields = {"label": label, "common_name": common_name, "model": None, "threshold": None}
    return parse_event(payload, "detection").model_copy(update=fields | {"range": ""})


def stream_detections(
    query: ExportQuery,
    station: str,
    parse_payload: Callable[[str], Any] = _parse_detection,
    *,
    apply_corrections: bool = True,
) -> Iterator[Record[DetectionEvent]]:
    """The stored detections by start time, and then those that thresholds add from candidates.

    Unless `apply_corrections` is false, a corrected detection has the reviewer's species.
    """
    deployments, has_criteria = query.list_deployments(station), query.has_criteria
    deployment, last_deployment = deployments[0], deployments[-1]
    with query.database.begin_read() as repositories:
        common_names = repositories.detections.get_common_names()
        rows = repositories.surveys.stream_export_rows(query.build_filter(station, "detection"))
        for log_key, payload, start_s, is_corrected, verdict, note, new_label in rows:
            body = parse_payload(payload)
            if new_label:
                if apply_corrections:
                    body = _correct_species(payload, new_label, common_names.get(new_label))
                if not query.has_label(body.label):
                    continue
            is_unexpected = body.range == "unexpected"
            if has_criteria or verdict or is_unexpected or body.replay:
                is_below_threshold = body.score < query.thresholds.get_threshold(body.label)
                if not query.is_selected(verdict, body.replay, is_unexpected, is_below_threshold):
                    continue
            if deployment is not last_deployment:
                deployment = find_deployment(deployments, start_s)
            if (duration_s := body.duration_s) is None:
                duration_s = parse_event(payload, "detection").length_s
            clock = "corrected" if is_corrected else body.clock
            event_id = f"{log_key}-{body.seq}"
            yield body, start_s, duration_s, clock, event_id, verdict, note, deployment
    for candidate in stream_candidate_detections(query, station):
        label, start_s = candidate.label, candidate.start_s
        body = DetectionEvent.model_construct(
            kind="detection",
            label=label,
            common_name=common_names.get(label),
            score=candidate.score,
            model=candidate.model,
            threshold=query.thresholds.get_threshold(label),
            range="",
        )
        event_id = f"candidate-{round(start_s * 1000)}-{sanitize_file_name(label)}"
        duration_s, deployment = candidate.end_s - start_s, find_deployment(deployments, start_s)
        yield body, start_s, duration_s, candidate.clock, event_id, None, None, deployment


def stream_alerts(
    query: ExportQuery, station: str, interrupted_durations: dict[int, float | None]
) -> Iterator[Record[AlertEvent]]:
    """Each alert once: by its closing event or, without one, by its latest opening event."""
    deployments = query.list_deployments(station)
    with query.database.begin_read() as repositories:
        for event in repositories.events.stream_events(query.build_filter(station, "alert")):
            if event.number not in interrupted_durations:
                continue
            verdict, note = event.verdict, event.note
            if not query.is_selected(verdict, event.body.replay, False, False):
                continue
            if (duration_s := interrupted_durations[event.number]) is not None:
                event = build_interrupted_event(event, duration_s)
            alert, start_s = event.body, event.start_s or 0
            assert isinstance(alert, AlertEvent)
            duration_s = None if alert.state == "open" else alert.length_s
            deployment = find_deployment(deployments, start_s)
            yield alert, start_s, duration_s, event.clock, alert.id, verdict, note, deployment


def stream_scored_events(
    query: ExportQuery,
    parse_detection: Callable[[str], Any] = _parse_detection,
    *,
    apply_corrections: bool = True,
) -> Iterator[tuple[str, Iterator[Record[DetectionEvent | AlertEvent]]]]:
    """Yield each station with its detections, and then with its alerts."""
    with query.database.begin_read() as repositories:
        interrupted_durations = repositories.episodes.get_interrupted_durations("alert")
    for station in query.stations:
        yield (
            station,
            stream_detections(query, station, parse_detection, apply_corrections=apply_corrections),
        )
        yield station, stream_alerts(query, station, interrupted_durations)
