"""Publishes on one connection, and tracks the QoS 1 messages that are in flight."""

import queue
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.reasoncodes import ReasonCode

from edgesound.mqtt.connection import MqttConnection
from edgesound.mqtt.data_budget import DataBudget

MAX_IN_FLIGHT = 20  # about 10 kB, which bounds the delay of an alert


class EventKey(NamedTuple):
    """An outbox key is valid only while the open log has `log_id`."""

    log_id: str
    key: int


class Publisher:
    """paho's callbacks hold paho's locks, so they only enqueue results and call `on_result`."""

    def __init__(
        self, connection: MqttConnection, budget: DataBudget, on_result: Callable[[], None]
    ) -> None:
        self._connection = connection
        self._budget = budget
        self._on_result = on_result
        self.in_flight: dict[int, EventKey | None] = {}  # by message id; None if not an event
        self.last_progress_s = time.monotonic()
        # Message id, and whether the broker accepted it: None if a reconnection dropped it.
        self._results: queue.SimpleQueue[tuple[int, bool | None]] = queue.SimpleQueue()
        connection.client.on_publish = self._on_publish
        connection.client.on_pre_connect = self._on_pre_connect

    @property
    def window_size(self) -> int:
        return min(MAX_IN_FLIGHT, self._connection.receive_maximum)

    @property
    def is_window_full(self) -> bool:
        return len(self.in_flight) >= self.window_size

    def record_progress(self) -> None:
        self.last_progress_s = time.monotonic()

    def publish_message(
        self,
        topic: str,
        payload: str,
        retain: bool = False,
        qos: int = 0,
        event_key: EventKey | None = None,
    ) -> MQTTMessageInfo:
        self._budget.record_bytes(len(topic) + len(payload))
        # At QoS 1 paho queues the message even if it reports that there is no connection.
        message_info = self._connection.client.publish(topic, payload, qos, retain)
        if qos:
            self.in_flight[message_info.mid] = event_key
        return message_info

    def collect_acknowledgements(self) -> list[tuple[EventKey, bool]]:
        """The events acknowledged since the last call, each with whether it was accepted."""
        acknowledgements = []
        while not self._results.empty():
            message_id, is_accepted = self._results.get()
            if (event_key := self.in_flight.pop(message_id, None)) and is_accepted is not None:
                acknowledgements.append((event_key, is_accepted))
        if acknowledgements:
            self.record_progress()
        return acknowledgements

    def _on_publish(
        self, _client: Client, _userdata: Any, message_id: int, reason: ReasonCode, _properties: Any
    ) -> None:
        self._results.put((message_id, not reason.is_failure))
        self._on_result()

    def _on_pre_connect(self, client: Client, _userdata: Any) -> None:
        # paho would resend them all at once, regardless of the broker's new Receive Maximum.
        for message in client.drop_out_messages():
            self._results.put((message.mid, None))
