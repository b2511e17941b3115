"""Which classifiers are to run at present. By default, all."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunPlan:
    inactive: frozenset[str] = frozenset()  # ids of classifiers that give no detections or classes
    savings: frozenset[str] = frozenset()  # keys of `effort.savings`
    gap_reason: str = "schedule"  # applies when every classifier is paused
    needs_microphone: bool = True
    is_sampling: bool = False
    alerting: frozenset[str] = frozenset()  # those of `inactive` that run for alert rules alone

    @property
    def paused(self) -> frozenset[str]:
        """The ids of the classifiers that do not run at all."""
        return self.inactive - self.alerting
