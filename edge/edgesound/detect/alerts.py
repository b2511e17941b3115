"""Routes each classifier's windows to the gates of its alert rules."""

import math
from collections import deque

import numpy as np

from edgesound.detect.alert_gate import AlertGate, HoursPredicate, WindowStep
from edgesound.detect.findings import Finding
from edgesound.detect.levels import LevelMeter, LevelScale, LevelSeries
from edgesound.detect.onset import OnsetLocator
from edgesound.detect.rules import LEVEL_ID, AlertRule
from edgesound.models.base import ScoredWindow

_CERTAIN_LOGITS = np.array([np.inf])


class _GateGroup:
    """The gates of one classifier."""

    def __init__(self, gates: list[AlertGate]) -> None:
        self.gates = gates
        self._indices = np.concatenate([gate.rule.indices for gate in gates])
        self._offsets = np.cumsum([0] + [len(gate.rule.indices) for gate in gates[:-1]])

    def compute_rule_logits(self, window: ScoredWindow) -> list[float]:
        """Return each gate's highest logit."""
        return np.maximum.reduceat(window.logits[self._indices], self._offsets).tolist()


class AlertGates:
    """A window represents one hop at its centre. The first and last reach the segment's ends.

    Classifiers have different latencies. So a rule whose `unless` names a rule of another
    classifier queues each window until that classifier has scored the same audio.
    """

    def __init__(
        self,
        rules: list[AlertRule],
        meter: LevelMeter,
        scale: LevelScale,
        is_within_hours: HoursPredicate,
    ) -> None:
        self.onset_locator = OnsetLocator()
        self._gates = {
            rule.name: AlertGate(rule, meter, scale, is_within_hours, self.onset_locator)
            for rule in rules
        }
        gates = self._gates.values()
        self._groups = {
            key: _GateGroup([gate for gate in gates if gate.rule.classifier_id == key])
            for key in {rule.classifier_id for rule in rules}
        }
        self._suppressors = {
            gate: [self._gates[name] for name in gate.rule.unless if name in self._gates]
            for gate in gates
        }
        self._queues: dict[AlertGate, deque[tuple[WindowStep, float]]] = {
            gate: deque()
            for gate, others in self._suppressors.items()
            if any(other.rule.classifier_id != gate.rule.classifier_id for other in others)
        }
        self._last_windows: dict[str, ScoredWindow] = {}  # by classifier id
        self._scored_to_s: dict[str, float] = {}  # by the id of each running classifier
        self.no_signal_until_s = -math.inf  # A dead microphone does not show that a sound ended.

    @property
    def open_rule_names(self) -> list[str]:
        return [name for name, gate in self._gates.items() if gate.is_open]

    @property
    def durations_s(self) -> dict[str, float]:
        """The duration of each open episode, by rule name."""
        return {name: self._gates[name].duration_s for name in self.open_rule_names}

    def start_segment(self, classifier_id: str, origin_s: float) -> None:
        self._scored_to_s[classifier_id] = origin_s

    def push_window(self, classifier_id: str, window: ScoredWindow, hop_s: float) -> list[Finding]:
        is_first = classifier_id not in self._last_windows
        from_s = window.start_s if is_first else self._scored_to_s[classifier_id]
        to_s = max(from_s, min(window.end_s, (window.start_s + window.end_s + hop_s) / 2))
        self._last_windows[classifier_id], self._scored_to_s[classifier_id] = window, to_s
        return self._dispatch_window(classifier_id, window, from_s, to_s)

    def push_levels(self, levels: LevelSeries) -> list[Finding]:
        """For level-only rules, treat each slot as a window with a score of 1."""
        findings: list[Finding] = []
        for index in range(len(levels.mean_power) if LEVEL_ID in self._groups else 0):
            from_s = levels.start_s + index * levels.slot_s
            window = ScoredWindow(from_s, from_s + levels.slot_s, _CERTAIN_LOGITS)
            findings += self._dispatch_window(LEVEL_ID, window, window.start_s, window.end_s)
        return findings

    def end_segment(self, classifier_id: str) -> list[Finding]:
        from_s = self._scored_to_s.pop(classifier_id, 0)
        if window := self._last_windows.pop(classifier_id, None):
            return self._dispatch_window(classifier_id, window, from_s, window.end_s)
        return self._drain_queues()

    def _dispatch_window(
        self, classifier_id: str, window: ScoredWindow, from_s: float, to_s: float
    ) -> list[Finding]:
        findings: list[Finding] = []
        if group := self._groups.get(classifier_id):
            step = WindowStep(window, from_s, to_s, window.start_s >= self.no_signal_until_s)
            for gate, rule_logit in zip(
                group.gates, group.compute_rule_logits(window), strict=True
            ):
                if gate in self._queues:
                    self._queues[gate].append((step, rule_logit))
                elif not gate.skip_if_idle(rule_logit):
                    is_suppressed = any(other.is_suppressing for other in self._suppressors[gate])
                    findings += gate.push_window(step, rule_logit, is_suppressed=is_suppressed)
        return findings + self._drain_queues()

    def _drain_queues(self) -> list[Finding]:
        findings: list[Finding] = []
        for gate in self._queues:
            other_ids = {other.rule.classifier_id for other in self._suppressors[gate]}
            other_ids.discard(gate.rule.classifier_id)
            until_s = min(self._scored_to_s.get(key, math.inf) for key in other_ids)
            findings += self._drain_queue(gate, until_s)
        return findings

    def _drain_queue(self, gate: AlertGate, until_s: float) -> list[Finding]:
        findings: list[Finding] = []
        queue, others = self._queues.get(gate), self._suppressors[gate]
        while queue and queue[0][0].window.end_s <= until_s:
            step, rule_logit = queue.popleft()
            if not gate.skip_if_idle(rule_logit):
                is_suppressed = any(other.is_suppressing_window(step.window) for other in others)
                findings += gate.push_window(step, rule_logit, is_suppressed=is_suppressed)
        return findings

    def advance_time(
        self, now_s: float, reason: str, classifier_id: str | None = None
    ) -> list[Finding]:
        """Call when no window before `now_s` will follow, from any classifier by default."""
        findings: list[Finding] = []
        for gate in self._gates.values():
            if classifier_id in (None, gate.rule.classifier_id):
                findings += self._drain_queue(gate, math.inf) + gate.advance_time(now_s, reason)
        return findings

    def find_triggered_rules(self, start_s: float, end_s: float) -> tuple[str, ...]:
        return tuple(
            name for name, gate in self._gates.items() if gate.has_trigger_between(start_s, end_s)
        )
