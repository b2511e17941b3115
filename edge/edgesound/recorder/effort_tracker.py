"""Saves the effort checkpoint, and builds the summaries for time in which nothing ran."""

import math
from collections.abc import Sequence
from functools import cached_property

from edgesound.detect.findings import Finding, Summary
from edgesound.protocol.events import Effort, SummaryEvent
from edgesound.recorder.effort_checkpoint import (
    CHECKPOINT_INTERVAL_S,
    EffortCheckpoint,
    load_checkpoint,
    save_checkpoint,
    split_downtime,
)
from edgesound.recorder.stream_clock import StreamClock
from edgesound.store.failover_log import FailoverEventLog


class EffortTracker:
    def __init__(self, station_id: str, event_log: FailoverEventLog, clock: StreamClock) -> None:
        self._station_id, self._event_log, self._clock = station_id, event_log, clock
        self._summarized_until_s = 0.0
        self._saved_mono_s = -math.inf

    @cached_property
    def checkpoint(self) -> EffortCheckpoint:
        """Lazy: after a change of settings, the previous writer logs its last events first."""
        return self._event_log.run_with_log(lambda log: load_checkpoint(log, self._station_id))

    def is_checkpoint_due(self) -> bool:
        elapsed_s = self._clock.system_clock.get_monotonic_s() - self._saved_mono_s
        return elapsed_s >= CHECKPOINT_INTERVAL_S or not self.checkpoint.is_listening

    def save_progress(
        self,
        partial_summaries: list[SummaryEvent],
        episode_durations_s: dict[str, float],
        *,
        is_listening: bool,
        durable: bool,
    ) -> None:
        checkpoint, anchor = self.checkpoint, self._clock.get_anchor()
        checkpoint.enter_boot(anchor.boot, anchor.mono_s)
        if self._clock.is_synced:
            checkpoint.mono_to_utc_s = self._clock.mono_to_utc_s
        checkpoint.is_listening = is_listening
        checkpoint.partial_summaries = partial_summaries
        checkpoint.durations_s = episode_durations_s
        self._saved_mono_s = self._clock.system_clock.get_monotonic_s()
        self._event_log.run_with_log(lambda log: save_checkpoint(log, checkpoint, durable=durable))

    def track_summaries(self, findings: Sequence[Finding]) -> None:
        ends_s = (finding.end_s or 0 for finding in findings if isinstance(finding, Summary))
        self._summarized_until_s = max([self._summarized_until_s, *ends_s])

    def build_clock_step_gap(self, step_s: float) -> list[Finding]:
        # The unfinished minute gets the new time, so the skipped UTC lies just before it.
        end_s = self._summarized_until_s
        gaps = {"clock_step": round(step_s, 2)} if step_s > 0 else {}
        return _build_gap_summary(end_s - step_s, end_s, gaps)

    def build_restart_downtime(self) -> list[Finding]:
        """The time since the previous run, if that was in this boot."""
        checkpoint, anchor = self.checkpoint, self._clock.get_anchor()
        checkpoint.enter_boot(anchor.boot, anchor.mono_s)
        duration_s = anchor.mono_s - checkpoint.end_mono_s
        interrupted_s = CHECKPOINT_INTERVAL_S * checkpoint.is_listening
        gaps = split_downtime(duration_s, checkpoint.stop_reason, interrupted_s)
        return _build_gap_summary(-duration_s, 0, gaps)

    def pop_boot_downtime(self) -> list[Finding]:
        """The time between the last synced boot and this one, once this one is synced too."""
        downtime = self.checkpoint.downtime
        if downtime is None or not self._clock.is_synced:
            return []
        self.checkpoint.downtime = None
        start_s = downtime.start_utc_s - self._clock.get_utc_s(0)
        end_s = downtime.end_mono_s - self._clock.get_anchor().mono_s
        gaps = split_downtime(end_s - start_s, downtime.reason, downtime.interrupted_s)
        return _build_gap_summary(start_s, end_s, gaps)


def _build_gap_summary(start_s: float, end_s: float, gaps: dict[str, float]) -> list[Finding]:
    if not gaps:
        return []
    effort = Effort.model_construct(gaps=gaps, by_model={})
    return [Summary(start_s=start_s, end_s=end_s, effort=effort)]
