"""`edgesound export` from a recorder's own log, in the base install."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edgesound.protocol.events import ClockEvent, correct_times, encode_event
from edgesound.protocol.parsing import parse_record
from edgesound.store.log_reader import read_log


def export_log_lines(directory: Path, *, candidates: bool, correct_times: bool) -> Iterator[str]:
    payloads = read_log(directory, "candidates" if candidates else "events")
    if correct_times:
        offsets_s = _read_clock_offsets(directory)
        payloads = (_correct_payload(payload, offsets_s) for payload in payloads)
    return (f"{payload}\n" for payload in payloads)


def _read_clock_offsets(directory: Path) -> dict[str, float]:
    """Each boot's latest offset from monotonic time to UTC, by boot id."""
    payloads = (payload for payload in read_log(directory, "events") if '"kind":"clock"' in payload)
    return {
        event.boot: event.clock_offset_s
        for event in sorted(map(parse_record, payloads), key=lambda event: event.mono_s)
        if isinstance(event, ClockEvent) and event.clock == "synced"
    }


def _correct_payload(payload: str, offsets_s: dict[str, float]) -> str:
    """A payload that is synced, has no offset or fails the schema is returned unchanged."""
    with suppress(ValueError):
        record = parse_record(payload)
        if record.clock != "synced" and record.boot in offsets_s:
            return encode_event(correct_times(record, offsets_s[record.boot]))
    return payload
