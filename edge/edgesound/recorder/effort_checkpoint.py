"""What the next run needs to account for the time since this run's last summary."""

import json
from dataclasses import asdict, dataclass, field
from itertools import takewhile

from edgesound.protocol.events import ClockEvent, Event, SummaryEvent, encode_event
from edgesound.protocol.fields import LENIENT_CONTEXT
from edgesound.protocol.timestamps import parse_time
from edgesound.store.event_log import EventLog

CHECKPOINT_INTERVAL_S = 10.0
RECENT_EVENT_COUNT = 50
_WRITEBACK_S = 35.0  # A power cut loses what Linux has not flushed yet.
_MIN_GAP_S = 0.005
_TOLERANCE_S = 0.01
_METADATA_KEY = "effort_checkpoint"


@dataclass
class Downtime:
    """The time between two boots. Its duration is unknown until the clock is synced."""

    start_utc_s: float
    end_mono_s: float  # in the checkpoint's boot
    reason: str
    interrupted_s: float


@dataclass
class EffortCheckpoint:
    station: str
    last_event_id: str | None = None
    boot: str | None = None
    end_mono_s: float = 0  # Logged summaries reach this far.
    mono_to_utc_s: float | None = None  # None until this boot's clock is synced
    stop_reason: str = "not_running"
    is_listening: bool = False
    downtime: Downtime | None = None
    partial_summaries: list[SummaryEvent] = field(default_factory=list)
    durations_s: dict[str, float] = field(default_factory=dict)  # of open episodes, by id

    def apply_event(self, event: Event) -> None:
        """Advance the checkpoint past a logged event."""
        self.last_event_id = event.id
        if event.replay or event.station != self.station:
            return
        if isinstance(event, SummaryEvent):
            self._apply_summary(event)
        elif not isinstance(event, ClockEvent):
            return
        if event.start and event.clock == "synced" and event.boot == self.boot:
            self.mono_to_utc_s = parse_time(event.start) - event.mono_s

    def _apply_summary(self, summary: SummaryEvent) -> None:
        self.enter_boot(summary.boot, summary.mono_s)
        end_mono_s = summary.mono_s + summary.length_s
        if self.downtime and abs(end_mono_s - self.downtime.end_mono_s) < _TOLERANCE_S:
            self.downtime = None
        if end_mono_s > self.end_mono_s + _TOLERANCE_S:
            self.end_mono_s = end_mono_s
            is_battery_empty = "stopped" in summary.effort.savings
            self.stop_reason = "battery" if is_battery_empty else "not_running"
            self.partial_summaries = [
                partial
                for partial in self.partial_summaries
                if partial.mono_s + partial.length_s / 2 > end_mono_s
            ]

    def enter_boot(self, boot: str, start_mono_s: float) -> None:
        """If `boot` is new, the time up to `start_mono_s` becomes pending downtime."""
        if boot == self.boot:
            return
        interrupted_s = (CHECKPOINT_INTERVAL_S + _WRITEBACK_S) * self.is_listening
        if self.mono_to_utc_s is not None:
            start_utc_s = self.mono_to_utc_s + self.end_mono_s
            self.downtime = Downtime(start_utc_s, start_mono_s, self.stop_reason, interrupted_s)
        elif self.downtime:
            # The last boot never synced. Its own summaries account for the time that it ran.
            self.downtime.start_utc_s += self.end_mono_s - self.downtime.end_mono_s
            self.downtime.end_mono_s = start_mono_s
            self.downtime.interrupted_s += interrupted_s
        self.boot, self.end_mono_s, self.mono_to_utc_s = boot, start_mono_s, None
        self.is_listening, self.partial_summaries = False, []


def split_downtime(duration_s: float, reason: str, interrupted_s: float) -> dict[str, float]:
    """Gaps by reason. The recorder may have been listening for the first `interrupted_s`."""
    gaps = {"interrupted": min(duration_s, interrupted_s), reason: duration_s - interrupted_s}
    return {name: round(gap_s, 2) for name, gap_s in gaps.items() if gap_s >= _MIN_GAP_S}


def load_checkpoint(log: EventLog, station: str) -> EffortCheckpoint:
    """The stored checkpoint, if any, advanced past the events that were logged after it."""
    checkpoint = EffortCheckpoint(station)
    if (stored := log.get_metadata(_METADATA_KEY)) and stored["station"] == station:
        downtime = stored["downtime"] and Downtime(**stored["downtime"])
        summaries = [
            SummaryEvent.model_validate(fields, context=LENIENT_CONTEXT)
            for fields in stored["partial_summaries"]
        ]
        checkpoint = EffortCheckpoint(
            **stored | {"downtime": downtime, "partial_summaries": summaries}
        )
    last_id = checkpoint.last_event_id
    newer_events = list(
        takewhile(lambda event: event.id != last_id, log.list_newest_events(RECENT_EVENT_COUNT))
    )
    for event in reversed(newer_events):
        checkpoint.apply_event(event)
    return checkpoint


def save_checkpoint(log: EventLog, checkpoint: EffortCheckpoint, *, durable: bool = False) -> None:
    stored = vars(checkpoint) | {
        "downtime": checkpoint.downtime and asdict(checkpoint.downtime),
        "partial_summaries": [json.loads(encode_event(s)) for s in checkpoint.partial_summaries],
    }
    log.set_metadata(_METADATA_KEY, stored, durable=durable)
