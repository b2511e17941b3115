"""Writes a fleet's files atomically, readable by their owner only."""

import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

from edgesound.common.atomic_output import open_atomically


def write_private_file(path: Path, text: str) -> str:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open_atomically(path, "w", permissions=0o600) as file:
        file.write(text)
    return text


def read_or_create_file(path: Path, generate_text: Callable[[], str]) -> str:
    return path.read_text("utf-8") if path.exists() else write_private_file(path, generate_text())


def read_or_create_secret(path: Path) -> str:
    return read_or_create_file(path, lambda: secrets.token_hex(32) + "\n")


def write_settings_file(
    path: Path, settings: dict[str, Any], replaceable_settings: Iterable[dict[str, Any]]
) -> bool:
    """Write a settings file unless the user has edited it. Returns whether it is up to date.

    A file is unedited if it equals one of `replaceable_settings`, as earlier runs wrote them.
    """
    expected_text = _format_yaml(settings)
    text = path.read_text("utf-8") if path.exists() else None
    if text != expected_text and (text is None or text in map(_format_yaml, replaceable_settings)):
        text = write_private_file(path, expected_text)
    return text == expected_text


def _format_yaml(settings: dict[str, Any]) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
