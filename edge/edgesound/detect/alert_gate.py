"""One rule's gate, which opens and closes episodes from scores, with hysteresis."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from edgesound.config.detection import MAX_DETECTION_S
from edgesound.detect.findings import Alert, Finding
from edgesound.detect.levels import LevelMeter, LevelScale, SoundExposure
from edgesound.detect.onset import OnsetLocator
from edgesound.detect.rules import AlertRule
from edgesound.models.base import ScoredWindow, logit, sigmoid
from edgesound.schedule.hours import Hours

HoursPredicate = Callable[[Hours, float], bool]  # takes a position in the stream
_HISTORY_S = 2 * MAX_DETECTION_S
_EPSILON_S = 1e-6
_LEVEL_HYSTERESIS_DB = 3.0


class WindowStep(NamedTuple):
    """A window, and the time that it represents."""

    window: ScoredWindow
    from_s: float
    to_s: float
    has_signal: bool


class AlertGate:
    """The state of one rule. A run becomes an episode after `min_duration_s` of activity."""

    def __init__(
        self,
        rule: AlertRule,
        meter: LevelMeter,
        scale: LevelScale,
        is_within_hours: HoursPredicate,
        onset_locator: OnsetLocator,
    ) -> None:
        self.rule = rule
        self._meter = meter
        self._scale = scale
        self._is_within_hours = is_within_hours
        self._onset_locator = onset_locator
        self._open_logit, self._close_logit, self._likely_logit = logit(
            [rule.open_score, rule.close_score, rule.likely_score]
        ).tolist()
        self._run: Alert | None = None  # from the first window at open_score
        self._run_end_s = 0.0
        self._run_exposure = SoundExposure()  # up to _run_end_s
        self._pending_exposure = SoundExposure()  # from then to _measured_to_s
        self._measured_to_s = 0.0
        self._best_logit = -math.inf
        self._sound_count = 0
        self._is_sounding = False  # from open_score until the score is below close_score
        self._active_s = 0.0  # time in the run with at least close_score
        self._last_active_s = 0.0  # the end of that time
        self._quiet_s = 0.0  # since _last_active_s: time with a valid signal
        self._interruption: str | None = None  # why other time since then was not evaluated
        self._cooldown_end_s = -math.inf
        self._trigger_spans: deque[tuple[float, float]] = deque()  # recent windows at open_score
        self.is_open = False
        self.is_suppressing = False  # applies to the rules that list this one in `unless`

    def skip_if_idle(self, rule_logit: float) -> bool:
        """Return True if a window with `rule_logit` needs no `push_window`, as most do not."""
        if self._run or rule_logit >= self._open_logit:
            return False
        self.is_suppressing = False
        return True

    def push_window(
        self, step: WindowStep, rule_logit: float, *, is_suppressed: bool
    ) -> list[Finding]:
        """`rule_logit` is the window's highest logit among the rule's labels."""
        rule, window = self.rule, step.window
        findings = self.advance_time(step.from_s, "quiet")
        is_active = rule_logit >= self._close_logit and self._reaches_min_level(window)
        is_triggered = is_active and rule_logit >= self._open_logit
        is_eligible = self.is_open or not is_suppressed
        if rule.hours and not self._is_within_hours(rule.hours, step.from_s):
            is_eligible, self._interruption = False, "schedule"
        elif step.has_signal:
            self._quiet_s += step.to_s - step.from_s
        else:
            self._interruption = "no_audio"
        if is_triggered:
            self._trigger_spans.append((window.start_s, window.end_s))
            while self._trigger_spans[0][1] < window.start_s - _HISTORY_S:
                self._trigger_spans.popleft()
        if is_triggered and is_eligible:
            self._run = self._run or self._start_run(step)
            self._sound_count += not self._is_sounding
            self._is_sounding = True
        elif not is_active:
            self._is_sounding = False
        if self._run:
            end_s = window.end_s if rule.is_impulsive else step.to_s
            self._pending_exposure += self._meter.get_exposure(self._measured_to_s, end_s)
            self._measured_to_s = end_s
            if is_active and is_eligible:
                findings += self._extend_run(self._run, step, rule_logit)
        self.is_suppressing = is_triggered or self._has_min_duration
        return findings

    def _start_run(self, step: WindowStep) -> Alert:
        rule, window, start_s = self.rule, step.window, step.from_s
        if rule.is_impulsive:
            from_s = max(window.start_s, self._run_end_s)
            start_s = self._onset_locator.locate_onset(from_s, window.end_s)
        self._run_exposure = self._pending_exposure = SoundExposure()
        self._measured_to_s, self._best_logit = start_s, -math.inf
        self._sound_count, self._is_sounding = 0, False
        return Alert(
            start_s=start_s,
            label=rule.name,
            state="open",
            score=0,
            model=rule.model,
            mode=rule.mode,
            heard="",
            threshold=rule.open_score,
        )

    def _extend_run(self, run: Alert, step: WindowStep, rule_logit: float) -> list[Finding]:
        """Return an `open` finding if the run becomes an episode, or the episode `likely`."""
        rule, window, previous_confidence = self.rule, step.window, run.confidence
        self._run_exposure += self._pending_exposure
        self._pending_exposure, self._run_end_s = SoundExposure(), self._measured_to_s
        self._active_s += step.to_s - step.from_s
        self._last_active_s, self._quiet_s, self._interruption = step.to_s, 0.0, None
        if rule_logit > self._best_logit:
            self._best_logit = rule_logit
            self._run = run = replace(
                run,
                score=round(float(sigmoid(rule_logit)), 4),
                heard=rule.labels[int(window.logits[rule.indices].argmax())],
                confidence="likely" if rule_logit >= self._likely_logit else "possible",
                best_window_s=(window.start_s, window.end_s),
            )
        if self.is_open:
            return [self._build_finding(run)] if run.confidence != previous_confidence else []
        self.is_open = self._has_min_duration and step.to_s > self._cooldown_end_s
        return [self._build_finding(run)] if self.is_open else []

    def _build_finding(self, run: Alert) -> Alert:
        count = None if self.rule.min_duration_s else self._sound_count
        return replace(run, levels=self._run_exposure.compute_levels(self._scale), count=count)

    def _reaches_min_level(self, window: ScoredWindow) -> bool:
        if self.rule.min_level_db is None:
            return True
        min_level_db = self.rule.min_level_db - _LEVEL_HYSTERESIS_DB * self.is_open
        max_power = self._meter.get_exposure(window.start_s, window.end_s).max_power
        return max_power >= self._scale.convert_to_power(min_level_db)

    @property
    def _has_min_duration(self) -> bool:
        return self._run is not None and self._active_s >= self.rule.min_duration_s - _EPSILON_S

    def advance_time(self, now_s: float, reason: str) -> list[Finding]:
        """End the run if it has been inactive for longer than `gap_s`."""
        if reason != "quiet":
            self._interruption = reason
        if self._run is None or now_s - self._last_active_s <= self.rule.gap_s + _EPSILON_S:
            return []
        if self._interruption and self._quiet_s <= self.rule.gap_s / 2:
            reason = self._interruption
        run, was_open = self._run, self.is_open
        self._run, self._active_s, self.is_open, self.is_suppressing = None, 0.0, False, False
        if not was_open:
            return []
        self._cooldown_end_s = self._last_active_s + self.rule.gap_s + self.rule.cooldown_s
        run = replace(run, state="closed", end_s=self._run_end_s, reason=reason)
        return [self._build_finding(run)]

    @property
    def duration_s(self) -> float:
        """The duration of the current run."""
        return self._run_end_s - self._run.start_s if self._run else 0.0

    def is_suppressing_window(self, window: ScoredWindow) -> bool:
        """Like `is_suppressing`, for a `window` that this gate may already be past."""
        has_started = self._run is None or self._run.start_s < window.end_s
        is_triggered = self.has_trigger_between(window.start_s, window.end_s)
        return is_triggered or (self.is_suppressing and has_started)

    def has_trigger_between(self, start_s: float, end_s: float) -> bool:
        return any(begin < end_s and end > start_s for begin, end in self._trigger_spans)
