"""Builds one summary per minute: sound classes, levels, indices and effort."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from edgesound.config.detection import WINDOWS_PER_MINUTE
from edgesound.detect.faults import SignalStats
from edgesound.detect.findings import Finding, Summary
from edgesound.detect.indices import AcousticIndices
from edgesound.detect.levels import LevelScale, LevelSeries, SoundExposure
from edgesound.detect.run_plan import RunPlan
from edgesound.models.base import Mode, ScoredWindow, sigmoid
from edgesound.protocol.events import ClassResult, Effort, Levels

MINUTE_S = 60
_MIN_WINDOW_S = 0.95  # A shorter window at the end of a minute is unreliable.
_MIN_PARTIAL_S = 0.2
_EPSILON_S = 1e-6


@dataclass(frozen=True)
class SoundClass:
    name: str
    indices: np.ndarray
    threshold: float
    min_hits: int  # of a whole minute's windows


def compute_required_hits(min_hits: int, window_count: int) -> int:
    """Scale `min_hits` of a whole minute to `window_count` windows."""
    return math.ceil(min_hits * window_count / WINDOWS_PER_MINUTE)


def _create_seconds_map() -> dict[str, float]:
    return defaultdict(float)


def _round_seconds(seconds: dict[str, float]) -> dict[str, float]:
    return {name: round(s, 2) for name, s in seconds.items() if s >= 0.005}


@dataclass
class _MinuteTotals:
    captured_s: float = 0
    submitted_s: float = 0  # to at least one classifier
    hop_s: float | None = None
    # By classifier id: its input, the part that windows covered, and the part with a fault.
    input_s: dict[str, float] = field(default_factory=_create_seconds_map)
    covered_s: dict[str, float] = field(default_factory=_create_seconds_map)
    faulty_s: dict[str, float] = field(default_factory=_create_seconds_map)
    alerting_s: dict[str, float] = field(
        default_factory=_create_seconds_map
    )  # input for alert rules alone
    gaps: dict[str, float] = field(default_factory=_create_seconds_map)
    unusable: dict[str, float] = field(default_factory=_create_seconds_map)
    savings: dict[str, float] = field(default_factory=_create_seconds_map)
    scores: list[np.ndarray] = field(default_factory=list)  # [windows][classes]
    peak: float = 0
    indices: AcousticIndices | None = None
    exposure: SoundExposure = field(default_factory=SoundExposure)
    fast_power: list[np.ndarray] = field(default_factory=list)


class SummaryBuilder:
    def __init__(
        self,
        classes: list[SoundClass],
        model_names: dict[str, str],
        scale: LevelScale,
        species_id: str | None,
        species_mode: Mode | None = None,
    ) -> None:
        """`model_names` maps classifier ids to names."""
        self._classes = classes
        self._model_names = model_names
        self._species_id = species_id
        self._species_mode = species_mode
        self._scale = scale
        self._minutes: dict[int, _MinuteTotals] = defaultdict(_MinuteTotals)
        self._next_minute = 0
        self._end_s = 0.0  # of the last capture or gap
        self._covered_to_s = dict.fromkeys(model_names, 0.0)
        self._paused_to_s = dict.fromkeys(model_names, 0.0)

    def _split_by_minute(
        self, start_s: float, end_s: float
    ) -> Iterator[tuple[_MinuteTotals, float]]:
        for minute_index in range(
            max(self._next_minute, int(start_s // MINUTE_S)), math.ceil(end_s / MINUTE_S)
        ):
            overlap_s = min(end_s, (minute_index + 1) * MINUTE_S) - max(
                start_s, minute_index * MINUTE_S
            )
            if overlap_s > 0:
                yield self._minutes[minute_index], overlap_s

    def record_capture(
        self, start_s: float, end_s: float, signal: SignalStats, plan: RunPlan
    ) -> None:
        running_ids = self._model_names.keys() - plan.paused
        self._paused_to_s |= dict.fromkeys(plan.paused, end_s)
        self._end_s = end_s
        for minute, seconds in self._split_by_minute(start_s, end_s):
            minute.captured_s += seconds
            minute.peak = max(minute.peak, signal.peak)
            if not running_ids:
                minute.gaps[plan.gap_reason] += seconds
                continue
            minute.submitted_s += seconds
            if signal.fault_code:
                minute.unusable[signal.fault_code] += seconds
            for classifier_id in running_ids:
                minute.input_s[classifier_id] += seconds
                if classifier_id in plan.alerting:
                    minute.alerting_s[classifier_id] += seconds
                elif signal.fault_code:
                    minute.faulty_s[classifier_id] += seconds

    def _get_minute(self, start_s: float) -> _MinuteTotals:
        """A second's levels and spectrum belong to the minute in which it starts."""
        return self._minutes[max(self._next_minute, int((start_s + _EPSILON_S) // MINUTE_S))]

    def record_indices(self, start_s: float, samples: np.ndarray, rate_hz: int) -> None:
        minute = self._get_minute(start_s)
        minute.indices = minute.indices or AcousticIndices(rate_hz)
        if minute.indices.rate_hz == rate_hz:
            minute.indices.push_samples(samples)

    def record_levels(self, levels: LevelSeries) -> None:
        minute = self._get_minute(levels.start_s)
        minute.exposure += levels.get_exposure(-math.inf, math.inf)
        minute.fast_power.append(levels.fast_power)

    def record_savings(self, start_s: float, end_s: float, savings: Iterable[str]) -> None:
        for saving in savings:
            for minute, seconds in self._split_by_minute(start_s, end_s):
                minute.savings[saving] += seconds

    def record_gap(self, start_s: float, end_s: float, reason: str) -> None:
        self._end_s = end_s
        for minute, seconds in self._split_by_minute(start_s, end_s):
            minute.gaps[reason] += seconds

    def record_coverage(
        self, classifier_id: str, start_s: float, end_s: float, hop_s: float | None = None
    ) -> None:
        for minute, seconds in self._split_by_minute(
            max(start_s, self._covered_to_s[classifier_id]), end_s
        ):
            minute.covered_s[classifier_id] += seconds
            if hop_s:
                minute.hop_s = max(hop_s, minute.hop_s or 0)
        self._covered_to_s[classifier_id] = max(end_s, self._covered_to_s[classifier_id])

    def record_class_window(
        self, window: ScoredWindow, observe_scores: Callable[[int, np.ndarray], None]
    ) -> None:
        """`window` must lie within one minute."""
        if window.end_s - window.start_s >= _MIN_WINDOW_S:
            max_logits = [window.logits[sound_class.indices].max() for sound_class in self._classes]
            minute_index = int((window.start_s + window.end_s) / 2 // MINUTE_S)
            self._minutes[minute_index].scores.append(scores := sigmoid(max_logits))
            observe_scores(minute_index, scores)

    def pop_completed(self, until_s: float = 0) -> list[Finding]:
        """Return the minutes that every classifier has passed, or that end by `until_s`."""
        progress_s = (
            max(self._covered_to_s[key], self._paused_to_s[key]) for key in self._model_names
        )
        completed_s = max(until_s, min(progress_s))
        findings: list[Finding] = []
        while (self._next_minute + 1) * MINUTE_S <= completed_s + _EPSILON_S:
            findings.append(self._pop_summary((self._next_minute + 1) * MINUTE_S))
        return findings

    def flush_summaries(self, end_s: float) -> list[Finding]:
        findings = self.pop_completed(end_s)
        if end_s - self._next_minute * MINUTE_S >= 0.005:
            findings.append(self._pop_summary(end_s))
        return findings

    def get_partial_summaries(self) -> list[Summary]:
        """Return the effort so far in each minute that `pop_completed` has not returned."""
        return [
            Summary(
                start_s=minute_index * MINUTE_S,
                end_s=min(self._end_s, (minute_index + 1) * MINUTE_S),
                effort=self._compute_effort(self._minutes[minute_index], "interrupted"),
                models=tuple(self._model_names.values()),
            )
            for minute_index in range(
                self._next_minute, math.ceil((self._end_s - _MIN_PARTIAL_S) / MINUTE_S)
            )
        ]

    def _pop_summary(self, end_s: float) -> Summary:
        minute = self._minutes.pop(self._next_minute, _MinuteTotals())
        start_s = self._next_minute * MINUTE_S
        self._next_minute += 1
        classes = self._evaluate_classes(np.array(minute.scores)) if minute.scores else {}
        effort = self._compute_effort(minute)
        # Without usable audio, `silence` is unknown.
        is_evaluated = bool(classes) and effort.usable_s > 0
        return Summary(
            start_s=start_s,
            end_s=end_s,
            classes=classes,
            silence=not any(result.active for result in classes.values()) if is_evaluated else None,
            effort=effort,
            levels=self._compute_levels(minute),
            indices=minute.indices.compute_values() if minute.indices else {},
            models=tuple(self._model_names.values()),
        )

    def _compute_levels(self, minute: _MinuteTotals) -> Levels | None:
        if (levels := minute.exposure.compute_levels(self._scale)) is None:
            return None
        fast_power = np.sort(
            np.concatenate(minute.fast_power)
        )  # np.quantile would import 2 MB of numpy.ma.
        return levels.model_copy(
            update={
                "l90_db": self._scale.convert_to_db(float(fast_power[len(fast_power) // 10])),
                "peak_dbfs": LevelScale().convert_to_db(minute.peak**2 / 2),
            }
        )

    def _evaluate_classes(self, scores: np.ndarray) -> dict[str, ClassResult]:
        results = {}
        for sound_class, column in zip(self._classes, scores.T, strict=True):
            hits = int((column >= sound_class.threshold).sum())
            results[sound_class.name] = ClassResult.model_construct(
                active=hits >= compute_required_hits(sound_class.min_hits, len(column)),
                score=round(float(column.max()), 4),
                threshold=sound_class.threshold,
                hits=hits,
                windows=len(column),
            )
        return results

    def _compute_effort(self, minute: _MinuteTotals, unscored_reason: str = "too_short") -> Effort:
        covered_s = {
            key: min(minute.input_s[key], minute.covered_s[key]) for key in self._model_names
        }
        analysed_s = minute.submitted_s - max(
            minute.input_s[key] - s for key, s in covered_s.items()
        )
        unusable_s = sum(minute.unusable.values())
        usable_s = max(0, analysed_s - unusable_s)
        unscored = {unscored_reason: minute.submitted_s - unusable_s - usable_s}
        by_model = {
            key: round(max(0, seconds - minute.faulty_s[key] - minute.alerting_s[key]), 2)
            for key, seconds in covered_s.items()
        }
        return Effort.model_construct(
            captured_s=round(minute.captured_s, 2),
            analysed_s=round(max(0, analysed_s), 2),
            usable_s=round(usable_s, 2),
            gaps=_round_seconds(minute.gaps | minute.unusable | unscored),
            by_model=by_model,
            species_s=by_model[self._species_id] if self._species_id else 0,
            savings=_round_seconds(minute.savings),
            hop_s=minute.hop_s,
            mode=self._species_mode,
        )
