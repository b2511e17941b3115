"""Match the species names that a user gives to the labels of stored events."""

import difflib
import logging
import re
from contextlib import suppress

from edgesound.common.errors import ConfigError, ModelError, format_suggestion
from edgesound.common.names import normalize_name
from edgesound.common.paths import get_default_models_directory
from edgesound_gateway.store import Repositories

log = logging.getLogger(__name__)

_SCIENTIFIC_NAME = re.compile(r"[A-Z][a-z]+( [a-z-]+){1,2}")
_MIN_TYPO_SIMILARITY = 0.9


def get_labels_by_name(repositories: Repositories) -> dict[str, str]:
    """The label of each detected species and candidate, by scientific and by common name."""
    common_names = repositories.detections.get_common_names()
    labels = {*common_names, *repositories.candidates.list_labels()}
    # If two labels share a common name, one with countable detections takes precedence.
    pairs = *common_names.items(), *repositories.aggregates.get_common_names().items()
    labels_by_name = {name: label for label, name in pairs if name}
    return labels_by_name | {label: label for label in labels}


def _list_installed_labels() -> list[str]:
    from edgesound.models.bundle import read_manifest

    labels = []
    for directory in get_default_models_directory().glob("*/"):
        with suppress(ModelError):
            labels += read_manifest(directory).labels
    return labels


def _find_label(requested_name: str, labels_by_name: dict[str, str]) -> str | None:
    key = normalize_name(requested_name)
    return next((v for name, v in labels_by_name.items() if normalize_name(name) == key), None)


def resolve_label(repositories: Repositories, requested_name: str) -> str:
    """A species that was never detected needs its scientific name. Raises ConfigError."""
    labels_by_name = get_labels_by_name(repositories)
    if label := _find_label(requested_name, labels_by_name):
        return label
    if "\0" not in requested_name and repositories.events.has_alert_label(requested_name):
        return requested_name
    labels_by_name |= {label: label for label in _list_installed_labels()}
    if label := _find_label(requested_name, labels_by_name):
        return label
    name = requested_name.strip()[:80]
    is_typo = difflib.get_close_matches(name, labels_by_name, 1, _MIN_TYPO_SIMILARITY)
    if is_typo or not _SCIENTIFIC_NAME.fullmatch(name):
        advice = format_suggestion(name, labels_by_name)
        advice = advice or " For a species that was never detected, give its scientific name."
        raise ConfigError(f"No station has detected {name!r}.{advice}")
    log.warning(
        "No station has detected %r, and no installed model has that label. Check that the "
        "recorders' model has it before you use its zeros.",
        name,
    )
    return name
