"""A daily cap on bytes, and hours for uploading. Alerts and faults are exempt."""

from collections.abc import Callable

from edgesound.config.mqtt import UploadSettings
from edgesound.schedule.hours import DAY_S
from edgesound.schedule.resolver import ScheduleResolver

OVERHEAD_BYTES = 220  # a message's MQTT, TLS, TCP and IP headers, and its acknowledgements


class DataBudget:
    def __init__(
        self,
        settings: UploadSettings,
        resolver: ScheduleResolver,
        get_wall_s: Callable[[], float],
        is_synced: Callable[[], bool],
    ) -> None:
        self._settings = settings
        self._resolver = resolver
        self._get_wall_s = get_wall_s
        self._is_synced = is_synced
        self.usage = 0, 0  # the UTC day number, and the bytes sent on that day

    @property
    def is_capped(self) -> bool:
        return self._settings.daily_mb is not None

    @property
    def today_bytes(self) -> int:
        day, used_bytes = self.usage
        return used_bytes if day == self._get_wall_s() // DAY_S else 0

    @property
    def is_exhausted(self) -> bool:
        cap_mb = self._settings.daily_mb
        return cap_mb is not None and self.today_bytes >= cap_mb * 1e6

    def record_bytes(self, payload_bytes: int) -> None:
        self.usage = (
            int(self._get_wall_s() // DAY_S),
            self.today_bytes + payload_bytes + OVERHEAD_BYTES,
        )

    def get_hold_reason(self) -> str | None:
        """Why events that are not urgent must wait, or None if they can be sent."""
        if self.is_exhausted:
            return "data_cap"
        if self._is_synced() and not self._resolver.is_within(
            self._settings.hours, self._get_wall_s()
        ):
            return "upload_hours"
        return None
