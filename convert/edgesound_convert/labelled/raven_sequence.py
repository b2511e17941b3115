"""Raven tables of a file sequence, whose times count from the start of its first file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import accumulate
from pathlib import Path

from edgesound.audio.files import AudioFile, find_audio_files
from edgesound.common.errors import AudioError, ConfigError
from edgesound.common.tabular import Row

_TOLERANCE_S = 0.001  # Raven rounds its times.


def _read_duration_s(path: Path) -> float:
    with AudioFile(path) as audio:
        return audio.duration_s


def add_file_offsets(rows: list[tuple[Row, Path]]) -> list[tuple[Row, Path]]:
    """Give a Raven table that lacks `File Offset (s)` that column, if only one sequence fits."""
    starts = [
        (start_s, path.resolve())
        for row, path in rows
        if "selection" in row.cells and row.get_text("file") and not row.get_text("offset")
        if (start_s := row.get_number("start")) is not None
    ]
    if not starts:
        return rows
    get_duration_s = cache(_read_duration_s)
    files = list(dict.fromkeys(path for _, path in sorted(starts)))
    fits: list[dict[Path, float]] = []
    for origins in _iterate_origins(files, get_duration_s):
        if all(-_TOLERANCE_S <= s - origins[path] < get_duration_s(path) for s, path in starts):
            fits.append(origins)
            if len(files) == 1:
                break
    if not fits or any(origins != fits[0] for origins in fits):
        raise ConfigError(
            f"{rows[0][0].path}: Begin Time does not show where each selection lies in its own "
            "file. In Raven, add the measurement File Offset (s), and save the table again."
        )

    def add_offset(row: Row, path: Path) -> Row:
        start_s, origin_s = row.get_number("start"), fits[0].get(path.resolve())
        if start_s is None or not origin_s or row.get_text("offset"):
            return row
        return replace(row, cells=row.cells | {"offset": f"{max(0, start_s - origin_s):f}"})

    return [(add_offset(row, path), path) for row, path in rows]


def _iterate_origins(
    files: Sequence[Path], get_duration_s: Callable[[Path], float]
) -> Iterator[dict[Path, float]]:
    """Yield each file's start in each possible sequence. A file with no selection has no row."""

    def compute_origins(sequence: Sequence[Path]) -> dict[Path, float]:
        starts = accumulate(map(get_duration_s, sequence), initial=0.0)
        origins = dict(zip(sequence, starts, strict=False))
        return {path: origins[path] for path in files}

    yield dict.fromkeys(files, 0.0)  # tables of single files, joined by a script
    yield compute_origins(files)
    directories = {path.parent for path in files}
    siblings = {path for path in find_audio_files(directories) if path.parent in directories}
    with suppress(AudioError):  # Raven could not have opened that sequence.
        yield compute_origins(sorted(siblings.union(files)))
