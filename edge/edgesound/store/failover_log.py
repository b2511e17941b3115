"""An event log that fails over to memory while the disk is full, read-only or failing."""

import logging
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from itertools import count
from pathlib import Path
from typing import TypeVar

from edgesound.common.errors import ConfigError
from edgesound.common.mounts import require_mounted
from edgesound.protocol.status import Extent
from edgesound.store import retention, transfer
from edgesound.store.checkpoint import Checkpoint, build_owner_id
from edgesound.store.directory_lock import DirectoryLock
from edgesound.store.event_log import LOG_FILE, EventLog
from edgesound.store.file_monitor import FileMonitor
from edgesound.store.files import list_damaged_databases, quarantine_database, relink_database
from edgesound.store.recovery import is_corruption, recover_databases

logger = logging.getLogger(__name__)

T = TypeVar("T")
LOW_DISK_BYTES = 200_000_000
MAX_MEMORY_BYTES = 16_000_000  # about three days of events
_REPLACED_FAULT_MINUTES = 5
_STORAGE_ERRORS = (sqlite3.Error, OSError, UnicodeError, MemoryError)


class FailoverEventLog(AbstractContextManager["FailoverEventLog"]):
    """Owns a data directory. Its public methods are thread-safe."""

    def __init__(
        self, directory: Path, station: str, free_disk_space: Callable[[], None] = lambda: None
    ) -> None:
        """`free_disk_space` is called when space is low, before any event is pruned."""
        self._free_disk_space = free_disk_space
        self._directory, self._path = directory, directory / LOG_FILE
        self._station = station
        self._mutex = threading.RLock()
        self._directory_lock = DirectoryLock(directory)
        self._checkpoint = Checkpoint(directory)
        self._log = EventLog(None, station)
        self._file_monitor: FileMonitor | None = None  # None while the log is in memory
        self._recovery: Iterator[None] | None = None
        self._persisted_ids: set[str] = set()  # of events in memory that are also on disk
        self._disk_extents: list[Extent] = []  # as they were when the disk became unwritable
        self._replaced_fault_minutes = 0
        self.write_error: str | None = "not opened yet"
        self.unsent_count = self.lost_count = 0  # Set on exit: unsent on disk, and only in memory.
        self._switch_to_disk(is_startup=True)
        if self.write_error:
            self._log_write_error()
            with suppress(*_STORAGE_ERRORS), closing(EventLog(self._path, None)) as disk_log:
                self._disk_extents = disk_log.list_extents()
                transfer.copy_unsent_events(disk_log, self._log)
            self._persisted_ids = self._log.outbox.get_unsent_ids()

    def __exit__(self, *_: object) -> None:
        with self._mutex:
            self._check_file()
            if self.write_error:
                self._switch_to_disk()
            with suppress(*_STORAGE_ERRORS), closing(self._log):
                if self.write_error:
                    self.lost_count = len(self._log.outbox.get_unsent_ids() - self._persisted_ids)
                self.unsent_count = self._log.count_backlog() - self.lost_count
        self._directory_lock.release()

    @property
    def recovery_message(self) -> str | None:
        """Set during a recovery, and for a few minutes after the file was replaced."""
        if self._replaced_fault_minutes:
            return (
                f"{LOG_FILE} was deleted or replaced while the recorder ran. It is being rebuilt."
            )
        if self._recovery:
            return "The event log was damaged. Its intact records are being recovered."
        return None

    @property
    def is_complete(self) -> bool:
        """False while the disk may hold events that the open log does not."""
        return not (self.write_error or self._recovery)

    @property
    def id(self) -> str:
        """Changes whenever the log is replaced, which invalidates all outbox keys."""
        return self._log.id

    def run_with_log(self, action: Callable[[EventLog], T]) -> T:
        """Run `action`. After a storage error, retry it on a repaired or in-memory log."""
        with self._mutex:
            self._check_file()
            for attempt in count(1):
                try:
                    return action(self._log)
                except _STORAGE_ERRORS as error:
                    if not self._file_monitor:
                        raise
                    if attempt > 2 or self.write_error or not self._repair_log(error):
                        self._switch_to_memory(is_persisted=not self.write_error, is_readable=True)
                        self.write_error = _describe_error(error)
                        self._log_write_error()
                finally:
                    if self._file_monitor:
                        self._file_monitor.record_own_writes()
        raise AssertionError  # count() never ends

    def get_extents(self) -> list[Extent]:
        """The current log first, then latest first. Includes the logs on an unwritable disk."""
        with self._mutex:
            current, *earlier = self.run_with_log(EventLog.list_extents)
            by_log = {extent.log: extent for extent in (current, *self._disk_extents)}
            return [*by_log.values(), *(extent for extent in earlier if extent.log not in by_log)]

    def get_free_bytes(self) -> int | None:
        try:
            return shutil.disk_usage(self._directory).free
        except OSError:
            return None

    def run_maintenance(self) -> None:
        """Retry the disk and prune the log. Call about once a minute."""
        with self._mutex:
            self._replaced_fault_minutes = max(0, self._replaced_fault_minutes - 1)
            if self.write_error:
                self._switch_to_disk()
            if not self._file_monitor:
                retention.prune_to_size(self._log, MAX_MEMORY_BYTES)
            elif not self.write_error and not self._ensure_free_space():
                self.run_with_log(retention.prune_for_spare_pages)

    def run_recovery_step(self) -> bool:
        """Recover one batch, so that analysis is not blocked. True if recovery just finished."""
        with self._mutex:
            self._check_file()
            if self._recovery is None or self.write_error:
                return False
            recovery = self._recovery
            try:
                next(recovery)
            except (StopIteration, OSError):
                if self._recovery is recovery:  # Otherwise the log was reopened during this step.
                    self._recovery = None
                    return True
            return False

    def _is_disk_low(self) -> bool:
        return (self.get_free_bytes() or 0) < LOW_DISK_BYTES

    def _ensure_free_space(self) -> bool:
        """Returns False if space is low even after `free_disk_space`."""
        if self._is_disk_low():
            self._free_disk_space()
        return not self._is_disk_low()

    def _check_file(self) -> None:
        """Rebuild the file if another program has changed it."""
        monitor = self._file_monitor
        if not monitor or self.write_error or not (change := monitor.detect_change()):
            return
        logger.warning("%s was deleted or replaced by another program. Rebuilding it.", self._path)
        self._replaced_fault_minutes = _REPLACED_FAULT_MINUTES
        self.write_error = f"{LOG_FILE} was deleted or replaced"
        if change == "overwritten":
            # The file and the WAL no longer match, so records are recovered from both.
            with suppress(OSError):
                quarantine_database(self._path, "it was overwritten")
            self._switch_to_memory(is_persisted=False, is_readable=False)
        self._switch_to_disk()
        if self.write_error:
            self._log_write_error()

    def _repair_log(self, error: Exception) -> bool:
        """Returns whether the action that raised `error` can be retried on disk."""
        if isinstance(error, MemoryError):
            return True  # The transaction was rolled back.
        try:
            if is_corruption(error):
                # Renamed before it is closed, so that closing cannot write into it.
                quarantine_database(self._path, error)
                corrupt_log, self._log = self._log, self._open_disk_log()
                self._file_monitor = FileMonitor(self._path)
                corrupt_log.close()
            elif "full" in str(error):
                self._free_disk_space()
                retention.release_reserve(self._directory)
                if self._is_disk_low():
                    retention.prune_for_spare_pages(self._log)
            else:
                return False
        except _STORAGE_ERRORS:
            return False
        return True

    def _switch_to_memory(self, *, is_persisted: bool, is_readable: bool) -> None:
        """Both arguments describe the disk's copy of the unsent events."""
        disk_log, self._log, self._file_monitor = self._log, EventLog(None, self._station), None
        with suppress(*_STORAGE_ERRORS), closing(disk_log):
            transfer.copy_cached_events(disk_log, self._log)
            if is_readable:
                self._disk_extents = disk_log.list_extents()
                transfer.copy_unsent_events(disk_log, self._log)
        self._persisted_ids = self._log.outbox.get_unsent_ids() if is_persisted else set()

    def _switch_to_disk(self, *, is_startup: bool = False) -> None:
        """Sets `write_error` on failure, and clears it on success."""
        disk_log = None
        try:
            require_mounted(self._directory)
            self._directory_lock.acquire()
            has_free_space = self._ensure_free_space()
            if self._file_monitor:
                relink_database(self._log.database, self._path, self._file_monitor.expected_state)
            try:
                disk_log = self._open_disk_log()
            except _STORAGE_ERRORS as error:
                if not is_corruption(error):
                    raise
                quarantine_database(self._path, error)
                disk_log = self._open_disk_log()
            if not has_free_space:
                retention.prune_for_spare_pages(disk_log)
            retention.create_reserve(self._directory, self.get_free_bytes() or 0)
            if not self._file_monitor and not is_startup:
                transfer.copy_all_records(self._log, disk_log)
                disk_log.start_log(self._log.id)  # keeps the logs in chronological order
        except ConfigError as error:
            if is_startup:
                raise
            self.write_error = str(error)
            return
        except _STORAGE_ERRORS as error:
            if disk_log:
                if is_corruption(error):
                    with suppress(OSError):
                        quarantine_database(self._path, error)
                disk_log.close()
            self.write_error = _describe_error(error)
            return
        with suppress(*_STORAGE_ERRORS):
            self._log.close()
        self._log, self.write_error, self._disk_extents = disk_log, None, []
        self._file_monitor = FileMonitor(self._path)

    def _open_disk_log(self) -> EventLog:
        self._path.touch()
        log = EventLog(self._path, build_owner_id(self._station, self._path), self._checkpoint)
        with suppress(*_STORAGE_ERRORS):  # Corruption is handled when an action encounters it.
            log.outbox.load_cache()
        if list_damaged_databases(self._directory):
            self._recovery = recover_databases(self._directory, self.run_with_log)
        return log

    def _log_write_error(self) -> None:
        logger.warning(
            "Cannot write to %s (%s). Events are held in memory and still sent.",
            self._directory,
            self.write_error,
        )


def _describe_error(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
