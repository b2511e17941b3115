"""Turns a pydantic validation error into a message with the key, the value and the valid range."""

import re
from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from edgesound.common.errors import format_suggestion

KeyPath = tuple[str | int, ...]

# Under these top-level keys, a mistyped value or key may be a password, so none is quoted.
_KEYS_WITH_SECRETS = ("mqtt", "http", "database", "power", "notify", "outputs", "sources")
_BOUND_PHRASES = {"gt": "greater than", "ge": "at least", "lt": "less than", "le": "at most"}
_RANGE_ERRORS = ("greater_than", "greater_than_equal", "less_than", "less_than_equal")


class UnknownKeyError(ValueError):
    def __init__(self, key: str, known_keys: list[str]) -> None:
        self.key, self.known_keys = key, known_keys


def format_validation_error(
    error: ValidationError, settings_type: type[BaseModel], key_prefix: KeyPath = ()
) -> tuple[KeyPath | None, str]:
    """Return the key path and message of the first error. A cross-section error has no path."""
    details = error.errors()[0]
    key_path = (*key_prefix, *(part for part in details["loc"] if part != "[key]"))
    key = ".".join(map(str, key_path)) or "the file"
    may_be_secret = bool(key_path) and key_path[0] in _KEYS_WITH_SECRETS
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        suggestion = format_suggestion(cause.key, cause.known_keys)
        # The part of an unquoted password after a comma is parsed as a key.
        quoted_key = "" if may_be_secret and not suggestion else f" {cause.key!r}"
        suggestion = suggestion or f" Valid keys are {', '.join(cause.known_keys) or 'none'}."
        return (*key_path, cause.key), f"{key} has an unknown key{quoted_key}.{suggestion}"
    if details["type"] == "missing":
        return key_path, f"{key} is missing. Add it."
    if details["type"] in ("model_type", "dict_type"):
        return key_path, f"{key} should hold `key: value` lines, with a space after each colon."
    if cause:
        return (key_path, f"{key}: {cause}") if key_path else (None, str(cause))
    value = details["input"]
    # A number outside a numeric setting's range is not a secret.
    is_shown = isinstance(value, str | int | float) and (
        not may_be_secret or details["type"] in _RANGE_ERRORS
    )
    shown_value = f" is {value[:80] if isinstance(value, str) else value!r}, but" * is_shown
    return key_path, f"{key}{shown_value} {_format_requirement(details, settings_type)}."


def _format_requirement(details: ErrorDetails, settings_type: type[BaseModel]) -> str:
    if details["type"] not in _RANGE_ERRORS:
        return re.sub(r"^(Input|String|Value) ", "", details["msg"])
    # pydantic reports only the violated bound; the other is in the field's annotation.
    bounds = {
        name: bound
        for constraint in _iterate_constraints(settings_type, details["loc"])
        for name in _BOUND_PHRASES
        if (bound := getattr(constraint, name, None)) is not None
    } | details["ctx"]
    if bounds.keys() == {"ge", "le"}:
        return f"should be from {bounds['ge']:.15g} to {bounds['le']:.15g}"
    return "should be " + " and ".join(
        f"{phrase} {bounds[name]:.15g}" for name, phrase in _BOUND_PHRASES.items() if name in bounds
    )


def _iterate_constraints(annotation: object, key_path: KeyPath) -> Iterator[object]:
    """Yield the metadata in the annotation of the field at `key_path`, within any container."""
    parts = get_args(annotation)
    if isinstance(annotation, FieldInfo):
        parts = (annotation.annotation, *annotation.metadata)
    elif isinstance(annotation, type(BaseModel)):
        # Dictionary keys and list indices may precede the field's name.
        for index, key in enumerate(key_path):
            if field := annotation.model_fields.get(str(key)):
                yield from _iterate_constraints(field, key_path[index + 1 :])
                break
    else:
        yield annotation
    for part in parts:
        yield from _iterate_constraints(part, key_path)
