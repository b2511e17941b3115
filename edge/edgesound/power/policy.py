"""Selects the power-saving stage from the battery's charge, with hysteresis."""

from collections import deque
from enum import IntEnum
from statistics import median

from edgesound.config.power import HYSTERESIS_PERCENT, PowerSettings
from edgesound.power.battery import BatteryReading

_MEDIAN_WINDOW = 5  # A modem's current spike lowers single readings.
_RECOVERY_S = 1800.0
_READING_TIMEOUT_S = 600.0


class PowerStage(IntEnum):
    """Member names are stored in the `savings` of summaries: do not rename them."""

    normal = 0
    wide_hop = 1
    alerts_only = 2
    stopped = 3


class PowerPolicy:
    def __init__(self, settings: PowerSettings) -> None:
        self._thresholds = settings.wide_hop_below, settings.alerts_only_below, settings.stop_below
        self._recent_percents: deque[float] = deque(maxlen=_MEDIAN_WINDOW)
        self._last_reading_s = self._last_required_s = 0.0
        self.reading = BatteryReading()
        self.stage = PowerStage.normal
        self.since_s = 0.0

    def update_stage(self, now_s: float, reading: BatteryReading) -> None:
        if reading is not self.reading and reading.percent is not None:
            self._recent_percents.append(reading.percent)
            self._last_reading_s = now_s
        self.reading, stage = reading, self.stage
        if (
            now_s - self._last_reading_s > _READING_TIMEOUT_S
        ):  # A failed sensor must not stop recording.
            self._recent_percents.clear()
            stage = PowerStage.normal
        elif len(self._recent_percents) > _MEDIAN_WINDOW // 2:
            percent = median(self._recent_percents)
            min_stage = sum(percent < threshold for threshold in self._thresholds)
            max_stage = sum(
                percent < threshold + HYSTERESIS_PERCENT for threshold in self._thresholds
            )
            if max_stage >= stage:
                stage, self._last_required_s = PowerStage(max(stage, min_stage)), now_s
            elif now_s - self._last_required_s >= _RECOVERY_S:
                stage, self._last_required_s = PowerStage(max_stage), now_s
        if stage != self.stage:
            self.stage, self.since_s = stage, now_s
