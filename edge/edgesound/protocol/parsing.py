"""Validate received messages. Any client of the broker can publish any payload.

A required field must be valid. An invalid optional field reads as absent, and the payload is
stored unchanged.
"""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from edgesound.protocol.events import (
    EVENT_TYPES,
    CandidatesRecord,
    Event,
    EventBase,
    LogRecord,
    UnknownEvent,
    encode_json,
)
from edgesound.protocol.fields import LENIENT_CONTEXT
from edgesound.protocol.status import OnlineState, StationStatus
from edgesound.protocol.topics import MAX_MESSAGE_BYTES, STATION_PATTERN

_TOPIC = re.compile(rf"edgesound/({STATION_PATTERN})/([a-z_]{{1,32}})")
_MESSAGE_TYPES: dict[str, type[Event | StationStatus | OnlineState]] = {
    **EVENT_TYPES,
    "status": StationStatus,
    "online": OnlineState,
}


@dataclass(frozen=True)
class Message:
    station: str
    body: Event | StationStatus | OnlineState
    payload: str  # JSON on one line
    is_live: bool  # False if the broker retained it, or it was imported

    @property
    def kind(self) -> str:
        if isinstance(self.body, EventBase):
            return self.body.kind
        return "status" if isinstance(self.body, StationStatus) else "online"


def parse_event(payload: str | bytes, kind: str | None = None) -> Event:
    """Passing `kind` saves a pass over the payload. Raises ValueError if it is invalid."""
    event_type = EVENT_TYPES.get(kind or _read_kind(payload), UnknownEvent)
    return event_type.model_validate_json(payload, context=LENIENT_CONTEXT)


def parse_record(payload: str | bytes) -> LogRecord:
    """Parse an event or a candidates record. Raises ValueError if it is invalid."""
    if (kind := _read_kind(payload)) == "candidates":
        return CandidatesRecord.model_validate_json(payload, context=LENIENT_CONTEXT)
    return parse_event(payload, kind)


def _read_kind(payload: str | bytes) -> str:
    match from_json(payload):
        case {"kind": str(kind)}:
            return kind
    raise ValueError("the payload is not a JSON object with a string `kind`")


def parse_status(payload: str | bytes) -> StationStatus:
    """Raises ValueError if the payload is invalid."""
    return StationStatus.model_validate_json(payload, context=LENIENT_CONTEXT)


def parse_message(topic: str, payload: bytes, *, is_live: bool = True) -> Message:
    """Raises ValueError unless `payload` is a valid message for `topic`."""
    if not (match := _TOPIC.fullmatch(topic)):
        raise ValueError("the topic does not match edgesound/STATION/KIND")
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"the payload is over {MAX_MESSAGE_BYTES} bytes")
    station, kind = match.groups()
    fields: Any = from_json(payload, allow_inf_nan=False)
    try:
        message_type = _MESSAGE_TYPES.get(kind, UnknownEvent)
        body = message_type.model_validate(fields, context=LENIENT_CONTEXT)
    except ValidationError as error:
        first_error = error.errors()[0]
        key_path = ".".join(map(str, first_error["loc"]))
        raise ValueError(f"{key_path}: {first_error['msg']}") from None
    if fields.get("station", station) != station:
        raise ValueError("station differs from the topic's station")
    if isinstance(body, EventBase):
        if body.kind != kind:
            raise ValueError("kind differs from the topic's kind")
        if not (body.log and body.seq) or body.id != f"{body.log}-{body.seq}":
            raise ValueError("log, seq and id are required, and id must be LOG-SEQ")
    is_one_line = payload.isascii() and b"\n" not in payload and b"\r" not in payload
    return Message(station, body, payload.decode() if is_one_line else encode_json(fields), is_live)
