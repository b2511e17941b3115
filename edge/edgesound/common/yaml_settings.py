"""Loads YAML settings files into validated models. Errors include the line number."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from edgesound.common.errors import ConfigError
from edgesound.common.settings_errors import KeyPath as KeyPath
from edgesound.common.settings_errors import UnknownKeyError, format_validation_error

MAX_BYTES = 1 << 20
MAX_DEPTH = 10
MAX_VALUES = 50_000


def normalize_key(key: object) -> str:
    return str(key).casefold().replace("-", "_").replace(" ", "_")


class Section(BaseModel):
    """A mapping with case-insensitive keys, in which a key with no value keeps its default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, raw_value: Any) -> Any:
        if not isinstance(raw_value, dict):
            return raw_value
        for key in raw_value:
            if normalize_key(key) not in cls.model_fields:
                raise UnknownKeyError(key, list(cls.model_fields))
        return {normalize_key(key): value for key, value in raw_value.items() if value is not None}


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Resolve `path` against the validation context, which is the settings file's directory."""
    return (info.context or Path()) / path.expanduser()


FilePath = Annotated[Path, AfterValidator(_resolve_path)]
SectionT = TypeVar("SectionT", bound=Section)


def load_settings(
    path: Path, settings_type: type[SectionT], *, without: tuple[str, ...] = ()
) -> SectionT:
    """Read and validate `path`, ignoring the top-level keys in `without`."""
    values, line_numbers = read_yaml(path)
    if isinstance(values, dict):
        values = {key: value for key, value in values.items() if normalize_key(key) not in without}
    return validate_settings(values, settings_type, path, line_numbers)


def validate_settings(
    values: Any, settings_type: type[SectionT], path: Path | str, line_numbers: dict[KeyPath, int]
) -> SectionT:
    try:
        return settings_type.model_validate(values, context=Path(path).absolute().parent)
    except ValidationError as error:
        key_path, message = format_validation_error(error, settings_type)
    line_number = None if key_path is None else _find_line_number(key_path, line_numbers)
    location = f"{path}, line {line_number}" if line_number else path
    raise ConfigError(f"{location}: {message}")


def _find_line_number(key_path: KeyPath, line_numbers: dict[KeyPath, int]) -> int | None:
    """Return the line of `key_path`, or of its nearest ancestor in the file."""
    normalized = tuple(normalize_key(part) if isinstance(part, str) else part for part in key_path)
    ancestors = (normalized[:length] for length in range(len(normalized), -1, -1))
    return next((line_numbers[key] for key in ancestors if key in line_numbers), None)


def read_yaml(path: Path) -> tuple[Any, dict[KeyPath, int]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for settings files.")
        return parse_yaml(path.read_bytes(), path)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def parse_yaml(content: bytes, path: Path | str) -> tuple[Any, dict[KeyPath, int]]:
    """Return the values and each key's line number.

    Scalars stay strings, so that the station `007` is not 7 and the language `no` is not False.
    """
    line_numbers: dict[KeyPath, int] = {}

    def convert_node(node: yaml.Node, key_path: KeyPath) -> Any:
        line_numbers.setdefault(key_path, node.start_mark.line + 1)
        if len(key_path) > MAX_DEPTH or len(line_numbers) > MAX_VALUES:
            raise RecursionError
        if not node.tag.startswith("tag:yaml.org"):
            raise ConfigError(
                f"{path}, line {node.start_mark.line + 1}: a value starts with !. Put it in quotes."
            )
        if isinstance(node, yaml.SequenceNode):
            return [convert_node(item, (*key_path, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return None if node.tag.endswith(":null") else node.value
        mapping = {}
        for key, value in node.value:
            child_path = (*key_path, normalize_key(key.value))
            if child_path in line_numbers:
                raise ConfigError(
                    f"{path}, line {key.start_mark.line + 1}: {key.value} is also set on line "
                    f"{line_numbers[child_path]}. Keep one."
                )
            line_numbers[child_path] = key.start_mark.line + 1
            mapping[str(key.value)] = convert_node(value, child_path)
        return mapping

    try:
        root = yaml.compose(content, yaml.SafeLoader)
        return (convert_node(root, ()) if root else None) or {}, line_numbers
    except yaml.MarkedYAMLError as error:
        # PyYAML's message quotes the line, which may contain a password.
        cause = re.sub(r" '[^'<]{3,}'", "", error.problem or "")
        mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
        advice = "Use spaces, not tabs" if "\\t" in cause else "Check the indentation and quotes"
        line_number = mark.line + 1 if mark else 1
        raise ConfigError(f"{path}, line {line_number}: {cause}. {advice}.") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path} is not plain UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise ConfigError(
            f"{path} nests deeper than {MAX_DEPTH} levels or has over {MAX_VALUES:,} values."
        ) from None
