"""Stores each finished file's records until the batch is complete, so that a batch can resume."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from edgesound.analyze.file_job import Job
from edgesound.analyze.fingerprint import compute_digest
from edgesound.analyze.records import has_error
from edgesound.common import paths
from edgesound.common.atomic_output import open_atomically
from edgesound.common.errors import EdgesoundError

_FORMAT_VERSION = 2


class ResultCache:
    def __init__(self, job: Job, files: Sequence[Path], directory: Path) -> None:
        self._directory = directory
        self._failed: set[Path] = set()
        self.keys = {path: _compute_key(path, job.working_directory) for path in files}

    def has_result(self, path: Path) -> bool:
        return self._get_entry_path(path).exists()

    def read_result(self, path: Path) -> bytes:
        return self._get_entry_path(path).read_bytes()

    def write_result(self, path: Path, encoded: bytes) -> None:
        if has_error(encoded):
            self._failed.add(path)
        with (
            _report_write_errors(self._directory),
            open_atomically(self._get_entry_path(path), "wb") as file,
        ):
            file.write(encoded)

    def _get_entry_path(self, path: Path) -> Path:
        """A later run does not find a failed result, because a read error can be transient."""
        return self._directory / (self.keys[path] + ".failed" * (path in self._failed))


@contextmanager
def open_result_cache(job: Job, files: Sequence[Path], batch_id: str) -> Iterator[ResultCache]:
    """Yield a cache that no concurrent run uses. It is deleted unless the block raises."""
    parent = paths.get_cache_directory() / "analysis"
    with _report_write_errors(parent):
        directory, descriptor = _lock_directory(parent / f"{batch_id}-v{_FORMAT_VERSION}")
    try:
        yield ResultCache(job, files, directory)
        shutil.rmtree(directory, ignore_errors=True)
    finally:
        os.close(descriptor)


def _lock_directory(prefix: Path) -> tuple[Path, int]:
    """Create and lock the first directory `prefix`-N that no other process has locked."""
    indices = count()
    while True:
        directory = Path(f"{prefix}-{next(indices)}")
        directory.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(directory, os.O_RDONLY)
        except FileNotFoundError:
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), directory.stat()):
                return directory, descriptor
        except (BlockingIOError, FileNotFoundError):
            pass  # Another run holds it, or has just deleted it.
        except OSError:  # NFS cannot lock a directory. A private one is safe, but cannot resume.
            private = directory / secrets.token_hex(8)
            private.mkdir()
            return private, descriptor
        os.close(descriptor)


@contextmanager
def _report_write_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EdgesoundError(
            f"Cannot write to {directory}: {error.strerror}. Free some space, or set "
            "XDG_CACHE_HOME."
        ) from error


def _compute_key(path: Path, working_directory: Path) -> str:
    file_state = None
    with suppress(OSError):
        status = path.stat()
        file_state = status.st_size, status.st_mtime_ns
    return compute_digest(path, working_directory, file_state, length=24)
