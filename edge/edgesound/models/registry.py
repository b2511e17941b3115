"""Finds classifier architectures by name or role, and creates their classifiers."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from types import ModuleType

from edgesound.common.errors import ModelError
from edgesound.common.plugins import import_plugin, list_plugins, validate_options
from edgesound.models import architectures
from edgesound.models.base import Classifier, Mode, Role
from edgesound.models.bundle import BUILT_IN_DIRECTORY, read_manifest
from edgesound.models.bundle_classifier import BundleClassifier

Options = Mapping[str, object] | None  # validated by the architecture's Settings class


def list_architectures() -> list[str]:
    return list_plugins(architectures)


def get_roles(architecture: str) -> frozenset[Role]:
    """Return the roles that every classifier of `architecture` has."""
    return _import_architecture(architecture).ROLES


def find_architectures(role: Role) -> list[str]:
    return [name for name in list_architectures() if role in get_roles(name)]


def is_installed(models_dir: Path, architecture: str) -> bool:
    requires_directory = _import_architecture(architecture).REQUIRES_DIRECTORY
    return not requires_directory or (models_dir / architecture).exists()


def create_classifier(
    models_dir: Path,
    architecture: str,
    threads: int = 1,
    options: Options = None,
    mode: Mode | None = None,
) -> Classifier:
    """Create the classifier of `models_dir / architecture`, without loading its weights.

    `mode` overrides the option of that name, if the architecture has one.
    """
    return _create_in_directory(models_dir / architecture, architecture, threads, options, mode)


def load_installed_classifier(
    models_dir: Path, architecture: str, threads: int = 1, options: Options = None
) -> Classifier:
    classifier = create_classifier(models_dir, architecture, threads, options)
    classifier.load_weights()
    return classifier


def load_bundle_classifier(
    models_dir: Path, architecture: str, threads: int = 1, options: Options = None
) -> BundleClassifier:
    """Like `load_installed_classifier`, for callers that read or extend the bundle."""
    return _require_bundle(load_installed_classifier(models_dir, architecture, threads, options))


def load_classifier(
    path: str | PathLike[str], threads: int = 1, options: Options = None, mode: Mode = "windowed"
) -> BundleClassifier:
    """Load the bundle in the directory `path`. The string "cnn10" selects the built-in bundle."""
    directory = BUILT_IN_DIRECTORY if path == "cnn10" else Path(path)
    architecture = read_manifest(directory).architecture
    classifier = _require_bundle(
        _create_in_directory(directory, architecture, threads, options, mode)
    )
    classifier.load_weights()
    return classifier


def _import_architecture(architecture: str) -> ModuleType:
    return import_plugin(architectures, architecture, key="The classifier architecture")


def _create_in_directory(
    directory: Path, architecture: str, threads: int, options: Options, mode: Mode | None
) -> Classifier:
    module = _import_architecture(architecture)
    if mode and "mode" in module.Settings.model_fields:
        options = {**(options or {}), "mode": mode}
    settings = validate_options(module.Settings, options, architecture)
    return module.create_classifier(settings, directory, threads)


def _require_bundle(classifier: Classifier) -> BundleClassifier:
    if not isinstance(classifier, BundleClassifier):
        raise ModelError(f"The classifier {classifier.name} has no bundle.")
    return classifier
