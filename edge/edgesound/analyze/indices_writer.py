"""A row for each minute: acoustic indices, classes and species richness."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from edgesound.analyze.writers import InputFile, ResultWriter
from edgesound.common.tabular import escape_cell
from edgesound.detect.indices import INDEX_NAMES
from edgesound.detect.summary import MINUTE_S
from edgesound.protocol.events import SOUND_CLASSES, DetectionEvent, Event, SummaryEvent

_ANTHROPOPHONY, _BIOPHONY, _GEOPHONY = SOUND_CLASSES


@dataclass(frozen=True)
class ClassFilter:
    required: Sequence[str] = ()
    excluded: Sequence[str] = ()

    def accepts_classes(self, active: frozenset[str]) -> bool:
        return active.issuperset(self.required) and active.isdisjoint(self.excluded)


FILTERS = {
    "all minutes": ClassFilter(),
    "with biophony": ClassFilter([_BIOPHONY]),
    "with biophony, without anthropophony": ClassFilter([_BIOPHONY], [_ANTHROPOPHONY]),
    "with biophony, without geophony": ClassFilter([_BIOPHONY], [_GEOPHONY]),
    "biophony alone": ClassFilter([_BIOPHONY], [_ANTHROPOPHONY, _GEOPHONY]),
}


class IndicesWriter(ResultWriter):
    """A detection can close after its minute's summary, so rows wait for the file's end."""

    def __init__(
        self, stream: TextIO | None, class_filter: ClassFilter, *, has_species: bool
    ) -> None:
        self._csv = csv.writer(stream, lineterminator="\n") if stream else None
        self._class_filter = class_filter
        self._has_species = has_species
        # By active classes: sums of the products of 1, richness and the indices.
        self._moments: dict[frozenset[str], np.ndarray] = defaultdict(lambda: np.zeros((5, 5)))

    def begin_batch(self) -> None:
        if self._csv:
            location = "file", "station", "offset_s", "duration_s", "start"
            self._csv.writerow([*location, *INDEX_NAMES, *SOUND_CLASSES, "richness"])

    def begin_file(self, input_file: InputFile) -> None:
        self._minutes: list[tuple[list[object], list[float], frozenset[str]]] = []
        self._species: dict[int, set[str]] = defaultdict(set)

    def write_event(self, event: Event, input_file: InputFile) -> None:
        if isinstance(event, SummaryEvent):
            location: list[object] = [
                event.file,
                event.station,
                event.offset_s,
                event.duration_s,
                event.start,
            ]
            active = frozenset(name for name, result in event.classes.items() if result.active)
            self._minutes.append((location, list(event.indices.values()), active))
        elif isinstance(event, DetectionEvent) and event.range != "unexpected":
            start_s, end_s = event.mono_s, event.mono_s + event.length_s
            for minute in range(int(start_s // MINUTE_S), math.ceil(end_s / MINUTE_S)):
                self._species[minute].add(event.label)

    def end_file(self, input_file: InputFile) -> None:
        for minute_index, (location, indices, active) in enumerate(self._minutes):
            richness = len(self._species[minute_index]) if self._has_species else None
            if self._csv and self._class_filter.accepts_classes(active):
                cells = (
                    *location,
                    *(indices or (None,) * 3),
                    *(int(c in active) for c in SOUND_CLASSES),
                )
                self._csv.writerow(map(escape_cell, (*cells, richness)))
            # ACI grows with a recording's length, so a partial last minute is excluded.
            is_whole_minute = minute_index == 0 or location[3] == MINUTE_S
            if indices and richness is not None and is_whole_minute:
                values = np.array([1, richness, *indices])
                self._moments[active] += np.outer(values, values)

    def compute_correlations(self) -> Iterator[list[object]]:
        """Yield each filter's minute count, and Pearson's r between each index and richness."""
        custom = {"as chosen": self._class_filter} if self._class_filter != ClassFilter() else {}
        for name, class_filter in (FILTERS | custom).items():
            selected = (
                sums
                for active, sums in self._moments.items()
                if class_filter.accepts_classes(active)
            )
            sums = sum(selected, np.zeros((5, 5)))
            with np.errstate(all="ignore"):
                covariance = sums[1:, 1:] - np.outer(sums[0, 1:], sums[0, 1:]) / sums[0, 0]
                deviations = np.sqrt(np.diag(covariance))
                coefficients = covariance[0, 1:] / deviations[0] / deviations[1:]
            yield [
                name,
                int(sums[0, 0]),
                *np.where(np.isfinite(coefficients), coefficients, np.nan).tolist(),
            ]
