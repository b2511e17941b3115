"""Recovers the intact records of a corrupt log."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from edgesound.store.event_log import EventLog
from edgesound.store.files import list_damaged_databases, rename_database
from edgesound.store.records import StoredRecord, verify_checksum

# SQLite stores a short text contiguously, so records can be found even if the B-tree is corrupt.
_RECORD = re.compile(rb'\{"v":\d+,"kind":(?:(?!\{"v":)[ -~]){1,4000}?\}[0-9a-f]{8}')
_CHUNK_BYTES = 1 << 18
_OVERLAP_BYTES = 4096


def is_corruption(error: Exception) -> bool:
    """False for a full, read-only or busy disk, which SQLite reports as operational errors."""
    if isinstance(error, sqlite3.OperationalError):
        return str(error).startswith(("no such", "Could not decode", "unsupported file format"))
    # Other subclasses, such as IntegrityError, concern the statement and not the file.
    return type(error) in (sqlite3.DatabaseError, sqlite3.DataError, UnicodeDecodeError)


def recover_databases(
    directory: Path, run_with_log: Callable[[Callable[[EventLog], None]], None]
) -> Iterator[None]:
    """Import each `damaged-N.db` and rename it to `recovered-N.db`. Yields after each batch."""
    for path in list_damaged_databases(directory):
        unsent_ids = _read_unsent_ids(path)
        for batch in carve_distinct_records(path):
            records = [(r, unsent_ids is None or r.event_id in unsent_ids) for r in batch]
            run_with_log(partial(EventLog.import_records, records=records))
            yield
        run_with_log(EventLog.skip_leading_gaps)
        rename_database(path, path.name.replace("damaged", "recovered"))


def carve_distinct_records(path: Path) -> Iterator[list[StoredRecord]]:
    """Batches of the intact records in a log's files, unordered, each record once."""
    seen_hashes: set[int] = set()
    for batch in _carve_records(path):
        by_hash = {hash(record.event_id or record.payload): record for record in batch}
        yield [record for key, record in by_hash.items() if key not in seen_hashes]
        seen_hashes.update(by_hash)


def _carve_records(path: Path) -> Iterator[list[StoredRecord]]:
    for file_path in (path, path.with_name(f"{path.name}-wal")):
        with suppress(FileNotFoundError), file_path.open("rb") as file:
            for offset in range(0, file_path.stat().st_size, _CHUNK_BYTES):
                batch = []
                with suppress(OSError):  # a bad block
                    file.seek(offset)
                    for match in _RECORD.finditer(file.read(_CHUNK_BYTES + _OVERLAP_BYTES)):
                        with suppress(sqlite3.DatabaseError):
                            payload = verify_checksum(match[0].decode())
                            batch.append(StoredRecord.from_payload(payload))
                yield batch


def _read_unsent_ids(path: Path) -> set[str] | None:
    """None if the outbox is unreadable, in which case every event must be sent again."""
    try:
        with closing(EventLog(path, None)) as log:
            log.list_extents(1)
            return log.outbox.get_unsent_ids()
    except (sqlite3.Error, UnicodeError, MemoryError):
        return None
