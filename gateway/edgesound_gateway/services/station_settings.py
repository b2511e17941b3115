"""Change single settings of a station, and keep all others that were sent to it."""

import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from edgesound.common.errors import ConfigError
from edgesound.common.names import normalize_name
from edgesound.common.yaml_settings import normalize_key
from edgesound.config.detection import MAX_HOP_S
from edgesound.config.overlay import LOCAL_VERSION, compute_settings_version, parse_overlay
from edgesound.protocol.status import ActiveSettings
from edgesound_gateway.services.downlink import Downlink
from edgesound_gateway.store import Database

_HISTORY_COUNT = 100
_update_lock = threading.Lock()  # Two concurrent updates would each drop the other's change.

Overlay = dict[str, Any]


class Limits(NamedTuple):
    minimum: float
    maximum: float
    is_integer: bool = False


class SettingField(NamedTuple):
    key: str
    title: str
    value: float | None  # in force; None if the station does not report it
    limits: Limits


SCORE_LIMITS = Limits(0.001, 0.999)
_BIRD_FIELDS = {
    "threshold": ("Species threshold", SCORE_LIMITS),
    "hop_s": ("Seconds between windows", Limits(0.1, MAX_HOP_S)),
    "min_hits": ("Windows that must agree", Limits(1, 30, is_integer=True)),
}
_RULE_FIELDS = {  # in the order of `ActiveSettings.rules`
    "open_score": ("threshold", SCORE_LIMITS),
    "min_duration_s": ("minimum seconds", Limits(0, 86_400)),
}


def list_setting_fields(settings: ActiveSettings | None) -> list[SettingField]:
    fields = [
        SettingField(f"birds.{key}", title, getattr(settings, key, None), limits)
        for key, (title, limits) in _BIRD_FIELDS.items()
    ]
    for rule, values in settings.rules.items() if settings else ():
        fields += (
            SettingField(f"alerts.{rule}.{key}", f"Alert “{rule}”: {title}", value, limits)
            for (key, (title, limits)), value in zip(_RULE_FIELDS.items(), values, strict=True)
        )
    return fields


def _parse_change(key: str, raw_value: str | float) -> tuple[list[str], float]:
    """The key's path, and the value. The station checks the combination of values."""
    prefix, _, name = key.rpartition(".")
    section, _, rule = prefix.partition(".")
    fields = (
        _BIRD_FIELDS if prefix == "birds" else _RULE_FIELDS if section == "alerts" and rule else {}
    )
    if name not in fields:
        keys = [f"birds.{k}" for k in _BIRD_FIELDS] + [f"alerts.RULE.{k}" for k in _RULE_FIELDS]
        raise ConfigError(f"{key[:80]!r} is not one of {', '.join(keys)}.")
    minimum, maximum, is_integer = fields[name][1]
    with suppress(ValueError):
        value = float(raw_value)
        if minimum <= value <= maximum and (value.is_integer() or not is_integer):
            return [*filter(None, (section, rule)), name], int(value) if is_integer else value
    kind = "an integer" if is_integer else "a number"
    raise ConfigError(f"{key} must be {kind} from {minimum:g} to {maximum:g}.")


def _find_key(section: Overlay, name: str) -> str:
    """The spelling of `name` that `section` uses."""
    return next((key for key in section if normalize_key(key) == normalize_key(name)), name)


def _ensure_section(overlay: Overlay, path: list[str]) -> Overlay:
    """Creates missing sections, and expands the shorthand `birds: off`."""
    section = overlay
    for name in path:
        key = _find_key(section, name)
        if not isinstance(value := section.get(key), dict):
            section[key] = {} if value is None else {"enabled": value}
        section = section[key]
    return section


def _restore_numbers(value: Any) -> Any:
    """`parse_overlay` returns numbers as text, which YAML would write in quotes."""
    if isinstance(value, dict):
        return {key: _restore_numbers(item) for key, item in value.items()}
    for convert in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            if value[:1].isdigit() and str(convert(value)) == value:
                return convert(value)
    return value


def _update_overlay(
    database: Database, downlink: Downlink, station: str, update: Callable[[Overlay], None]
) -> int:
    """Apply `update` to the last settings that were not refused, and send the result."""
    with _update_lock:
        with database.begin_read() as repositories:
            row = repositories.stations.get_station(station)
            requests = repositories.requests.list_requests(station, "settings", _HISTORY_COUNT)
        if not (row and row.status and row.status.remote):
            raise ConfigError(f"{station[:64]} takes no requests. Set its remote.key_file.")
        requests = [request for request in requests if request.state != "refused"]
        versions = {LOCAL_VERSION, *(compute_settings_version(r.text) for r in requests)}
        is_waiting = any(request.state == "waiting" for request in requests)
        if (version := row.status.remote.settings) not in versions and not is_waiting:
            raise ConfigError(
                f"{station} has the settings {version}, which this gateway did not send, so one "
                "change would drop them. Send all of its settings as YAML once."
            )
        overlay = _restore_numbers(parse_overlay(requests[0].text if requests else "")[0])
        update(overlay)
        text = yaml.safe_dump(overlay, allow_unicode=True, sort_keys=False)
        return downlink.enqueue_requests([station], "settings", text)[0]


def send_setting_values(
    database: Database, downlink: Downlink, station: str, values: Mapping[str, str | float]
) -> int:
    """`values` is by dotted key. Returns the request's number."""
    if not (changes := [_parse_change(*item) for item in values.items()]):
        raise ConfigError("No value was changed.")

    def set_values(overlay: Overlay) -> None:
        for (*path, name), value in changes:
            section = _ensure_section(overlay, path)
            section[_find_key(section, name)] = value

    return _update_overlay(database, downlink, station, set_values)


def _list_species_keys(thresholds: Overlay, names: Collection[str]) -> list[str]:
    """A key can be the scientific name, the common name, or both joined by `_`."""
    normalized_names = set(map(normalize_name, names))
    return [
        key
        for key in thresholds
        if normalized_names & {normalize_name(key), normalize_name(key.split("_")[0])}
    ]


def send_species_threshold(
    database: Database, downlink: Downlink, station: str, names: list[str], threshold: float
) -> int:
    """`names` holds the species' label, and then its other names. Returns the request's number."""

    def set_threshold(overlay: Overlay) -> None:
        thresholds = _ensure_section(overlay, ["birds", "thresholds"])
        for key in _list_species_keys(thresholds, names):
            del thresholds[key]
        thresholds[names[0]] = threshold

    return _update_overlay(database, downlink, station, set_threshold)


@lru_cache(256)  # The stations of a fleet mostly share one text.
def _parse_species_thresholds(text: str) -> Overlay:
    try:
        return _ensure_section(parse_overlay(text)[0], ["birds", "thresholds"])
    except ConfigError:
        return {}


def find_species_threshold(text: str, names: Collection[str]) -> str | None:
    """The threshold, as written, that the sent settings `text` give the species with `names`."""
    thresholds = _parse_species_thresholds(text)
    return next((str(thresholds[key]) for key in _list_species_keys(thresholds, names)), None)
