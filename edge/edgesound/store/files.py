"""Operations on the files of a log's database: the main file, its WAL and its shared memory."""

import errno
import logging
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from edgesound.store.database import LogDatabase
from edgesound.store.file_monitor import FileState, read_file_state

logger = logging.getLogger(__name__)


def rename_database(path: Path, name: str) -> None:
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            path.with_name(path.name + suffix).rename(path.with_name(name + suffix))


def quarantine_database(path: Path, cause: Exception | str) -> None:
    """Rename it to `damaged-N.db`, from which its records are recovered."""
    number = next(n for n in count(1) if not any(path.parent.glob(f"*-{n}.db")))
    logger.warning("The event log is damaged (%s). It is kept, and a new one begins.", cause)
    rename_database(path, f"damaged-{number}.db")


def list_damaged_databases(directory: Path) -> list[Path]:
    return sorted(directory.glob("damaged-*.db"))


def relink_database(database: LogDatabase, path: Path, expected: FileState) -> None:
    """Copy the open, unlinked `database` back to `path`. Another log there is quarantined."""
    if shutil.disk_usage(path.parent).free < database.get_file_bytes():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    partial_path = path.with_name(f"{path.name}.partial")
    try:
        partial_path.unlink(missing_ok=True)
        _remove_wal(partial_path)
        database.write_backup(partial_path)
        actual = read_file_state(path)
        if actual.wal_inode == expected.wal_inode:
            _remove_wal(path)
        if actual.inode not in (None, expected.inode) and path.stat().st_size:
            quarantine_database(path, "it was replaced")
        _remove_wal(path)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def _remove_wal(path: Path) -> None:
    for suffix in ("-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
