"""The event log: numbers events and commits them to one SQLite file."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgesound.protocol.events import (
    AlertEvent,
    CandidatesRecord,
    Event,
    FaultEvent,
    LogRecord,
    assign_sequence_number,
    generate_id,
)
from edgesound.protocol.parsing import parse_event
from edgesound.protocol.status import Extent
from edgesound.store.checkpoint import Checkpoint, HighWaterMark
from edgesound.store.database import KEY_IN_LOG, LOWEST_SEQ, SEQ_BITS, SEQ_MASK, open_database
from edgesound.store.outbox import Outbox
from edgesound.store.records import StoredRecord, append_checksum, verify_checksum

LOG_FILE = "events.db"


class EventLog:
    """Not thread-safe. `FailoverEventLog` adds locking and handles this class's errors."""

    def __init__(
        self, path: Path | None, owner: str | None, checkpoint: Checkpoint | None = None
    ) -> None:
        """With no `path` the log is in memory. With no `owner` it is read-only.

        The last log id is continued only if `checkpoint` proves that no id would be reused.
        """
        self.id = ""
        self._owner, self._checkpoint = owner, checkpoint
        self.base_key = self._last_seq = self.request_counter = 0
        self.database = open_database(path, is_writable=bool(owner))
        self.outbox = Outbox(self.database, is_cached=checkpoint is not None)
        try:
            if owner and not self._resume_log():
                self.start_log()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.database.close()

    def _resume_log(self) -> bool:
        """Continue the last log id. Returns False after a copy, a restore or a reboot."""
        query = "SELECT id, owner FROM logs WHERE owner NOT NULL ORDER BY number DESC"
        self.id, last_owner = self.database.execute(query).fetchone() or ("", None)
        if last_owner != self._owner or not self._checkpoint:
            return False
        self.base_key = self.database.find_base_key(self.id)
        self._last_seq = self.database.find_last_seq(self.base_key)
        self.request_counter = self.get_metadata(f"counter {self.id}") or 0
        if not self._checkpoint.is_continued_by(self._get_mark()):
            return False
        self._save_checkpoint()
        return True

    def start_log(self, predecessor_id: str | None = None) -> None:
        """Continue under a new id. `predecessor_id` is the imported log that was written last."""
        log_id = generate_id()
        with self.database.begin_transaction():
            query = "UPDATE logs SET owner = 'memory' WHERE id = ?"
            self.database.execute(query, (predecessor_id,))
            self.database.execute("DELETE FROM notes WHERE name LIKE 'counter %'")
            base_key = self._register_log(log_id, self._owner)
        self.id, self.base_key, self._last_seq, self.request_counter = log_id, base_key, 0, 0
        self._save_checkpoint()

    def _register_log(self, log_id: str, owner: str | None = None) -> int:
        """Add the log if it is unknown, and return its base key."""
        if base_key := self.database.find_base_key(log_id):
            return base_key
        query = "INSERT INTO logs (id, owner, first) VALUES (?, ?, 1)"
        return (self.database.execute(query, (log_id, owner)).lastrowid or 0) << SEQ_BITS

    def _get_mark(self) -> HighWaterMark:
        return HighWaterMark(self.id, self._last_seq, self.request_counter)

    def _save_checkpoint(self) -> None:
        if self._checkpoint:
            self._checkpoint.save_mark(self._get_mark())

    def set_request_counter(self, counter: int) -> None:
        """Store the counter of the last signed request that was accepted under this log id."""
        self.set_metadata(f"counter {self.id}", counter, durable=True)
        self.request_counter = counter
        self._save_checkpoint()

    def set_metadata(self, name: str, value: Any, *, durable: bool = False) -> None:
        """Store a small JSON value across restarts."""
        with self.database.begin_transaction(durable=durable):
            record = append_checksum(json.dumps(value))
            self.database.execute("REPLACE INTO notes VALUES (?, ?)", (name, record))

    def get_metadata(self, name: str) -> Any:
        row = self.database.execute("SELECT record FROM notes WHERE name = ?", (name,)).fetchone()
        return row and json.loads(verify_checksum(row[0]))

    def append_records(self, records: Sequence[LogRecord]) -> list[Event]:
        """Commit `records` atomically. Returns the events, numbered, without the candidates."""
        events: list[Event] = []
        with self.outbox.begin_transaction():
            for record in records:
                if not isinstance(record, CandidatesRecord):
                    seq = self._last_seq + len(events) + 1
                    record = assign_sequence_number(record, self.id, seq)
                    events.append(record)
                self._insert_record(StoredRecord.from_event(record), is_pending=True)
        self._last_seq += len(events)
        self._save_checkpoint()
        return events

    def import_records(self, records: Iterable[tuple[StoredRecord, bool]]) -> None:
        """Insert another log's records. Each is paired with whether it is still unsent."""
        with self.outbox.begin_transaction():
            for record, is_pending in records:
                self._insert_record(record, is_pending=is_pending)

    def _insert_record(self, record: StoredRecord, *, is_pending: bool) -> None:
        execute, text = self.database.execute, append_checksum(record.payload)
        if record.kind == "candidates":
            execute("INSERT INTO candidates VALUES (?)", (text,))
            return
        base_key = self.base_key if record.log == self.id else self._register_log(record.log)
        key = base_key + record.seq
        is_new = execute("INSERT OR IGNORE INTO events VALUES (?, ?)", (key, text)).rowcount
        if is_new and is_pending:
            self.outbox.enqueue_event(key, record)
        if record.state == "open":
            execute("INSERT OR IGNORE INTO episodes VALUES (?, ?)", (record.episode, text))
            if record.confidence == "likely":  # A rise supersedes the opening, in either order.
                query = "UPDATE episodes SET opened = ? WHERE id = ? AND opened NOT NULL"
                execute(query, (text, record.episode))
        elif record.state == "closed":
            execute("REPLACE INTO episodes VALUES (?, NULL)", (record.episode,))

    def list_open_episodes(self) -> list[AlertEvent | FaultEvent]:
        rows = self.database.execute("SELECT opened FROM episodes WHERE opened NOT NULL")
        return [event for event in _parse_rows(rows) if isinstance(event, AlertEvent | FaultEvent)]

    def list_newest_events(self, count: int) -> list[Event]:
        """Newest first, across logs. Recovered logs sort after all that were written here."""
        events: list[Event] = []
        logs = self.database.execute("SELECT number FROM logs ORDER BY owner IS NULL, number DESC")
        query = "SELECT record FROM events WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT ?"
        for (log_number,) in logs.fetchall():
            base_key = log_number << SEQ_BITS
            parameters = base_key, base_key + SEQ_MASK, count - len(events)
            events += _parse_rows(self.database.execute(query, parameters))
            if len(events) == count:
                break
        return events

    def iterate_payloads(self, table: str = "events") -> Iterator[str]:
        """Every payload in `table`. Reads in pages, because a long read would block a recorder."""
        last_rowid = 0
        query = f"SELECT rowid, record FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1000"
        while rows := self.database.execute(query, (last_rowid,)).fetchall():
            yield from (verify_checksum(record) for _, record in rows)
            last_rowid = rows[-1][0]

    def count_backlog(self) -> int:
        return self.database.fetch_int("SELECT count(*) FROM outbox")

    def has_refused(self) -> bool:
        return bool(self.database.fetch_int("SELECT 1 FROM outbox WHERE rank = 3"))

    def list_extents(self, limit: int | None = None) -> list[Extent]:
        """The current log, then the others that have had events, latest first."""
        rows = self.database.execute(
            f"SELECT id, first, (SELECT max(key) FROM events WHERE {KEY_IN_LOG}),"
            f" (SELECT min(key) FROM outbox WHERE rank = 0 AND {KEY_IN_LOG}),"
            f" (SELECT min(key) FROM outbox WHERE rank = 1 AND {KEY_IN_LOG})"
            " FROM logs ORDER BY id = ? DESC, number DESC LIMIT ?",
            (self.id, limit or -1),
        )
        extents = []
        for log_id, first, last_key, *unsent_keys in rows.fetchall():
            last = last_key & SEQ_MASK if last_key else first - 1
            sent = min(((key & SEQ_MASK) - 1 for key in unsent_keys if key), default=last)
            if last or log_id == self.id:
                extent = Extent.model_construct(log=log_id, first=first, last=last, sent=sent)
                extents.append(extent)
        return extents

    def skip_leading_gaps(self) -> None:
        """After a recovery, set each log's `first` to its lowest stored sequence number."""
        with self.database.begin_transaction():
            self.database.execute(f"UPDATE logs SET first = coalesce({LOWEST_SEQ}, first)")

    def skip_gap(self, log_id: str, missing_seq: int) -> bool:
        """Raise `first` past `missing_seq`, the lowest that the gateway lacks, unless it is stored.

        The gateway then stops requesting it. Returns whether `first` changed.
        """
        base_key = self.database.find_base_key(log_id)
        query = "SELECT min(key) FROM events WHERE key BETWEEN ? AND ?"
        next_key = self.database.fetch_int(query, base_key + missing_seq, base_key + SEQ_MASK)
        if (next_seq := next_key & SEQ_MASK) <= missing_seq:
            return False
        with self.database.begin_transaction(durable=False):
            query = "UPDATE logs SET first = :seq WHERE id = :log AND first < :seq"
            return bool(self.database.execute(query, {"seq": next_seq, "log": log_id}).rowcount)


def _parse_rows(rows: Iterable[tuple[str]]) -> list[Event]:
    """An intact record that fails the schema is skipped here, but is still sent and exported."""
    events = []
    for (record,) in rows:
        payload = verify_checksum(record)
        with suppress(ValueError):
            events.append(parse_event(payload))
    return events
