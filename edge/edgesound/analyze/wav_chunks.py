"""Reads the metadata chunks of WAV files that libsndfile ignores."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

_MAX_CHUNK_COUNT = 100
_MAX_CHUNK_BYTES = 1 << 20
_SONG_METER_FIELDS = {5: "timestamp", 6: "position"}


def read_chunks(path: Path, data_end: int | None, *names: bytes) -> dict[bytes, bytes]:
    """`data_end` is the measured offset after the samples, whose stated size may be wrong."""
    chunks = {}
    with path.open("rb") as file:
        is_wav = file.read(12).startswith((b"RIFF", b"RF64"))
        for _ in range(_MAX_CHUNK_COUNT if is_wav else 0):
            if len(header := file.read(8)) < 8:
                break
            name, size = struct.unpack("<4sI", header)
            next_offset = file.tell() + size + size % 2
            if name == b"data" and data_end:
                next_offset = data_end + data_end % 2
            elif name in names:
                chunks[name] = file.read(min(size, _MAX_CHUNK_BYTES))
            file.seek(next_offset)
    return chunks


def _iterate_fields(wamd: bytes) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while offset + 6 <= len(wamd):
        field_id, size = struct.unpack_from("<HI", wamd, offset)
        yield field_id, wamd[offset + 6 : offset + 6 + size]
        offset += 6 + size


def parse_song_meter_fields(wamd: bytes) -> dict[str, str]:
    fields = (
        (_SONG_METER_FIELDS.get(field_id), value) for field_id, value in _iterate_fields(wamd)
    )
    return {name: value.decode("latin-1").strip("\0 ") for name, value in fields if name}


def parse_guano_fields(text: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in text.splitlines() if "GUANO|Version" in text)
    return {key.strip(): value.strip("\0 \t") for key, _, value in pairs}


def parse_broadcast_timestamp(bext: bytes) -> str:
    """Return the origination date and time, whose separators the standard leaves open."""
    match = re.fullmatch(rb"(\d{4})\D(\d\d)\D(\d\d)(\d\d)\D(\d\d)\D(\d\d)", bext[320:338])
    return (b"%b-%b-%bT%b:%b:%b" % match.groups()).decode() if match else ""
