"""Options and helpers that several commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO, cast

import typer
from typer import Argument, Option

from edgesound.common.atomic_output import open_atomically
from edgesound.common.errors import ConfigError, EdgesoundError

if TYPE_CHECKING:
    from edgesound.config.recorder import RecorderConfig


OptionalConfigPath = Annotated[
    Path | None,
    Option(
        "--config",
        "-c",
        metavar="FILE",
        help="Use the settings in this recorder's settings file instead of the defaults.",
    ),
]
ModelsDirectory = Annotated[
    Path | None,
    Option(
        "--models",
        metavar="DIR",
        help="Use this directory of model bundles (converted models). The default is "
        "~/.local/share/edgesound/models.",
    ),
]
Latitude = Annotated[
    float | None,
    Option(
        "--lat",
        min=-90,
        max=90,
        help="Set the latitude, in decimal degrees north. Use it with --lon.",
    ),
]
Longitude = Annotated[
    float | None,
    Option(
        "--lon",
        min=-180,
        max=180,
        help="Set the longitude, in decimal degrees east. Use it with --lat.",
    ),
]
LabelPaths = Annotated[
    list[Path],
    Argument(
        metavar="LABELS...",
        help="Read labels from these CSV, Raven or Audacity tables, or from directories "
        "with one subdirectory per class.",
    ),
]
LabelColumn = Annotated[
    str | None,
    Option("--label-column", metavar="NAME", help="Read labels from this column of the tables."),
]
AudioDirectory = Annotated[
    Path | None,
    Option(
        "--audio",
        metavar="DIR",
        help="Look for the recordings in this directory. The default is each table's directory.",
    ),
]
Renames = Annotated[
    list[str] | None,
    Option(
        "--rename",
        metavar="OLD=NEW",
        help="Rename a label, or name a table with the columns from and to. This option "
        "may be repeated.",
    ),
]


def require_extra(extra: str) -> None:
    # Imported here because importlib.metadata slows `--help`.
    from edgesound.common import extras

    extras.require_extra(extra)


def load_recorder_config(path: Path | None) -> "RecorderConfig":
    from edgesound.common.yaml_settings import load_settings
    from edgesound.config.recorder import RecorderConfig
    from edgesound.config.sites import DEFAULT_STATION_ID

    if path is None:
        return RecorderConfig.model_validate({"station": {"id": DEFAULT_STATION_ID}})
    return load_settings(path, RecorderConfig)


def validate_position(
    latitude: float | None, longitude: float | None
) -> tuple[float, float] | None:
    if latitude is not None and longitude is not None:
        return latitude, longitude
    if (latitude, longitude) != (None, None):
        raise ConfigError("Give both --lat and --lon, or neither.")
    return None


@contextmanager
def open_output(path: Path | None) -> Iterator[TextIO]:
    """Yield stdout, or a file that replaces `path` only if the block raises no exception."""
    try:
        with (
            open_atomically(path, errors="replace")
            if path
            else open(sys.stdout.fileno(), "w", encoding="utf-8", errors="replace", closefd=False)
        ) as stream:
            yield cast("TextIO", stream)
    except BrokenPipeError:
        raise typer.Exit(1) from None
    except OSError as error:
        raise EdgesoundError(f"Cannot write {path or 'the output'}: {error.strerror}.") from error
