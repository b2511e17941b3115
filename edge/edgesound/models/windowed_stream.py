"""A `ClassifierStream` for any classifier that scores each window independently."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from edgesound.audio.stream import NO_SAMPLES, Framer, Resampler
from edgesound.common.errors import ModelError
from edgesound.models.base import Classifier, ScoredWindow, WindowSpec

# Maps one window of samples at the classifier's rate to its logits and optional embedding.
WindowFunction = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]]


def check_fixed_windows(classifier: Classifier, specs: Sequence[WindowSpec]) -> None:
    """Raise ModelError if one of `specs` needs windows of another length than `window_s`."""
    for spec in specs:
        if spec.length_s not in (None, classifier.window_s) or spec.boundary_s is not None:
            raise ModelError(
                f"{classifier.name} scores only windows of {classifier.window_s:g} s, and cannot "
                f"use length_s={spec.length_s} with boundary_s={spec.boundary_s}."
            )


class WindowedStream:
    """At the end of the audio, windows with at least `min_window_s` of it are zero-padded."""

    def __init__(
        self,
        classifier: Classifier,
        classify_window: WindowFunction,
        rate_hz: float,
        specs: Sequence[WindowSpec],
        origin_s: float = 0,
    ) -> None:
        check_fixed_windows(classifier, specs)
        self._classify_window = classify_window
        self._specs = specs
        self._origin_s = self._analyzed_end_s = origin_s
        self._rate_hz = classifier.rate_hz
        self._window_samples = round(classifier.window_s * self._rate_hz)
        self._min_samples = max(1, round(classifier.min_window_s * self._rate_hz))
        self._resampler = Resampler(rate_hz, self._rate_hz)
        self._framers = [Framer(self._window_samples, s.hop_s * self._rate_hz) for s in specs]

    def push_samples(self, samples: np.ndarray) -> Iterator[tuple[int, ScoredWindow]]:
        yield from self._push_resampled(self._resampler.push_samples(samples))

    def flush_windows(self) -> Iterator[tuple[int, ScoredWindow]]:
        yield from self._push_resampled(self._resampler.push_samples(NO_SAMPLES, last=True))
        for spec_index, framer in enumerate(self._framers):
            is_required = self._specs[spec_index].require_window and not framer.last_frame_end
            while is_required or len(framer.get_remainder()) >= self._min_samples:
                yield (
                    spec_index,
                    self._score_window(spec_index, framer.next_start, framer.get_remainder()),
                )
                framer.skip_frame()
                is_required = False

    def set_hop(self, spec_index: int, hop_s: float) -> None:
        self._framers[spec_index].set_hop(hop_s * self._rate_hz)

    def get_next_start_s(self, spec_index: int) -> float:
        return self._origin_s + self._framers[spec_index].next_start / self._rate_hz

    def get_analyzed_end_s(self) -> float:
        return self._analyzed_end_s

    def _push_resampled(self, samples: np.ndarray) -> Iterator[tuple[int, ScoredWindow]]:
        for spec_index, framer in enumerate(self._framers):
            for start_index, frame in framer.push_rows(samples):
                yield spec_index, self._score_window(spec_index, start_index, frame)

    def _score_window(self, spec_index: int, start_index: int, frame: np.ndarray) -> ScoredWindow:
        start_s = self._origin_s + start_index / self._rate_hz
        end_s = start_s + len(frame) / self._rate_hz
        if len(frame) < self._window_samples:
            frame = np.pad(frame, (0, self._window_samples - len(frame)))
        logits, embedding = self._classify_window(frame)
        self._analyzed_end_s = max(self._analyzed_end_s, end_s)
        with_embedding = self._specs[spec_index].with_embedding
        return ScoredWindow(start_s, end_s, logits, embedding if with_embedding else None)
