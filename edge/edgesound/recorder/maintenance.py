"""Work that runs once per daemon, whatever its sources: power, health checks and log upkeep."""

import math

from edgesound.detect.findings import Finding
from edgesound.power.policy import PowerStage
from edgesound.recorder.health import HealthMonitor
from edgesound.recorder.resources import SharedResources

_SYSTEM_CHECK_INTERVAL_S = 10.0
_LOG_MAINTENANCE_INTERVAL_S = 60.0
_POWER_OFF_DELAY_S = 90.0  # lets the uplink send the last summary and the battery fault


class Maintenance:
    """`position_s` is the stream position at which faults open or close."""

    def __init__(self, resources: SharedResources) -> None:
        self._resources = resources
        self._health = HealthMonitor(resources)
        self._system_checked_s = self._log_maintained_s = self._powered_off_s = -math.inf

    def update_power(self, position_s: float) -> list[Finding]:
        """Update the power stage, and run the stop command once per entry into `stopped`."""
        now_s, policy = self._resources.clock.get_monotonic_s(), self._resources.power_policy
        policy.update_stage(now_s, self._resources.battery.reading)
        is_due = self._powered_off_s < policy.since_s < now_s - _POWER_OFF_DELAY_S
        if policy.stage == PowerStage.stopped and is_due:
            self._powered_off_s = now_s
            self._resources.battery.cut_power()
        return self._health.check_battery(position_s)

    def check_health(self, position_s: float) -> list[Finding]:
        now_s = self._resources.clock.get_monotonic_s()
        findings = self._health.check_log(position_s)
        if now_s - self._system_checked_s >= _SYSTEM_CHECK_INTERVAL_S:
            self._system_checked_s = now_s
            findings += self._health.check_system(position_s)
        return findings

    def maintain_log(self) -> bool:
        """Returns True when the recovery of a damaged log has just finished."""
        now_s, event_log = self._resources.clock.get_monotonic_s(), self._resources.event_log
        if now_s - self._log_maintained_s >= _LOG_MAINTENANCE_INTERVAL_S:
            self._log_maintained_s = now_s
            event_log.run_maintenance()
        return event_log.run_recovery_step()

    def close_faults(self, position_s: float) -> list[Finding]:
        return self._health.close_faults(position_s)
