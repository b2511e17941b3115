"""Detect the conditions that no event reports, such as a silent station or a broker outage."""

from collections import deque
from typing import Any

from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.outputs.base import StationStateChange
from edgesound_gateway.outputs.dispatcher import OutputDispatcher
from edgesound_gateway.services.fleet import is_silent
from edgesound_gateway.store import Database, Station

CHECK_INTERVAL_S = 5.0
_BROKER_OUTAGE_AFTER_S = 120  # or silent_after_s, if that is less
_MAX_CALL_INTERVAL_S = 120  # A longer one is a suspend, a clock step or a database outage.
_MAX_SHORT_OUTAGE_COUNT = 1_000


class StationMonitor:
    """A station's silence counts only while the gateway could have received from it."""

    def __init__(
        self, config: GatewayConfig, database: Database, dispatcher: OutputDispatcher, now_s: float
    ) -> None:
        self._config = config
        self._database = database
        self._dispatcher = dispatcher
        self._last_call_s = self._last_check_s = now_s
        self._receiving_since_s = now_s  # the start, or the end of the last long outage
        self._short_outages: deque[tuple[float, float]] = deque(maxlen=_MAX_SHORT_OUTAGE_COUNT)
        with database.begin_read() as repositories:
            self._outage_start_s = repositories.stations.get_broker_outage_start_s()
        self._is_outage_notified = self._outage_start_s is not None

    def check_conditions(self, now_s: float, broker_error_message: str | None) -> None:
        if abs(now_s - self._last_call_s) > _MAX_CALL_INTERVAL_S:
            self._receiving_since_s = now_s
        self._last_call_s = now_s
        self._check_broker(now_s, broker_error_message)
        if broker_error_message or abs(now_s - self._last_check_s) < CHECK_INTERVAL_S:
            return
        self._last_check_s = now_s
        with self._database.begin_read() as repositories:
            rows = repositories.stations.list_stations()
        for row in rows:
            self._check_station(row, now_s)

    def _check_broker(self, now_s: float, error_message: str | None) -> None:
        start_s = self._outage_start_s
        if start_s is None:
            self._outage_start_s = now_s if error_message else None
        elif error_message:
            threshold_s = min(_BROKER_OUTAGE_AFTER_S, self._config.silent_after_s)
            if not self._is_outage_notified and now_s - start_s >= threshold_s:
                self._enqueue_broker_change(
                    StationStateChange(None, "broker", True, start_s, error_message)
                )
        else:
            if self._is_outage_notified:
                self._enqueue_broker_change(StationStateChange(None, "broker", False, now_s))
                self._receiving_since_s = now_s  # The stations need time to reconnect too.
            else:
                self._short_outages.append((start_s, now_s))
            self._outage_start_s = None

    def _enqueue_broker_change(self, change: StationStateChange) -> None:
        with self._database.begin_write() as repositories:
            repositories.stations.set_broker_outage_start_s(
                change.time_s if change.is_open else None
            )
            self._dispatcher.enqueue_change(repositories, change)
        self._is_outage_notified = change.is_open
        self._dispatcher.wake_workers()

    def _get_receiving_duration_s(self, since_s: float, now_s: float) -> float:
        since_s = max(since_s, self._receiving_since_s)
        outage_s = sum(max(0, end - max(start, since_s)) for start, end in self._short_outages)
        return now_s - since_s - outage_s

    def _check_station(self, row: Station, now_s: float) -> None:
        previous = set(row.open_conditions)
        is_retired = row.retired_s is not None
        current = set() if is_retired else self._find_conditions(row, previous, now_s)
        if current == previous:
            return
        with self._database.begin_write() as repositories:
            repositories.stations.set_open_conditions(row.station, current)
            for condition in (
                () if is_retired else (*sorted(previous - current), *sorted(current - previous))
            ):
                change = _build_change(row, condition, condition in current, now_s)
                self._dispatcher.enqueue_change(repositories, change)
        self._dispatcher.wake_workers()

    def _find_conditions(self, row: Station, previous: set[str], now_s: float) -> set[str]:
        silent_after_s, grace_s = self._config.silent_after_s, self._config.never_connected_after_s
        if row.has_never_connected:
            provisioned_s = row.provisioned_s or now_s
            receiving_s = self._get_receiving_duration_s(provisioned_s, now_s)
            is_overdue = now_s - provisioned_s > grace_s and receiving_s > min(
                grace_s, silent_after_s
            )
            return {"never_connected"} if is_overdue else previous
        status = row.status
        if status and status.replay:
            return previous
        conditions = {"duplicate_id"} if row.has_duplicate_id(now_s) else set()
        if row.last_received_s is None:
            return conditions
        silence_s = now_s - row.last_received_s
        if "silent" not in previous:
            silence_s = self._get_receiving_duration_s(row.last_received_s, now_s)
        if is_silent(status, silence_s, silent_after_s):
            return previous | {"silent"}  # Nothing shows that the other conditions have ended.
        if (status and "stalled" in status.faults) or (
            "stalled" in previous and row.online is False
        ):
            conditions.add("stalled")
        return conditions


def _build_change(row: Station, condition: Any, is_open: bool, now_s: float) -> StationStateChange:
    time_s = row.last_received_s or now_s
    if condition == "duplicate_id":
        time_s = now_s
    elif condition == "never_connected" and is_open:
        time_s = row.provisioned_s or now_s
    return StationStateChange(row.station, condition, is_open, time_s)
