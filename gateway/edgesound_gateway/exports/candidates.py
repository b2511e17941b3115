"""Detections below the recording threshold, rebuilt from stored candidates."""

import logging
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from math import inf

from edgesound.config.detection import MAX_DETECTION_S, MAX_HOP_S
from edgesound.protocol.events import DetectionEvent
from edgesound_gateway.exports.filters import ExportQuery
from edgesound_gateway.exports.projections import build_projection, create_parser
from edgesound_gateway.store import EventFilter, Repositories

log = logging.getLogger(__name__)

_WINDOW_S = MAX_HOP_S
_TOLERANCE_S = 0.02  # The times of hits have two decimal places.
_parse_detection = create_parser(
    build_projection(
        DetectionEvent, "start", "end", "duration_s", "length_s", "replay", "threshold"
    )
)


@dataclass
class CandidateDetection:
    label: str
    model: str
    clock: str
    start_s: float
    end_s: float
    score: float


class _Intervals:
    """Time ranges, added in order of start."""

    def __init__(self) -> None:
        self._starts_s, self._max_ends_s = array("d", [-inf]), array("d", [-inf])

    def add_interval(self, start_s: float, end_s: float) -> None:
        self._starts_s.append(start_s)
        self._max_ends_s.append(max(end_s, self._max_ends_s[-1]))

    def has_overlap(self, start_s: float, end_s: float) -> bool:
        index = bisect_right(self._starts_s, end_s + _TOLERANCE_S) - 1
        return self._max_ends_s[index] >= start_s - _TOLERANCE_S


def _load_detections(
    repositories: Repositories, where: EventFilter
) -> tuple[dict[str, _Intervals], dict[str, float]]:
    """By label: the times of stored detections, and the highest recording threshold."""
    intervals: dict[str, _Intervals] = defaultdict(_Intervals)
    recording_thresholds: dict[str, float] = defaultdict(float)
    rows = repositories.surveys.stream_labelled_payloads(where)
    for label, start_s, payload, corrected_label in rows:
        if not (body := _parse_detection(payload)).replay:
            for name in filter(None, (label, corrected_label)):
                intervals[name].add_interval(start_s, start_s + body.length_s)
            recording_thresholds[label] = max(recording_thresholds[label], body.threshold or 0)
    return intervals, recording_thresholds


def stream_candidate_detections(query: ExportQuery, station: str) -> Iterator[CandidateDetection]:
    """Hits that reach an export threshold, merged as the recorder merges them.

    A hit that touches a stored detection of its species is the same call, and shares its verdict.
    """
    thresholds, where = query.thresholds, query.build_filter(station, "detection")
    labels: Collection[str] = query.labels
    if not thresholds.default:
        labels = [name for name in thresholds.by_label if not labels or name in labels]
    if query.options.confirmed_only or not (labels or thresholds.default):
        return
    from_s, to_s = where.from_s, where.to_s
    where = replace(
        where,
        labels=labels,
        from_s=from_s and from_s - MAX_DETECTION_S,
        to_s=to_s and to_s + MAX_DETECTION_S,
    )
    with query.database.begin_read() as repositories:
        intervals, recording_thresholds = _load_detections(repositories, where)
        if not repositories.candidates.list_labels(station):
            if any(thresholds.get_threshold(k) < v for k, v in recording_thresholds.items()):
                log.warning(
                    "%s has no candidates, so its recording threshold applies where that is "
                    "higher than the export's. Import its card to add them.",
                    station,
                )
            return
        for detection in _merge_hits(query, repositories, station, where, intervals):
            if (from_s or -inf) <= detection.start_s < (to_s or inf):
                yield detection


def _merge_hits(
    query: ExportQuery,
    repositories: Repositories,
    station: str,
    where: EventFilter,
    stored_intervals: dict[str, _Intervals],
) -> Iterator[CandidateDetection]:
    open_detections: dict[str, CandidateDetection] = {}
    records = repositories.candidates.stream_candidates(
        station, where.labels, where.from_s, where.to_s
    )
    for record in records:
        label, threshold = record.label, query.thresholds.get_threshold(record.label)
        for offset_s, score in record.hits:
            start_s = round(record.start_s + offset_s, 3)
            end_s = start_s + _WINDOW_S
            if score < threshold or stored_intervals[label].has_overlap(start_s, end_s):
                continue
            previous = open_detections.get(label)
            if (
                previous
                and previous.start_s <= start_s <= previous.end_s + _TOLERANCE_S
                and end_s - previous.start_s <= MAX_DETECTION_S + _TOLERANCE_S
            ):
                previous.end_s = max(previous.end_s, end_s)
                previous.score = max(previous.score, score)
                continue
            if previous:
                yield previous
            open_detections[label] = CandidateDetection(
                label, record.model, record.clock, start_s, end_s, score
            )
    yield from open_detections.values()
