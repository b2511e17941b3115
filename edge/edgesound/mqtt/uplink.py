"""The thread that owns a recorder's MQTT connection and drives everything sent on it."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from edgesound.config.mqtt import MqttSettings
from edgesound.mqtt.connection import MqttConnection
from edgesound.mqtt.data_budget import DataBudget
from edgesound.mqtt.home_assistant import HomeAssistantPublisher
from edgesound.mqtt.outbox_sender import OutboxSender
from edgesound.mqtt.publisher import Publisher
from edgesound.mqtt.resend_handler import ResendHandler
from edgesound.mqtt.status_publisher import (
    EXTENTS_INTERVAL_S,
    StatusPublisher,
    encode_online_state,
)
from edgesound.protocol.status import StationStatus
from edgesound.protocol.topics import build_topic
from edgesound.store.failover_log import FailoverEventLog

logger = logging.getLogger(__name__)

ACK_TIMEOUT_S = 120.0
MAX_RETRY_S = 30
_POLL_INTERVAL_S = 5.0


class Uplink(AbstractContextManager["Uplink"]):
    """paho's callbacks hold paho's locks, so they only set flags and wake this class's thread."""

    def __init__(
        self,
        settings: MqttSettings,
        station: str,
        event_log: FailoverEventLog,
        get_status: Callable[[], StationStatus],
        budget: DataBudget,
        on_signed_request: Callable[[str, bytes], None] | None = None,
    ) -> None:
        self._settings = settings
        self._station = station
        self._get_status = get_status
        self._budget = budget
        self._on_signed_request = on_signed_request
        self.home_assistant: HomeAssistantPublisher | None = None
        self._outbox_sender = OutboxSender(event_log, budget)
        self._status_publisher = StatusPublisher(station, event_log, get_status, budget)
        self._resend_handler = ResendHandler(event_log, self._status_publisher)
        self._wake_event, self._idle_event = threading.Event(), threading.Event()
        self._is_stop_requested = False
        self._create_connection()
        self._thread = threading.Thread(target=self._run_loop, name="uplink", daemon=True)

    def __enter__(self) -> "Uplink":
        self._connection.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stop_requested = True
        self._wake_event.set()
        self._thread.join()
        self._record_acknowledgements()
        if self.is_connected:
            self._status_publisher.publish_status(self._publisher)
            message = self._status_publisher.publish_online_state(self._publisher, is_online=False)
            with suppress(RuntimeError, ValueError):
                message.wait_for_publish(2)
        self._connection.stop()

    @property
    def is_connected(self) -> bool:
        return self._connection.client.is_connected()

    @property
    def error_message(self) -> str | None:
        return self._connection.error_message

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def set_home_assistant(self, home_assistant: HomeAssistantPublisher | None) -> None:
        """Replace the publisher and announce the station again, after a change of settings."""
        self.home_assistant, self._is_announcement_due = home_assistant, True
        self.wake_sender()

    def publish_message(self, topic: str, payload: str, retain: bool = False) -> None:
        """Publish at QoS 0. Safe from any thread."""
        self._publisher.publish_message(topic, payload, retain)

    def wake_sender(self) -> None:
        self._idle_event.clear()
        self._wake_event.set()

    def wait_until_idle(self, timeout_s: float, is_cancelled: Callable[[], bool]) -> None:
        """Block until idle, `is_cancelled()` is true, or no event is accepted for `timeout_s`."""
        self.wake_sender()
        self._publisher.record_progress()
        while not is_cancelled() and time.monotonic() - self._publisher.last_progress_s < timeout_s:
            if self._idle_event.wait(0.05):
                return

    def _create_connection(self) -> None:
        self._is_announcement_due = False
        self._connection = MqttConnection(
            self._settings, f"edgesound-{self._station}", self._on_connect, max_retry_s=MAX_RETRY_S
        )
        self._publisher = Publisher(self._connection, self._budget, self._wake_event.set)
        client = self._connection.client
        online_topic = build_topic(self._station, "online")
        client.will_set(online_topic, encode_online_state(False), qos=1, retain=True)
        client.on_message = self._on_message

    def _on_connect(self) -> None:
        self._is_announcement_due = True
        self._publisher.record_progress()
        self._wake_event.set()

    def _on_message(self, _client: Client, _userdata: Any, message: MQTTMessage) -> None:
        if not message.topic.endswith("/resend"):
            if self._on_signed_request:
                self._on_signed_request(message.topic, bytes(message.payload))
        elif not message.retain and self._resend_handler.enqueue_request(bytes(message.payload)):
            self.wake_sender()

    def _run_loop(self) -> None:
        while not self._is_stop_requested:
            is_reporting = self.is_connected and self._status_publisher.is_extent_report_due
            self._wake_event.wait(EXTENTS_INTERVAL_S if is_reporting else _POLL_INTERVAL_S)
            self._wake_event.clear()
            self._run_step()

    def _run_step(self) -> None:
        self._record_acknowledgements()
        if not (self.is_connected and self._connection.receive_maximum):
            return
        publisher = self._publisher
        if publisher.in_flight and time.monotonic() - publisher.last_progress_s > ACK_TIMEOUT_S:
            logger.warning("The broker has stopped acknowledging messages. Reconnecting.")
            self._connection.stop()
            self._create_connection()
            self._connection.start()
            return
        if self._is_announcement_due:
            self._announce_station()
        self._resend_handler.serve_requests()
        self._outbox_sender.send_pending(publisher, lambda: self._is_announcement_due)
        if home_assistant := self.home_assistant:
            is_paused = bool(self._budget.get_hold_reason())
            for message in home_assistant.build_update_messages(
                self._get_status, is_upload_paused=is_paused
            ):
                self.publish_message(*message)
        is_drained = not publisher.in_flight and not self._wake_event.is_set()
        self._status_publisher.publish_status_if_due(publisher, is_drained=is_drained)
        if is_drained:
            self._idle_event.set()

    def _announce_station(self) -> None:
        """Subscribe to requests, then publish discovery, `online` and `status`."""
        self._is_announcement_due = False
        self._outbox_sender.reset_retry_delay()
        kinds = ("resend", "settings", "clip") if self._on_signed_request else ("resend",)
        self._connection.client.subscribe(
            [(build_topic(self._station, f"down/{kind}"), 0) for kind in kinds]
        )
        if home_assistant := self.home_assistant:
            for message in home_assistant.build_initial_messages(self._get_status()):
                self.publish_message(*message)
        self._record_acknowledgements()  # frees the window from the last connection's messages
        self._status_publisher.publish_online_state(self._publisher, is_online=True)
        self._status_publisher.start_catch_up()
        self._status_publisher.publish_status(self._publisher)

    def _record_acknowledgements(self) -> None:
        if self._outbox_sender.record_acknowledgements(self._publisher):
            self._status_publisher.mark_stale()
