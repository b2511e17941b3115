"""Render tuned settings as a complete recorder configuration."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from edgesound.analyze.context import AnalysisContext
from edgesound.common.yaml_settings import normalize_key, read_yaml, validate_settings
from edgesound.config.overlay import TUNED_HEADING
from edgesound.config.recorder import RecorderConfig
from edgesound_convert.evaluate.tuning import TuningResult

_HEADING = f"{TUNED_HEADING} Thresholds are plain scores.\n"


def _resolve_paths(values: Any, validated: Any) -> Any:
    """Make paths absolute, since the new file may be in another directory."""
    if isinstance(validated, Path):
        return str(validated)
    if isinstance(validated, BaseModel) and isinstance(values, dict):
        return {
            normalize_key(k): _resolve_paths(v, getattr(validated, normalize_key(k)))
            for k, v in values.items()
        }
    return values


def render_tuned_config(tuned: TuningResult, context: AnalysisContext, config: Path | None) -> str:
    values: dict[str, Any] = {"station": {"id": "tuned"}}
    if config:
        raw_values, lines = read_yaml(config)
        values = _resolve_paths(
            raw_values, validate_settings(raw_values, RecorderConfig, config, lines)
        )
    values["models_dir"] = str(context.models_dir)
    if context.position:
        values["station"] |= dict(zip(("latitude", "longitude"), context.position, strict=True))
    for name, changes in ("birds", tuned.birds), ("soundscape", tuned.soundscape):
        section = values[name] if isinstance(values.get(name), dict) else {}
        for key, value in changes.items():
            current = getattr(getattr(context.settings, name), key)
            values[name] = section = section | {
                key: current | value if isinstance(value, dict) else value
            }
    for name, settings in tuned.alerts.items():
        rules = values["alerts"] = values.get("alerts") or {}
        key = next((key for key in rules if normalize_key(key) == normalize_key(name)), name)
        rules[key] = (rules[key] if isinstance(rules.get(key), dict) else {}) | settings
    return _HEADING + yaml.safe_dump(values, sort_keys=False, allow_unicode=True)
