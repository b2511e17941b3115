"""Species metrics after Pérez-Granados et al. 2025: per vocalisation, and per species list.

Each evaluation unit has one logit, so the counts at any threshold need only a comparison.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgesound.models.base import logit
from edgesound_convert.evaluate.inference import HIT_DTYPE, InferenceResult
from edgesound_convert.evaluate.metrics import Counts
from edgesound_convert.labelled.recordings import Annotation, Recording

THRESHOLDS = np.arange(10, 100) / 100
SEGMENT_S = 3.0
MIN_CALL_GAP_S = 1.0  # notes with a shorter gap form one vocalisation
UNIT_DTYPE = np.dtype([("label", "i4"), ("logit", "f4")])

LabelIndices = Mapping[str, int]  # each species' index in BirdNET's labels
HitSelector = Callable[[InferenceResult], np.ndarray]


@dataclass(frozen=True)
class EvaluationUnits:
    present: np.ndarray
    absent: np.ndarray  # only the negatives that have a hit
    absent_count: int

    def count_outcomes(self, thresholds: float | np.ndarray) -> Counts:
        """`thresholds` is one logit, or an array with one per label."""
        limits = np.asarray(thresholds)
        true_positives, false_positives = (
            int((units["logit"] >= (limits[units["label"]] if limits.ndim else limits)).sum())
            for units in (self.present, self.absent)
        )
        return Counts(
            true_positives,
            false_positives,
            len(self.present) - true_positives,
            self.absent_count - false_positives,
        )

    def compute_curve(self, sensitivity: float = 1) -> list[Counts]:
        return [
            self.count_outcomes(convert_threshold(threshold, sensitivity))
            for threshold in THRESHOLDS
        ]

    def get_label_units(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the truth and the logits of one label's units."""
        present, absent = (u["logit"][u["label"] == label] for u in (self.present, self.absent))
        return np.repeat([1, 0], [len(present), len(absent)]), np.concatenate([present, absent])


def convert_threshold(threshold: float, sensitivity: float) -> float:
    """Convert a threshold at sensitivity s, which the paper defines as a slope of 2 - s."""
    return float(logit(threshold)) / (2 - sensitivity)


def select_every_nth_window(step: int) -> HitSelector:
    """Select the windows of a hop that is `step` times the one that was scored."""
    return lambda result: result.hits[result.hits["window"] % step == 0]


def select_detections(label_indices: LabelIndices) -> HitSelector:
    """Select the gates' detections, each as one long window with a logit of 0."""

    def convert_detections(result: InferenceResult) -> np.ndarray:
        matches = [(0, d.start_s, d.end_s, label_indices[d.label], 0) for d in result.detections]
        return np.array(matches, HIT_DTYPE)

    return convert_detections


def merge_calls(recording: Recording, label_indices: LabelIndices) -> dict[int, list[Annotation]]:
    merged: dict[int, list[Annotation]] = defaultdict(list)
    for annotation in sorted(
        annotation for annotation in recording.annotations if annotation.label in label_indices
    ):
        same_label = merged[label_indices[annotation.label]]
        if same_label and annotation.start_s - same_label[-1].end_s < MIN_CALL_GAP_S:
            same_label[-1] = Annotation(
                annotation.label,
                same_label[-1].start_s,
                max(same_label[-1].end_s, annotation.end_s),
            )
        else:
            same_label.append(annotation)
    return merged


def _mask_overlapping(hits: np.ndarray, annotation: Annotation) -> np.ndarray:
    return (hits["start_s"] < max(annotation.end_s, annotation.start_s + 1e-6)) & (
        hits["end_s"] > annotation.start_s
    )


def _get_max_logit(hits: np.ndarray) -> float:
    return float(hits["logit"].max(initial=-np.inf))


def _mask_evaluated_species(result: InferenceResult, label_indices: LabelIndices) -> np.ndarray:
    """Mask the species that pass the range filter and were in the annotation's scope."""
    recording, mask = result.recording, result.in_range.copy()
    if recording.label_scope is not None:
        mask &= np.isin(
            np.arange(len(mask)), [label_indices.get(name, -1) for name in recording.label_scope]
        )
    mask[[label_indices[name] for name in recording.uncertain_labels if name in label_indices]] = (
        False
    )
    return mask


