"""BirdNET-Analyzer 2.4.0's result files, for each recording or for all of them."""

import csv
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO, cast

from edgesound.analyze.analyzer_hits import FULL_BAND_HZ
from edgesound.analyze.records import AnalyzerHit
from edgesound.analyze.writers import InputFile, ResultWriter
from edgesound.common.atomic_output import open_atomically
from edgesound.common.errors import ConfigError, EdgesoundError
from edgesound.common.raven import RAVEN_COLUMNS, format_tab_line
from edgesound.common.tabular import escape_cell

Cells = Sequence[object]
_NO_CALL = AnalyzerHit(start_s=0, end_s=3, label="nocall", common_name="nocall", score=1.0)


def _format_score(hit: AnalyzerHit) -> str:
    return f"{hit.score:.4f}"


@dataclass(frozen=True)
class TableSettings:
    """The options that result files repeat."""

    week: int | None = -1
    overlap_s: float = 0.0
    sensitivity: float = 1.0
    band_hz: tuple[int, int] = FULL_BAND_HZ


def _build_raven_row(
    hit: AnalyzerHit, input_file: InputFile, row_number: int, settings: TableSettings
) -> Cells:
    code = "nocall" if hit is _NO_CALL else f"{hit.label}_{hit.common_name}"
    length_s = min(hit.end_s, round(input_file.duration_s, 2)) - hit.start_s
    span = input_file.locate_in_batch(hit.start_s, length_s)
    band = (min(frequency_hz, input_file.rate_hz // 2) for frequency_hz in settings.band_hz)
    result = hit.common_name, code, _format_score(hit)
    location = str(input_file.path.absolute()), input_file.locate_span(hit.start_s, 0)[0]
    return row_number, "Spectrogram 1", input_file.channel or 1, *span, *band, *result, *location


def _build_csv_row(
    hit: AnalyzerHit, input_file: InputFile, _row_number: int, _settings: TableSettings
) -> Cells:
    result = hit.label, hit.common_name, _format_score(hit)
    return hit.start_s, hit.end_s, *result, str(input_file.path)


def _build_audacity_row(
    hit: AnalyzerHit, input_file: InputFile, _row_number: int, _settings: TableSettings
) -> Cells:
    span = input_file.locate_in_batch(hit.start_s, hit.end_s - hit.start_s)
    return *span, f"{hit.label}, {hit.common_name}", _format_score(hit)


def _build_kaleidoscope_row(
    hit: AnalyzerHit, input_file: InputFile, _row_number: int, settings: TableSettings
) -> Cells:
    directory = input_file.path.absolute().parent
    location = str(directory.parent), directory.name, input_file.path.name
    span = hit.start_s, round(hit.end_s - hit.start_s, 2)
    result = hit.common_name, _format_score(hit)
    position = input_file.position or (-1, -1)
    flags = *position, settings.week, settings.overlap_s, settings.sensitivity
    return *location, *span, hit.label, *result, *flags, *result


@dataclass(frozen=True)
class _Layout:
    suffix: str
    combined_name: str
    header: Cells
    build_row: Callable[[AnalyzerHit, InputFile, int, TableSettings], Cells]


LAYOUTS = {
    "table": _Layout(
        "selection.table.txt",
        "BirdNET_SelectionTable.txt",
        [n.replace("Label", "Species Code") for n in RAVEN_COLUMNS],
        _build_raven_row,
    ),
    "csv": _Layout(
        "results.csv",
        "BirdNET_CombinedTable.csv",
        ("Start (s)", "End (s)", "Scientific name", "Common name", "Confidence", "File"),
        _build_csv_row,
    ),
    "audacity": _Layout("results.txt", "BirdNET_AudacityLabels.txt", (), _build_audacity_row),
    "kaleidoscope": _Layout(
        "results.kaleidoscope.csv",
        "BirdNET_Kaleidoscope.csv",
        (
            "INDIR", "FOLDER", "IN FILE", "OFFSET", "DURATION", "scientific_name", "common_name",
            "confidence", "lat", "lon", "week", "overlap", "sensitivity",
            "TOP1MATCH", "TOP1DIST",  # Kaleidoscope shows species only from these.
        ),
        _build_kaleidoscope_row,
    ),
}  # fmt: skip


def find_common_directory(inputs: Sequence[Path]) -> Path:
    directories = [path.absolute() if path.is_dir() else path.absolute().parent for path in inputs]
    return Path(os.path.commonpath(directories))


def build_result_stems(
    files: Sequence[Path], inputs: Sequence[Path], output_directory: Path | None
) -> dict[Path, Path]:
    """Map each file to a stem beside it, or in the same subdirectory of `output_directory`."""
    common_root = find_common_directory(inputs)
    paths_by_stem: dict[Path, Path] = {}
    for path in files:
        stem = (
            output_directory / path.absolute().relative_to(common_root)
            if output_directory
            else path
        ).parent / path.stem
        if paths_by_stem.setdefault(stem, path) != path:
            raise ConfigError(
                f"{paths_by_stem[stem]} and {path} would share a result file. Rename one."
            )
    return {path: stem for stem, path in paths_by_stem.items()}


def get_result_path(stem: Path, kind: str) -> Path:
    return Path(f"{stem}.BirdNET.{LAYOUTS[kind].suffix}")


def _get_marker_path(result_path: Path) -> Path:
    """This file exists while a result covers only the audio before a read error."""
    return Path(f"{result_path}.incomplete")


def has_complete_result(stem: Path, kind: str) -> bool:
    path = get_result_path(stem, kind)
    return path.exists() and not _get_marker_path(path).exists()


@contextmanager
def _open_result_file(path: Path) -> Iterator[TextIO]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_atomically(path, errors="replace") as file:
            yield cast("TextIO", file)
    except OSError as error:
        raise EdgesoundError(f"Cannot write {path}: {error.strerror}. Use -o DIR.") from error


class _TableWriter(ResultWriter, ExitStack):
    """As a context manager, it discards a result file that an exception left incomplete."""

    def __init__(self, kind: str, settings: TableSettings) -> None:
        super().__init__()
        self._kind = kind
        self._layout = LAYOUTS[kind]
        self._settings = settings
        self._has_hits = False  # in the current recording

    def _open_table(self, path: Path) -> None:
        self._stream = self.enter_context(_open_result_file(path))
        self._row_count = 0
        if self._layout.header:
            self._write_line(self._layout.header)

    def write_hit(self, hit: AnalyzerHit, input_file: InputFile) -> None:
        self._row_count += 1
        self._has_hits = True
        self._write_line(self._layout.build_row(hit, input_file, self._row_count, self._settings))

    def end_file(self, input_file: InputFile) -> None:
        if not self._has_hits and self._layout.build_row is _build_raven_row:
            self.write_hit(_NO_CALL, input_file)
        self._has_hits = False

    def _write_line(self, cells: Cells) -> None:
        if self._layout.suffix.endswith(".csv"):
            csv.writer(self._stream, lineterminator="\n").writerow(map(escape_cell, cells))
        else:
            self._stream.write(format_tab_line(cells))


class AnalyzerTableWriter(_TableWriter):
    """Writes one table for each recording."""

    def __init__(self, kind: str, stems: dict[Path, Path], settings: TableSettings) -> None:
        super().__init__(kind, settings)
        self._stems = stems

    def begin_file(self, input_file: InputFile) -> None:
        path = get_result_path(self._stems[input_file.path], self._kind)
        self._marker_path, self._has_error = _get_marker_path(path), False
        self._open_table(path)

    def write_hit(self, hit: AnalyzerHit, input_file: InputFile) -> None:
        super().write_hit(hit, replace(input_file, batch_offset_s=0.0))

    def write_error(self, input_file: InputFile) -> None:
        self._has_error = True
        self._marker_path.touch()

    def end_file(self, input_file: InputFile) -> None:
        super().end_file(input_file)
        self.close()
        if not self._has_error:
            self._marker_path.unlink(missing_ok=True)


class CombinedTableWriter(_TableWriter):
    """Writes one table for all recordings."""

    def __init__(self, kind: str, directory: Path, settings: TableSettings) -> None:
        super().__init__(kind, settings)
        self.path = directory / self._layout.combined_name

    def begin_batch(self) -> None:
        self._open_table(self.path)

    def end_batch(self) -> None:
        self.close()
