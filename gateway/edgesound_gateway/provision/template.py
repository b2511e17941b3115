"""The template of settings that `provision` applies to every station."""

from pathlib import Path
from typing import Any

from edgesound.common.errors import ConfigError
from edgesound.common.yaml_settings import KeyPath, normalize_key, read_yaml, validate_settings
from edgesound.config.recorder import RecorderConfig

# They differ between stations, or carry the fleet's credentials.
_GENERATED_KEYS = {
    "station": ("id", "latitude", "longitude"),
    "mqtt": ("url", "username", "password", "password_file", "ca_file"),
    "remote": ("key_file",),
}
_EXAMPLE_STATION = {
    "station": {"id": "template", "latitude": 0, "longitude": 0},
    "mqtt": {"url": "mqtts://localhost"},
    "remote": {"key_file": "station.key"},
}


def read_template(path: Path) -> dict[str, Any]:
    """Raises ConfigError, with the line number, unless a recorder accepts the settings."""
    values, line_numbers = read_yaml(path)
    if not isinstance(values, dict):
        raise ConfigError(f"{path} should hold `key: value` lines.")
    template = _normalize_keys(values)
    for section in (*_GENERATED_KEYS, "audio"):
        if not isinstance(options := template.get(section, {}), dict):
            raise _create_error(path, line_numbers, (section,), "should hold `key: value` lines")
        if options:
            template[section] = _normalize_keys(options)
        for key in _GENERATED_KEYS.get(section, ()):
            if key in template.get(section, {}):
                cause = "is set for each station by provision. Remove it"
                raise _create_error(path, line_numbers, (section, key), cause)
    validate_settings(
        merge_sections(template, _EXAMPLE_STATION), RecorderConfig, path, line_numbers
    )
    return template


def _normalize_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {normalize_key(key): value for key, value in values.items() if value is not None}


def _create_error(
    path: Path, line_numbers: dict[KeyPath, int], key_path: tuple[str, ...], cause: str
) -> ConfigError:
    return ConfigError(f"{path}, line {line_numbers[key_path]}: {'.'.join(key_path)} {cause}.")


def merge_sections(*layers: dict[str, Any]) -> dict[str, Any]:
    """A later layer overrides the keys of an earlier layer's sections."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            merged[key] = merged[key] | value if isinstance(merged.get(key), dict) else value
    return merged
