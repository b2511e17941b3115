"""Converts samples to findings, for every source. It reads no clock and does no I/O."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from edgesound.audio.ring_buffer import AudioRingBuffer, AudioSegment
from edgesound.audio.stream import Framer
from edgesound.detect.alert_gate import HoursPredicate
from edgesound.detect.alerts import AlertGates
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.faults import SignalFaultMonitor, SignalStats, measure_signal
from edgesound.detect.findings import Detection, Finding, Summary
from edgesound.detect.levels import LevelMeter, LevelScale
from edgesound.detect.run_plan import RunPlan
from edgesound.detect.runners import (
    AlertRunner,
    ClassifierRunner,
    ScoreObserver,
    SoundscapeRunner,
    SpeciesRunner,
)
from edgesound.detect.species import SpeciesGate
from edgesound.detect.summary import SummaryBuilder

_MAX_AMPLITUDE = 32_768.0  # Some programs write float files on an integer scale.


class Pipeline:
    """Processes whole seconds, so that findings do not depend on the block size."""

    def __init__(
        self,
        classifiers: ClassifierSet,
        get_week: Callable[[float], int],
        is_within_hours: HoursPredicate = lambda _hours, _position_s: True,
        ring_buffer: AudioRingBuffer | None = None,
        observer: ScoreObserver | None = None,
    ) -> None:
        settings, observer = classifiers.settings, observer or ScoreObserver()
        scale, species_id = LevelScale(settings.calibration_db), classifiers.species_id
        self._has_indices = settings.indices
        self._ring_buffer = ring_buffer
        self._meter = LevelMeter() if settings.levels else None
        meter = self._meter or LevelMeter()
        self._alerts = AlertGates(classifiers.rules, meter, scale, is_within_hours)
        self._has_impulsive_rule = any(rule.is_impulsive for rule in classifiers.rules)
        self._summaries = SummaryBuilder(
            classifiers.classes, classifiers.names, scale, species_id, classifiers.species_mode
        )
        self._faults = SignalFaultMonitor()
        self._runners: dict[str, ClassifierRunner] = {}  # by classifier id
        self._running_ids: set[str] = set()
        self._species_gate: SpeciesGate | None = None
        self.species_runner: SpeciesRunner | None = None
        sinks = self._alerts, self._summaries
        # These run first, so that a detection's `noise` covers its last second.
        for key in classifiers.alert_ids:
            self._runners[key] = AlertRunner(key, classifiers.by_id[key], *sinks, observer)
        if key := classifiers.soundscape_id or "":
            self._runners[key] = SoundscapeRunner(key, classifiers.by_id[key], *sinks, observer)
        if species_id and classifiers.species:
            self._species_gate = SpeciesGate(
                classifiers.species, settings.birds, classifiers.species_mode
            )
            self.species_runner = self._runners[species_id] = SpeciesRunner(
                species_id,
                classifiers.by_id[species_id],
                *sinks,
                observer,
                self._species_gate,
                settings.birds.hop_s,
                lambda position_s: classifiers.weekly_masks.get(get_week(position_s)),
            )
        self._framer: Framer | None = None  # of the current contiguous segment
        self._rate_hz = 1
        self._origin_s = 0.0
        self.plan = RunPlan()
        self.signal: SignalStats | None = None  # of the last second

    @property
    def position_s(self) -> float:
        return self._origin_s + (self._framer.row_count / self._rate_hz if self._framer else 0)

    @property
    def active_labels(self) -> list[str]:
        """Open alerts, and species whose detections have not closed yet."""
        return self._alerts.open_rule_names + (
            self._species_gate.active_labels if self._species_gate else []
        )

    @property
    def alert_durations_s(self) -> dict[str, float]:
        return self._alerts.durations_s

    def get_partial_summaries(self) -> list[Summary]:
        return self._summaries.get_partial_summaries()

    def push_samples(self, samples: np.ndarray, rate_hz: int) -> list[Finding]:
        findings = self.end_segment() if rate_hz != self._rate_hz else []
        if self._framer is None:
            self._framer, self._rate_hz = Framer(rate_hz, rate_hz), rate_hz
        for start_index, second in self._framer.push_rows(samples):
            findings += self._process_second(self._origin_s + start_index / rate_hz, second)
            findings += self._append_candidates(self._summaries.pop_completed())
        return findings

    def process_recording(self, blocks: Iterable[np.ndarray], rate_hz: int) -> Iterator[Finding]:
        """Push all `blocks`, then flush."""
        for block in blocks:
            yield from self.push_samples(block, rate_hz)
        yield from self.flush_findings()

    def record_gap(self, duration_s: float, reason: str) -> list[Finding]:
        """Account for `duration_s` without audio."""
        findings = self.end_segment()
        is_paused = self.plan.paused >= self._runners.keys() and reason != "suspended"
        end_s = self._origin_s + duration_s
        self._summaries.record_gap(
            self._origin_s, end_s, self.plan.gap_reason if is_paused else reason
        )
        self._summaries.record_savings(self._origin_s, end_s, self.plan.savings)
        self._origin_s, self.signal = end_s, None
        findings += self._alerts.advance_time(
            end_s, self.plan.gap_reason if is_paused else "no_audio"
        )
        return findings + self._append_candidates(self._summaries.pop_completed(end_s))

    def flush_findings(self) -> list[Finding]:
        findings = self.end_segment() + self._alerts.advance_time(math.inf, "stopped")
        for gate in self._faults.gates.values():
            findings += gate.close_fault(self._origin_s, "stopped")
        findings += self._species_gate.pop_candidates() if self._species_gate else []
        return findings + self._summaries.flush_summaries(self._origin_s)

    def _process_second(self, start_s: float, samples: np.ndarray) -> list[Finding]:
        if not -_MAX_AMPLITUDE <= samples.min() <= samples.max() <= _MAX_AMPLITUDE:
            samples = np.clip(np.nan_to_num(samples), -_MAX_AMPLITUDE, _MAX_AMPLITUDE)
        second, plan = AudioSegment(start_s, samples, self._rate_hz), self.plan
        signal = self.signal = measure_signal(samples, self._rate_hz)
        self._summaries.record_capture(start_s, second.end_s, signal, plan)
        self._summaries.record_savings(start_s, second.end_s, plan.savings)
        findings = self._faults.push_stats(start_s, signal)
        if signal.is_dead:
            self._alerts.no_signal_until_s = second.end_s
        if self._ring_buffer:
            self._ring_buffer.append_segment(second)
        if self._has_impulsive_rule:
            self._alerts.onset_locator.append_second(second)
        if self._has_indices and not signal.is_dead:
            self._summaries.record_indices(start_s, samples, self._rate_hz)
        if self._meter:
            levels = self._meter.push_samples(start_s, samples, self._rate_hz)
            findings += self._alerts.push_levels(levels)
            if not signal.is_dead:
                self._summaries.record_levels(levels)
        for classifier_id, runner in self._runners.items():
            runner.survey_interval.update_schedule(
                start_s, is_scheduled=classifier_id not in plan.inactive
            )
            if classifier_id in plan.paused:
                findings += self._stop_runner(classifier_id)
                findings += self._alerts.advance_time(start_s, plan.gap_reason, classifier_id)
                continue
            if classifier_id not in self._running_ids:
                self._running_ids.add(classifier_id)
                self._alerts.start_segment(classifier_id, start_s)
                runner.start_segment(self._rate_hz, start_s)
            findings += self._add_noise_labels(runner.push_samples(samples))
        return findings

    def _stop_runner(self, classifier_id: str) -> list[Finding]:
        if classifier_id not in self._running_ids:
            return []
        self._running_ids.remove(classifier_id)
        return self._add_noise_labels(self._runners[classifier_id].end_segment())

    def end_segment(self) -> list[Finding]:
        """Flush the classifiers, because the next samples are not contiguous with the last."""
        if self._framer is None:
            return []
        remainder, end_s = self._framer.get_remainder(), self.position_s
        findings = (
            self._process_second(end_s - len(remainder) / self._rate_hz, remainder)
            if len(remainder)
            else []
        )
        for classifier_id in self._runners:
            findings += self._stop_runner(classifier_id)
        if self._ring_buffer:
            self._ring_buffer.mark_discontinuity()
        if self._meter:
            self._meter.reset_filter()
        self._alerts.onset_locator.clear_history()
        self._framer, self._origin_s = None, end_s
        return findings

    def _add_noise_labels(self, findings: list[Finding]) -> list[Finding]:
        """Set each detection's `noise`: sirens and engines are misclassified as owls and swans."""
        return [
            replace(
                item,
                noise=self._alerts.find_triggered_rules(item.start_s, item.end_s or item.start_s),
            )
            if isinstance(item, Detection)
            else item
            for item in findings
        ]

    def _append_candidates(self, summaries: list[Finding]) -> list[Finding]:
        """Candidates are emitted with summaries, so that they share one disk write."""
        if self._species_gate and summaries:
            return summaries + self._species_gate.pop_candidates()
        return summaries
