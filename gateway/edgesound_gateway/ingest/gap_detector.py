"""A broker can acknowledge a message and then drop it. Find such gaps, and request a resend."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from edgesound.protocol.events import EventBase
from edgesound.protocol.parsing import Message
from edgesound.protocol.resend import MAX_EVENTS, MAX_RANGES, ResendRequest
from edgesound.protocol.status import OnlineState, StationStatus
from edgesound_gateway.store import Database, Ranges, StoredLog, clip_ranges

MIN_RETRY_DELAY_S = 10.0
MAX_RETRY_DELAY_S = 600.0
MAX_UNANSWERED_REQUESTS = 12  # Then the log is assumed to be on another disk, until it is listed.
_REQUESTS_BEFORE_BACKOFF = 3
_MAX_REQUESTS_PER_ROUND = 4  # A recorder queues 8.
_ROUND_INTERVAL_S = 1.0
_MAX_VERIFICATION_EVENTS = 200  # in one request
_MAX_LOG_ID_LENGTH = 64  # in a ResendRequest


@dataclass
class _LogProgress:
    first_seq: int = 0  # `complete_to_seq` is valid only while the log's first seq is no lower
    complete_to_seq: int = 0  # There is no gap up to this seq.
    requested_to_seq: int = 0  # the end of the last request
    retry_due_s: float = 0


@dataclass
class _StationState:
    is_online: bool = False
    status: StationStatus | None = None
    logs: dict[str, _LogProgress] = field(default_factory=lambda: defaultdict(_LogProgress))
    due_s: float = 0


class GapDetector:
    """Extents are read from the database, so every reported log is repaired after a restart."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._stations: dict[str, _StationState] = defaultdict(_StationState)

    def observe_message(self, message: Message) -> None:
        """Call once `message` is stored."""
        body, state = message.body, self._stations[message.station]
        if type(body) is OnlineState:
            state.is_online, state.due_s = body.online, 0
            for progress in state.logs.values():
                progress.retry_due_s = 0
        elif type(body) is StationStatus:
            state.status, state.due_s = body, 0
        elif (
            state.logs
            and isinstance(body, EventBase)
            and body.log in state.logs
            and state.logs[body.log].requested_to_seq == body.seq
        ):
            state.due_s = 0  # The last request is complete, so the next is due at once.

    def build_due_requests(self, now_s: float) -> Iterator[tuple[str, ResendRequest]]:
        """Yields pairs of station and request. `now_s` is monotonic."""
        for station, state in self._stations.items():
            if state.is_online and state.status and now_s >= state.due_s:
                state.due_s = now_s + MIN_RETRY_DELAY_S  # in case planning raises
                for request in self._plan_requests(station, state, state.status, now_s):
                    yield station, request

    def _plan_requests(
        self, station: str, state: _StationState, status: StationStatus, now_s: float
    ) -> list[ResendRequest]:
        with self._database.begin_read() as repositories:
            incomplete_logs = repositories.logs.list_incomplete_logs(station)
        requests: list[ResendRequest] = []
        due_s = math.inf  # until the next status, unless an event is missing
        for log in incomplete_logs:
            if log.request_count >= MAX_UNANSWERED_REQUESTS or len(log.log) > _MAX_LOG_ID_LENGTH:
                continue
            if len(requests) == _MAX_REQUESTS_PER_ROUND:
                due_s = now_s + _ROUND_INTERVAL_S
                break
            progress, last_seq = state.logs[log.log], _get_last_sent_seq(log, status)
            gaps = self._find_gaps(log, progress, last_seq)
            if not (ranges := gaps or self._find_unverified_ranges(log, last_seq)):
                continue
            # The events of the last request may be in flight, but later ones are not.
            if now_s >= progress.retry_due_s or (gaps and gaps[0][0] > progress.requested_to_seq):
                backoff = 2 ** max(0, log.request_count - _REQUESTS_BEFORE_BACKOFF)
                progress.requested_to_seq = ranges[-1][1]
                progress.retry_due_s = now_s + min(MAX_RETRY_DELAY_S, MIN_RETRY_DELAY_S * backoff)
                if gaps and status.may_reuse_ids and ranges[0][0] > max(1, log.first_seq):
                    # After an undetected restore, the event before the gap differs from ours.
                    ranges[0] = ranges[0][0] - 1, ranges[0][1]
                requests.append(ResendRequest(log=log.log, ranges=ranges))
            due_s = min(due_s, progress.retry_due_s)
        if requests:
            with self._database.begin_write() as repositories:
                repositories.logs.increment_request_counts(station, [r.log for r in requests])
        state.due_s = due_s
        return requests

    def _find_unverified_ranges(self, log: StoredLog, last_seq: int) -> Ranges:
        """The highest ones, because the first unchanged event verifies all below it."""
        if not (ranges := clip_ranges(log.unverified, log.first_seq, last_seq)):
            return []
        with self._database.begin_read() as repositories:
            station = repositories.stations.get_station(log.station)
        # Two recorders that share a log id would be verified against each other indefinitely.
        if station and station.has_duplicate_id(time.time()):
            return []
        max_seq = ranges[-1][1]
        return clip_ranges(ranges, max_seq - _MAX_VERIFICATION_EVENTS + 1, max_seq)[-MAX_RANGES:]

    def _find_gaps(self, log: StoredLog, progress: _LogProgress, last_seq: int) -> Ranges:
        if log.first_seq < progress.first_seq:
            progress.complete_to_seq = 0
        progress.first_seq = log.first_seq
        if log.stored_count == log.max_stored_seq:
            progress.complete_to_seq = log.max_stored_seq
        with self._database.begin_read() as repositories:
            gaps = repositories.events.find_missing_ranges(
                log.station,
                log.log,
                max(1, log.first_seq, progress.complete_to_seq + 1),
                last_seq,
                max_ranges=MAX_RANGES,
                max_events=MAX_EVENTS - 1,  # One more is for the event before the first gap.
            )
        progress.complete_to_seq = gaps[0][0] - 1 if gaps else last_seq
        return gaps


def _get_last_sent_seq(log: StoredLog, status: StationStatus) -> int:
    """The highest seq of `log` that is not in the recorder's backlog."""
    # A recorder without `instance` lists only its four newest logs, so older extents go stale.
    is_listed = any(extent.log == log.log for extent in status.extents)
    is_stale = log.sent_seq is None or (status.instance is None and not is_listed)
    if is_stale and not status.backlog:
        return max(log.max_reported_seq, log.max_stored_seq)
    return log.sent_seq or 0
