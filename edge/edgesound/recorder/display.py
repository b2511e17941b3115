"""Terminal output of a running recorder."""

import time
from contextlib import AbstractContextManager, suppress
from datetime import datetime

from rich.live import Live
from rich.text import Text

from edgesound.common.console import sanitize_text, stdout
from edgesound.detect.pipeline import Pipeline
from edgesound.protocol.events import (
    AlertEvent,
    DetectionEvent,
    EpisodeEvent,
    Event,
    FaultEvent,
    SampleEvent,
    SummaryEvent,
)
from edgesound.protocol.timestamps import parse_time

_METER_CELL_COUNT = 20
_METER_FLOOR_DB = -80
_REFRESH_INTERVAL_S = 0.5


def format_event(event: Event) -> Text:
    match event:
        case DetectionEvent():
            text = f"{event.common_name} ({event.label}) {event.score:.2f}"
            if event.range == "unexpected":
                return Text(f"{text}, unexpected here", "dim")
            return Text(text, "green")
        case AlertEvent(state="open", confidence="possible"):
            return Text(f"Possible {event.label} {event.score:.2f}", "yellow")
        case AlertEvent(state="open"):
            return Text(f"ALERT {event.label} {event.score:.2f}", "bold red")
        case FaultEvent(state="open"):
            return Text(f"FAULT {event.code}: {event.detail}", "bold yellow")
        case AlertEvent(label=name) | FaultEvent(code=name):
            outcome = "ended" if event.reason in ("quiet", "cleared") else "interrupted"
            count = event.count or 0 if isinstance(event, AlertEvent) else 0
            sounds = f", {count} sounds" if count > 1 else ""
            return Text(f"{name} {outcome} after {event.length_s:.0f} s ({event.reason}){sounds}")
        case SummaryEvent():
            active_classes = [name for name, result in event.classes.items() if result.active]
            classes = ", ".join(active_classes or (["silence"] if event.silence else []))
            usable = f"{event.effort.usable_s:.0f} of {event.length_s:.0f} s usable"
            return Text(f"{classes}; {usable}" if classes else usable, "dim")
        case SampleEvent():
            clip = event.clip or f"not kept ({event.no_clip})"
            return Text(f"Sample of {event.length_s:.0f} s: {clip}", "dim")
    return Text("The clock was set.")


def _format_local_time(event: Event) -> str:
    is_closing = isinstance(event, EpisodeEvent) and event.state == "closed"
    timestamp = event.end if is_closing else event.start
    return f"{datetime.fromtimestamp(parse_time(timestamp)):%H:%M:%S}" if timestamp else ""


class Display(AbstractContextManager["Display"]):
    """A line for each event. A terminal also gets a level meter with the active labels."""

    def __init__(self) -> None:
        self._live = Live(console=stdout, auto_refresh=False, transient=True)
        self._refreshed_s = 0.0

    def __enter__(self) -> "Display":
        if stdout.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._live.stop()

    def print_events(self, events: list[Event]) -> None:
        for event in events:
            # Without a terminal, each line costs a disk write in the system journal.
            if event.kind not in ("summary", "sample") or stdout.is_terminal:
                line = format_event(event)
                text = f"{_format_local_time(event)}  {sanitize_text(line.plain)}"
                # A closed terminal or pipe must not stop the recorder; rich exits on the latter.
                with suppress(OSError, SystemExit):
                    stdout.print(Text(text, line.style))

    def update_meter(self, pipeline: Pipeline) -> None:
        if not stdout.is_terminal or time.monotonic() - self._refreshed_s < _REFRESH_INTERVAL_S:
            return
        self._refreshed_s = time.monotonic()
        line = "no audio" if pipeline.plan.needs_microphone else "paused"
        if pipeline.signal:
            level_dbfs, labels = pipeline.signal.dbfs, ", ".join(pipeline.active_labels)
            bar = "#" * round(_METER_CELL_COUNT * min(1, 1 - level_dbfs / _METER_FLOOR_DB))
            line = f"[{bar:<{_METER_CELL_COUNT}}] {level_dbfs:4.0f} dBFS  {labels}"
        with suppress(OSError):
            self._live.update(Text(sanitize_text(line), "cyan", no_wrap=True), refresh=True)
