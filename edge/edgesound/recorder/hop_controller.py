"""Reduces the species classifier's load while analysis lags, so that no audio is dropped."""

import math
from typing import NamedTuple

from edgesound.config.detection import MAX_HOP_S
from edgesound.models.base import Mode
from edgesound.schedule.hours import Cycle

MAX_LAG_S = 8.0
HALF_DUTY = Cycle(length_s=30, every_s=60)
_QUARTER_DUTY = Cycle(length_s=15, every_s=60)
_RECOVERED_LAG_S = 2.5
_STEP_INTERVAL_S = 10.0
_RECOVERY_DELAY_S = 600.0


class LoadStep(NamedTuple):
    hop_s: float
    duty: Cycle | None = None  # None: the species classifier runs continuously


def list_load_steps(hop_s: float, mode: Mode | None) -> list[LoadStep]:
    """Return the steps from the configured `hop_s`, in order of decreasing CPU time."""
    # Most of the streamed cost does not depend on the hop, so 2 s is too close to 3 s to be a step.
    hops_s = (1.0, MAX_HOP_S) if mode == "streamed" else (1.0, 2.0, MAX_HOP_S)
    return [
        LoadStep(hop_s),
        *(LoadStep(wider_s) for wider_s in hops_s if wider_s > hop_s),
        *(LoadStep(MAX_HOP_S, duty) for duty in (HALF_DUTY, _QUARTER_DUTY)),
    ]


class HopController:
    def __init__(self, hop_s: float, mode: Mode | None) -> None:
        self._steps = list_load_steps(hop_s, mode)
        self._step_index = 0
        self._changed_s = -math.inf
        self._lagged_s = self._recovered_s = -math.inf
        self._lag_at_change_s = 0.0

    @property
    def step(self) -> LoadStep:
        return self._steps[self._step_index]

    @property
    def is_reduced(self) -> bool:
        return self._step_index > 0

    def update_lag(self, now_s: float, lag_s: float) -> None:
        if lag_s > _RECOVERED_LAG_S:
            self._lagged_s = now_s
        else:
            self._recovered_s, self._lag_at_change_s = now_s, 0.0
        is_due = now_s - self._changed_s >= _STEP_INTERVAL_S
        if duty := self.step.duty:  # The lag may rise in each period, if the pause then clears it.
            is_due = now_s - max(self._changed_s, self._recovered_s) >= duty.every_s
        is_lag_growing = lag_s > max(MAX_LAG_S, self._lag_at_change_s)
        if is_lag_growing and is_due:
            self._step_index = min(self._step_index + 1, len(self._steps) - 1)
            self._changed_s, self._lag_at_change_s = now_s, lag_s
        elif self.is_reduced and now_s - max(self._lagged_s, self._changed_s) >= _RECOVERY_DELAY_S:
            self._step_index -= 1
            self._changed_s = now_s
