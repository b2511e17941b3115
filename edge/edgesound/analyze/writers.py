"""The formats that `analyze` writes."""

import csv
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import TextIO

from edgesound.analyze.recording_metadata import Position
from edgesound.analyze.records import AnalyzerHit
from edgesound.common.raven import MAX_FREQUENCY_HZ, RAVEN_COLUMNS, format_tab_line
from edgesound.common.tabular import escape_cell
from edgesound.protocol.events import (
    AlertEvent,
    CandidatesRecord,
    DetectionEvent,
    Event,
    ScoredEvent,
    encode_event,
)


@dataclass(frozen=True)
class InputFile:
    path: Path
    rate_hz: int
    duration_s: float
    batch_offset_s: float  # the total stored duration of earlier files, as Raven and Audacity count
    position: Position | None = None
    channel: int | None = None
    stretches: Sequence[Sequence[float]] = ()  # as in FileHeader

    def locate_span(self, start_s: float, length_s: float) -> tuple[float, float]:
        """Return a span's times in the stored audio, which omits a triggered recording's gaps."""
        return self._locate_time(start_s, 0.001), self._locate_time(start_s + length_s, -0.001)

    def _locate_time(self, time_s: float, tolerance_s: float) -> float:
        index = bisect_right(self.stretches, time_s + tolerance_s, key=itemgetter(0))
        clock_s, stored_s = self.stretches[index - 1] if index else (0.0, 0.0)
        return round(max(0.0, time_s - clock_s) + stored_s, 3)

    def locate_in_batch(self, start_s: float, length_s: float) -> list[float]:
        return [round(self.batch_offset_s + s, 3) for s in self.locate_span(start_s, length_s)]


class ResultWriter:
    def begin_batch(self) -> None:
        pass

    def begin_file(self, input_file: InputFile) -> None:
        pass

    def write_event(self, event: Event, input_file: InputFile) -> None:
        pass

    def write_hit(self, hit: AnalyzerHit, input_file: InputFile) -> None:
        """With `--rtype`, hits are written instead of events."""

    def write_candidates(self, record: CandidatesRecord, input_file: InputFile) -> None:
        pass

    def write_error(self, input_file: InputFile) -> None:
        """Is called before `end_file` if a read error ended the file early."""

    def end_file(self, input_file: InputFile) -> None:
        pass

    def end_batch(self) -> None:
        pass


class _StreamWriter(ResultWriter):
    def __init__(self, stream: TextIO, *, has_many_files: bool) -> None:
        self._stream = stream
        self._has_many_files = has_many_files


class JsonlWriter(_StreamWriter):
    def write_event(self, event: Event, input_file: InputFile) -> None:
        self._stream.write(encode_event(event) + "\n")


class _TableWriter(_StreamWriter, ABC):
    """Rows are detections in range, and closed alerts."""

    def write_event(self, event: Event, input_file: InputFile) -> None:
        if (isinstance(event, DetectionEvent) and event.range != "unexpected") or (
            isinstance(event, AlertEvent) and event.state == "closed"
        ):
            self._write_row(event, input_file)

    @abstractmethod
    def _write_row(self, event: ScoredEvent, input_file: InputFile) -> None:
        """The event's `mono_s` is its offset in the file."""


class CsvWriter(_TableWriter):
    _FIELDS = (
        "start", "kind", "label", "common_name", "score", "threshold", "range", "model", "station",
        "confidence", "count",
    )  # fmt: skip

    def begin_batch(self) -> None:
        self._csv = csv.writer(self._stream, lineterminator="\n")
        self._csv.writerow(["file", "offset_s", "end_offset_s", *self._FIELDS])

    def _write_row(self, event: ScoredEvent, input_file: InputFile) -> None:
        span = event.mono_s, round(event.mono_s + event.length_s, 3)
        values = (getattr(event, name, None) for name in self._FIELDS)
        self._csv.writerow(map(escape_cell, (event.file, *span, *values)))


class RavenWriter(_TableWriter):
    def begin_batch(self) -> None:
        self._row_count = 0
        self._stream.write(format_tab_line(RAVEN_COLUMNS))

    def _write_row(self, event: ScoredEvent, input_file: InputFile) -> None:
        self._row_count += 1
        span = input_file.locate_in_batch(event.mono_s, event.length_s)
        band = 0, min(MAX_FREQUENCY_HZ, input_file.rate_hz // 2)
        result = _get_common_name(event) or event.label, event.label, event.score
        location = str(input_file.path.absolute()), input_file.locate_span(event.mono_s, 0)[0]
        view = "Spectrogram 1", input_file.channel or 1
        cells = (self._row_count, *view, *span, *band, *result, *location)
        self._stream.write(format_tab_line(cells))


class AudacityWriter(_TableWriter):
    def _write_row(self, event: ScoredEvent, input_file: InputFile) -> None:
        names = ", ".join(filter(None, (event.label, _get_common_name(event))))
        suffix = f" [{input_file.path.name}]" if self._has_many_files else ""
        span = (f"{s:.3f}" for s in input_file.locate_in_batch(event.mono_s, event.length_s))
        self._stream.write(format_tab_line((*span, f"{names} {event.score:.2f}{suffix}")))


def _get_common_name(event: ScoredEvent) -> str | None:
    return event.common_name if isinstance(event, DetectionEvent) else None


FORMATS: dict[str, type[_StreamWriter]] = {
    "csv": CsvWriter,
    "raven": RavenWriter,
    "audacity": AudacityWriter,
    "jsonl": JsonlWriter,
}
