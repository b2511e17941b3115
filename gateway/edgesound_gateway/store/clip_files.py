"""The audio files of fetched and imported clips."""

import io
import os
from pathlib import Path

import soundfile

from edgesound.common.atomic_output import open_atomically
from edgesound.common.errors import EdgesoundError
from edgesound_gateway.store.database import Database

MAX_CLIP_BYTES = 100_000_000
_BLOCK_FRAMES = 1 << 16


def _verify_flac(name: str, content: bytes) -> None:
    """Decodes all samples, because a truncated file has an intact header."""
    with soundfile.SoundFile(io.BytesIO(content)) as file:
        if file.format != "FLAC":
            raise EdgesoundError(f"{name} is not FLAC.")
        frame_count = sum(iter(lambda: len(file.read(_BLOCK_FRAMES, "int32")), 0))
        if frame_count < file.frames:
            raise EdgesoundError(f"{name} is truncated.")


class ClipFiles:
    """`name` must come from the clip repository, whose names are safe as relative paths."""

    def __init__(self, directory: Path, database: Database) -> None:
        self._directory = directory
        self._database = database

    def get_path(self, station: str, name: str) -> Path:
        return self._directory / station / name

    def store_clip(self, station: str, name: str, content: bytes) -> None:
        path = self.get_path(station, name)
        try:
            _verify_flac(name, content)
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_atomically(path, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())  # The user may erase the source right after an import.
        except soundfile.LibsndfileError:
            raise EdgesoundError(f"{name} is damaged or truncated.") from None
        except OSError as error:
            raise EdgesoundError(f"Cannot write {path}: {error.strerror}.") from error
        with self._database.begin_write() as repositories:
            repositories.clips.mark_stored(station, name)
