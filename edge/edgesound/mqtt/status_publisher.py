"""Schedules and publishes the retained `status` and `online` messages."""

import math
import time
from collections.abc import Callable

from paho.mqtt.client import MQTTMessageInfo

from edgesound.mqtt.data_budget import DataBudget
from edgesound.mqtt.extent_rotation import ExtentRotation
from edgesound.mqtt.publisher import Publisher
from edgesound.protocol.events import encode_json, generate_id
from edgesound.protocol.status import HEARTBEAT_S, StationStatus, encode_status
from edgesound.protocol.topics import build_topic
from edgesound.store.failover_log import FailoverEventLog

MIN_STATUS_INTERVAL_S = 15.0  # unless a backlog has just drained
EXTENTS_INTERVAL_S = 1.0  # between statuses, while the extents of some logs are unreported
LOW_DATA_HEARTBEAT_S = 900.0  # under a data cap, and outside upload hours


def encode_online_state(is_online: bool) -> str:
    return encode_json({"online": is_online})


class StatusPublisher:
    def __init__(
        self,
        station: str,
        event_log: FailoverEventLog,
        get_status: Callable[[], StationStatus],
        budget: DataBudget,
    ) -> None:
        self._station = station
        self._event_log = event_log
        self._get_status = get_status
        self._budget = budget
        self._instance_id = generate_id()  # lets a gateway detect two recorders with one station id
        self._rotation = ExtentRotation()
        self._published_at_s = -math.inf
        self._announced_heartbeat_s = HEARTBEAT_S
        self._is_stale = self._is_catching_up = False

    @property
    def is_extent_report_due(self) -> bool:
        has_unreported = self._rotation.has_unreported(time.monotonic())
        return has_unreported and not self._budget.get_hold_reason()

    @property
    def _heartbeat_s(self) -> float:
        is_low_data = self._budget.is_capped or self._budget.get_hold_reason()
        return LOW_DATA_HEARTBEAT_S if is_low_data else HEARTBEAT_S

    def mark_stale(self) -> None:
        """Call when an extent has changed."""
        self._is_stale = True

    def start_catch_up(self) -> None:
        """The gateway may have missed statuses: report every extent, and the end of the backlog."""
        self._is_catching_up = True
        self._rotation.request_sweep()

    def publish_status_if_due(self, publisher: Publisher, *, is_drained: bool) -> None:
        interval_s = self._heartbeat_s
        has_caught_up = self._is_stale and is_drained and self._is_catching_up
        if has_caught_up or interval_s != self._announced_heartbeat_s:
            interval_s = 0
        elif self.is_extent_report_due:
            interval_s = EXTENTS_INTERVAL_S
        elif self._is_stale and interval_s == HEARTBEAT_S:
            interval_s = MIN_STATUS_INTERVAL_S
        if time.monotonic() - self._published_at_s >= interval_s:
            self.publish_status(publisher)
        if is_drained:
            self._is_catching_up = False

    def publish_status(self, publisher: Publisher) -> None:
        self._published_at_s, self._is_stale = time.monotonic(), False
        heartbeat_s = self._announced_heartbeat_s = self._heartbeat_s
        status = self._get_status()
        earlier = [extent for extent in self._event_log.get_extents() if extent.log != status.log]
        uplink_fields = {
            "earlier": self._rotation.select_extents(earlier, self._published_at_s, heartbeat_s),
            "heartbeat_s": heartbeat_s,
            "instance": self._instance_id,
        }
        payload = encode_status(status.model_copy(update=uplink_fields))
        # QoS 0, because the next status replaces a lost one.
        publisher.publish_message(build_topic(self._station, "status"), payload, retain=True)

    def publish_online_state(self, publisher: Publisher, *, is_online: bool) -> MQTTMessageInfo:
        # QoS 0 does not count against Receive Maximum.
        qos = 0 if publisher.is_window_full else 1
        topic, payload = build_topic(self._station, "online"), encode_online_state(is_online)
        return publisher.publish_message(topic, payload, retain=True, qos=qos)
