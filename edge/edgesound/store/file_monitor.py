"""Detects that another program deleted, replaced or overwrote the open log.

SQLite does not detect these changes, and continues to write.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple


class FileState(NamedTuple):
    """An inode is a (device, number) pair, or None if there is no such file."""

    inode: tuple[int, int] | None
    wal_inode: tuple[int, int] | None
    size_and_mtime: tuple[int, int] | None

    def has_inodes_of(self, other: "FileState") -> bool:
        return (self.inode, self.wal_inode) == (other.inode, other.wal_inode)


class FileMonitor:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.expected_state = read_file_state(path)
        self._signature = _read_content_signature(path)

    def record_own_writes(self) -> None:
        """Call after each use of the log. A change of inode is left for `detect_change`."""
        state = read_file_state(self._path)
        if state != self.expected_state and state.has_inodes_of(self.expected_state):
            self.expected_state, self._signature = state, _read_content_signature(self._path)

    def detect_change(self) -> Literal["overwritten", "unlinked"] | None:
        expected, actual = self.expected_state, read_file_state(self._path)
        if actual == expected:
            return None
        if actual.inode == expected.inode and self._signature != _read_content_signature(
            self._path
        ):
            return "overwritten"
        if not actual.has_inodes_of(expected):
            return "unlinked"
        self.expected_state = actual
        return None


def read_file_state(path: Path) -> FileState:
    main, wal = _stat_file(str(path)), _stat_file(f"{path}-wal")
    return FileState(
        inode=main and (main.st_dev, main.st_ino),
        wal_inode=wal and (wal.st_dev, wal.st_ino),
        size_and_mtime=main and (main.st_size, main.st_mtime_ns),
    )


def _read_content_signature(path: Path) -> object:
    """Covers the main file without its WAL. Distinguishes an overwrite from a change of mtime."""
    uri = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
    query = "SELECT (SELECT max(key) FROM events), (SELECT count(*) FROM outbox), max(id) FROM logs"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            page_count = database.execute("PRAGMA page_count").fetchone()
            return page_count, database.execute(query).fetchone()
    except sqlite3.Error as error:
        return str(error)


def _stat_file(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116 - It runs on every use of the log.
    except OSError:
        return None
