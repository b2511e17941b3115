"""Finds the recordings in directories, and accounts for everything else in them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from edgesound.common.audio_formats import SUFFIXES

_SYSTEM_DIRECTORY = re.compile(
    r"[$#@]recycle(\.bin)?|recycle[rd]|\.trash.*|system volume information|lost\+found|lost\.dir"
    r"|found\.\d{3}|__macosx|@eadir|#snapshot",
    re.IGNORECASE,
)
_UNSUPPORTED_SUFFIXES = {".wac", ".w4v", ".sud", ".raw", ".pcm"}
# A recorder that loses power leaves its file under a temporary name, such as `data`.
_UNFINISHED_SUFFIXES = {"", ".partial"}
_SIGNATURE = re.compile(rb"fLaC|(RIFF|RF64)....WAVE", re.DOTALL)


class SkippedPath(NamedTuple):
    path: Path
    reason: str


class Scan(NamedTuple):
    recordings: list[Path]
    skipped: list[SkippedPath]


def scan_paths(paths: Iterable[Path]) -> Scan:
    """Expand each directory to its recordings, sorted. Keep one that has none, for its error."""
    scan = Scan([], [])
    for path in paths:
        entries = sorted(_walk_directory(path)) if path.is_dir() else []
        scan.recordings.extend([entry for entry, reason in entries if not reason] or [path])
        scan.skipped.extend(SkippedPath(entry, reason) for entry, reason in entries if reason)
    return scan


def _walk_directory(root: Path) -> Iterator[tuple[Path, str]]:
    """Yield each entry with the reason for skipping it, which is empty for a recording."""
    directories = [root]
    while directories:
        directory = directories.pop()
        try:
            entries = [(path, path.is_dir()) for path in directory.iterdir()]
        except OSError as error:
            yield directory, f"unreadable directory ({error.strerror})"
            continue
        for path, is_directory in entries:
            if is_directory and _SYSTEM_DIRECTORY.fullmatch(path.name):
                yield path, "trash or system directory"
            elif path.name.startswith("."):
                yield path, "hidden"
            elif not is_directory:
                yield path, _get_skip_reason(path)
            elif path.is_symlink():
                yield path, "symbolic link to a directory"
            else:
                directories.append(path)


def _get_skip_reason(file: Path) -> str:
    suffix = file.suffix.casefold()
    if suffix in SUFFIXES:
        return ""
    if suffix in _UNSUPPORTED_SUFFIXES:
        return "unsupported audio format; convert it to WAV"
    if suffix in _UNFINISHED_SUFFIXES and file.is_file():
        try:
            with file.open("rb") as stream:
                if _SIGNATURE.match(stream.read(12)):
                    return ""
        except OSError as error:
            return f"unreadable file ({error.strerror})"
    return "not an audio format"
