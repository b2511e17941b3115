"""Records as the log stores them: the JSON payload followed by its CRC-32."""

import json
import sqlite3
import zlib
from typing import NamedTuple

from edgesound.protocol.events import AlertEvent, EpisodeEvent, LogRecord, encode_event


class StoredRecord(NamedTuple):
    """A payload and the fields that index it. Copying one never re-encodes or validates it."""

    payload: str
    kind: str
    station: str
    log: str  # empty for candidates
    seq: int
    episode: str | None
    state: str | None
    confidence: str | None = None

    @classmethod
    def from_event(cls, event: LogRecord) -> "StoredRecord":
        return cls(
            payload=encode_event(event),
            kind=event.kind,
            station=event.station,
            log=event.log,
            seq=event.seq,
            episode=event.episode if isinstance(event, EpisodeEvent) else None,
            state=event.state if isinstance(event, EpisodeEvent) else None,
            confidence=event.confidence if isinstance(event, AlertEvent) else None,
        )

    @classmethod
    def from_payload(cls, payload: str) -> "StoredRecord":
        fields = json.loads(payload)
        return cls(
            payload=payload,
            kind=fields["kind"],
            station=fields.get("station", ""),
            log=fields.get("log", ""),
            seq=fields.get("seq", 0),
            episode=fields.get("episode"),
            state=fields.get("state"),
            confidence=fields.get("confidence"),
        )

    @property
    def event_id(self) -> str | None:
        return f"{self.log}-{self.seq}" if self.log else None


def append_checksum(payload: str) -> str:
    """SQLite does not detect a changed byte, so each record ends in its own checksum."""
    return f"{payload}{zlib.crc32(payload.encode()):08x}"


def verify_checksum(record: str) -> str:
    """Return the payload. Raises sqlite3.DatabaseError if the checksum does not match."""
    if not isinstance(record, str) or append_checksum(record[:-8]) != record:
        raise sqlite3.DatabaseError("a record is malformed")
    return record[:-8]
