"""The gateway's MQTT client. A message is acknowledged only after it is committed."""

import logging
import queue
import re
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from paho.mqtt.client import MQTTMessage

from edgesound.config.mqtt import MqttSettings
from edgesound.mqtt.connection import MqttConnection
from edgesound.protocol.topics import STATION_PATTERN, build_topic
from edgesound_gateway.ingest.batch_writer import (
    BatchWriter,
    Outputs,
    RequestChannel,
    describe_error,
    is_transient_store_error,
)
from edgesound_gateway.ingest.gap_detector import GapDetector
from edgesound_gateway.store import Database, StoreError

log = logging.getLogger(__name__)

_BATCH_SIZE = 1_000
_QUEUE_TIMEOUT_S = 0.25
_STORE_RETRY_DELAY_S = 2.0
_KEYS_POLL_INTERVAL_S = 5.0


class Receiver(AbstractContextManager["Receiver"]):
    """One thread stores the received messages, and runs the periodic tasks between batches."""

    def __init__(
        self,
        settings: MqttSettings,
        database: Database,
        outputs: Outputs,
        downlink: RequestChannel,
        keys_directory: Path | None = None,
    ) -> None:
        self.subscribed = threading.Event()
        self.change_count = 0  # incremented whenever an alert or a fault changes
        self._database = database
        self._outputs = outputs
        self._downlink = downlink
        self._gap_detector = GapDetector(database)
        self._batch_writer = BatchWriter(database, outputs, downlink, self._gap_detector)
        self._keys_directory = keys_directory
        self._keys_due_s = 0.0
        self._provisioned_stations: set[str] | None = None
        self._store_error_message: str | None = None
        self._task_error_messages: dict[str, str] = {}
        self._message_queue: queue.Queue[MQTTMessage] = queue.Queue(2 * _BATCH_SIZE)
        self._stop_event = threading.Event()
        self._connection = MqttConnection(
            settings,
            f"edgesound-gateway-{database.gateway_id}",
            self._subscribe_to_stations,
            max_retry_s=1,  # A broker that lost the session drops events until the reconnection.
            keep_session=True,
            receive_maximum=_BATCH_SIZE,
        )
        self._client = self._connection.client
        self._client.manual_ack_set(True)
        self._client.on_message = lambda _client, _data, message: self._message_queue.put(message)
        self._client.on_subscribe = self._handle_subscribe_result
        self._thread = threading.Thread(target=self._run_loop, name="receiver", daemon=True)

    def __enter__(self) -> "Receiver":
        self._connection.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        self._connection.stop()

    @property
    def error_message(self) -> str | None:
        return self._store_error_message or self._connection.error_message

    @property
    def task_error_messages(self) -> list[str]:
        return list(self._task_error_messages.values())

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def _subscribe_to_stations(self) -> None:
        self._client.subscribe(build_topic("+", "+"), qos=1)

    def _handle_subscribe_result(
        self, _client: Any, _data: Any, _mid: int, reason_codes: list[Any], _properties: Any
    ) -> None:
        if reason_codes[0].is_failure:
            self._connection.report_failure("it refuses the subscription. Check this user's ACL")
        else:
            self.subscribed.set()

    def _run_loop(self) -> None:
        batch: list[MQTTMessage] = []
        while not self._stop_event.is_set():
            with suppress(queue.Empty):
                while len(batch) < _BATCH_SIZE:
                    batch.append(self._message_queue.get(not batch, _QUEUE_TIMEOUT_S))
            try:
                if self._batch_writer.write_batch(batch):
                    self.change_count += 1
                for message in batch:
                    self._client.ack(message.mid, message.qos)
                batch, self._store_error_message = [], None
                self._run_task("Repair", self._request_missing_events)
                self._run_task("Sending requests", self._send_requests)
                self._run_task("Reading keys_dir", self._sync_provisioned_stations)
                self._run_task("Monitoring stations", self._check_stations)
            except StoreError as error:
                error_message = f"The database fails: {error}. Events are waiting."
                if error_message != self._store_error_message:
                    log.error("%s", error_message)
                self._store_error_message = error_message
                self._stop_event.wait(_STORE_RETRY_DELAY_S)

    def _run_task(self, name: str, task: Callable[[], None]) -> None:
        """A failing task is reported, and stops neither the receiver nor the other tasks."""
        try:
            task()
            self._task_error_messages.pop(name, None)
        except Exception as error:
            if is_transient_store_error(error):
                raise
            error_message = f"{name} fails: {describe_error(error)[:200]}."
            if error_message != self._task_error_messages.get(name):
                log.error("%s", error_message)
            self._task_error_messages[name] = error_message

    def _request_missing_events(self) -> None:
        for station, request in self._gap_detector.build_due_requests(time.monotonic()):
            self._client.publish(build_topic(station, "down/resend"), request.model_dump_json())

    def _send_requests(self) -> None:
        for topic, payload in self._downlink.build_due_messages(time.monotonic()):
            self._client.publish(topic, payload)

    def _sync_provisioned_stations(self) -> None:
        if time.monotonic() < self._keys_due_s:
            return
        stations = set()
        if self._keys_directory:
            with suppress(FileNotFoundError):  # Nothing is provisioned yet.
                paths = self._keys_directory.iterdir()
                stations = {
                    p.stem for p in paths if re.fullmatch(rf"{STATION_PATTERN}\.key", p.name)
                }
        if stations != self._provisioned_stations:
            with self._database.begin_write() as repositories:
                repositories.stations.set_provisioned_stations(stations, time.time())
        self._provisioned_stations = stations
        self._keys_due_s = time.monotonic() + _KEYS_POLL_INTERVAL_S

    def _check_stations(self) -> None:
        is_connected = self.subscribed.is_set() and self._client.is_connected()
        default_message = None if is_connected else "Not connected yet."
        self._outputs.check_stations(self._connection.error_message or default_message)
