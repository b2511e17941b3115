"""The queue of logged events that the broker has not acknowledged."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

from edgesound.store.database import ANY_RANK, SEQ_BITS, SEQ_MASK, LogDatabase
from edgesound.store.records import StoredRecord, verify_checksum

MAX_CACHED_EVENTS = 5_000  # about 3 MB
_URGENT_KINDS = ("alert", "fault", "clock")


class SendPriority(IntEnum):
    """Lowest first. The values are stored in the `rank` column."""

    URGENT = 0
    NEW = 1
    RESEND = 2
    REFUSED = 3


class OutboxItem(NamedTuple):
    key: int
    payload: str


class Outbox:
    def __init__(self, database: LogDatabase, *, is_cached: bool) -> None:
        self._database = database
        self._is_cached = is_cached
        # Unsent payloads by key: the only copy if the file is overwritten while it is open.
        self.cache: dict[int, str] = {}

    def load_cache(self) -> None:
        self.cache = dict(self.list_pending(MAX_CACHED_EVENTS))

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """A durable transaction for `enqueue_event`. A rollback also reverts the cache."""
        cached_count = len(self.cache)
        try:
            with self._database.begin_transaction():
                yield
        except BaseException:
            while len(self.cache) > cached_count:
                self.cache.popitem()
            raise

    def enqueue_event(self, key: int, record: StoredRecord) -> None:
        priority = SendPriority.URGENT if record.kind in _URGENT_KINDS else SendPriority.NEW
        self._database.execute("INSERT INTO outbox VALUES (?, ?)", (priority, key))
        if self._is_cached and len(self.cache) < MAX_CACHED_EVENTS:
            self.cache[key] = record.payload

    def list_pending(
        self, limit: int, *, up_to: SendPriority = SendPriority.RESEND
    ) -> list[OutboxItem]:
        """The head of the queue, in sending order."""
        return self._select_items(f"rank <= {up_to:d}", limit)

    def list_refused(self, limit: int, *, after_key: int) -> list[OutboxItem]:
        return self._select_items(f"rank = 3 AND key > {after_key:d}", limit)

    def _select_items(self, condition: str, limit: int) -> list[OutboxItem]:
        rows = self._database.execute(
            f"SELECT key, record FROM outbox LEFT JOIN events USING (key) WHERE {condition}"
            " ORDER BY rank, key LIMIT ?",
            (limit,),
        )
        return [OutboxItem(key, verify_checksum(record)) for key, record in rows]

    def get_unsent_ids(self) -> set[str]:
        rows = self._database.execute(
            f"SELECT id, key & {SEQ_MASK} FROM outbox LEFT JOIN logs ON number = key >> {SEQ_BITS}"
        )
        return {f"{log_id}-{seq}" for log_id, seq in rows}

    def record_acknowledgements(
        self, accepted_keys: Sequence[int], refused_keys: Sequence[int]
    ) -> None:
        # Not durable: an acknowledgement lost to a power cut only causes a duplicate send.
        with self._database.begin_transaction(durable=False):
            self._database.executemany(
                f"DELETE FROM outbox WHERE {ANY_RANK} AND key = ?",
                [(key,) for key in (*accepted_keys, *refused_keys)],
            )
            self._database.executemany(
                "INSERT OR IGNORE INTO outbox SELECT 3, key FROM events WHERE key = ?",
                [(key,) for key in refused_keys],
            )
        for key in accepted_keys:
            self.cache.pop(key, None)

    def requeue_range(self, log_id: str, first_seq: int, last_seq: int) -> int:
        """Queue an inclusive range again. Returns the number of events added."""
        base_key = self._database.find_base_key(log_id)
        with self._database.begin_transaction(durable=False):
            return self._database.execute(
                "INSERT INTO outbox SELECT 2, key FROM events WHERE key BETWEEN ? AND ? AND NOT"
                f" EXISTS (SELECT 1 FROM outbox WHERE {ANY_RANK} AND key = events.key)",
                (base_key + min(first_seq, SEQ_MASK), base_key + min(last_seq, SEQ_MASK)),
            ).rowcount
