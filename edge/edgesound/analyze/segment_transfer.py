"""Scores one segment in a worker, and connects the results to the gates in the parent process."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from edgesound.analyze.segments import (
    LocalStream,
    ReplayStream,
    SegmentPlan,
    SegmentScorer,
    SegmentScores,
)
from edgesound.audio.files import AudioFile
from edgesound.audio.stream import Framer
from edgesound.common.errors import AudioError
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.species import CANDIDATE_SCORE
from edgesound.models.base import (
    Classifier,
    ClassifierStream,
    ScoredWindow,
    SupportsRangeFilter,
    WindowSpec,
    logit,
)

_MAX_AMPLITUDE = 32_768.0  # as in Pipeline, whose clipping then changes nothing

# By classifier id: a pickled SegmentScores, which is a fraction of the size of its objects.
PackedSegment = dict[str, bytes]
LabelSelector = Callable[[np.ndarray], np.ndarray]  # maps logits to the indices that are needed
_StreamWrapper = Callable[[Classifier, float, Sequence[WindowSpec], float], ClassifierStream]
_StreamOpener = Callable[[str, Sequence[WindowSpec]], ClassifierStream]


@dataclass(frozen=True)
class _SparseWindow(ScoredWindow):
    """`logits` holds only those at `indices`."""

    indices: np.ndarray | None = None
    label_count: int = 0


class _ClassifierProxy:
    def __init__(self, classifier: Classifier, open_stream: _StreamWrapper) -> None:
        self._classifier = classifier
        self._open_stream = open_stream
        if isinstance(classifier, SupportsRangeFilter):  # `isinstance` ignores `__getattr__`.
            self.compute_weekly_masks = classifier.compute_weekly_masks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._classifier, name)

    def open_stream(
        self, rate_hz: float, specs: Sequence[WindowSpec], origin_s: float = 0
    ) -> ClassifierStream:
        return self._open_stream(self._classifier, rate_hz, specs, origin_s)


def wrap_streams(classifiers: ClassifierSet, open_stream: _StreamWrapper) -> ClassifierSet:
    """Return classifiers that call `open_stream` with the original and their own arguments."""
    by_id = {
        key: cast("Classifier", _ClassifierProxy(classifier, open_stream))
        for key, classifier in classifiers.by_id.items()
    }
    return replace(classifiers, by_id=by_id)


def _replace_streams(classifiers: ClassifierSet, open_first: _StreamOpener) -> ClassifierSet:
    """Replace the streams that start at 0. Later ones follow damaged packets, and are not split."""
    keys = {id(classifier): key for key, classifier in classifiers.by_id.items()}

    def open_stream(
        classifier: Classifier, rate_hz: float, specs: Sequence[WindowSpec], origin_s: float
    ) -> ClassifierStream:
        if origin_s:
            return classifier.open_stream(rate_hz, specs, origin_s)
        return open_first(keys[id(classifier)], specs)

    return wrap_streams(classifiers, open_stream)


def create_gate_selector(classifiers: ClassifierSet) -> LabelSelector:
    """Select the species classifier's labels that can affect a detection, candidate or alert."""
    assert classifiers.species
    min_logits = logit(np.minimum(classifiers.species.thresholds, CANDIDATE_SCORE)) - 1
    for rule in classifiers.rules:
        if rule.classifier_id == classifiers.species_id:
            min_logits[rule.indices] = -np.inf
    return lambda logits: np.flatnonzero(logits >= min_logits)


def iterate_seconds(blocks: Iterable[np.ndarray], rate_hz: int) -> Iterator[np.ndarray]:
    """Yield finite samples, a second at a time, as a Pipeline passes them to its classifiers."""
    framer = Framer(rate_hz, rate_hz)
    for block in blocks:
        is_valid = -_MAX_AMPLITUDE <= block.min(initial=0) <= block.max(initial=0) <= _MAX_AMPLITUDE
        rows = block if is_valid else np.clip(np.nan_to_num(block), -_MAX_AMPLITUDE, _MAX_AMPLITUDE)
        yield from (second for _, second in framer.push_rows(rows))
    if len(remainder := framer.get_remainder()):
        yield remainder


def pack_segment(
    audio: AudioFile,
    plan: SegmentPlan,
    segment_index: int,
    classifiers: ClassifierSet,
    specs_by_id: Mapping[str, Sequence[WindowSpec]],
    select_species: LabelSelector | None,
) -> PackedSegment:
    def compact_window(key: str, window: ScoredWindow) -> ScoredWindow:
        if not select_species or key != classifiers.species_id:
            return replace(window, logits=window.logits.copy())  # A stream can reuse its array.
        indices = select_species(logits := window.logits)
        return _SparseWindow(
            window.start_s, window.end_s, logits[indices], window.embedding, indices, len(logits)
        )

    scorers = {
        key: SegmentScorer(
            plan, classifiers.by_id[key], specs, segment_index, partial(compact_window, key)
        )
        for key, specs in specs_by_id.items()
    }
    end_index = min(s.start_index for s in scorers.values()) // plan.rate_hz * plan.rate_hz
    for second in iterate_seconds(_read_contiguous_blocks(audio, end_index), plan.rate_hz):
        end_index += len(second)
        for scorer in scorers.values():
            scorer.push_samples(second, end_index)
        if all(scorer.scores.is_complete for scorer in scorers.values()):
            break
    for scorer in scorers.values():
        scorer.end_audio(end_index)
    return {key: pickle.dumps(scorer.scores) for key, scorer in scorers.items()}


def _read_contiguous_blocks(audio: AudioFile, start_index: int) -> Iterator[np.ndarray]:
    """The parent process reports an error, when it reads the same samples."""
    with suppress(AudioError):
        stretch = next(audio.read_segments(start_index), None)
        if stretch and stretch.start == start_index:
            yield from stretch.blocks


def segment_classifiers(
    classifiers: ClassifierSet, plan: SegmentPlan, segments: Iterator[PackedSegment] | None
) -> ClassifierSet:
    """Return classifiers that replay `segments`, or that compute the same scores if it is None."""
    if plan.segment_count == 1:
        return classifiers
    if segments is None:
        return _replace_streams(
            classifiers, lambda key, specs: LocalStream(plan, classifiers.by_id[key], specs)
        )
    queues: dict[str, deque[bytes]] = {key: deque() for key in classifiers.by_id}

    def get_segment(key: str) -> SegmentScores | None:
        if not queues[key]:
            for other_key, packed in next(segments, {}).items():
                queues[other_key].append(packed)
        return pickle.loads(queues[key].popleft()) if queues[key] else None

    return _replace_streams(
        classifiers,
        lambda key, specs: ReplayStream(specs, partial(get_segment, key), _expand_window),
    )


def _expand_window(window: ScoredWindow) -> ScoredWindow:
    if not isinstance(window, _SparseWindow):
        return window
    logits = np.full(window.label_count, -np.inf, window.logits.dtype)
    logits[window.indices] = window.logits
    return ScoredWindow(window.start_s, window.end_s, logits, window.embedding)
