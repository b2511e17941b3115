"""Normalization of label spellings, among themselves and against a model's labels."""

from collections.abc import Iterable, Sequence
from itertools import chain

from edgesound.common.names import normalize_name
from edgesound.common.species_synonyms import iterate_synonyms
from edgesound.detect.alpha_codes import AlphaCodeTable
from edgesound.models.base import Classifier, SupportsCommonNames
from edgesound.protocol.events import SOUND_CLASSES
from edgesound_convert.labelled.recordings import Recording, count_labels

SILENCE = "silence"
COARSE_LABELS = (*SOUND_CLASSES, SILENCE)
_ABBREVIATIONS = {
    "anth": SOUND_CLASSES[0],
    "anthrophony": SOUND_CLASSES[0],
    "bio": SOUND_CLASSES[1],
}
_ABBREVIATIONS |= {"geo": SOUND_CLASSES[2], "sil": SILENCE}


class LabelResolver:
    """Matches labels regardless of case and punctuation. Earlier models take precedence."""

    def __init__(self, models: Iterable[Classifier] = ()) -> None:
        self._canonical = _ABBREVIATIONS | {name: name for name in COARSE_LABELS}
        self._code_tables: list[AlphaCodeTable] = []
        for model in models:
            for group in model.groups:
                self._canonical.setdefault(normalize_name(group), group)
            columns = [model.labels]
            if isinstance(model, SupportsCommonNames):
                self._code_tables.append(AlphaCodeTable(model))
                columns += [model.get_common_names(language) for language in model.languages]
            for column in columns:
                for spelling, label in zip(column, model.labels, strict=True):
                    self._canonical.setdefault(normalize_name(spelling), label)
        for current, former in iterate_synonyms():
            if former in self._canonical:
                self._canonical.setdefault(current, self._canonical[former])

    def resolve_label(self, raw_label: str) -> str | None:
        """Also accepts `Scientific name_Common name`, which BirdNET's tools write."""
        spellings = [raw_label, *(part for part in raw_label.split("_", 1) if " " in part)]
        labels = chain(
            (self._canonical.get(normalize_name(spelling)) for spelling in spellings),
            (table.resolve_code(raw_label.strip()) for table in self._code_tables),
        )
        return next(filter(None, labels), None)

    def normalize_labels(self, recordings: Sequence[Recording]) -> None:
        """Rename each label to the models' spelling, or else to its most frequent one."""
        for label, _ in count_labels(recordings).most_common():
            if "," not in label and not self.resolve_label(label):
                self._canonical[normalize_name(label)] = label

        def split_labels(raw_label: str) -> list[str]:
            # A comma may be part of a name, as in "Waves, surf".
            parts = [self.resolve_label(part) for part in raw_label.split(",")]
            if normalize_name(raw_label) not in self._canonical and all(parts):
                return list(filter(None, parts))
            return [
                self.resolve_label(raw_label)
                or self._canonical.setdefault(normalize_name(raw_label), raw_label)
            ]

        for recording in recordings:
            recording.rename_labels(split_labels)
