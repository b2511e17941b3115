"""Labelled recordings and their annotations."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

SPLITS = TRAIN, VALIDATION, TEST = "train", "validation", "test"
_MIN_OVERLAP_S = 0.25  # for a long annotation; a short one must overlap by half


@dataclass(frozen=True, order=True)
class Annotation:
    label: str
    start_s: float = 0
    end_s: float = math.inf  # infinite if the annotation has no times
    is_secondary: bool = False

    @property
    def is_timed(self) -> bool:
        return self.end_s < math.inf


@dataclass
class Recording:
    path: Path
    annotations: set[Annotation] = field(default_factory=set)
    uncertain_labels: set[str] = field(default_factory=set)  # neither present nor absent
    label_scope: set[str] | None = None  # if set, all other labels are unknown
    site: str = ""
    split: str = ""
    score: float | None = None  # the detection score of a reviewed clip
    is_ambience: bool = False  # mixed under other training examples

    @property
    def labels(self) -> set[str]:
        return {annotation.label for annotation in self.annotations}

    def get_truth(
        self, labels: Sequence[str], from_s: float = 0, to_s: float = math.inf
    ) -> np.ndarray:
        """Return per label: 1 if present from `from_s` to `to_s`, 0 if absent, NaN if unknown."""
        present, unknown = set(), set(self.uncertain_labels)
        for annotation in self.annotations:
            overlap_s = min(to_s, annotation.end_s) - max(from_s, annotation.start_s)
            if overlap_s >= min(_MIN_OVERLAP_S, (annotation.end_s - annotation.start_s) / 2):
                present.add(annotation.label)
            elif overlap_s > 0:
                unknown.add(annotation.label)
        if self.label_scope is not None:
            unknown |= set(labels) - self.label_scope
        values = [1 if name in present else np.nan if name in unknown else 0 for name in labels]
        return np.array(values, np.float32)

    def rename_labels(self, rename: Callable[[str], Iterable[str]]) -> None:
        self.annotations = {
            replace(m, label=name) for m in self.annotations for name in rename(m.label)
        }
        self.uncertain_labels = {name for label in self.uncertain_labels for name in rename(label)}
        self.label_scope = self.label_scope and {
            name for label in self.label_scope for name in rename(label)
        }


def count_labels(recordings: Iterable[Recording]) -> Counter[str]:
    return Counter(label for recording in recordings for label in sorted(recording.labels))


def filter_by_split(recordings: Iterable[Recording], split: str) -> list[Recording]:
    return [recording for recording in recordings if recording.split == split]


def format_list(items: Iterable[object], max_items: int = 12) -> str:
    names = list(map(str, items))
    return "; ".join(names[:max_items]) + f"; and {len(names) - max_items} more" * (
        len(names) > max_items
    )
