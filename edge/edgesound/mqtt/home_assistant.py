"""Home Assistant's MQTT discovery. Its entities read topics that carry only current state."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from edgesound.config.mqtt import HomeAssistantSettings
from edgesound.protocol.events import AlertEvent, DetectionEvent, Event, SummaryEvent, encode_json
from edgesound.protocol.status import StationStatus
from edgesound.protocol.topics import build_topic

MAX_DETECTION_AGE_S = 60.0
_MAX_QUEUED_DETECTIONS = 100


class MqttMessage(NamedTuple):
    topic: str
    payload: str
    retain: bool


def build_rule_key(name: str) -> str:
    """The key appears in templates, so a `name` that is not an identifier is hashed."""
    if re.fullmatch(r"[a-z0-9_]+", name):
        return f"alert_{name}"
    return f"alert_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def build_discovery(
    station: str, rules: Sequence[str], level_unit: str | None, version: str, *, battery: bool
) -> dict[str, Any]:
    def build_sensor(key: str, name: str, **options: Any) -> dict[str, Any]:
        template = f"{{{{ value_json.{key} }}}}"
        return {"platform": "sensor", "name": name, "value_template": template, **options}

    def build_binary_sensor(key: str, name: str, **options: Any) -> dict[str, Any]:
        template = f"{{{{ 'ON' if value_json.{key} else 'OFF' }}}}"
        return {"platform": "binary_sensor", "name": name, "value_template": template, **options}

    diagnostic = {"entity_category": "diagnostic"}
    entities = {
        "species": build_sensor(
            "species", "Last species", state_topic=build_topic(station, "ha/species")
        ),
        "detection": {
            "platform": "event",
            "name": "Detection",
            "state_topic": build_topic(station, "ha/detection"),
            "event_types": ["detection"],
        },
        "problem": build_binary_sensor("faults", "Problem", device_class="problem", **diagnostic),
        "faults": build_sensor("faults | join(', ') or 'none'", "Faults", **diagnostic),
        "backlog": build_sensor("backlog", "Backlog", state_class="measurement", **diagnostic),
    }
    entities["species"]["json_attributes_topic"] = entities["species"]["state_topic"]
    for name in rules:
        entities[build_rule_key(name)] = build_binary_sensor(
            build_rule_key(name), name, device_class="sound"
        )
    if level_unit:
        calibrated = {"device_class": "sound_pressure", "unit_of_measurement": "dBA"}
        unit = {"unit_of_measurement": level_unit} if level_unit == "dBFS" else calibrated
        entities["level"] = build_sensor("level", "Sound level", state_class="measurement", **unit)
    if battery:
        unit = {"device_class": "battery", "unit_of_measurement": "%"}
        entities["battery"] = build_sensor(
            "battery", "Battery", state_class="measurement", **unit, **diagnostic
        )
    device_id = f"edgesound_{station}"
    return {
        "device": {
            "identifiers": [device_id],
            "name": station,
            "manufacturer": "edgesound",
            "sw_version": version,
        },
        "origin": {"name": "edgesound", "sw_version": version},
        "availability_topic": build_topic(station, "online"),
        "availability_template": "{{ 'online' if value_json.online else 'offline' }}",
        "state_topic": build_topic(station, "ha/state"),
        "components": {
            key: entity | {"unique_id": f"{device_id}_{key}"} for key, entity in entities.items()
        },
    }


class HomeAssistantPublisher:
    """The recorder's thread calls `record_events`, and the uplink's calls the other methods."""

    def __init__(
        self,
        settings: HomeAssistantSettings,
        discovery: Mapping[str, Any],
        get_monotonic_s: Callable[[], float],
    ) -> None:
        self._station = discovery["device"]["name"]
        topic = f"{settings.prefix}/device/edgesound_{self._station}/config"
        self._discovery_message = MqttMessage(topic, encode_json(discovery), retain=True)
        self._get_monotonic_s = get_monotonic_s
        self._detections: deque[DetectionEvent] = deque(maxlen=_MAX_QUEUED_DETECTIONS)
        self._alerts = {key: False for key in discovery["components"] if key.startswith("alert_")}
        self._level_db: float | None = None
        self._last_state: dict[str, Any] = {}
        self._is_state_stale = False

    def record_events(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, DetectionEvent):
                if event.range != "unexpected":
                    self._detections.append(event)
                continue
            if isinstance(event, AlertEvent) and build_rule_key(event.label) in self._alerts:
                self._alerts[build_rule_key(event.label)] = (
                    event.state == "open" and event.is_likely
                )
            elif isinstance(event, SummaryEvent):
                self._level_db = event.levels.leq_db if event.levels else None
            self._is_state_stale = True

    def build_initial_messages(self, status: StationStatus) -> list[MqttMessage]:
        """Publish these before `online`, so that no stale state is shown."""
        return [self._discovery_message, self._build_state_message(status)]

    def build_update_messages(
        self, get_status: Callable[[], StationStatus], *, is_upload_paused: bool
    ) -> Iterator[MqttMessage]:
        """While uploads are paused, only a change of faults or alerts produces a message."""
        while self._detections:
            event = self._detections.popleft()
            age_s = self._get_monotonic_s() - event.mono_s - event.length_s
            if not is_upload_paused and age_s < MAX_DETECTION_AGE_S:
                yield from self._build_detection_messages(event)
        if self._is_state_stale:
            self._is_state_stale, previous_state = False, self._last_state
            message = self._build_state_message(get_status())
            watched_keys = ["faults", *self._alerts] if is_upload_paused else self._last_state
            if any(self._last_state[key] != previous_state.get(key) for key in watched_keys):
                yield message

    def _build_detection_messages(self, event: DetectionEvent) -> list[MqttMessage]:
        attributes = {
            "label": event.label,
            "score": event.score,
            "start": event.start,
            "id": event.id,
            "species": event.common_name,
        }
        event_attributes = {"event_type": "detection", **attributes}
        return [
            self._build_message("ha/species", attributes, retain=True),
            self._build_message("ha/detection", event_attributes, retain=False),
        ]

    def _build_state_message(self, status: StationStatus) -> MqttMessage:
        self._last_state = self._alerts | {
            "level": self._level_db,
            "faults": status.faults,
            "backlog": status.backlog,
            "battery": status.battery_percent,
        }
        return self._build_message("ha/state", self._last_state, retain=True)

    def _build_message(self, kind: str, fields: Mapping[str, Any], *, retain: bool) -> MqttMessage:
        return MqttMessage(build_topic(self._station, kind), encode_json(fields), retain)
