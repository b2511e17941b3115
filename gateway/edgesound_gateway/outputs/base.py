"""The interface of an output. An output module imports all that it needs from here."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal, Protocol

from edgesound_gateway.store import (
    ClipFiles,
    Database,
    DeliveryResult,
    IngestResult,
    OutputMessage,
)

__all__ = [
    "DeliveryResult",
    "IngestResult",
    "Output",
    "OutputContext",
    "OutputMessage",
    "StationStateChange",
    "is_permanent_http_failure",
]

_TRANSIENT_CLIENT_ERRORS = (408, 425, 429)


@dataclass(frozen=True)
class StationStateChange:
    """A condition that no event reports has opened or closed."""

    station: str | None  # None for the broker, which affects every station
    condition: Literal["silent", "stalled", "never_connected", "duplicate_id", "broker"]
    is_open: bool
    time_s: float
    detail: str | None = None


@dataclass(frozen=True)
class OutputContext:
    """The second argument of `create_output`. Use its resources only in `send_message`."""

    zone: tzinfo | None  # None for the system's
    database: Database
    clip_files: ClipFiles
    base_url: str  # of the pages, with no trailing slash


class Output(Protocol):
    #: Names the output's queue in the database: stable across restarts, and not a secret.
    #: Outputs with equal ids share a queue.
    id: str

    def build_messages(self, change: IngestResult | StationStateChange) -> Iterable[OutputMessage]:
        """Runs in the ingest transaction, so it does no I/O."""

    def send_message(self, message: OutputMessage, idempotency_key: str) -> DeliveryResult:
        """Runs in the output's own thread. OSError is a transient failure; others are permanent."""


def is_permanent_http_failure(status_code: int) -> bool:
    """Redirects count, because they are not followed."""
    return 300 <= status_code < 500 and status_code not in _TRANSIENT_CLIENT_ERRORS
