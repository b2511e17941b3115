"""Fault episodes, and the signal faults that are detectable from samples."""

from dataclasses import dataclass, replace

import numpy as np

from edgesound.detect.findings import Fault, Finding
from edgesound.detect.levels import LevelScale

_FLAT_RANGE = 2 / 32_768  # peak to peak: a 16-bit converter's dither; any microphone is noisier
_STUCK_OFFSET = 1e-3
_CLIP_LEVEL = 0.98
_CLIPPED_FRACTION = 0.01
_CLICK_CREST = 8
_CLICK_JITTER_S = 0.003
SIGNAL_FAULTS = {
    "silence": "The microphone gives no signal. Check its cable, power and mixer level.",
    "stuck": "The microphone gives one constant value. Check its wiring and clock lines.",
    "clipping": "The signal is overloaded. Lower the gain, or shield the microphone from wind.",
    "clicks": "There is a click every second. Check the power supply and the cable.",
}
_OPEN_AFTER_S = 30
_CLOSE_AFTER_S = 10


class FaultGate:
    """Opens `open_after_s` after a condition starts; closes `close_after_s` after it ends."""

    def __init__(self, code: str, open_after_s: float = 0, close_after_s: float = 0) -> None:
        self._code = code
        self._open_after_s = open_after_s
        self._close_after_s = close_after_s
        self._changed_s: float | None = None  # since when the condition differs from the state
        self.open_fault: Fault | None = None

    def update_condition(self, now_s: float, detail: str | None) -> list[Finding]:
        """`detail` describes the condition, or is None if it does not hold."""
        if bool(detail) == bool(self.open_fault):
            self._changed_s = None
            return []
        if self._changed_s is None:
            self._changed_s = now_s
        if now_s - self._changed_s < (self._open_after_s if detail else self._close_after_s):
            return []
        if not detail:
            return self.close_fault(self._changed_s, "cleared")
        self.open_fault = Fault(
            start_s=self._changed_s, code=self._code, state="open", detail=detail
        )
        self._changed_s = None
        return [self.open_fault]

    def close_fault(self, now_s: float, reason: str) -> list[Finding]:
        opening, self.open_fault, self._changed_s = self.open_fault, None, None
        return [replace(opening, state="closed", end_s=now_s, reason=reason)] if opening else []


@dataclass(frozen=True)
class SignalStats:
    """Statistics of about one second of samples."""

    power: float  # without the DC offset
    peak: float
    fault_code: str | None  # the fault that makes the audio unusable, if any
    click_s: float | None  # the offset of an isolated spike

    @property
    def dbfs(self) -> float:
        return LevelScale().convert_to_db(self.power)

    @property
    def is_dead(self) -> bool:
        return self.fault_code in ("silence", "stuck")


def measure_signal(samples: np.ndarray, rate_hz: int) -> SignalStats:
    offset = float(samples.mean())
    centered = samples - np.float32(offset)
    power = float(np.einsum("i,i", centered, centered)) / len(samples)
    minimum, maximum = float(samples.min()), float(samples.max())
    peak = max(maximum, -minimum)
    if maximum - minimum <= _FLAT_RANGE:
        return SignalStats(power, peak, "stuck" if abs(offset) > _STUCK_OFFSET else "silence", None)
    if peak >= _CLIP_LEVEL and (np.abs(samples) >= _CLIP_LEVEL).mean() > _CLIPPED_FRACTION:
        return SignalStats(power, peak, "clipping", None)
    differences = np.abs(np.diff(samples))
    spike_index = int(differences.argmax())
    is_isolated = differences[spike_index] > _CLICK_CREST * differences.mean()
    return SignalStats(power, peak, None, spike_index / rate_hz if is_isolated else None)


class SignalFaultMonitor:
    def __init__(self) -> None:
        self.gates = {c: FaultGate(c, _OPEN_AFTER_S, _CLOSE_AFTER_S) for c in SIGNAL_FAULTS}
        self._click_s: float | None = None
        self._periodicity = 0.0  # the recent fraction of seconds whose click_s repeats

    def push_stats(self, start_s: float, signal: SignalStats) -> list[Finding]:
        is_periodic = False
        if signal.click_s is not None and self._click_s is not None:
            is_periodic = abs((signal.click_s - self._click_s + 0.5) % 1 - 0.5) <= _CLICK_JITTER_S
        self._click_s = signal.click_s
        self._periodicity += (is_periodic - self._periodicity) / 15
        active_code = signal.fault_code or ("clicks" if self._periodicity > 0.3 else None)
        return [
            finding
            for code, gate in self.gates.items()
            for finding in gate.update_condition(
                start_s, SIGNAL_FAULTS[code] if code == active_code else None
            )
        ]
