"""An exclusive lock on a data directory, so that only one recorder uses it."""

import errno
import fcntl
import os
from contextlib import suppress
from pathlib import Path

from edgesound.common.errors import ConfigError
from edgesound.store.event_log import LOG_FILE

_CONFIG_ERRNOS = (errno.EACCES, errno.ENOTDIR, errno.EEXIST, errno.ENOENT)  # not disk failures


class DirectoryLock:
    """Locks the directory itself, which also works on a read-only file system."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._descriptor: int | None = None

    def acquire(self) -> None:
        """Idempotent. A directory that was deleted or replaced is created and locked again."""
        if self._descriptor is not None:
            with suppress(OSError):
                if os.path.samestat(os.fstat(self._descriptor), self._directory.stat()):
                    return
            self.release()
        self._create_directory()
        descriptor = os.open(self._directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise ConfigError(
                f"Another edgesound is already running on {self._directory}. "
                "Stop it, or give this one its own data_dir."
            ) from None
        self._descriptor = descriptor

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _create_directory(self) -> None:
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            (self._directory / LOG_FILE).touch()
        except OSError as error:
            if error.errno in _CONFIG_ERRNOS:
                raise ConfigError(
                    f"Cannot use {self._directory}: {error.strerror}. Choose another data_dir."
                ) from error
            if not self._directory.is_dir():
                raise
