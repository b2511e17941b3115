"""Discovery of classifiers, sources and outputs: each is one module in its package."""

import importlib
import pkgutil
from collections.abc import Collection, Mapping
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from edgesound.common.errors import ConfigError, format_suggestion
from edgesound.common.settings_errors import format_validation_error

ModelT = TypeVar("ModelT", bound=BaseModel)


def list_plugins(package: ModuleType, exclude: Collection[str] = ()) -> list[str]:
    """Return the module names in `package.__path__` except `exclude`, without importing any."""
    names = {module.name for module in pkgutil.iter_modules(package.__path__)}
    return sorted(name for name in names - set(exclude) if not name.startswith("_"))


def import_plugin(
    package: ModuleType, name: str, *, key: str = "type", exclude: Collection[str] = ()
) -> ModuleType:
    """Import `package.name`. For an unknown name, raise ConfigError about the setting `key`."""
    names = list_plugins(package, exclude)
    if name not in names:
        raise ConfigError(
            f"{key} is {name[:80]!r}, but should be one of {', '.join(names)}."
            + format_suggestion(name, names)
        )
    return importlib.import_module(f"{package.__name__}.{name}")


def validate_options(
    settings_type: type[ModelT],
    options: Mapping[str, object] | None,
    key: str,
    base_directory: Path | None = None,
) -> ModelT:
    """Validate a plugin's `options`. Errors are prefixed with `key`, as in "sources.0"."""
    try:
        return settings_type.model_validate(dict(options or {}), context=base_directory)
    except ValidationError as error:
        _, message = format_validation_error(error, settings_type, tuple(key.split(".")))
        raise ConfigError(message) from None
