"""`doctor`'s checks of data usage, the signing key and the broker."""

import queue
import time
from pathlib import Path
from typing import Any

from edgesound.config.mqtt import MqttSettings
from edgesound.config.recorder import RecorderConfig
from edgesound.mqtt.connection import MqttConnection
from edgesound.protocol.events import encode_json, generate_id
from edgesound.protocol.signing import read_key
from edgesound.protocol.topics import build_topic
from edgesound.recorder.status_socket import LocalStatus
from edgesound.setup.check_result import CheckResult
from edgesound.setup.estimate import ResourceEstimate

_BROKER_TIMEOUT_S = 15.0


def check_data_usage(estimate: ResourceEstimate, cap_mb: float | None) -> CheckResult:
    daily_mb = estimate.link_bytes / 1e6
    message = f"About {daily_mb:.1f} MB a day, or {30 * daily_mb:.0f} MB a month."
    if cap_mb and cap_mb < daily_mb:
        message += f" That is over upload.daily_mb ({cap_mb:g}), so a backlog will grow."
        return CheckResult("warn", message)
    return CheckResult("ok", message)


def check_key(key_path: Path) -> CheckResult:
    return CheckResult("ok", f"{len(read_key(key_path))} characters.")


def check_broker(config: RecorderConfig, status: LocalStatus | None) -> CheckResult:
    if not config.mqtt:
        return CheckResult("warn", "mqtt.url is not set. Events stay in the local log.")
    if not status:
        return _check_round_trip(config.mqtt, config.station.id)
    # A second connection as the same user could disconnect the recorder.
    message = f"The running recorder: {status.link}; {status.backlog} events to send."
    return CheckResult("ok" if status.link == "connected" else "FAIL", message)


def _check_round_trip(settings: MqttSettings, station: str) -> CheckResult:
    """Publish under the station's own topics, and wait to receive the message."""
    topic = build_topic(station, "doctor/echo")
    payload = encode_json({"doctor": generate_id()})
    results: queue.SimpleQueue[CheckResult] = queue.SimpleQueue()
    sent_s = 0.0

    def on_connect() -> None:
        client.subscribe(topic)

    def on_subscribe(*_: Any) -> None:
        nonlocal sent_s
        sent_s = time.monotonic()
        client.publish(topic, payload, qos=1)

    def on_publish(_client: Any, _userdata: Any, _mid: int, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            text = f"The broker refuses {topic}: {reason}. Check this user's ACL."
            results.put(CheckResult("FAIL", text))

    def on_message(_client: Any, _userdata: Any, message: Any) -> None:
        if message.payload == payload.encode():
            elapsed_ms = (time.monotonic() - sent_s) * 1000
            text = f"A round trip to {settings.address} took {elapsed_ms:.0f} ms."
            results.put(CheckResult("ok", text))

    connection = MqttConnection(settings, f"edgesound-doctor-{station}", on_connect, max_retry_s=1)
    client = connection.client
    client.on_subscribe, client.on_publish, client.on_message = on_subscribe, on_publish, on_message
    connection.start()
    try:
        deadline_s = time.monotonic() + _BROKER_TIMEOUT_S
        while results.empty() and not connection.error_message and time.monotonic() < deadline_s:
            time.sleep(0.02)
    finally:
        error_message = connection.error_message
        connection.stop()
    if not results.empty():
        return results.get()
    advice = f"Check that this user may read and write {build_topic(station, '#')}."
    return CheckResult("FAIL", error_message or f"No echo from {settings.address}. {advice}")
