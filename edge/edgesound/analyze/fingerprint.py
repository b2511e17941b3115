"""Stable hashes of an analysis' inputs. They determine `boot`, `log`, `id` and `episode`.

The hashed text is a stored format. It resembles `repr()` in release 0.1.0, and must not change
when a class is renamed or gains a field.
"""

import hashlib
from dataclasses import fields, is_dataclass
from datetime import tzinfo
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

# By class name: the serialized name, and the fields that are always serialized, in order.
_LAYOUTS = {
    "AnalysisContext": ("Survey", "settings models_dir station position zone week species sites"),
    "AnalyzerThreshold": ("EveryHit", "min_conf sensitivity"),
    "GateSettings": (
        "GateSettings",
        "birds soundscape alerts default_alerts levels indices calibration_db",
    ),
    "BirdSettings": (
        "BirdSettings",
        "enabled hours duty preset threshold thresholds hop_s min_hits language location_threshold",
    ),
    "SoundscapeSettings": ("SoundscapeSettings", "enabled hours duty thresholds count_rule"),
    "RuleSettings": (
        "RuleSettings",
        "enabled labels model open_score close_score min_duration_s gap_s cooldown_s unless "
        "min_level_db hours",
    ),
    "StationSettings": ("StationSettings", "id latitude longitude timezone trust_clock"),
    "Site": ("Site", "station start_s end_s"),
    "PluginSettings": ("PluginSettings", "type options"),
    "Cycle": ("Cycle", "length_s every_s"),
    "Span": ("Span", "start end"),
    "Point": ("Point", "base offset_s"),
}


def compute_digest(*parts: object, length: int = 16) -> str:
    return hash_text(serialize_value(parts), length)


def hash_text(text: str, length: int = 16) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def serialize_value(value: object) -> str:
    match value:
        case None | bool() | int() | float() | str() | tzinfo():
            return repr(value)
        case PurePath():
            return f"PosixPath({value.as_posix()!r})"
        case tuple():
            return f"({', '.join(map(serialize_value, value))}{',' * (len(value) == 1)})"
        case list():
            return f"[{', '.join(map(serialize_value, value))}]"
        case dict():
            items = (f"{serialize_value(k)}: {serialize_value(v)}" for k, v in value.items())
            return f"{{{', '.join(items)}}}"
    type_name, field_list = _LAYOUTS[type(value).__name__]
    names = field_list.split()
    # A newer field is included only if it differs from its default, so that older ids hold.
    names += [
        name
        for name, default in _get_defaults(value).items()
        if name not in names and getattr(value, name) != default
    ]
    items = (f"{name}={serialize_value(getattr(value, name))}" for name in names)
    return f"{type_name}({', '.join(items)})"


def _get_defaults(value: Any) -> dict[str, object]:
    if is_dataclass(value):
        return {field.name: field.default for field in fields(value)}
    model_type: type[BaseModel] = type(value)
    return {name: field.default for name, field in model_type.model_fields.items()}
