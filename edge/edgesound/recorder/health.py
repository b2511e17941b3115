"""Faults of the disk, the board, the battery and the uplink."""

from edgesound.common import board
from edgesound.detect.findings import Finding
from edgesound.power.policy import PowerStage
from edgesound.recorder.fault_set import FaultSet
from edgesound.recorder.resources import SharedResources
from edgesound.store.event_log import EventLog
from edgesound.store.failover_log import LOW_DISK_BYTES

MAX_TEMPERATURE_C = 80.0  # A Raspberry Pi starts to throttle here.
_FAULT_DELAYS_S = {
    "low_disk": (0, 300),
    "storage": (0, 0),
    "log_damaged": (0, 0),
    "heat": (30, 300),
    "undervoltage": (0, 600),
    "refused": (0, 0),
    "battery_unreadable": (0, 300),
    "battery_low": (0, 0),
    "battery_empty": (0, 0),
}
_BATTERY_LOW = "The battery is low. Only classifiers with alert rules run."
_BATTERY_EMPTY = "The battery is nearly empty. Audio capture has stopped."
_UNDERVOLTAGE = "The supply voltage is too low. Check the battery."
_REFUSED = "The broker refuses events. Check this station's access rights."


class HealthMonitor(FaultSet):
    def __init__(self, resources: SharedResources) -> None:
        super().__init__(_FAULT_DELAYS_S)
        self._resources = resources

    def check_log(self, position_s: float) -> list[Finding]:
        event_log = self._resources.event_log
        cause = event_log.write_error
        return self.update_conditions(
            position_s,
            storage=cause
            and f"The disk cannot be written ({cause}). Events are buffered in memory.",
            log_damaged=event_log.recovery_message,
        )

    def check_battery(self, position_s: float) -> list[Finding]:
        policy = self._resources.power_policy
        return self.update_conditions(
            position_s,
            battery_unreadable=policy.reading.error_message,
            battery_low=_BATTERY_LOW if policy.stage >= PowerStage.alerts_only else None,
            battery_empty=_BATTERY_EMPTY if policy.stage == PowerStage.stopped else None,
        )

    def check_system(self, position_s: float) -> list[Finding]:
        has_refused = self._resources.event_log.run_with_log(EventLog.has_refused)
        return self.update_conditions(
            position_s,
            low_disk=self._describe_low_disk(),
            heat=_describe_overheating(),
            undervoltage=_UNDERVOLTAGE if board.has_undervoltage() else None,
            refused=_REFUSED if has_refused else None,
        )

    def _describe_low_disk(self) -> str | None:
        free_bytes = self._resources.event_log.get_free_bytes()
        if free_bytes is not None and (
            free_bytes < LOW_DISK_BYTES or self._resources.clip_store.lacks_space(free_bytes)
        ):
            return f"Only {free_bytes // 10**6} MB of the disk is free."
        return None


def _describe_overheating() -> str | None:
    temperature_c = board.read_temperature_c()
    if temperature_c is not None and temperature_c >= MAX_TEMPERATURE_C:
        return f"The processor is at {temperature_c} °C. Shade the enclosure."
    return None
