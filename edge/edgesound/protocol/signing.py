"""Requests to a recorder and its replies, each with an HMAC under the station's own key."""

import hmac
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field

from edgesound.common.errors import ConfigError
from edgesound.protocol.topics import MAX_MESSAGE_BYTES

MIN_KEY_CHARACTERS = 32
MAX_SETTINGS_BYTES = 10_000
CHUNK_BYTES = 30_000  # bounds the delay of an alert that is queued behind a clip transfer


class Request(BaseModel):
    """A recorder accepts each `counter` once per log id."""

    id: int
    log: str
    counter: Annotated[int, Field(ge=1, lt=1 << 53)]
    text: str  # the settings as YAML, or the clip's name
    offset: Annotated[int, Field(ge=0, lt=1 << 31)] = 0


class Reply(BaseModel):
    id: int
    counter: int
    problem: str | None = None
    later: bool = False  # The error is transient.
    size: int = 0  # of the whole clip
    chunk: str = ""  # in base64


class SignedMessage(BaseModel):
    body: str
    hmac: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


M = TypeVar("M", Request, Reply)


def read_key(path: Path) -> bytes:
    try:
        key = path.read_bytes().strip()
    except OSError as error:
        raise ConfigError(f"Cannot read the key {path}: {error.strerror}.") from error
    if len(key) < MIN_KEY_CHARACTERS:
        raise ConfigError(
            f"The key {path} is shorter than {MIN_KEY_CHARACTERS} characters. "
            "Generate one with: openssl rand -hex 32"
        )
    return key


def _compute_hmac(key: bytes, topic: str, body: str) -> str:
    return hmac.new(key, f"{topic}\n{body}".encode(), "sha256").hexdigest()


def sign_message(key: bytes, topic: str, message: Request | Reply) -> str:
    body = message.model_dump_json(exclude_defaults=True)
    return SignedMessage(body=body, hmac=_compute_hmac(key, topic, body)).model_dump_json()


def verify_message(key: bytes, topic: str, payload: bytes, message_type: type[M]) -> M:
    """Raises ValueError unless `payload` was signed with `key` for `topic`."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"the payload is over {MAX_MESSAGE_BYTES} bytes")
    signed = SignedMessage.model_validate_json(payload)
    if not hmac.compare_digest(signed.hmac, _compute_hmac(key, topic, signed.body)):
        raise ValueError("the signature is invalid")
    return message_type.model_validate_json(signed.body)
