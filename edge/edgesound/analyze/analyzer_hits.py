"""BirdNET-Analyzer's processing of scores, which replaces the gates under `--rtype`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np

from edgesound.analyze.records import AnalyzerHit
from edgesound.analyze.segment_transfer import LabelSelector, wrap_streams
from edgesound.audio.stream import NO_SAMPLES, Resampler
from edgesound.common.raven import MAX_FREQUENCY_HZ
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.species_table import SpeciesTable
from edgesound.models.base import (
    Classifier,
    ClassifierStream,
    ScoredWindow,
    WindowSpec,
    logit,
    sigmoid,
)

FULL_BAND_HZ = 0, MAX_FREQUENCY_HZ
_FILTER_ORDER = 5
_MERGED_SCORE_COUNT = 3


@dataclass(frozen=True)
class AnalyzerThreshold:
    """Replaces the gates with BirdNET-Analyzer's threshold on each window."""

    min_conf: float
    sensitivity: float
    top_n: int | None = None
    merge_count: int = 1
    band_hz: tuple[int, int] = FULL_BAND_HZ

    @property
    def logit_shift(self) -> float:
        return 10 * (self.sensitivity - 1)

    def create_selector(self, range_mask: np.ndarray | None) -> LabelSelector:
        """The selector returns a window's hits, by descending score."""
        in_range = True if range_mask is None else range_mask
        min_logit = max(float(logit(self.min_conf)), float(np.finfo(np.float32).min))
        min_logits = np.where(in_range, min_logit, np.inf)

        def select_labels(logits: np.ndarray) -> np.ndarray:
            shifted = logits + self.logit_shift
            indices = np.flatnonzero(shifted >= min_logits)
            return indices[np.argsort(-shifted[indices], kind="stable")][: self.top_n]

        return select_labels

    def describe_method(self) -> str:
        """Return sentences for a methods paragraph."""
        hits = f"a window's best {self.top_n} hits were" if self.top_n else "every hit was"
        text = (
            f"As in BirdNET-Analyzer 2.4.0, {hits} kept from {self.min_conf:g} "
            f"at sensitivity {self.sensitivity:g}."
        )
        if self.merge_count > 1:
            text += f" Up to {self.merge_count} consecutive hits were merged."
        if self.band_hz != FULL_BAND_HZ:
            text += " Audio was filtered to {} to {} Hz.".format(*self.band_hz)
        return text


def generate_hits(
    windows: Iterable[ScoredWindow],
    species: SpeciesTable,
    threshold: AnalyzerThreshold,
    select_labels: LabelSelector,
) -> Iterable[AnalyzerHit]:
    hits = (
        AnalyzerHit(
            start_s=round(window.start_s, 2),
            end_s=round(window.end_s, 2),
            label=species.labels[index],
            common_name=species.common_names[index],
            score=float(sigmoid(window.logits[index] + threshold.logit_shift)),
        )
        for window in windows
        for index in select_labels(window.logits)
    )
    return merge_hits(hits, threshold.merge_count) if threshold.merge_count > 1 else hits


def merge_hits(hits: Iterable[AnalyzerHit], max_count: int) -> Iterator[AnalyzerHit]:
    """Merge up to `max_count` hits of a label that touch. The score is the best three's mean."""
    runs: list[list[AnalyzerHit]] = []
    last_runs: dict[str, list[AnalyzerHit]] = {}
    for hit in hits:
        run = last_runs.get(hit.label)
        if not run or len(run) == max_count or hit.start_s > run[-1].end_s:
            runs.append(run := [])
            last_runs[hit.label] = run
        run.append(hit)
    for run in runs:
        scores = sorted(hit.score for hit in run)[-_MERGED_SCORE_COUNT:]
        yield replace(run[0], end_s=run[-1].end_s, score=fmean(scores))


def apply_band_filter(classifiers: ClassifierSet, band_hz: tuple[int, int]) -> ClassifierSet:
    if band_hz == FULL_BAND_HZ:
        return classifiers
    return wrap_streams(classifiers, partial(_FilteredStream, band_hz))


class _FilteredStream:
    """Applies BirdNET-Analyzer's causal Butterworth filter, at the classifier's rate."""

    def __init__(
        self,
        band_hz: tuple[int, int],
        classifier: Classifier,
        rate_hz: float,
        specs: Sequence[WindowSpec],
        origin_s: float,
    ) -> None:
        from scipy.signal import butter, sosfilt

        low_hz, high_hz = band_hz
        design: tuple[object, str] = band_hz, "bandpass"
        if low_hz == 0:
            design = high_hz, "lowpass"
        elif high_hz == MAX_FREQUENCY_HZ:
            design = low_hz, "highpass"
        sections = butter(_FILTER_ORDER, *design, output="sos", fs=classifier.rate_hz)
        self._filter = partial(sosfilt, sections)
        self._state = np.zeros((len(sections), 2))
        self._resampler = Resampler(rate_hz, classifier.rate_hz)
        self._stream: ClassifierStream = classifier.open_stream(classifier.rate_hz, specs, origin_s)

    def push_samples(self, samples: np.ndarray) -> Iterator[tuple[int, ScoredWindow]]:
        return self._push_resampled(self._resampler.push_samples(samples))

    def flush_windows(self) -> Iterator[tuple[int, ScoredWindow]]:
        yield from self._push_resampled(self._resampler.push_samples(NO_SAMPLES, last=True))
        yield from self._stream.flush_windows()

    def set_hop(self, spec_index: int, hop_s: float) -> None:
        self._stream.set_hop(spec_index, hop_s)

    def get_next_start_s(self, spec_index: int) -> float:
        return self._stream.get_next_start_s(spec_index)

    def get_analyzed_end_s(self) -> float:
        return self._stream.get_analyzed_end_s()

    def _push_resampled(self, samples: np.ndarray) -> Iterator[tuple[int, ScoredWindow]]:
        if len(samples):
            filtered, self._state = self._filter(samples, zi=self._state)
            yield from self._stream.push_samples(filtered.astype(np.float32))
