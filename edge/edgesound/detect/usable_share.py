"""A fault for any mix of gaps that leaves little of the recent scheduled time usable."""

from collections import Counter, deque
from collections.abc import Iterable

from edgesound.detect.faults import FaultGate
from edgesound.detect.findings import Fault, Finding, Summary

_WINDOW_S = 300.0  # of scheduled time, which excludes the pauses of a duty cycle
_MIN_WINDOW_S = 119.0
_OPEN_BELOW_FRACTION = 0.5
_CLOSE_AT_FRACTION = 0.75
_PAUSE_REASONS = "schedule", "battery", "suspended"
# While one of these faults lasts, it names the cause and a second fault would add nothing.
_SPECIFIC_CODES = "no_microphone", "silence", "stuck", "clipping"
_SPECIFIC_AFTER_S = 60.0


class UsableShareMonitor:
    def __init__(self) -> None:
        self.gate = FaultGate("mostly_unusable")
        self._minutes: deque[dict[str, float]] = deque()  # seconds by gap reason, and `usable`
        self._specific_faults: dict[str, float] = {}  # start_s by code
        self._suppressed_until_s = 0.0

    def process_findings(self, now_s: float, findings: Iterable[Finding]) -> list[Finding]:
        """Takes all of a recorder's findings. Returns the fault's own transitions."""
        if any(now_s - start_s >= _SPECIFIC_AFTER_S for start_s in self._specific_faults.values()):
            self._suppressed_until_s = now_s
            self._minutes.clear()
        transitions = []
        for finding in findings:
            if isinstance(finding, Fault) and finding.code in _SPECIFIC_CODES:
                if finding.state == "open":
                    self._specific_faults[finding.code] = finding.start_s
                else:
                    self._specific_faults.pop(finding.code, None)
            elif isinstance(finding, Summary) and finding.start_s >= self._suppressed_until_s:
                transitions += self._add_summary(now_s, finding)
        return transitions

    def _add_summary(self, now_s: float, summary: Summary) -> list[Finding]:
        gaps = {name: s for name, s in summary.effort.gaps.items() if name not in _PAUSE_REASONS}
        if not (gaps or summary.effort.usable_s):
            return []
        self._minutes.append(gaps | {"usable": summary.effort.usable_s})
        totals: Counter[str] = Counter()
        for minute in self._minutes:
            totals.update(minute)
        if totals.total() - sum(self._minutes[0].values()) >= _WINDOW_S - 1:
            totals.subtract(self._minutes.popleft())
        if (total_s := totals.total()) < _MIN_WINDOW_S:
            return []
        fraction = totals.pop("usable") / total_s
        if fraction >= (_CLOSE_AT_FRACTION if self.gate.open_fault else _OPEN_BELOW_FRACTION):
            return self.gate.update_condition(now_s, None)
        return self.gate.update_condition(
            now_s,
            f"Only {fraction:.0%} of the last {total_s / 60:.0f} minutes of listening was usable. "
            f"The largest gap is {totals.most_common(1)[0][0]}. "
            "Check the microphone, its cable and the CPU load.",
        )
