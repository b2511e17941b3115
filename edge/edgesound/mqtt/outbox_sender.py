"""Sends the outbox, and removes an event from it only when the broker has accepted it."""

import time
from collections.abc import Callable

from edgesound.mqtt.data_budget import DataBudget
from edgesound.mqtt.publisher import EventKey, Publisher
from edgesound.protocol.topics import build_topic
from edgesound.store.event_log import EventLog
from edgesound.store.failover_log import FailoverEventLog
from edgesound.store.outbox import Outbox, OutboxItem, SendPriority
from edgesound.store.records import StoredRecord

REFUSED_RETRY_S = 60.0
_USAGE_METADATA_KEY = "spent"


class OutboxSender:
    def __init__(self, event_log: FailoverEventLog, budget: DataBudget) -> None:
        self._event_log = event_log
        self._budget = budget
        self._last_refused_key = 0
        self._retry_at_s = 0.0
        if usage := event_log.run_with_log(lambda log: log.get_metadata(_USAGE_METADATA_KEY)):
            budget.usage = tuple(usage)

    def reset_retry_delay(self) -> None:
        self._retry_at_s = 0.0

    def record_acknowledgements(self, publisher: Publisher) -> bool:
        """Returns whether there were any."""
        if not (acknowledgements := publisher.collect_acknowledgements()):
            return False
        if not all(is_accepted for _, is_accepted in acknowledgements):
            self._retry_at_s = time.monotonic() + REFUSED_RETRY_S

        def update_outbox(log: EventLog) -> None:
            accepted_keys: list[int] = []
            refused_keys: list[int] = []
            for (log_id, key), is_accepted in acknowledgements:
                if log_id == log.id:
                    (accepted_keys if is_accepted else refused_keys).append(key)
            log.outbox.record_acknowledgements(accepted_keys, refused_keys)
            if self._budget.is_capped:
                log.set_metadata(_USAGE_METADATA_KEY, self._budget.usage)

        self._event_log.run_with_log(update_outbox)
        return True

    def send_pending(self, publisher: Publisher, has_reconnected: Callable[[], bool]) -> None:
        """Publish events until the window is full."""
        if publisher.is_window_full:
            return
        log_id, batch = self._event_log.run_with_log(
            lambda log: (log.id, self._select_batch(log.outbox, publisher))
        )
        in_flight = set(publisher.in_flight.values())
        if not in_flight:
            publisher.record_progress()
        was_exhausted = self._budget.is_exhausted
        for item in batch:
            if (event_key := EventKey(log_id, item.key)) in in_flight:
                continue
            if publisher.is_window_full or has_reconnected():
                return
            record = StoredRecord.from_payload(item.payload)
            topic = build_topic(record.station, record.kind)
            publisher.publish_message(topic, item.payload, qos=1, event_key=event_key)
            if self._budget.is_exhausted and not was_exhausted:
                return  # The next batch has only events that are exempt from the cap.

    def _select_batch(self, outbox: Outbox, publisher: Publisher) -> list[OutboxItem]:
        limit = publisher.window_size
        if self._budget.get_hold_reason():
            return outbox.list_pending(limit, up_to=SendPriority.URGENT)
        batch = outbox.list_pending(limit)
        if batch or any(publisher.in_flight.values()) or time.monotonic() < self._retry_at_s:
            return batch
        # Refused events are retried round-robin, so that a permanent refusal costs little data.
        batch = outbox.list_refused(limit, after_key=self._last_refused_key)
        batch = batch or outbox.list_refused(limit, after_key=0)
        self._last_refused_key = batch[-1].key if batch else 0
        return batch
