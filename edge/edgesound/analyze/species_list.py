"""Reads a species list, in BirdNET-Analyzer's format or with one name per line."""

import logging
import re
from itertools import chain
from pathlib import Path

from edgesound.common.errors import ConfigError, format_suggestion
from edgesound.common.names import normalize_name
from edgesound.common.species_synonyms import iterate_synonyms
from edgesound.common.tabular import read_text
from edgesound.detect.alpha_codes import AlphaCodeTable
from edgesound.models.base import Classifier, SupportsCommonNames

log = logging.getLogger(__name__)

_HEADINGS = {"species", "name", "label", "scientificname", "commonname", "specieslist", "code"}
_MAX_REPORTED_LINES = 10


class _LineMatcher:
    def __init__(self, classifier: Classifier) -> None:
        self.name_columns = [classifier.labels]
        if isinstance(classifier, SupportsCommonNames):
            self.name_columns += map(classifier.get_common_names, classifier.languages)
        self._tables = list(map(_index_names, self.name_columns))
        labels = self._tables[0]
        synonyms = {new: labels[old] for new, old in iterate_synonyms() if old in labels}
        self._tables.insert(2, synonyms)
        self._codes = AlphaCodeTable(classifier)

    def find_indices(self, parts: list[str]) -> set[int]:
        """Use the first that matches: labels, English names, synonyms, translations, codes."""
        names = list(map(normalize_name, parts))
        for table in self._tables:
            if indices := {index for name in names for index in table.get(name, ())}:
                return indices
        labels = filter(None, (self._codes.resolve_code(part.strip(' "')) for part in parts))
        return {index for label in labels for index in self._tables[0][normalize_name(label)]}


def _index_names(names: list[str]) -> dict[str, list[int]]:
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        indices.setdefault(normalize_name(name), []).append(index)
    return indices


def _split_line(line: str) -> list[str]:
    parts = dict.fromkeys([line, *re.split(r"[_,;|\t()]", line)])
    return [part for part in parts if normalize_name(part)]


def read_species_list(path: Path, classifier: Classifier) -> tuple[int, ...]:
    """Each line holds a scientific name, a common name, both, or a four-letter code."""
    path = path / "species_list.txt" if path.is_dir() else path
    matcher = _LineMatcher(classifier)
    indices: set[int] = set()
    unknown: list[tuple[int, str]] = []
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        if line.lstrip(' \t"').startswith("#") or not (parts := _split_line(line)):
            continue
        if matches := matcher.find_indices(parts):
            indices |= matches
        elif not indices and _HEADINGS.intersection(map(normalize_name, parts)):
            unknown.clear()  # A title may stand above a heading.
        else:
            unknown.append((line_number, line.strip()[:80]))
    if unknown:
        details = "; ".join(
            f"line {line_number}, {line!r}" for line_number, line in unknown[:_MAX_REPORTED_LINES]
        )
        known_names = chain(*matcher.name_columns[:2])
        message = (
            f"{path} has {len(unknown)} lines that name no species of {classifier.name}: {details}."
            f"{format_suggestion(unknown[0][1].split('_')[0], known_names)}"
        )
        if not indices:
            raise ConfigError(message)
        log.warning("%s Its other %d species are used.", message, len(indices))
    elif not indices:
        log.warning("%s is empty, so it excludes no species.", path)
    return tuple(sorted(indices))
