"""Load class directories and label tables into one list of recordings."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from edgesound.audio.files import find_audio_files
from edgesound.common.audio_formats import SUFFIXES
from edgesound.common.errors import ConfigError
from edgesound.common.names import normalize_name
from edgesound.common.tabular import Row, read_table
from edgesound_convert.labelled.label_names import LabelResolver
from edgesound_convert.labelled.raven_sequence import add_file_offsets
from edgesound_convert.labelled.recordings import Annotation, Recording, format_list
from edgesound_convert.labelled.tables import apply_row, parse_split, read_rows

log = logging.getLogger(__name__)

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_RENAME_COLUMNS = {"from": ("from", "old", "code"), "to": ("to", "new", "scientific name")}
_NEGATIVE_DIRECTORIES = ("background", "negative", "negatives", "noise", "other", "none")


@dataclass(frozen=True)
class LabelSources:
    paths: Sequence[Path]
    label_column: str | None = None
    audio: Path | None = None  # by default, each table's directory
    renames: Sequence[str] = ()


def load_recordings(sources: LabelSources, resolver: LabelResolver) -> list[Recording]:
    loader = _RecordingLoader(sources)
    for path in sources.paths:
        if path.is_dir():
            loader.load_directory(path)
        elif path.suffix.casefold() in SUFFIXES:
            raise ConfigError(f"{path} is an audio file. Give its label table, or a directory.")
        else:
            loader.load_table(path)
    if loader.missing:
        raise ConfigError(
            f"{len(loader.missing)} recordings are missing: "
            f"{format_list(loader.missing.values())}. "
            "Put them in their table's directory, or give --audio DIR."
        )
    if not loader.recordings:
        raise ConfigError(f"No recordings were found in {format_list(sources.paths)}.")
    recordings = [loader.recordings[path] for path in sorted(loader.recordings)]
    renames = _read_renames(sources.renames)
    for recording in recordings:
        recording.rename_labels(lambda label: [renames.get(normalize_name(label), label)])
    resolver.normalize_labels(recordings)
    return recordings


def _read_renames(raw_value: Sequence[str]) -> dict[str, str]:
    pairs = [item.split("=", 1) for item in raw_value if "=" in item]
    for table in (Path(item) for item in raw_value if "=" not in item):
        rows = read_table(table, _RENAME_COLUMNS, list(_RENAME_COLUMNS))
        pairs += [[row.get_text("from"), row.get_text("to")] for row in rows]
    return {normalize_name(old): new.strip() for old, new in pairs if new.strip()}


class _RecordingLoader:
    def __init__(self, sources: LabelSources) -> None:
        self._sources = sources
        self._indexes: dict[Path, dict[str, list[Path]]] = {}
        self.recordings: dict[Path, Recording] = {}
        self.missing: dict[str, str] = {}

    def _get_recording(self, path: Path) -> Recording:
        return self.recordings.setdefault(path.resolve(), Recording(path))

    def load_directory(self, directory: Path) -> None:
        """Load its tables, if it has any; otherwise the layout [SPLIT/]CLASS/[SITE/]FILE."""
        paths = sorted(p for p in directory.rglob("*") if not p.name.startswith("."))
        tables = [
            path
            for path in paths
            if path.suffix.casefold() in _TABLE_SUFFIXES
            and (
                (path.suffix.casefold() != ".txt" and path.parent == directory)
                or self._find_audio_for_table(path)
            )
        ]
        for table in tables:
            self.load_table(table)
        audio = [path for path in find_audio_files([directory]) if path != directory]
        if not tables:
            for path in audio:
                self._add_by_directory(path, list(path.relative_to(directory).parts[:-1]))
        elif unlisted := [path.name for path in audio if path.resolve() not in self.recordings]:
            log.warning(
                "%d recordings are in no table: %s.", len(unlisted), format_list(unlisted, 5)
            )

    def _add_by_directory(self, path: Path, parts: list[str]) -> None:
        split = parts.pop(0) if parts and parse_split(parts[0]) else ""
        if not parts:
            raise ConfigError(f"{path} has no label. Put it in a directory named after its class.")
        recording = self._get_recording(path)
        apply_row(Row(path, 1, {"split": split, "site": "".join(parts[1:2])}), recording)
        if parts[0].startswith("-"):  # BirdNET-Analyzer's prefix for negative examples
            recording.label_scope = {parts[0][1:]}
        elif parts[0].casefold() not in _NEGATIVE_DIRECTORIES:
            recording.annotations.add(Annotation(parts[0]))

    def load_table(self, path: Path) -> None:
        rows = read_rows(path, self._sources.label_column)
        matching_audio = (
            None
            if rows and all(row.get_text("file") for row in rows)
            else self._find_audio_for_table(path)
        )
        if matching_audio:
            self._get_recording(matching_audio)  # An empty table marks a negative example.
        located_rows = []
        for row in rows:
            if row.get_text("file"):
                audio = self._find_audio_for_row(row)
            elif not (audio := matching_audio):
                raise row.create_error(
                    "no file is named, and no recording has this table's name. Put the "
                    "recording in the table's directory, or give --audio DIR."
                )
            if audio:
                located_rows.append((row, audio))
        if not self.missing:
            for row, audio in add_file_offsets(located_rows):
                apply_row(row, self._get_recording(audio))
        unlabelled_rows = [r for r in rows if r.get_text("start") and not r.get_text("label")]
        if unlabelled_rows:
            lines = format_list((row.line for row in unlabelled_rows), 5)
            log.warning(
                "%s: %d timed rows have no label (lines %s).", path, len(unlabelled_rows), lines
            )

    def _find_audio_by_name(self, table: Path, name: str) -> list[Path]:
        """Match a file name, with or without its suffix, ignoring case."""
        directory = self._sources.audio or table.parent
        if directory not in self._indexes:
            index = self._indexes[directory] = defaultdict(list)
            for path in filter(Path.is_file, find_audio_files([directory])):
                index[path.name.casefold()].append(path)
                index[path.stem.casefold()].append(path)
        matches = self._indexes[directory].get(name.casefold(), [])
        matches = [path for path in matches if path.parent == directory] or matches
        if len(matches) > 1:
            raise ConfigError(
                f"{table}: {name} is ambiguous: {format_list(matches)}. Give its path."
            )
        return matches

    def _find_audio_for_table(self, table: Path) -> Path | None:
        """Return NAME.wav for NAME.txt or NAME.Table.1.selections.txt."""
        parts = table.stem.split(".")
        stems = (".".join(parts[:count]) for count in range(len(parts), 0, -1))
        return next(
            (path for stem in stems for path in self._find_audio_by_name(table, stem)), None
        )

    def _find_audio_for_row(self, row: Row) -> Path | None:
        raw_value = row.get_text("file")
        path = (self._sources.audio or row.path.parent) / raw_value.replace("\\", "/")
        matches = (
            [path]
            if path.is_file()
            else self._find_audio_by_name(row.path, PureWindowsPath(raw_value).name)
        )
        if not matches:
            self.missing.setdefault(raw_value, f"{raw_value} ({row.path.name}, line {row.line})")
        return matches[0] if matches else None
