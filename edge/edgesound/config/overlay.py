"""Merges remote settings, received from the gateway, over the recorder's settings file."""

import hashlib
from collections.abc import Iterator
from typing import Any

import yaml

from edgesound.common.errors import ConfigError
from edgesound.common.yaml_settings import (
    KeyPath,
    Section,
    normalize_key,
    parse_yaml,
    validate_settings,
)
from edgesound.config.detection import Switchable
from edgesound.config.recorder import RecorderConfig
from edgesound.protocol.signing import MAX_SETTINGS_BYTES

SECTIONS = ("birds", "soundscape", "alerts", "default_alerts")
TUNED_HEADING = "# Written by `edgesound tune`."
LOCAL_VERSION = "file"
_SOURCE_NAME = "The new settings"


def compute_settings_version(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8] if text.strip() else LOCAL_VERSION


def parse_overlay(text: str) -> tuple[dict[str, Any], dict[KeyPath, int]]:
    if len(text.encode()) > MAX_SETTINGS_BYTES:
        raise ConfigError(f"{_SOURCE_NAME} are over {MAX_SETTINGS_BYTES:,} bytes.")
    values, line_numbers = parse_yaml(text.encode(), _SOURCE_NAME)
    if not isinstance(values, dict):
        raise ConfigError(f"{_SOURCE_NAME} should hold `key: value` lines.")
    if forbidden_keys := [key for key in values if normalize_key(key) not in SECTIONS]:
        raise ConfigError(
            f"{forbidden_keys[0][:80]!r} cannot be changed over the link. "
            f"The remote keys are {', '.join(SECTIONS)}."
        )
    return values, line_numbers


def extract_remote_settings(text: str) -> tuple[str, list[str]]:
    """Reduce the output of `tune`, a whole settings file, to SECTIONS. Also returns the other keys.

    Any other text is returned unchanged, so that a key that cannot be sent is an error.
    """
    if TUNED_HEADING not in text:
        return text, []
    values, _ = parse_yaml(text.encode(), _SOURCE_NAME)
    if not isinstance(values, dict):
        return text, []
    local_keys = [key for key in values if normalize_key(key) not in SECTIONS]
    remote_values = {key: value for key, value in values.items() if key not in local_keys}
    text = yaml.dump(remote_values, Dumper=_PlainDumper, allow_unicode=True, sort_keys=False)
    return text, local_keys


class _PlainDumper(yaml.SafeDumper):
    """`parse_yaml` returns numbers as text, which this writes without quotes."""

    yaml_implicit_resolvers: dict[Any, Any] = {}


def list_dropped_keys(earlier_text: str, text: str) -> list[str]:
    """The outermost keys of `earlier_text` that `text` lacks, as in `alerts.boat`."""

    def find_keys(earlier: Any, later: Any, prefix: str) -> Iterator[str]:
        if not isinstance(earlier, dict):
            return
        by_key = {normalize_key(k): v for k, v in later.items()} if isinstance(later, dict) else {}
        for key, value in earlier.items():
            is_section = not prefix and isinstance(value, dict)
            if is_section or normalize_key(key) in by_key:
                yield from find_keys(value, by_key.get(normalize_key(key)), f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}"

    return list(find_keys(parse_overlay(earlier_text)[0], parse_overlay(text)[0], ""))


def apply_overlay(config: RecorderConfig, text: str) -> RecorderConfig:
    values, line_numbers = parse_overlay(text)
    return validate_settings(
        _merge_settings(config, values), RecorderConfig, _SOURCE_NAME, line_numbers
    )


def _merge_settings(base: Any, override: Any) -> Any:
    if isinstance(base, Switchable) and isinstance(override, str):
        override = {"enabled": override}
    if not isinstance(override, dict) or not isinstance(base, Section | dict):
        return override
    base_values = (
        base if isinstance(base, dict) else {k: getattr(base, k) for k in base.model_fields_set}
    )
    merged = {normalize_key(key): (key, value) for key, value in base_values.items()}
    for key, value in override.items():
        merged[normalize_key(key)] = (
            key,
            _merge_settings(merged.get(normalize_key(key), (key, None))[1], value),
        )
    return dict(merged.values())
