"""The species gate, which merges overlapping hits into detections."""

import math
from dataclasses import replace

import numpy as np

from edgesound.config.detection import MAX_DETECTION_S, BirdSettings
from edgesound.detect.findings import Candidates, Detection, Finding
from edgesound.detect.species_table import SpeciesTable
from edgesound.models.base import Mode, ScoredWindow, logit, sigmoid

CANDIDATE_SCORE = 0.1
_MAX_CANDIDATE_HITS = 100  # keeps a record within one page of the log, where it can be recovered
_EPSILON_S = 1e-6


class SpeciesGate:
    def __init__(
        self, species: SpeciesTable, settings: BirdSettings, mode: Mode | None = None
    ) -> None:
        self._species = species
        self._settings = settings
        self._mode = mode
        # Comparing logits avoids computing the sigmoid of every label.
        self._threshold_logits = logit(species.thresholds)
        candidate_logits = np.minimum(self._threshold_logits, logit(CANDIDATE_SCORE))
        self._candidate_logits = np.where(species.thresholds < 1, candidate_logits, np.inf).astype(
            np.float32
        )
        self._open_detections: dict[int, Detection] = {}
        self._candidates: dict[int, list[tuple[float, float]]] = {}

    @property
    def active_labels(self) -> list[str]:
        return [
            item.common_name
            for item in self._open_detections.values()
            if item.range != "unexpected"
        ]

    def push_window(
        self, window: ScoredWindow, hop_s: float, range_mask: np.ndarray | None
    ) -> list[Finding]:
        """`range_mask` marks the labels that are in range, if the position is known."""
        findings: list[Finding] = []
        for index in np.flatnonzero(window.logits >= self._candidate_logits).tolist():
            score = round(float(sigmoid(window.logits[index])), 4)
            if range_mask is None or range_mask[index]:
                self._candidates.setdefault(index, []).append((window.start_s, score))
            if window.logits[index] < self._threshold_logits[index]:
                continue
            detection = self._open_detections.get(index)
            if detection and (
                self._has_ended(detection, window.start_s)
                or window.end_s - detection.start_s > MAX_DETECTION_S + _EPSILON_S
            ):
                findings += self._close_detection(index)
            detection = self._open_detections.get(index) or self._start_detection(
                index, window, range_mask
            )
            self._open_detections[index] = replace(
                detection,
                end_s=window.end_s,
                score=max(detection.score, score),
                best_s=round(window.start_s - detection.start_s, 3)
                if score > detection.score
                else detection.best_s,
                hits=detection.hits + 1,
                hop_s=max(detection.hop_s, hop_s),
            )
        return findings

    def advance_time(self, next_start_s: float) -> list[Finding]:
        """Close the detections that end before `next_start_s`."""
        ended = [
            index
            for index, detection in self._open_detections.items()
            if self._has_ended(detection, next_start_s)
        ]
        return [finding for index in ended for finding in self._close_detection(index)]

    def pop_candidates(self) -> list[Finding]:
        buffered, self._candidates = self._candidates, {}
        batches = [
            (index, hits[first : first + _MAX_CANDIDATE_HITS])
            for index, hits in buffered.items()
            for first in range(0, len(hits), _MAX_CANDIDATE_HITS)
        ]
        return [
            Candidates(
                start_s=hits[0][0],
                label=self._species.labels[index],
                model=self._species.model,
                hits=tuple((round(start_s - hits[0][0], 2), score) for start_s, score in hits),
            )
            for index, hits in batches
        ]

    @staticmethod
    def _has_ended(detection: Detection, next_start_s: float) -> bool:
        return next_start_s > (detection.end_s or 0) + _EPSILON_S

    def _start_detection(
        self, index: int, window: ScoredWindow, range_mask: np.ndarray | None
    ) -> Detection:
        in_range = range_mask is not None and range_mask[index]
        return Detection(
            start_s=window.start_s,
            label=self._species.labels[index],
            common_name=self._species.common_names[index],
            score=0,
            model=self._species.model,
            mode=self._mode,
            threshold=float(self._species.thresholds[index]),
            hits=0,
            hop_s=0,
            range="unfiltered" if range_mask is None else "expected" if in_range else "unexpected",
        )

    def _close_detection(self, index: int) -> list[Finding]:
        detection = self._open_detections.pop(index)
        # A hop that was widened under load gives fewer windows.
        required_hits = math.ceil(
            self._settings.min_hits * self._settings.hop_s / detection.hop_s - 1e-9
        )
        return [detection] if detection.hits >= required_hits else []
