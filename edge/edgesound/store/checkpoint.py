"""Distinguishes a restart from a restored backup or a clone.

A restore can reproduce anything in the data directory, and the inode too. So the log's high-water
mark is also kept in RAM, where it outlives the process but not the boot.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")
_RECORD_BYTES = 128  # constant, so that one write replaces the whole record


class HighWaterMark(NamedTuple):
    log_id: str
    last_seq: int
    request_counter: int


class Checkpoint:
    """The high-water mark of the log in one data directory. Any failure reads as no mark."""

    def __init__(self, data_directory: Path) -> None:
        digest = hashlib.sha256(bytes(data_directory.resolve())).hexdigest()[:32]
        runtime_directory = os.environ.get("RUNTIME_DIRECTORY", "/dev/shm")
        self._path = Path(runtime_directory, f"edgesound-{os.getuid()}-{digest}")
        self._boot_id: str | None = None
        with suppress(OSError):
            self._boot_id = BOOT_ID_PATH.read_text().strip()

    def is_continued_by(self, mark: HighWaterMark) -> bool:
        """Whether a log at `mark` has everything that was committed under its id in this boot."""
        try:
            with open(self._path, "rb", opener=_open_private) as file:
                boot_id, log_id, last_seq, request_counter = json.loads(file.read(_RECORD_BYTES))
            # A kill between a commit and `save_mark` leaves the log ahead, with nothing sent yet.
            return bool(
                boot_id
                and (boot_id, log_id) == (self._boot_id, mark.log_id)
                and last_seq <= mark.last_seq
                and request_counter <= mark.request_counter
            )
        except (OSError, ValueError, TypeError):
            return False

    def save_mark(self, mark: HighWaterMark) -> None:
        try:
            with open(self._path, "r+b", buffering=0, opener=_open_private) as file:
                file.write(json.dumps([self._boot_id, *mark]).encode().ljust(_RECORD_BYTES))
        except OSError:
            with suppress(OSError):
                self._path.unlink()  # A stale mark would accept an old backup.


def build_owner_id(station: str, log_path: Path) -> str:
    """A copied file has another inode, and a cloned disk is in a board with another serial."""
    serial_number = ""
    with suppress(OSError):  # Raspberry Pi and Jetson boards have one.
        serial_number = Path("/proc/device-tree/serial-number").read_text().strip("\0\n")
    return f"{station} {log_path.stat().st_ino} {serial_number}"


def _open_private(path: str, flags: int) -> int:
    """Other users can create files in /dev/shm, so symlinks and their files are rejected."""
    descriptor = os.open(path, flags | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    if os.fstat(descriptor).st_uid != os.getuid():
        os.close(descriptor)
        raise PermissionError(f"{path} belongs to another user")
    return descriptor
