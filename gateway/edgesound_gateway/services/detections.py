"""Search detections, and save verdicts without overwriting one that the reviewer has not seen."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timezone, tzinfo
from typing import get_args

from edgesound.common.errors import EdgesoundError
from edgesound.config.detection import MAX_HOP_S
from edgesound.protocol.events import DetectionEvent
from edgesound.protocol.timestamps import format_time
from edgesound_gateway.services.events import build_detections
from edgesound_gateway.services.responses import Detection, ResponseModel
from edgesound_gateway.store import (
    Database,
    DetectionFilter,
    DetectionSort,
    HistoryEntry,
    Repositories,
    ReviewChange,
    ReviewState,
    StoredEvent,
)

_WINDOW_S = MAX_HOP_S


class ReviewEntry(ResponseModel):
    verdict: str | None
    """Null if the verdict was removed, or if only a note was saved."""
    corrected_label: str | None
    note: str
    author: str | None
    time: str
    local_time: str


class DetectionDetails(Detection):
    local_start: str | None
    corrected_common_name: str | None
    window_s: tuple[float, float]
    """The start and end of the highest-scoring window, in seconds from the start of the clip."""
    superseded: bool
    """If true, a later analysis of its recording replaced it, and it takes no verdict."""
    revision: str
    """The `request_id` of the latest change to its review, or empty."""
    history: list[ReviewEntry]
    """The oldest first."""


class DetectionResults(ResponseModel):
    items: list[DetectionDetails]
    total: int
    verdict_counts: dict[ReviewState, int]
    previous_cursor: str | None
    next_cursor: str | None


class ReviewResults(ResponseModel):
    saved: list[DetectionDetails]
    conflicts: list[DetectionDetails]
    """Not changed, because they have another `revision` or are superseded."""


def search_detections(
    database: Database,
    where: DetectionFilter,
    sort: DetectionSort = "newest",
    limit: int = 50,
    cursor: str | None = None,
    zone: tzinfo | None = timezone.utc,
) -> DetectionResults:
    with database.begin_read() as repositories:
        counts = repositories.detections.count_detections(where)
        page = repositories.detections.list_detections(where, sort, limit, cursor)
        return DetectionResults(
            items=_build_details(repositories, page.items, zone),
            total=counts.total(),
            verdict_counts={state: counts[state] for state in get_args(ReviewState)},
            previous_cursor=page.previous_cursor,
            next_cursor=page.next_cursor,
        )


def get_detection(
    database: Database, station: str, event_id: str, zone: tzinfo | None
) -> DetectionDetails | None:
    with database.begin_read() as repositories:
        event = repositories.events.get_detection(station, event_id)
        return _build_details(repositories, [event], zone)[0] if event else None


def review_detections(
    database: Database,
    revisions: Mapping[tuple[str, str], str],
    change: ReviewChange,
    zone: tzinfo | None,
) -> ReviewResults:
    """`revisions` has the expected revision by station and event id.

    Repeating a `change.request_id` changes nothing, so a request that timed out can be retried.
    """
    with database.begin_write() as repositories:
        events = {}
        for (station, event_id), revision in revisions.items():
            if not (event := repositories.events.get_detection(station, event_id)):
                raise EdgesoundError(f"Station {station} has no detection {event_id}.")
            events[event.number] = event, revision
        histories = repositories.reviews.get_histories(events.keys())
        superseded_numbers = repositories.reviews.find_superseded_numbers(events.keys())
        accepted, conflict_numbers = [], set()
        for number, (event, revision) in events.items():
            if any(entry.request_id == change.request_id for entry in histories[number]):
                continue
            if number in superseded_numbers or revision != _get_revision(histories[number]):
                conflict_numbers.add(number)
            else:
                accepted.append(event)
        repositories.reviews.apply_change(accepted, change)
        details = _build_details(repositories, repositories.events.get_events(list(events)), zone)
    return ReviewResults(
        saved=[item for item in details if item.number not in conflict_numbers],
        conflicts=[item for item in details if item.number in conflict_numbers],
    )


def _get_revision(history: Sequence[HistoryEntry]) -> str:
    return history[-1].request_id if history else ""


def _format_local_time(time_s: float, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(time_s, timezone.utc).astimezone(zone).isoformat("T", "seconds")


def _build_details(
    repositories: Repositories, events: Sequence[StoredEvent], zone: tzinfo | None
) -> list[DetectionDetails]:
    numbers = [event.number for event in events]
    histories = repositories.reviews.get_histories(numbers)
    superseded_numbers = repositories.reviews.find_superseded_numbers(numbers)
    common_names = repositories.detections.get_common_names()
    details = []
    for event, detection in zip(events, build_detections(repositories, events), strict=True):
        body, history, start_s = event.body, histories[event.number], event.start_s
        assert isinstance(body, DetectionEvent)
        window_start_s = body.clip_offset_s + body.best_s
        entries = [
            ReviewEntry(
                verdict=entry.verdict,
                corrected_label=entry.corrected_label,
                note=entry.note or "",
                author=entry.author,
                time=format_time(entry.reviewed_s),
                local_time=_format_local_time(entry.reviewed_s, zone),
            )
            for entry in history
        ]
        details.append(
            DetectionDetails(
                **vars(detection),
                local_start=None if start_s is None else _format_local_time(start_s, zone),
                corrected_common_name=common_names.get(event.corrected_label or ""),
                window_s=(window_start_s, window_start_s + min(_WINDOW_S, body.length_s)),
                superseded=event.number in superseded_numbers,
                revision=_get_revision(history),
                history=entries,
            )
        )
    return details
