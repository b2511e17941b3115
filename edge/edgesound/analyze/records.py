"""The records that one file's analysis produces, and their compressed JSON Lines encoding."""

import gzip
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from edgesound.analyze.recording_metadata import Position
from edgesound.protocol.events import (
    EVENT_TYPES,
    CandidatesRecord,
    ClassResult,
    Effort,
    EventBase,
    Levels,
    LogRecord,
    encode_event,
    encode_json,
)


@dataclass(frozen=True)
class FileHeader:
    """The first record of each file that could be opened."""

    rate_hz: int
    duration_s: float
    zone_unknown: bool  # The file has a local start time, but no certain time zone.
    position: Position | None  # that the location filter used
    stored_duration_s: float  # without the gaps that the file does not store
    stretches: list[list[float]]  # each recorded stretch's start: on the clock, and as stored
    has_error: bool
    kind: Literal["file"] = field(default="file", repr=False)


@dataclass(frozen=True)
class AnalyzerHit:
    """One label in one window that reached BirdNET-Analyzer's threshold."""

    start_s: float
    end_s: float
    label: str
    common_name: str
    score: float
    kind: Literal["hit"] = field(default="hit", repr=False)


@dataclass(frozen=True)
class Diagnostic:
    kind: Literal["warning", "error"]
    text: str


Record = FileHeader | AnalyzerHit | Diagnostic | LogRecord
_RECORD_TYPES: dict[str, type[FileHeader | AnalyzerHit | Diagnostic]] = {
    "file": FileHeader,
    "hit": AnalyzerHit,
    "warning": Diagnostic,
    "error": Diagnostic,
}


def encode_records(records: Iterable[Record]) -> bytes:
    buffer = io.BytesIO()
    with gzip.open(buffer, "wt", compresslevel=1) as stream:
        for item in records:
            line = encode_event(item) if isinstance(item, EventBase) else encode_json(vars(item))
            stream.write(line + "\n")
    return buffer.getvalue()


def has_error(encoded: bytes) -> bool:
    header = next(decode_records(encoded))
    return not isinstance(header, FileHeader) or header.has_error


def decode_records(encoded: bytes) -> Iterator[Record]:
    """`encoded` can be a concatenation of results of `encode_records`."""
    return (_construct_record(json.loads(line)) for line in gzip.open(io.BytesIO(encoded)))


def _construct_record(fields: dict[str, Any]) -> Record:
    """Events skip validation, which rejects the surrogates of a file name that is not UTF-8."""
    if record_type := _RECORD_TYPES.get(fields["kind"]):
        return record_type(**fields)
    if "levels" in fields:
        fields["levels"] = Levels.model_construct(**fields["levels"]) if fields["levels"] else None
    if "position" in fields:
        fields["position"] = tuple(fields["position"])
    if fields["kind"] == "summary":
        fields["effort"] = Effort.model_construct(**fields["effort"])
        fields["classes"] = {
            name: ClassResult.model_construct(**result)
            for name, result in fields["classes"].items()
        }
    return EVENT_TYPES.get(fields["kind"], CandidatesRecord).model_construct(**fields)