def _get_segment_range(start_s: float, end_s: float) -> range:
    first = int(start_s // SEGMENT_S)
    return range(first, max(first + 1, math.ceil(end_s / SEGMENT_S)))


def build_vocalisation_units(
    results: Iterable[InferenceResult], label_indices: LabelIndices, select_hits: HitSelector
) -> EvaluationUnits:
    """Positives are calls. Negatives are 3 s segments without a call of a species in range."""
    present, absent, absent_count = [], [], 0
    for result in results:
        is_evaluated, hits = _mask_evaluated_species(result, label_indices), select_hits(result)
        segment_count, is_false = (
            len(_get_segment_range(0, result.duration_s)),
            is_evaluated[hits["label"]],
        )
        occupied: set[tuple[int, int]] = set()
        for label, annotations in merge_calls(result.recording, label_indices).items():
            same_label = np.flatnonzero(hits["label"] == label)
            for annotation in annotations:
                correct = same_label[_mask_overlapping(hits[same_label], annotation)]
                is_false[correct] = False
                present.append((label, _get_max_logit(hits[correct])))
                spanned = _get_segment_range(
                    annotation.start_s, min(annotation.end_s, result.duration_s)
                )
                occupied |= {
                    (label, n) for n in spanned if is_evaluated[label] and n < segment_count
                }
        cells: dict[tuple[int, int], float] = {}
        for _, start_s, end_s, label, value in hits[is_false].tolist():
            # A window counts in the segment of its centre; a long detection, in each it spans.
            margin_s = min(SEGMENT_S, end_s - start_s) / 2
            first, last = (int(s // SEGMENT_S) for s in (start_s + margin_s, end_s - margin_s))
            for cell in {(label, n) for n in range(first, last + 1)} - occupied:
                cells[cell] = max(value, cells.get(cell, -math.inf))
        absent += [(label, value) for (label, _), value in cells.items()]
        absent_count += segment_count * int(is_evaluated.sum()) - len(occupied)
    return EvaluationUnits(
        np.array(present, UNIT_DTYPE), np.array(absent, UNIT_DTYPE), absent_count
    )


def build_species_list_units(
    results: Iterable[InferenceResult], label_indices: LabelIndices, select_hits: HitSelector
) -> EvaluationUnits:
    """Build one list per site. A present species scores its best hit on one of its calls."""
    sites: dict[str, list[InferenceResult]] = defaultdict(list)
    for result in results:
        sites[result.recording.site.casefold()].append(result)
    present: list[tuple[int, float]] = []
    absent, absent_count = [], 0
    for site in sites.values():
        correct: dict[int, float] = {}
        best = np.full(len(site[0].in_range), -np.inf)
        candidates = np.zeros(len(best), bool)
        for result in site:
            is_evaluated, hits = _mask_evaluated_species(result, label_indices), select_hits(result)
            candidates |= is_evaluated
            counted = hits[is_evaluated[hits["label"]]]
            np.maximum.at(best, counted["label"], counted["logit"])
            for label, annotations in merge_calls(result.recording, label_indices).items():
                same_label = hits[hits["label"] == label]
                matches = (
                    _get_max_logit(same_label[_mask_overlapping(same_label, annotation)])
                    for annotation in annotations
                )
                correct[label] = max(correct.get(label, -math.inf), *matches)
        candidates[list(correct)] = False
        present += correct.items()
        absent += [(label, best[label]) for label in np.flatnonzero(candidates & (best > -np.inf))]
        absent_count += int(candidates.sum())
    return EvaluationUnits(
        np.array(present, UNIT_DTYPE), np.array(absent, UNIT_DTYPE), absent_count
    )


LEVELS = {"calls": build_vocalisation_units, "community": build_species_list_units}


def compute_curve_areas(curve: Sequence[Counts]) -> tuple[float, float, float, float]:
    """Return the PR area, raw and divided by its recall range; then the same for ROC."""

    def compute_area(points: Iterable[tuple[float, float]]) -> tuple[float, float]:
        known = [point for point in points if not math.isnan(sum(point))]
        if not known:
            return math.nan, math.nan
        x, y = np.array(known[::-1]).T
        plain = float(np.trapezoid(y, x))
        return plain, plain / float(np.ptp(x)) if np.ptp(x) else math.nan

    return (
        *compute_area((counts.recall, counts.precision) for counts in curve),
        *compute_area((counts.false_positive_rate, counts.recall) for counts in curve),
    )


def find_best_f1_index(curve: Sequence[Counts]) -> int:
    """Return the index of the maximum F1; the median index among ties."""
    scores = np.nan_to_num([counts.f1 for counts in curve])
    best = np.flatnonzero(scores == scores.max())
    return int(best[len(best) // 2])
