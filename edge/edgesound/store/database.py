"""The event log's SQLite schema and connection."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from edgesound.common.errors import EdgesoundError

FORMAT_VERSION = 1
# A key is a log's number, then a sequence number: one integer, so a commit touches few pages.
SEQ_BITS = 40
SEQ_MASK = (1 << SEQ_BITS) - 1
# SQL fragments. The last two apply to a row of `logs`.
ANY_RANK = "rank IN (0, 1, 2, 3)"  # enumerated, so that SQLite uses the outbox's primary key
KEY_IN_LOG = f"key BETWEEN number << {SEQ_BITS} AND (number << {SEQ_BITS}) + {SEQ_MASK}"
LOWEST_SEQ = f"(SELECT min(key) FROM events WHERE {KEY_IN_LOG}) & {SEQ_MASK}"
_SCHEMA = f"""
BEGIN;
CREATE TABLE logs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, owner TEXT, first INTEGER NOT NULL);
CREATE TABLE events (key INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE outbox (rank INTEGER, key INTEGER, PRIMARY KEY (rank, key)) WITHOUT ROWID;
CREATE TABLE episodes (id TEXT PRIMARY KEY, opened TEXT) WITHOUT ROWID;
CREATE TABLE candidates (record TEXT NOT NULL);
CREATE TABLE notes (name TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class LogDatabase(sqlite3.Connection):
    def fetch_int(self, query: str, *parameters: object) -> int:
        """The first column of the first row, or 0 if that is NULL or there is no row."""
        row = self.execute(query, parameters).fetchone()
        return (row and row[0]) or 0

    @contextmanager
    def begin_transaction(self, *, durable: bool = True) -> Iterator[None]:
        """With `durable`, the commit is synced to disk and survives a power cut."""
        self.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        with self:
            yield

    def find_base_key(self, log_id: str) -> int:
        """The key of sequence number 0 in that log, or 0 if the log is unknown."""
        return self.fetch_int("SELECT number FROM logs WHERE id = ?", log_id) << SEQ_BITS

    def find_last_seq(self, base_key: int) -> int:
        query = "SELECT max(key) FROM events WHERE key BETWEEN ? AND ?"
        return self.fetch_int(query, base_key, base_key + SEQ_MASK) & SEQ_MASK

    def get_spare_bytes(self) -> int:
        """Free pages inside the file, which pruning creates and new events reuse."""
        return self.fetch_int("PRAGMA freelist_count") * self.fetch_int("PRAGMA page_size")

    def get_file_bytes(self) -> int:
        return self.fetch_int("PRAGMA page_count") * self.fetch_int("PRAGMA page_size")

    def write_backup(self, path: Path) -> None:
        """Works even after the source file has been unlinked."""
        with closing(sqlite3.connect(path)) as target:
            self.backup(target)


def open_database(path: Path | None, *, is_writable: bool) -> LogDatabase:
    """With no `path` the database is in memory. A writable one is created if it is missing."""
    uri = ":memory:"
    if path:
        mode = "rwc" if is_writable else "ro"
        if not (is_writable or os.access(path, os.W_OK) or Path(f"{path}-wal").exists()):
            mode = "ro&immutable=1"  # Otherwise SQLite must create files beside it.
        uri = f"{path.absolute().as_uri()}?mode={mode}"
    database = sqlite3.connect(
        uri, uri=True, check_same_thread=False, timeout=2, factory=LogDatabase
    )
    try:
        version = database.fetch_int("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise EdgesoundError(
                f"{path} has format {version}, and this edgesound reads up to {FORMAT_VERSION}. "
                "Upgrade edgesound."
            )
        if is_writable:
            database.execute("PRAGMA journal_mode = WAL")
            if not version:
                database.executescript(_SCHEMA)
    except BaseException:
        database.close()
        raise
    return database
