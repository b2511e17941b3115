"""A species classifier's labels, with the common name and threshold of each."""

from dataclasses import dataclass

import numpy as np

from edgesound.common.errors import ConfigError, format_suggestion
from edgesound.common.names import normalize_name
from edgesound.common.species_synonyms import iterate_synonyms
from edgesound.config.detection import BirdSettings
from edgesound.models.base import Classifier, SupportsCommonNames


@dataclass(frozen=True)
class SpeciesTable:
    model: str
    labels: list[str]
    common_names: list[str]
    thresholds: np.ndarray  # 1 for a label that is never a detection


def build_species_table(classifier: Classifier, settings: BirdSettings) -> SpeciesTable:
    common_names = default_names = classifier.labels
    if isinstance(classifier, SupportsCommonNames):
        common_names = classifier.get_common_names(settings.language)
        default_names = classifier.get_common_names()
    thresholds = build_species_thresholds(settings, classifier, common_names, default_names)
    return SpeciesTable(classifier.name, classifier.labels, common_names, thresholds)


def build_species_thresholds(
    settings: BirdSettings, classifier: Classifier, *name_columns: list[str]
) -> np.ndarray:
    """A key of `settings.thresholds` is a label, a name in `name_columns`, or `LABEL_NAME`."""
    labels, excluded = classifier.labels, classifier.non_species_labels
    fitted = {} if settings.model_fields_set & {"threshold", "preset"} else classifier.thresholds
    default = settings.base_threshold
    thresholds = np.array([1 if name in excluded else fitted.get(name, default) for name in labels])
    if not settings.thresholds:
        return thresholds
    spellings = [pair for column in (labels, *name_columns) for pair in enumerate(column)]
    spellings = [(index, name) for index, name in spellings if thresholds[index] < 1]
    indices_by_name: dict[str, set[int]] = {}
    for index, name in spellings:
        indices_by_name.setdefault(normalize_name(name), set()).add(index)
    for current, former in iterate_synonyms():
        indices_by_name.setdefault(current, indices_by_name.get(former, set()))
    for key, threshold in settings.thresholds.items():
        matches = indices_by_name.get(normalize_name(key))
        matches = matches or indices_by_name.get(normalize_name(key.split("_")[0]), set())
        if len(matches) > 1:
            options = " or ".join(labels[index] for index in sorted(matches))
            raise ConfigError(f"birds.thresholds: {key!r} could be {options}. Use one of those.")
        if not matches:
            raise ConfigError(
                f"birds.thresholds: {classifier.name} has no species {key!r}."
                f"{format_suggestion(key, (name for _, name in spellings))} "
                "If its scientific name has changed recently, try its common name."
            )
        thresholds[min(matches)] = threshold
    return thresholds
