"""A group of fault gates, addressed by fault code."""

from collections.abc import Mapping

from edgesound.detect.faults import FaultGate
from edgesound.detect.findings import Finding


class FaultSet:
    def __init__(self, delays_s: Mapping[str, tuple[float, float]]) -> None:
        """`delays_s` maps each code to its opening delay and its closing delay."""
        self._gates = {code: FaultGate(code, *delays) for code, delays in delays_s.items()}

    def update_conditions(self, position_s: float, **details: str | None) -> list[Finding]:
        """Each keyword is a fault code. Its value is None while the condition is absent."""
        return [
            finding
            for code, detail in details.items()
            for finding in self._gates[code].update_condition(position_s, detail)
        ]

    def close_faults(self, position_s: float) -> list[Finding]:
        return [
            finding
            for gate in self._gates.values()
            for finding in gate.close_fault(position_s, "stopped")
        ]
