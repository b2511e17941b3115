"""A Raven selection table over a sequence of audio files."""

import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from edgesound.audio.files import AudioFile
from edgesound.common.errors import EdgesoundError
from edgesound.common.raven import MAX_FREQUENCY_HZ, RAVEN_COLUMNS, format_tab_line
from edgesound.protocol.events import ScoredEvent
from edgesound.protocol.parsing import parse_event
from edgesound_gateway.exports.cells import format_time_cell
from edgesound_gateway.exports.filters import ExportQuery
from edgesound_gateway.exports.records import stream_scored_events

log = logging.getLogger(__name__)

# AudioMoth's triggered files omit silence, so Raven's times in them differ from the events'.
_TRIGGERED_NAME = re.compile(r"\d{6}T\.wav$", re.IGNORECASE)


class _FileSequence:
    """Raven joins a table's files in order of first use, and counts time across them."""

    def __init__(self) -> None:
        self.rates_hz: set[int] = set()
        self._end_s = 0.0
        self._extents: dict[Path, tuple[float, float, int] | None] = {}

    def add_file(self, path: Path) -> tuple[float, float, int] | None:
        """The file's start in the sequence, duration and sample rate. None if it is unreadable."""
        if path not in self._extents:
            try:
                with AudioFile(path) as audio:
                    self._extents[path] = self._end_s, audio.duration_s, audio.rate_hz
                    self._end_s += audio.duration_s
                    self.rates_hz.add(audio.rate_hz)
            except (EdgesoundError, OSError):
                self._extents[path] = None
        return self._extents[path]


def _list_audio_sources(
    query: ExportQuery, station: str, body: ScoredEvent, current_paths: Mapping[str, object]
) -> Iterator[tuple[Path, float]]:
    """The recording and then the clip, each with the event's offset in it."""
    # A recording's name and tags can have the exact position.
    if body.file and body.offset_s is not None and not query.options.blur_km:
        path = Path(str(current_paths.get(body.recording or "", body.file)))
        if not _TRIGGERED_NAME.search(path.name) and path.is_absolute() and path.is_file():
            yield path, body.offset_s
    if body.clip and (clip_path := query.find_clip_path(station, body.clip)):
        yield clip_path.absolute(), body.clip_offset_s


def generate_selection_table(query: ExportQuery) -> Iterator[str]:
    """Omits events without audio: Raven cannot open a table that has a row without a file."""
    yield format_tab_line((*RAVEN_COLUMNS, "Station", "Start (UTC)", "Clock"))
    sequence, selection_count, omitted_count = _FileSequence(), 0, 0
    for station, records in stream_scored_events(query, parse_event):
        with query.database.begin_read() as repositories:
            current_paths = repositories.analyses.get_current_paths(station)
        for body, start_s, duration_s, clock, *_ in records:
            for source in _list_audio_sources(query, station, body, current_paths):
                if extent := sequence.add_file(source[0]):
                    break
            else:
                omitted_count += 1
                continue
            (path, offset_s), (file_start_s, file_duration_s, rate_hz) = source, extent
            # A clip can be a part of a long event.
            end_s = offset_s + (body.length_s if duration_s is None else duration_s)
            offset_s, end_s = (min(max(0, s), file_duration_s) for s in (offset_s, end_s))
            selection_count += 1
            common_name = body.common_name if body.kind == "detection" else None
            cells = (
                selection_count, "Spectrogram 1", 1, round(file_start_s + offset_s, 3),
                round(file_start_s + end_s, 3), 0, min(MAX_FREQUENCY_HZ, rate_hz // 2),
                common_name or body.label, body.label, body.score, str(path), round(offset_s, 3),
                station, format_time_cell(start_s), clock,
            )  # fmt: skip
            yield format_tab_line(cells)
    if len(sequence.rates_hz) > 1:
        log.warning(
            "The audio files have sample rates of %s Hz, but a file sequence in Raven has one. "
            "Export their stations separately.",
            " and ".join(map(str, sorted(sequence.rates_hz))),
        )
    if omitted_count:
        log.warning(
            "%d events are omitted, since neither their recording nor a clip is on this computer. "
            "The csv format lists them.",
            omitted_count,
        )
