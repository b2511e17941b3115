"""Frees space in the log: the oldest candidates first, then the oldest acknowledged events."""

from pathlib import Path

from edgesound.store.database import ANY_RANK, LOWEST_SEQ, SEQ_BITS, SEQ_MASK
from edgesound.store.event_log import EventLog

SPARE_BYTES = 1_000_000
RESERVE_BYTES = 5_000_000
_RESERVE_FILE = ".reserve"
_BATCH_SIZE = 200
# On a full disk the write-ahead log cannot grow, but it can be rewritten from its start.
_RESTART_WAL = "PRAGMA wal_checkpoint(RESTART)"


def create_reserve(directory: Path, free_bytes: int) -> None:
    """Pruning needs free space itself, so a file reserves some until the disk is full."""
    path = directory / _RESERVE_FILE
    if not path.exists() and free_bytes > 3 * RESERVE_BYTES:
        path.write_bytes(bytes(RESERVE_BYTES))


def release_reserve(directory: Path) -> None:
    (directory / _RESERVE_FILE).unlink(missing_ok=True)


def prune_for_spare_pages(log: EventLog) -> None:
    """Prune until `SPARE_BYTES` inside the file are free, so that it stops growing."""
    while log.database.get_spare_bytes() < SPARE_BYTES and _prune_batch(log):
        pass


def prune_to_size(log: EventLog, max_bytes: int) -> None:
    """Also deletes unsent events if necessary, except urgent ones."""
    while log.database.get_file_bytes() - log.database.get_spare_bytes() > max_bytes and (
        _prune_batch(log) or prune_events(log, _BATCH_SIZE, include_unsent=True)
    ):
        pass


def _prune_batch(log: EventLog) -> int:
    return prune_candidates(log, _BATCH_SIZE) or prune_events(log, _BATCH_SIZE)


def prune_events(log: EventLog, count: int, *, include_unsent: bool = False) -> int:
    """Delete up to `count` of the oldest events, by key and never by date. Returns how many."""
    database = log.database
    protected_ranks = "rank = 0" if include_unsent else ANY_RANK
    # The newest event stays, because the next sequence number is derived from it.
    newest_key = log.base_key + database.find_last_seq(log.base_key)
    keys = database.execute(
        "SELECT key FROM events WHERE key != ? AND NOT EXISTS (SELECT 1 FROM outbox"
        f" WHERE {protected_ranks} AND key = events.key) ORDER BY key LIMIT ?",
        (newest_key, count),
    ).fetchall()
    if not keys:
        return 0
    database.execute(_RESTART_WAL)
    with database.begin_transaction():
        database.executemany("DELETE FROM events WHERE key = ?", keys)
        database.executemany(f"DELETE FROM outbox WHERE {ANY_RANK} AND key = ?", keys)
        last_keys = {key >> SEQ_BITS: key for (key,) in keys}
        database.executemany(
            f"UPDATE logs SET first = max(first, coalesce({LOWEST_SEQ}, ?)) WHERE number = ?",
            [((key & SEQ_MASK) + 1, log_number) for log_number, key in last_keys.items()],
        )
    return len(keys)


def prune_candidates(log: EventLog, count: int) -> int:
    """Delete up to `count` of the oldest candidates. Returns how many."""
    database = log.database
    if not database.fetch_int("SELECT 1 FROM candidates"):
        return 0
    database.execute(_RESTART_WAL)
    with database.begin_transaction():
        oldest_rowids = "SELECT rowid FROM candidates ORDER BY rowid LIMIT ?"
        query = f"DELETE FROM candidates WHERE rowid IN ({oldest_rowids})"
        return database.execute(query, (count,)).rowcount
