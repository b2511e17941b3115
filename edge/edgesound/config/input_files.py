"""The files that commands read, listed so that no output can overwrite one."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from edgesound.common.audio_formats import SUFFIXES
from edgesound.common.errors import ConfigError


def list_referenced_files(settings: object) -> Iterator[Path]:
    """Yield every path in `settings`, at any depth: keys, certificates and password files."""
    if isinstance(settings, Path):
        yield settings
    elif isinstance(settings, BaseModel | list | tuple):
        for value in vars(settings).values() if isinstance(settings, BaseModel) else settings:
            yield from list_referenced_files(value)


def list_data_files(data_directory: Path) -> Iterator[Path]:
    """Yield a recorder's current and corrupt event logs, and its remote settings."""
    for pattern in ("*.db", "*.yaml"):
        yield from data_directory.glob(pattern)


def reject_recording_outputs(outputs: Iterable[Path | None]) -> None:
    """No text output has an audio suffix, so such a path is a mistake even if it is not read."""
    for path in filter(None, outputs):
        if any(name.suffix.casefold() in SUFFIXES for name in (path, path.resolve())):
            raise ConfigError(f"{path} would overwrite a recording. Name a table, as in out.csv.")
