"""The messages of each output. A delivered row keeps only its deduplication key."""

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sqlalchemy as sql

from edgesound_gateway.store.dialect import insert_new_rows
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import output_queue

Payload = dict[str, Any]

# Stored in the same JSON object as the payload's own keys.
_IDEMPOTENCY_KEY = "edgesound:id"
_RECIPIENTS_KEY = "edgesound:delivered_recipients"
_IS_UNDELIVERED = output_queue.c.payload.is_not(None)  # the condition of the partial index
_IS_PENDING = _IS_UNDELIVERED & output_queue.c.failed_s.is_(None)
_IS_FAILED = _IS_UNDELIVERED & output_queue.c.failed_s.is_not(None)


class DeliveryResult(NamedTuple):
    status: Literal["delivered", "transient_failure", "permanent_failure"]
    error_message: str | None = None  # stored and shown, so it must not contain the address
    retry_after_s: float | None = None
    # Opaque ids of the recipients that have the message, for an output with several.
    delivered_recipients: frozenset[str] = frozenset()


@dataclass(frozen=True)
class OutputMessage:
    deduplication_key: str  # an output enqueues each key once
    sequence_key: str  # messages that share it are delivered in the order of the queue
    payload: Payload  # any JSON object
    delivered_recipients: frozenset[str] = frozenset()  # by earlier attempts
    # Deduplication keys. It is enqueued only if none of the first has been, and any of the second.
    equivalent_keys: frozenset[str] = frozenset()
    prerequisite_keys: frozenset[str] = frozenset()


class QueuedMessage(NamedTuple):
    number: int
    message: OutputMessage
    idempotency_key: str
    attempt_count: int  # since it last reached a recipient
    has_successor: bool  # in its sequence; only computed for a partly delivered message


class FailedMessage(NamedTuple):
    output_id: str
    payload: Payload
    failed_s: float
    error_message: str


def _decode_payload(text: str) -> tuple[Payload, str, frozenset[str]]:
    """Returns the payload, the idempotency key and the delivered recipients."""
    payload = json.loads(text)
    return payload, payload.pop(_IDEMPOTENCY_KEY), frozenset(payload.pop(_RECIPIENTS_KEY, ()))


class OutputQueueRepository(Repository):
    def __init__(self, connection: sql.Connection, gateway_id: str) -> None:
        super().__init__(connection)
        self._gateway_id = gateway_id

    def enqueue_messages(self, output_id: str, messages: Iterable[OutputMessage]) -> int:
        """Returns the count of messages whose deduplication key is new."""
        rows: dict[str, dict[str, Any]] = {}
        for message in messages:
            key = message.deduplication_key
            if not self._is_enqueueable(output_id, message, rows):
                continue
            # Derived from the content, because a restored database reuses row numbers.
            content = json.dumps([output_id, key, message.payload])
            digest = hashlib.sha256(content.encode()).hexdigest()[:32]
            payload = message.payload | {_IDEMPOTENCY_KEY: f"{self._gateway_id}-{digest}"}
            row = {
                "output_id": output_id,
                "deduplication_key": key,
                "sequence_key": message.sequence_key,
                "payload": json.dumps(payload),
                "attempt_count": 0,
            }
            rows.setdefault(key, row)
        return len(insert_new_rows(self._connection, output_queue, list(rows.values()), "number"))

    def _is_enqueueable(
        self, output_id: str, message: OutputMessage, pending_keys: Collection[str]
    ) -> bool:
        """`pending_keys` are enqueued earlier in the same call."""

        def has_any_key(keys: Collection[str]) -> bool:
            query = sql.select(output_queue.c.number).filter_by(output_id=output_id).limit(1)
            query = query.where(output_queue.c.deduplication_key.in_(keys))
            return any(key in pending_keys for key in keys) or bool(self._connection.scalar(query))

        if message.prerequisite_keys and not has_any_key(message.prerequisite_keys):
            return False
        return not (message.equivalent_keys and has_any_key(message.equivalent_keys))

    def get_next_message(
        self, output_id: str, blocked_sequence_keys: Collection[str] = ()
    ) -> QueuedMessage | None:
        """The oldest or, if a sequence is blocked, the head of the least attempted other one."""
        columns = output_queue.c
        is_candidate = (columns.output_id == output_id) & _IS_PENDING
        head_number, attempts = sql.func.min(columns.number), columns.attempt_count
        head_query = sql.select(head_number).where(is_candidate)
        if blocked_sequence_keys:
            head_query = (
                head_query.where(columns.sequence_key.not_in(blocked_sequence_keys))
                .group_by(columns.sequence_key)
                .order_by(sql.func.min(attempts), sql.func.max(attempts), head_number)
                .limit(1)
            )
        if (number := self._connection.scalar(head_query)) is None:
            return None
        query = sql.select(
            columns.deduplication_key, columns.sequence_key, columns.payload, attempts
        )
        row = self._connection.execute(query.filter_by(number=number)).one()
        deduplication_key, sequence_key, text, attempt_count = row
        payload, idempotency_key, recipients = _decode_payload(text)
        successor_query = sql.select(columns.number).where(
            is_candidate, columns.sequence_key == sequence_key, columns.number > number
        )
        has_successor = bool(recipients and self._connection.scalar(successor_query.limit(1)))
        message = OutputMessage(deduplication_key, sequence_key, payload, recipients)
        return QueuedMessage(number, message, idempotency_key, attempt_count, has_successor)

    def record_result(self, queued: QueuedMessage, result: DeliveryResult, now_s: float) -> None:
        values: dict[str, Any] = {
            "attempt_count": queued.attempt_count + 1,
            "error_message": result.error_message,
        }
        if result.status == "delivered":
            values["payload"] = None
        elif result.status == "permanent_failure":
            values["failed_s"] = now_s
        elif result.delivered_recipients - queued.message.delivered_recipients:
            payload = queued.message.payload | {
                _IDEMPOTENCY_KEY: queued.idempotency_key,
                _RECIPIENTS_KEY: sorted(result.delivered_recipients),
            }
            values |= {"payload": json.dumps(payload), "attempt_count": 1}
        update = output_queue.update().filter_by(number=queued.number)
        self._connection.execute(update.values(values))

    def count_messages(self, output_id: str) -> tuple[int, int]:
        """The pending count and the failed count."""
        query = sql.select(sql.func.count(), sql.func.count(output_queue.c.failed_s))
        query = query.where(output_queue.c.output_id == output_id, _IS_UNDELIVERED)
        undelivered_count, failed_count = self._connection.execute(query).one()
        return undelivered_count - failed_count, failed_count

    def list_failures(self, output_ids: Collection[str], limit: int) -> list[FailedMessage]:
        """The latest first."""
        columns = output_queue.c
        query = sql.select(*columns[FailedMessage._fields])
        query = query.where(columns.output_id.in_(output_ids), _IS_FAILED)
        query = query.order_by(columns.failed_s.desc(), columns.number.desc()).limit(limit)
        return [
            FailedMessage(output_id, _decode_payload(text)[0], failed_s, error_message)
            for output_id, text, failed_s, error_message in self._connection.execute(query)
        ]
