"""Serves a gateway's resend requests by queueing the requested events again."""

import queue
import time
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from edgesound.mqtt.rate_limiter import TokenBucket
from edgesound.mqtt.status_publisher import StatusPublisher
from edgesound.protocol.resend import ResendRequest
from edgesound.protocol.topics import MAX_MESSAGE_BYTES
from edgesound.store.event_log import EventLog
from edgesound.store.failover_log import FailoverEventLog

_MAX_QUEUED_REQUESTS = 8


class ResendHandler:
    def __init__(self, event_log: FailoverEventLog, status_publisher: StatusPublisher) -> None:
        self._event_log = event_log
        self._status_publisher = status_publisher
        self._requests: queue.Queue[ResendRequest] = queue.Queue(_MAX_QUEUED_REQUESTS)
        self._rate_limiter = TokenBucket(time.monotonic())

    def enqueue_request(self, payload: bytes) -> bool:
        """Thread-safe. Returns False if the request is dropped; a gateway repeats it."""
        if len(payload) <= MAX_MESSAGE_BYTES:
            with suppress(ValidationError, queue.Full):
                self._requests.put_nowait(ResendRequest.model_validate_json(payload))
                return True
        return False

    def serve_requests(self) -> None:
        while not self._requests.empty():
            request = self._requests.get()
            limit = self._rate_limiter.get_available_tokens(time.monotonic())
            added_count = self._event_log.run_with_log(partial(_requeue_ranges, request, limit))
            self._rate_limiter.consume_tokens(added_count)
            if added_count:
                self._status_publisher.start_catch_up()
            elif self._event_log.run_with_log(partial(self._skip_gap, request)):
                self._status_publisher.mark_stale()

    def _skip_gap(self, request: ResendRequest, log: EventLog) -> bool:
        if not (request.ranges and self._event_log.is_complete):
            return False
        return log.skip_gap(request.log, min(request.ranges)[0])


def _requeue_ranges(request: ResendRequest, limit: int, log: EventLog) -> int:
    added_count = 0
    for first_seq, last_seq in request.ranges:
        last_seq = min(last_seq, first_seq + limit - added_count - 1)
        added_count += log.outbox.requeue_range(request.log, first_seq, last_seq)
    return added_count
