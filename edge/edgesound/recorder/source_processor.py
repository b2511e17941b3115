"""Runs one audio source's blocks through its pipeline, and accounts for its gaps."""

from collections.abc import Callable
from dataclasses import replace

from edgesound.clips.extractor import ClipExtractor
from edgesound.clips.sample_scheduler import SampleScheduler
from edgesound.config.detection import MAX_HOP_S
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.findings import Finding
from edgesound.detect.pipeline import Pipeline
from edgesound.detect.run_plan import RunPlan
from edgesound.detect.usable_share import UsableShareMonitor
from edgesound.protocol.events import Event
from edgesound.recorder.event_writer import EventWriter
from edgesound.recorder.fault_set import FaultSet
from edgesound.recorder.hop_controller import MAX_LAG_S, HopController
from edgesound.recorder.planner import Planner
from edgesound.recorder.resources import SharedResources
from edgesound.recorder.stream_clock import StreamClock
from edgesound.schedule.hours import Hours
from edgesound.sources.base import AudioBlock, AudioGap

_SUSPEND_BATCH_S = 6 * 3600.0  # limits the summaries that are in memory at once
_SOURCE_STARTUP_S = 3.0  # The source opens this long before its audio is needed.
_FAULT_DELAYS_S = {"no_microphone": (0, 0), "behind": (0, 60)}
_BEHIND = "Analysis is slower than the audio. Raise threads or birds.hop_s, or set birds.duty."


class SourceProcessor:
    def __init__(
        self,
        config: RecorderConfig,
        classifiers: ClassifierSet,
        resources: SharedResources,
        on_logged: Callable[[list[Event]], None],
        *,
        is_replay: bool,
    ) -> None:
        self._resources = resources
        self._resolver = config.station.create_resolver()
        self.stream_clock = StreamClock(resources.clock)
        extractor = None
        if config.keeps_audio:
            extractor = ClipExtractor(
                config, classifiers, resources.clip_store, is_replay=is_replay
            )
        self.pipeline = Pipeline(
            classifiers,
            self.stream_clock.get_week,
            self._is_within_hours,
            extractor.ring_buffer if extractor else None,
            extractor.speech_filter if extractor else None,
        )
        self.event_writer = EventWriter(
            config.station,
            resources.event_log,
            self.stream_clock,
            self.pipeline,
            extractor,
            on_logged,
            is_replay=is_replay,
        )
        self._usable_share = UsableShareMonitor()
        self._planner = Planner(config, classifiers)
        self._sample_scheduler = SampleScheduler()
        self._faults = FaultSet(_FAULT_DELAYS_S)
        self._hop_controller = HopController(config.birds.hop_s, classifiers.species_mode)
        self._processed_mono_s = resources.clock.get_monotonic_s()

    @property
    def lag_s(self) -> float:
        """The time since the last processed audio was captured."""
        return self._resources.clock.get_monotonic_s() - self._processed_mono_s

    def needs_audio(self) -> bool:
        position_s = self.pipeline.position_s
        return (
            self._build_plan(position_s).needs_microphone
            or self._build_plan(position_s + _SOURCE_STARTUP_S).needs_microphone
        )

    def follow_clock(self) -> None:
        """Record any suspend, clock sync or clock step since the last call."""
        remaining_s = self.stream_clock.measure_suspend_s()
        while remaining_s > 0:
            self._record_gap(min(remaining_s, _SUSPEND_BATCH_S), "suspended")
            remaining_s -= _SUSPEND_BATCH_S
        if (step_s := self.stream_clock.poll_change()) is not None:
            self.event_writer.write_clock_change(step_s)

    def update_plan(self) -> None:
        plan = self._build_plan(self.pipeline.position_s)
        if hold_reason := self._resources.data_budget.get_hold_reason():
            plan = replace(plan, savings=plan.savings | {hold_reason})
        if self._hop_controller.is_reduced:
            plan = replace(plan, savings=plan.savings | {"slow_board"})
        self.pipeline.plan = plan

    def process_live_audio(self, item: AudioBlock | AudioGap) -> None:
        if isinstance(item, AudioBlock):
            self._process_block(item)
            self._update_hop(item)
        else:
            self._update_faults(no_microphone=item.error_message)
            reason = "no_microphone" if item.error_message else "starting"
            self._record_gap_until(item.mono_s, reason)
            self._processed_mono_s = item.mono_s
        self.event_writer.update_checkpoint()

    def replay_block(self, block: AudioBlock) -> None:
        if block.starts_segment:
            self.event_writer.write_findings(self.pipeline.end_segment())
        self.event_writer.write_findings(self.pipeline.push_samples(block.samples, block.rate_hz))

    def write_findings(self, findings: list[Finding]) -> None:
        """Commit findings of live audio, with any change in the `mostly_unusable` fault."""
        faults = self._usable_share.process_findings(self.pipeline.position_s, findings)
        self.event_writer.write_findings(findings + faults)

    def flush_findings(self) -> list[Finding]:
        end_s = self.pipeline.position_s
        return [
            *self.pipeline.flush_findings(),
            *self._sample_scheduler.interrupt_sampling(end_s),
            *self._faults.close_faults(end_s),
            *self._usable_share.gate.close_fault(end_s, "stopped"),
        ]

    def _is_within_hours(self, hours: Hours, position_s: float) -> bool:
        clock = self.stream_clock
        return not clock.is_synced or self._resolver.is_within(hours, clock.get_utc_s(position_s))

    def _build_plan(self, position_s: float) -> RunPlan:
        clock, stage = self.stream_clock, self._resources.power_policy.stage
        return self._planner.build_plan(
            clock.get_utc_s(position_s),
            stage,
            synced=clock.is_synced,
            load_duty=self._hop_controller.step.duty,
        )

    def _process_block(self, block: AudioBlock) -> None:
        pipeline = self.pipeline
        if block.gap_before:
            self._record_gap_until(block.end_mono_s - block.duration_s, block.gap_before)
        self._update_faults(no_microphone=None)
        self.write_findings(
            self._sample_scheduler.update_schedule(pipeline.position_s, pipeline.plan.is_sampling)
        )
        self.write_findings(pipeline.push_samples(block.samples, block.rate_hz))
        timeline = self.stream_clock.timeline
        if lost_s := timeline.track_arrival(pipeline.position_s, block.end_mono_s):
            self._record_gap(lost_s, "overflow")
        self._processed_mono_s = block.end_mono_s

    def _update_hop(self, block: AudioBlock) -> None:
        controller, lag_s = self._hop_controller, self.lag_s
        if runner := self.pipeline.species_runner:
            controller.update_lag(self._resources.clock.get_monotonic_s(), lag_s)
            runner.hop_s = (
                MAX_HOP_S if self._resources.power_policy.stage else controller.step.hop_s
            )
        is_behind = controller.is_reduced or lag_s > MAX_LAG_S or block.gap_before == "behind"
        self._update_faults(behind=_BEHIND if is_behind else None)

    def _record_gap_until(self, end_mono_s: float, reason: str) -> None:
        duration_s = self.stream_clock.timeline.measure_gap_s(self.pipeline.position_s, end_mono_s)
        self._record_gap(duration_s, reason)

    def _record_gap(self, duration_s: float, reason: str) -> None:
        interrupted = self._sample_scheduler.interrupt_sampling(self.pipeline.position_s)
        self.write_findings(self.pipeline.record_gap(duration_s, reason) + interrupted)

    def _update_faults(self, **details: str | None) -> None:
        self.write_findings(self._faults.update_conditions(self.pipeline.position_s, **details))
