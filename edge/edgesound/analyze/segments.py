"""Splits a long recording's classifier streams into segments that can be scored independently.

The boundaries depend only on the recording, and one process restarts its streams at them too.
So the output is the same for any worker count, although a restarted resampler rounds differently.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from edgesound.audio.files import AudioFile
from edgesound.models import birdnet_front_end, birdnet_trunk, cnn10_trunk
from edgesound.models.base import Classifier, ScoredWindow, WindowSpec

SEGMENT_S = 672  # the least common multiple of streamed BirdNET's chunks and its window
_TOLERANCE_S = 0.00049  # of window times; not a multiple of any usual hop
# By architecture: the length of a streamed classifier's chunks, if its scores depend on them.
_CHUNK_S = {
    "birdnet": Fraction(birdnet_trunk.CHUNK_SAMPLES, birdnet_front_end.RATE_HZ),
    "cnn10": Fraction(cnn10_trunk.CHUNK_FRAMES * cnn10_trunk.FRAME_HOP, cnn10_trunk.RATE_HZ),
}

IndexedWindow = tuple[int, ScoredWindow]


class IncompleteSegmentError(Exception):
    """A worker read less of a file than the parent process did."""


class StreamUpdate(NamedTuple):
    """The result of one call to a ClassifierStream."""

    end_index: float  # of the samples pushed so far; infinite for `flush_windows`
    windows: list[IndexedWindow]
    next_starts_s: list[float]
    analyzed_end_s: float


@dataclass
class SegmentScores:
    updates: deque[StreamUpdate] = field(default_factory=deque)
    is_complete: bool = False
    audio_end_index: float = math.inf  # set if the audio ended within the segment


@dataclass(frozen=True)
class SegmentPlan:
    segment_s: int
    segment_count: int  # The last segment extends to the end of the audio.
    rate_hz: int

    def get_bounds(
        self, classifier: Classifier, specs: Sequence[WindowSpec], segment_index: int
    ) -> tuple[Fraction, float]:
        """Return the time at which the stream starts, and from which its windows are used."""
        if segment_index == 0:
            return Fraction(0), -math.inf
        if segment_index == self.segment_count:
            return Fraction(0), math.inf
        period_s = self._get_period(classifier, specs)
        warm_up_s = math.ceil(2 * classifier.latency_s) + 1
        nominal_s = segment_index * self.segment_s
        if boundary_s := max(spec.boundary_s or 0 for spec in specs):  # Framing restarts there.
            from_s = nominal_s // boundary_s * boundary_s
            return Fraction(from_s - warm_up_s) // period_s * period_s, from_s - _TOLERANCE_S
        origin_s = nominal_s // period_s * period_s
        return origin_s, float(origin_s) + warm_up_s - _TOLERANCE_S

    def _get_period(self, classifier: Classifier, specs: Sequence[WindowSpec]) -> Fraction:
        """A stream that starts at a multiple of this has the windows of one that starts at 0."""
        period_s, *steps_s = (Fraction(str(spec.hop_s)) for spec in specs)
        steps_s.append(Fraction(1, self.rate_hz))
        if classifier.mode == "streamed" and classifier.architecture in _CHUNK_S:
            steps_s.append(_CHUNK_S[classifier.architecture])
        for step_s in steps_s:
            multiple_s = period_s * (period_s / step_s).denominator
            period_s = multiple_s if multiple_s <= self.segment_s else period_s
        return period_s


def plan_segments(audio: AudioFile, segment_s: int) -> SegmentPlan:
    segment_count = round(audio.duration_s / segment_s) if audio.is_seekable else 1
    return SegmentPlan(segment_s, max(1, segment_count), audio.rate_hz)


class SegmentScorer:
    """Scores one segment with one classifier, and ignores the samples outside it."""

    def __init__(
        self,
        plan: SegmentPlan,
        classifier: Classifier,
        specs: Sequence[WindowSpec],
        segment_index: int,
        transform_window: Callable[[ScoredWindow], ScoredWindow] = lambda window: window,
    ) -> None:
        origin_s, self._from_s = plan.get_bounds(classifier, specs, segment_index)
        _, self._to_s = plan.get_bounds(classifier, specs, segment_index + 1)
        self._stream = classifier.open_stream(plan.rate_hz, specs, float(origin_s))
        self._spec_count = len(specs)
        self._transform_window = transform_window
        self.start_index = round(origin_s * plan.rate_hz)
        self.scores = SegmentScores()

    def push_samples(self, samples: np.ndarray, end_index: int) -> None:
        """`end_index` is the index in the recording after the last of `samples`."""
        if end_index > self.start_index and not self.scores.is_complete:
            windows = self._stream.push_samples(samples[self.start_index - end_index :])
            self._append_update(end_index, windows)

    def end_audio(self, end_index: int) -> None:
        if self.scores.is_complete:
            return
        if end_index > self.start_index:
            self._append_update(math.inf, self._stream.flush_windows())
        self.scores.is_complete = True
        self.scores.audio_end_index = max(end_index, self.start_index)

    def _append_update(self, end_index: float, windows: Iterator[IndexedWindow]) -> None:
        selected = [
            (spec_index, self._transform_window(window))
            for spec_index, window in windows
            if self._from_s <= window.start_s < self._to_s
        ]
        next_starts_s = [
            min(self._stream.get_next_start_s(index), self._to_s)
            for index in range(self._spec_count)
        ]
        analyzed_end_s = self._stream.get_analyzed_end_s()
        self.scores.updates.append(StreamUpdate(end_index, selected, next_starts_s, analyzed_end_s))
        self.scores.is_complete = min(next_starts_s) == self._to_s


class _SegmentedStream(ABC):
    """A ClassifierStream that concatenates the windows of consecutive segments."""

    def __init__(self, specs: Sequence[WindowSpec]) -> None:
        self._specs = specs
        self._segments: deque[SegmentScores] = deque()
        self._end_index = 0
        self._next_starts_s = [0.0] * len(specs)
        self._analyzed_end_s = 0.0

    @abstractmethod
    def _has_segment(self) -> bool: ...

    def set_hop(self, spec_index: int, hop_s: float) -> None:
        assert hop_s == self._specs[spec_index].hop_s, "Segments are aligned to a constant hop."

    def get_next_start_s(self, spec_index: int) -> float:
        return self._next_starts_s[spec_index]

    def get_analyzed_end_s(self) -> float:
        return self._analyzed_end_s

    def _pop_windows(self, *, is_flush: bool) -> Iterator[IndexedWindow]:
        while self._has_segment():
            segment = self._segments[0]
            if self._end_index > segment.audio_end_index:
                raise IncompleteSegmentError
            while segment.updates:
                update = segment.updates[0]
                is_final = update.end_index == math.inf
                if not (is_flush if is_final else update.end_index <= self._end_index):
                    return
                segment.updates.popleft()
                self._next_starts_s = [*map(max, self._next_starts_s, update.next_starts_s)]
                self._analyzed_end_s = max(self._analyzed_end_s, update.analyzed_end_s)
                yield from update.windows
            if not segment.is_complete:
                return
            self._segments.popleft()


class LocalStream(_SegmentedStream):
    """Scores the segments in this process, in one pass over the audio."""

    def __init__(
        self, plan: SegmentPlan, classifier: Classifier, specs: Sequence[WindowSpec]
    ) -> None:
        super().__init__(specs)
        indices = range(plan.segment_count)
        self._pending = (SegmentScorer(plan, classifier, specs, index) for index in indices)
        self._scorers: list[SegmentScorer] = []

    def _has_segment(self) -> bool:
        return bool(self._segments)

    def push_samples(self, samples: np.ndarray) -> Iterator[IndexedWindow]:
        self._end_index += len(samples)
        self._scorers = [scorer for scorer in self._scorers if not scorer.scores.is_complete]
        while (not self._scorers or self._scorers[-1].start_index < self._end_index) and (
            next_scorer := next(self._pending, None)
        ):
            self._scorers.append(next_scorer)
            self._segments.append(next_scorer.scores)
        for scorer in self._scorers:
            scorer.push_samples(samples, self._end_index)
        return self._pop_windows(is_flush=False)

    def flush_windows(self) -> Iterator[IndexedWindow]:
        for scorer in self._scorers:
            scorer.end_audio(self._end_index)
        return self._pop_windows(is_flush=True)


class ReplayStream(_SegmentedStream):
    """Yields the windows that workers scored, after the same samples as a LocalStream does."""

    def __init__(
        self,
        specs: Sequence[WindowSpec],
        get_segment: Callable[[], SegmentScores | None],
        transform_window: Callable[[ScoredWindow], ScoredWindow] = lambda window: window,
    ) -> None:
        super().__init__(specs)
        self._get_segment = get_segment
        self._transform_window = transform_window

    def _has_segment(self) -> bool:
        if not self._segments and (segment := self._get_segment()):
            self._segments.append(segment)
        return bool(self._segments)

    def push_samples(self, samples: np.ndarray) -> Iterator[IndexedWindow]:
        self._end_index += len(samples)
        return ((i, self._transform_window(w)) for i, w in self._pop_windows(is_flush=False))

    def flush_windows(self) -> Iterator[IndexedWindow]:
        return ((i, self._transform_window(w)) for i, w in self._pop_windows(is_flush=True))
