"""Write the reference tables from the code: `python docs/generate.py`.

A field's meaning is its `#:` comment. Each table goes between a pair of markers in a page.
"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from edgesound.config.detection import Switchable
from edgesound.config.plugins import PluginSettings
from edgesound.config.recorder import RecorderConfig
from edgesound.protocol import events
from edgesound_gateway.config.gateway import GatewayConfig

PAGES = [Path(__file__).with_name(name) for name in ("config.md", "wire.md")]
_FIELD_COMMENT = re.compile(r"((?:^    #: .*\n)*)^    (\w+): (?:.*  #: (.*))?", re.MULTILINE)
_GENERATED_BLOCK = re.compile(r"<!-- generated: (\w+) -->.*?<!-- end -->", re.DOTALL)
_BOUND_WORDS = {"ge": "from", "gt": "above", "le": "to", "lt": "below"}
_CONFIG_MODELS = {"recorder": RecorderConfig, "gateway": GatewayConfig}
_LEADING_KEYS = ("station", "audio", "mqtt")


def _read_descriptions(model: type[BaseModel]) -> dict[str, str]:
    """The `#:` comment of each field, above it or at the end of its line."""
    bases = [base for base in reversed(model.__mro__) if base.__module__.startswith("edgesound")]
    matches = (match for base in bases for match in _FIELD_COMMENT.findall(inspect.getsource(base)))
    return {
        name: " ".join(leading.replace("#:", "").split()) or trailing
        for leading, name, trailing in matches
        if leading or trailing
    }


def _walk_annotation(annotation: Any) -> Iterator[Any]:
    yield annotation
    for part in (*get_args(annotation), *getattr(annotation, "metadata", ())):
        yield from _walk_annotation(part)


def _list_type_parts(field: FieldInfo) -> list[Any]:
    return [part for root in (field.annotation, *field.metadata) for part in _walk_annotation(root)]


def _format_choices(parts: list[Any]) -> str:
    choices = [value for part in parts if get_origin(part) is Literal for value in get_args(part)]
    return ", ".join(f"`{choice}`" for choice in choices)


def _format_bounds(parts: list[Any]) -> str:
    return " ".join(
        f"{word} {getattr(part, attribute):,.10g}"
        for part in parts
        for attribute, word in _BOUND_WORDS.items()
        if hasattr(part, attribute)
    )


def _format_default(default: Any) -> str:
    if isinstance(default, int | float):
        return f"{default:g}"
    if isinstance(default, list):
        return ", ".join(default)
    return default if isinstance(default, str) else ""


def _find_nested_model(field: FieldInfo) -> tuple[type[BaseModel] | None, str]:
    """The model inside `field`, if any, and the separator before its keys."""
    parts = _list_type_parts(field)
    nested_model = next((part for part in parts if type(part) is type(BaseModel)), None)
    return nested_model, {dict: ".NAME.", list: "[]."}.get(get_origin(field.annotation), ".")


def _build_setting_rows(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    descriptions = _read_descriptions(model)
    for name in sorted(model.model_fields, key=lambda name: name not in _LEADING_KEYS):
        if name == "enabled":
            continue
        field = model.model_fields[name]
        parts = _list_type_parts(field)
        values, default = _format_choices(parts) or _format_bounds(parts), field.default
        if isinstance(default, Switchable | bool):
            values, default = "`on`, `off`", "on" if getattr(default, "enabled", default) else "off"
        yield f"| `{prefix}{name}` | {_format_default(default)} | {values} | {descriptions[name]} |"
        nested_model, separator = _find_nested_model(field)
        if nested_model and nested_model is not PluginSettings:
            yield from _build_setting_rows(nested_model, f"{prefix}{name}{separator}")


def _build_event_rows(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Omits the fields of `EventBase`, which wire.md lists once."""
    descriptions = _read_descriptions(model)
    for name, field in model.model_fields.items():
        if prefix or name not in events.EventBase.model_fields:
            values = _format_choices(_list_type_parts(field))
            yield f"| `{prefix}{name}` | {values} | {descriptions[name]} |"
            nested_model, separator = _find_nested_model(field)
            if nested_model:
                yield from _build_event_rows(nested_model, f"{prefix}{name}{separator}")


def _render_table(name: str) -> str:
    if model := _CONFIG_MODELS.get(name):
        lines = ["| Key | Default | Values | Meaning |", "|---|---|---|---|"]
        lines += _build_setting_rows(model)
    else:
        lines = ["| Field | Values | Meaning |", "|---|---|---|"]
        lines += _build_event_rows(events.EVENT_TYPES[name])
    return "\n".join([f"<!-- generated: {name} -->", *lines, "<!-- end -->"])


def render_page(page: Path) -> str:
    return _GENERATED_BLOCK.sub(lambda match: _render_table(match[1]), page.read_text("utf-8"))


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(render_page(path), "utf-8")
