"""Messages that were invalid or could not be stored."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sql

from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import rejected_messages

MAX_STORED_REJECTIONS = 1_000
_MAX_SAMPLE_BYTES = 2_000
_MAX_TEXT_LENGTH = 200
_MAX_NUMBER_QUERY = sql.select(sql.func.max(rejected_messages.c.number))


class Rejection(NamedTuple):
    topic: str
    payload: bytes
    cause: str


class RejectedMessage(NamedTuple):
    """Its text is truncated, and control characters are escaped."""

    number: int
    rejected_s: float
    topic: str
    cause: str
    sample: str


class RejectedMessageRepository(Repository):
    def store_rejected_messages(self, rejections: Sequence[Rejection]) -> None:
        """All are counted, but only the latest MAX_STORED_REJECTIONS are kept."""
        rows = [
            {
                "rejected_s": time.time(),
                "topic": repr(topic[:_MAX_TEXT_LENGTH])[1:-1],
                "cause": repr(cause[:_MAX_TEXT_LENGTH])[1:-1],
                "sample": repr(payload[:_MAX_SAMPLE_BYTES])[2:-1],
            }
            for topic, payload, cause in rejections
        ]
        if rows:
            self._connection.execute(rejected_messages.insert(), rows)
            is_expired = rejected_messages.c.number <= self.count_messages() - MAX_STORED_REJECTIONS
            self._connection.execute(rejected_messages.delete().where(is_expired))

    def list_messages(self, limit: int) -> list[RejectedMessage]:
        """The latest first."""
        query = sql.select(*rejected_messages.c[RejectedMessage._fields])
        query = query.order_by(rejected_messages.c.number.desc()).limit(limit)
        return [RejectedMessage(*row) for row in self._connection.execute(query)]

    def count_messages(self) -> int:
        """Including those that are no longer kept."""
        return self._connection.scalar(_MAX_NUMBER_QUERY) or 0
