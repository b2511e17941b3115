"""An entry of the `classifiers`, `sources` and `outputs` lists."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from edgesound.common.yaml_settings import normalize_key


class PluginSettings(BaseModel):
    """Parsed from `{type: NAME, OPTION: VALUE, ...}`, or from `NAME` alone.

    `options` is validated later, by the `Settings` class of the module that `type` names.
    """

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    type: str
    options: dict[str, Any] = {}
    # The settings file's directory, against which relative paths in `options` resolve.
    base_directory: Path | None = Field(default=None, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _collect_options(cls, raw_value: Any, info: ValidationInfo) -> Any:
        if isinstance(raw_value, str):
            raw_value = {"type": raw_value}
        if not isinstance(raw_value, dict):
            return raw_value
        options = {normalize_key(key): value for key, value in raw_value.items()}
        name = options.pop("type", None)
        # As keywords in code, options may also be nested: PluginSettings(type=..., options={...}).
        if info.context is None and options.keys() == {"options"}:
            options = options["options"]
        fields = {"options": options, "base_directory": info.context}
        if name is None:
            return fields
        return fields | {"type": normalize_key(name) if isinstance(name, str) else name}
