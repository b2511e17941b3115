"""`edgesound init`: writes a recorder's first configuration file."""

import errno
import json
import logging
import os
import re
import socket
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template

import typer

from edgesound.common.atomic_output import replace_atomically
from edgesound.common.errors import AudioError, ConfigError
from edgesound.common.yaml_settings import load_settings
from edgesound.config.recorder import RecorderConfig
from edgesound.sources.capture_process import get_stable_device_name, suggest_input
from edgesound.sources.microphone import list_input_devices

logger = logging.getLogger(__name__)

_TEMPLATE = Path(__file__).with_name("recorder.yaml")


@dataclass(frozen=True)
class InitOptions:
    station: str | None
    device: str | None
    position: tuple[float, float] | None
    broker: str | None
    models_dir: Path | None
    data_dir: Path | None


def write_config(path: Path, options: InitOptions) -> None:
    """On a terminal, prompts for the options that are None."""
    if path.exists():
        raise ConfigError(f"{path} already exists. Edit it, or choose another --config.")
    options = replace(options, device=options.device or _select_microphone())
    hostname = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname())[:64]
    if sys.stdin.isatty():
        options = replace(
            options,
            station=options.station or typer.prompt("A name for this recorder", hostname),
            position=options.position or _prompt_position(),
            broker=options.broker or _prompt_optional("The broker, as in mqtt://HOST:1883"),
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Private from creation, because users may add a password to it.
        with replace_atomically(path, permissions=0o600) as temporary_path:
            temporary_path.write_text(_render_config(options, options.station or hostname), "utf-8")
            load_settings(temporary_path, RecorderConfig)
            if path.exists():  # created while the prompts waited
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from error
    except ConfigError as error:
        raise ConfigError(f"{str(error).split(': ', 1)[-1]} Nothing was written.") from None
    print(f"Wrote {path}. Next: edgesound doctor --config {path}")


def _render_config(options: InitOptions, station: str) -> str:
    def format_line(key: str, value: object, example: str) -> str:
        if value is None:
            return f"# {key}: {example}"
        value = str(value.absolute()) if isinstance(value, Path) else value
        return f"{key}: {json.dumps(value, ensure_ascii=False)}"

    latitude, longitude = options.position or (None, None)
    return Template(_TEMPLATE.read_text("utf-8")).substitute(
        station=json.dumps(station),
        latitude=format_line("latitude", latitude, "43.6"),
        longitude=format_line("longitude", longitude, "3.9"),
        device=format_line("device", options.device, "USB"),
        broker=format_line("url", options.broker or None, "mqtts://broker.example.org:8883"),
        models_dir=format_line("models_dir", options.models_dir, "~/.local/share/edgesound/models"),
        data_dir=format_line("data_dir", options.data_dir, "~/.local/share/edgesound/stations/ID"),
    )


def _prompt_optional(question: str) -> str:
    return str(typer.prompt(f"{question} (Enter to skip)", "", show_default=False)).strip()


def _prompt_position() -> tuple[float, float] | None:
    while response := _prompt_optional("Latitude and longitude, as in 43.6 3.9"):
        number = r"([+-]?\d+(?:\.\d+)?)"
        if match := re.fullmatch(rf"{number}[,;]?\s+{number}", response):
            latitude, longitude = map(float, match.groups())
            if abs(latitude) <= 90 and abs(longitude) <= 180:
                return latitude, longitude
        print(
            "Enter degrees north and degrees east, with a point for decimals and a space between."
        )
    return None


def _select_microphone() -> str | None:
    try:
        names = list_input_devices()
    except AudioError as error:
        logger.warning("%s", error)
        return None
    if not names:
        logger.warning("There is no input device. Plug in a microphone, then set audio.device.")
        return None
    for number, name in enumerate(names, start=1):
        print(f"{number:>3}  {name}")
    suggested = suggest_input(names)
    if suggested is None and not sys.stdin.isatty():
        logger.warning("No input is likely to be a microphone, so audio.device is not set.")
        return None
    number = names.index(suggested) + 1 if suggested else 1
    while sys.stdin.isatty():
        entered_number = typer.prompt("Which microphone", number, type=int)
        if 1 <= entered_number <= len(names):
            number = entered_number
            break
    name = names[number - 1]
    stable_name = get_stable_device_name(name)
    is_ambiguous = sum(get_stable_device_name(other) == stable_name for other in names) > 1
    print(f"The microphone is {name}.")
    return name if is_ambiguous else stable_name
