"""Turns findings into events and commits them, each commit with an effort checkpoint."""

from collections.abc import Callable, Sequence

from edgesound.clips.extractor import ClipExtractor
from edgesound.config.recorder import StationSettings
from edgesound.detect.event_factory import EventExtras, EventFactory, TimeAnchor
from edgesound.detect.findings import Finding, Summary
from edgesound.detect.pipeline import Pipeline
from edgesound.protocol.events import EpisodeEvent, Event, LogRecord, SummaryEvent
from edgesound.recorder.effort_checkpoint import RECENT_EVENT_COUNT
from edgesound.recorder.effort_tracker import EffortTracker
from edgesound.recorder.stale_episodes import build_restart_closings
from edgesound.recorder.stream_clock import StreamClock
from edgesound.store.event_log import EventLog
from edgesound.store.failover_log import FailoverEventLog


class EventWriter:
    def __init__(
        self,
        station: StationSettings,
        event_log: FailoverEventLog,
        clock: StreamClock,
        pipeline: Pipeline,
        extractor: ClipExtractor | None,
        on_logged: Callable[[list[Event]], None],
        *,
        is_replay: bool,
    ) -> None:
        self._event_log, self._clock, self._extractor = event_log, clock, extractor
        self._pipeline: Pipeline | None = pipeline  # None after the final findings
        self._on_logged = on_logged
        self._is_replay = is_replay
        self._position = station.position
        self._factory = (
            EventFactory(station.id, replay=True) if is_replay else EventFactory(station.id)
        )
        self._effort = EffortTracker(station.id, event_log, clock)
        self._is_recovering = False

    # The status thread reads these two properties, so they iterate over copies.
    @property
    def open_fault_codes(self) -> list[str]:
        return [name for kind, name in list(self._factory.open_episodes) if kind == "fault"]

    @property
    def open_episode_ids(self) -> set[str]:
        return {event.episode for event in list(self._factory.open_episodes.values())}

    @property
    def _is_listening(self) -> bool:
        return bool(self._pipeline and self._pipeline.plan.needs_microphone)

    def recover_previous_run(self) -> None:
        """Log the previous run's unfinished minute, close its episodes, and log the downtime."""
        # Until all of that is logged, the stored checkpoint must stay as that run left it.
        self._is_recovering = True
        effort = self._effort
        if not self._is_replay:
            self._commit_records(list(effort.checkpoint.partial_summaries))
        self.close_stale_episodes()
        if not self._is_replay:
            self.write_findings(effort.build_restart_downtime() + effort.pop_boot_downtime())
        self._is_recovering = False
        self._save_checkpoint()

    def close_stale_episodes(self) -> None:
        """Close earlier runs' open episodes, and log a clock sync that happened since."""
        recent_events = self._event_log.run_with_log(
            lambda log: log.list_newest_events(RECENT_EVENT_COUNT)
        )
        current_ids = self.open_episode_ids
        openings = self._event_log.run_with_log(EventLog.list_open_episodes)
        stale = [opening for opening in openings if opening.episode not in current_ids]
        durations_s = self._effort.checkpoint.durations_s
        self._commit_records(build_restart_closings(stale, durations_s, recent_events))
        boot = self._clock.system_clock.boot
        newest = next((event for event in recent_events if event.boot == boot), None)
        if self._clock.is_synced and newest and newest.clock == "unsynced":
            self.write_findings([self._clock.build_clock_finding()])

    def write_findings(self, findings: Sequence[Finding]) -> None:
        if findings:
            self._effort.track_summaries(findings)
            self._commit_records(self._create_records(findings))

    def write_clock_change(self, step_s: float) -> None:
        """Log a clock event, any downtime that it makes known, and a forward step as a gap."""
        gaps = self._effort.pop_boot_downtime() + self._effort.build_clock_step_gap(step_s)
        self.write_findings([self._clock.build_clock_finding(), *gaps])

    def write_final_findings(self, findings: Sequence[Finding]) -> None:
        """Commit `findings`, and record a clean stop in the checkpoint."""
        self._pipeline = None
        self.write_findings(findings)
        self._save_checkpoint()

    def update_checkpoint(self) -> None:
        """Call after each block of audio."""
        if self._is_listening and self._effort.is_checkpoint_due():
            self._save_checkpoint()

    def _create_records(self, findings: Sequence[Finding]) -> list[LogRecord]:
        anchor = self._clock.get_anchor()
        return [
            self._factory.create_event(finding, anchor, self._build_extra_fields(finding, anchor))
            for finding in findings
        ]

    def _build_extra_fields(self, finding: Finding, anchor: TimeAnchor) -> EventExtras:
        if isinstance(finding, Summary):  # The position during downtime (no models) is unknown.
            return {"position": self._position} if self._position and finding.models else {}
        return self._extractor.extract_clip(finding, anchor) if self._extractor else {}

    def _commit_records(self, records: Sequence[LogRecord]) -> None:
        if not records:
            return
        checkpoint = self._effort.checkpoint  # It must be loaded before the log has `records`.
        events = self._event_log.run_with_log(lambda log: log.append_records(records))
        for event in events:
            checkpoint.apply_event(event)
        # Durable, so that a power cut cannot leave an open episode with no duration.
        self._save_checkpoint(
            durable=any(isinstance(e, EpisodeEvent) and e.state == "open" for e in events)
        )
        self._on_logged(events)

    def _save_checkpoint(self, *, durable: bool = False) -> None:
        if self._is_replay or self._is_recovering:
            return
        summaries, durations_s = [], {}
        if self._pipeline:
            drafts = self._create_records(self._pipeline.get_partial_summaries())
            summaries = [draft for draft in drafts if isinstance(draft, SummaryEvent)]
            durations_s = self._measure_episode_durations(self._pipeline)
        self._effort.save_progress(
            summaries, durations_s, is_listening=self._is_listening, durable=durable
        )

    def _measure_episode_durations(self, pipeline: Pipeline) -> dict[str, float]:
        """The duration so far of each open episode, in seconds by episode id."""
        alert_durations_s, durations_s = pipeline.alert_durations_s, {}
        now_mono_s = self._clock.get_anchor().mono_s + pipeline.position_s
        for (kind, name), opening in self._factory.open_episodes.items():
            elapsed_s = now_mono_s - opening.mono_s
            duration_s = alert_durations_s.get(name, 0) if kind == "alert" else elapsed_s
            durations_s[opening.episode] = round(max(0, duration_s), 3)
        return durations_s
