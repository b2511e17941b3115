"""Converts a stream position, counted in samples, to monotonic time and UTC."""

import math
from datetime import datetime, timezone

from edgesound.detect.event_factory import TimeAnchor
from edgesound.detect.findings import ClockSet
from edgesound.models.range_filter import YEAR_ROUND, get_week_number
from edgesound.recorder.clock import SystemClock

_DRIFT_PERIOD_S = 10.0
_MAX_DRIFT_S = 1.0  # per period; a larger delay is lost audio
_MIN_STEP_S = 2.0
_MIN_SUSPEND_S = 0.5


class Timeline:
    """Tracks `origin_mono_s`, the monotonic time of stream position 0.

    The sound card's clock drifts, and the origin with it. Blocks arrive late but never early, so
    the earliest arrival in each period gives the current origin.
    """

    def __init__(self, origin_mono_s: float) -> None:
        self.origin_mono_s = origin_mono_s
        self._reset_period()

    def _reset_period(self) -> None:
        self._earliest_origin_s, self._period_end_s = math.inf, 0.0

    def measure_gap_s(self, position_s: float, end_mono_s: float) -> float:
        """The duration of a gap from `position_s` to `end_mono_s`. Restarts the drift period."""
        self._reset_period()
        return max(0.0, end_mono_s - self.origin_mono_s - position_s)

    def insert_gap(self, duration_s: float) -> None:
        """The stream advances by `duration_s` while the monotonic clock does not."""
        self.origin_mono_s -= duration_s
        self._reset_period()

    def track_arrival(self, end_position_s: float, end_mono_s: float) -> float:
        """Record a block's arrival. Returns the seconds of audio that were lost unreported."""
        self._earliest_origin_s = min(self._earliest_origin_s, end_mono_s - end_position_s)
        self._period_end_s = self._period_end_s or end_position_s + _DRIFT_PERIOD_S
        if end_position_s < self._period_end_s:
            return 0.0
        delay_s = self._earliest_origin_s - self.origin_mono_s
        self._reset_period()
        if delay_s > _MAX_DRIFT_S:
            return delay_s
        self.origin_mono_s += delay_s
        return 0.0


class StreamClock:
    def __init__(self, system_clock: SystemClock) -> None:
        self.system_clock = system_clock
        self.timeline = Timeline(system_clock.get_monotonic_s())
        self.is_synced = system_clock.is_synced()
        # An event's mono_s includes suspends, so one offset to UTC holds for its whole boot.
        self._suspended_s = system_clock.get_suspended_s()
        self._offset_s = self._read_offset_s()

    @property
    def mono_to_utc_s(self) -> float:
        return round(self._offset_s, 3)

    def get_utc_s(self, position_s: float) -> float:
        return self._offset_s + self._suspended_s + self.timeline.origin_mono_s + position_s

    def get_week(self, position_s: float) -> int:
        """The location filter's week, or `YEAR_ROUND` while the clock is unsynced."""
        if not self.is_synced:
            return YEAR_ROUND
        return get_week_number(datetime.fromtimestamp(self.get_utc_s(position_s), timezone.utc))

    def get_anchor(self) -> TimeAnchor:
        return TimeAnchor(
            utc_s=self.get_utc_s(0),
            mono_s=self.timeline.origin_mono_s + self._suspended_s,
            boot=self.system_clock.boot,
            is_synced=self.is_synced,
        )

    def measure_suspend_s(self) -> float:
        """Time in suspend since the last call, which the caller must record as a gap."""
        duration_s = self.system_clock.get_suspended_s() - self._suspended_s
        if duration_s < _MIN_SUSPEND_S:
            return 0.0
        self._suspended_s += duration_s
        self.timeline.insert_gap(duration_s)
        return duration_s

    def poll_change(self) -> float | None:
        """The step of a synced clock in seconds, 0 for any other change, or None for no change."""
        was_synced, previous_offset_s = self.is_synced, self._offset_s
        self.is_synced, self._offset_s = self.system_clock.is_synced(), self._read_offset_s()
        step_s = self._offset_s - previous_offset_s
        if self.is_synced == was_synced and abs(step_s) <= _MIN_STEP_S:
            return None
        return step_s if was_synced else 0.0

    def build_clock_finding(self) -> ClockSet:
        position_s = self.system_clock.get_monotonic_s() - self.timeline.origin_mono_s
        return ClockSet(start_s=position_s, mono_to_utc_s=self.mono_to_utc_s)

    def _read_offset_s(self) -> float:
        clock = self.system_clock
        return clock.get_wall_s() - clock.get_monotonic_s() - self._suspended_s
