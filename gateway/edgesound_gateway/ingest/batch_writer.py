"""Parse and store a batch of MQTT messages, isolating those that cannot be stored."""

import logging
import time
from collections.abc import Iterable, Sequence
from typing import Protocol

from paho.mqtt.client import MQTTMessage

from edgesound.protocol.events import AlertEvent
from edgesound.protocol.parsing import Message, parse_message
from edgesound.protocol.topics import build_topic
from edgesound_gateway.ingest.gap_detector import GapDetector
from edgesound_gateway.store import Database, IngestResult, Rejection, Repositories, StoreError

log = logging.getLogger(__name__)

_MAX_LOGGED_REJECTIONS = 20


class Outputs(Protocol):
    def enqueue_change(self, repositories: Repositories, change: IngestResult, /) -> None: ...
    def wake_workers(self) -> None: ...
    def check_stations(self, broker_error_message: str | None, /) -> None: ...


class RequestChannel(Protocol):
    def build_due_messages(self, now_s: float, /) -> Iterable[tuple[str, str]]: ...
    def handle_reply(self, topic: str, payload: bytes, /) -> None: ...


def is_transient_store_error(error: Exception) -> bool:
    return isinstance(error, StoreError) and error.is_transient


def describe_error(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).partition("\n")[0]


def _request_alert_clips(repositories: Repositories, result: IngestResult) -> None:
    """For the stations that have `remote.alert_clips`."""
    alerts = {e.number: e.body for e in result.events if type(e.body) is AlertEvent}
    for number, state in repositories.clips.get_clip_states(list(alerts)).items() if alerts else ():
        alert = alerts[number]
        if state.is_stored or state.request_state or alert.replay or not alert.clip:
            continue
        station = repositories.stations.get_station(alert.station)
        remote = station.status.remote if station and station.status else None
        if remote and remote.alert_clips:
            repositories.requests.add_request(alert.station, "clip", alert.clip)


class BatchWriter:
    def __init__(
        self,
        database: Database,
        outputs: Outputs,
        downlink: RequestChannel,
        gap_detector: GapDetector,
    ) -> None:
        self._database = database
        self._outputs = outputs
        self._downlink = downlink
        self._gap_detector = gap_detector
        self._logged_rejection_count = 0

    def write_batch(self, batch: Sequence[MQTTMessage]) -> bool:
        """Returns whether an alert or a fault changed. After a StoreError, retry the batch."""
        messages: list[Message] = []
        rejections: list[Rejection] = []
        for mqtt_message in batch:
            topic, payload = "", bytes(mqtt_message.payload)
            try:
                topic = mqtt_message.topic
                if topic.endswith("/reply"):
                    self._downlink.handle_reply(topic, payload)
                elif payload:  # An empty payload only clears a retained topic.
                    messages.append(parse_message(topic, payload, is_live=not mqtt_message.retain))
            except Exception as error:
                if is_transient_store_error(error):
                    raise
                rejections.append(Rejection(topic, payload, str(error)))
        if rejections:
            self._reject_messages(rejections)
        return bool(messages) and self._store_messages(messages)

    def _reject_messages(self, rejections: list[Rejection]) -> None:
        with self._database.begin_write() as repositories:
            repositories.rejected_messages.store_rejected_messages(rejections)
        for topic, _, cause in rejections[: _MAX_LOGGED_REJECTIONS - self._logged_rejection_count]:
            self._logged_rejection_count += 1
            log.warning("A message on %s is rejected: %s.", topic[:100], cause[:200])

    def _store_messages(self, messages: list[Message], *, use_outputs: bool = True) -> bool:
        try:
            with self._database.begin_write() as repositories:
                result = repositories.events.ingest_messages(messages, time.time())
                if use_outputs:
                    _request_alert_clips(repositories, result)
                    self._outputs.enqueue_change(repositories, result)
        except Exception as error:
            if is_transient_store_error(error):
                raise
            cause = f"{type(error).__name__}: {describe_error(error)}"
            return self._isolate_failure(messages, cause, use_outputs=use_outputs)
        self._outputs.wake_workers()
        for message in messages:
            self._gap_detector.observe_message(message)
        changed_events = (*result.events, *result.interrupted)
        return bool(result.incidents) or any(event.body.kind == "fault" for event in changed_events)

    def _isolate_failure(self, messages: list[Message], cause: str, *, use_outputs: bool) -> bool:
        """Bisect `messages`, to reject only those that cannot be stored."""
        if middle := len(messages) // 2:
            return self._store_messages(messages[:middle]) | self._store_messages(messages[middle:])
        (message,) = messages
        topic = build_topic(message.station, message.kind)
        if use_outputs:
            log.error("A message on %s raises %s. Retrying without notifications.", topic, cause)
            return self._store_messages(messages, use_outputs=False)
        payload = message.payload.encode()
        self._reject_messages([Rejection(topic, payload, f"storing raises {cause}")])
        return False
