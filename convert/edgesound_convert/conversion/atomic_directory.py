"""Replaces a directory so that a crash or power cut leaves the old or the new one, complete."""

import ctypes
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replace_directory_atomically(target: Path) -> Iterator[Path]:
    """Yield an empty directory, which becomes `target` if the block raises no exception."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".converting-", dir=target.parent) as temporary:
        staging_directory = Path(temporary, "new")
        staging_directory.mkdir()
        yield staging_directory
        for path in (*staging_directory.rglob("*"), staging_directory):
            _sync_path(path)
        if not target.exists():
            staging_directory.rename(target)
        elif not _exchange_paths(staging_directory, target):
            backup_directory = target.rename(Path(temporary, "old"))
            try:
                staging_directory.rename(target)
            except BaseException:
                backup_directory.rename(target)
                raise
        _sync_path(target.parent)


def _exchange_paths(first: Path, second: Path) -> bool:
    """Swap two paths in one system call. Return False where that is unsupported, as on NFS."""
    if sys.platform != "linux":
        return False
    arguments = _AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE
    return bool(ctypes.CDLL(None).renameat2(*arguments) == 0)


def _sync_path(path: Path) -> None:
    if sys.platform == "win32":  # Windows cannot sync a directory or a read-only descriptor.
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
