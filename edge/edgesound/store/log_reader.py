"""Reads a recorder's log without changing it, for export and import."""

import logging
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from edgesound.common.errors import EdgesoundError
from edgesound.store.event_log import LOG_FILE, EventLog
from edgesound.store.files import list_damaged_databases
from edgesound.store.recovery import carve_distinct_records

logger = logging.getLogger(__name__)


def read_log(directory: Path, table: str) -> Iterator[str]:
    """Each payload in `table`, `events` or `candidates`. A recorder may be using `directory`."""
    path = directory / LOG_FILE
    if not path.is_file():
        raise EdgesoundError(f"There is no event log in {directory}. Check data_dir.")
    damaged_paths = list_damaged_databases(directory)
    with ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        try:
            log = stack.enter_context(closing(_open_read_only(path, temporary_directory)))
            for _ in log.iterate_payloads(table):  # Detect corruption before yielding anything.
                pass
        except (sqlite3.Error, UnicodeError) as error:
            logger.warning("%s is damaged (%s). Exporting its intact records.", path, error)
            damaged_paths.append(path)
        except OSError as error:
            raise EdgesoundError(f"Cannot read {path}: {error.strerror}.") from error
        if damaged_paths:
            log = EventLog(temporary_directory / "recovered.db", "export")
            stack.callback(log.close)
            for source_path in dict.fromkeys([*damaged_paths, path]):
                for batch in carve_distinct_records(source_path):
                    log.import_records((record, False) for record in batch)
        yield from log.iterate_payloads(table)


def _open_read_only(path: Path, temporary_directory: Path) -> EventLog:
    try:
        return EventLog(path, None)
    except sqlite3.OperationalError:
        # SQLite must write beside a WAL even to read it, so a log on a read-only disk is copied.
        for file_path in path.parent.glob(f"{LOG_FILE}*"):
            shutil.copyfile(file_path, temporary_directory / file_path.name)
        return EventLog(temporary_directory / LOG_FILE, None)
