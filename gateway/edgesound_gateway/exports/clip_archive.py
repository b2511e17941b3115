"""The stored clips of an export's events, as a ZIP archive of STATION/NAME."""

import io
import logging
import zipfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import soundfile

from edgesound_gateway.exports.filters import ExportQuery
from edgesound_gateway.exports.records import stream_scored_events
from edgesound_gateway.store import Position

log = logging.getLogger(__name__)

_BLOCK_FRAME_COUNT = 1 << 16


def _replace_position(path: Path, position: Position | tuple[None, None]) -> bytes:
    """The same samples, with `position` as the only location in the GUANO comment."""
    buffer = io.BytesIO()
    with (
        soundfile.SoundFile(path) as source,
        soundfile.SoundFile(
            buffer, "w", source.samplerate, source.channels, source.subtype, format="FLAC"
        ) as target,
    ):
        lines = source.comment.splitlines()
        lines = [line for line in lines if not line.startswith(("Loc ", "Original Filename"))]
        if position[0] is not None:
            lines.append("Loc Position: {} {}".format(*position))
        if lines:
            target.comment = "\n".join(lines)
        for block in source.blocks(_BLOCK_FRAME_COUNT, dtype="int32"):
            target.write(block)
    return buffer.getvalue()


def generate_clip_archive(query: ExportQuery) -> Iterator[bytes]:
    """With `blur_km`, each clip has the position that its event has in the tables."""
    chunks: list[bytes] = []

    def write_chunk(chunk: bytes) -> int:
        chunks.append(chunk)
        return len(chunk)

    sink: Any = SimpleNamespace(write=write_chunk, flush=lambda: None)
    with zipfile.ZipFile(sink, "w") as archive:
        for station, records in stream_scored_events(query):
            for body, *_, deployment in records:
                name, path = (
                    f"{station}/{body.clip}",
                    query.find_clip_path(station, body.clip or ""),
                )
                if not path or name in archive.NameToInfo:
                    continue
                try:
                    if query.options.blur_km:
                        content = _replace_position(path, query.blur_position(deployment.position))
                    else:
                        content = path.read_bytes()
                except (soundfile.LibsndfileError, OSError) as error:
                    log.warning("%s is omitted: %s", path, error)
                    continue
                entry = zipfile.ZipInfo(name)  # Its fixed date makes the archive reproducible.
                entry.external_attr = 0o644 << 16
                archive.writestr(entry, content)
                yield b"".join(chunks)
                chunks.clear()
    yield b"".join(chunks)
