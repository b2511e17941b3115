"""Streamed BirdNET: windows share the trunk's output, and only three blocks run for each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgesound.audio.stream import NO_SAMPLES, Resampler
from edgesound.models.base import ScoredWindow, WindowSpec
from edgesound.models.birdnet_front_end import MIN_WINDOW_SAMPLES, RATE_HZ, WINDOW_SAMPLES
from edgesound.models.birdnet_trunk import (
    CHUNK_SAMPLES,
    DELAY_STEPS,
    LOOKAHEAD_SAMPLES,
    STEP_SAMPLES,
    BirdNetTrunk,
)
from edgesound.models.litert import TfliteGraph

# A window reads every second step, because the trunk omits the stride of stage 4's first block.
WINDOW_COLUMNS = 8
PATCH_COLUMNS = 3  # of the embedding layer's kernel
LATENCY_S = (CHUNK_SAMPLES + LOOKAHEAD_SAMPLES + DELAY_STEPS * STEP_SAMPLES) / RATE_HZ
# Stage 4's activations limit its batch to the CPU cache. The classifier's cost is reading weights.
_MAX_STAGE4_BATCH, _MAX_CLASSIFIER_BATCH = 4, 12

# Maps a window's logits and embedding to their final values.
OutputFunction = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
T = TypeVar("T")


class StreamedGraphs(NamedTuple):
    """The graphs hold no state between calls, so streams can share them."""

    decimator: TfliteGraph
    trunk: TfliteGraph
    stage4: TfliteGraph
    classifier: TfliteGraph


STREAMED_FILES = tuple(f"streamed/{name}.tflite" for name in StreamedGraphs._fields)


class _PendingWindow(NamedTuple):
    spec_index: int
    start_index: int  # in samples
    columns: np.ndarray  # [WINDOW_COLUMNS, frequency, channels]


class BirdNetStream:
    """A window reports its nominal times, and is computed from the nearest trunk step."""

    def __init__(
        self,
        graphs: StreamedGraphs,
        rate_hz: float,
        specs: Sequence[WindowSpec],
        origin_s: float = 0,
        adjust_outputs: OutputFunction = lambda logits, embedding: (logits, embedding),
    ) -> None:
        self._graphs = graphs
        self._specs = list(specs)
        self._origin_s = self._analyzed_end_s = origin_s
        self._adjust_outputs = adjust_outputs
        self._resampler = Resampler(rate_hz, RATE_HZ)
        self._trunk = BirdNetTrunk(graphs.decimator, graphs.trunk)
        self._next_starts = [0.0] * len(specs)  # in samples
        self._sample_count = 0
        self._last_chunk: np.ndarray | None = None
        self._step_count = 0

    def push_samples(self, samples: np.ndarray) -> Iterator[tuple[int, ScoredWindow]]:
        yield from self._score_chunks(self._push_resampled(self._resampler.push_samples(samples)))

    def flush_windows(self) -> Iterator[tuple[int, ScoredWindow]]:
        chunks = self._push_resampled(self._resampler.push_samples(NO_SAMPLES, last=True))
        yield from self._score_chunks(chain(chunks, self._flush_chunks()))

    def set_hop(self, spec_index: int, hop_s: float) -> None:
        self._specs[spec_index] = self._specs[spec_index]._replace(hop_s=hop_s)

    def get_next_start_s(self, spec_index: int) -> float:
        return self._origin_s + round(self._next_starts[spec_index]) / RATE_HZ

    def get_analyzed_end_s(self) -> float:
        return self._analyzed_end_s

    def _push_resampled(self, samples: np.ndarray) -> Iterator[np.ndarray]:
        self._sample_count += len(samples)
        return self._trunk.push_samples(samples)

    def _flush_chunks(self) -> Iterator[np.ndarray]:
        while any(map(self._has_audio, range(len(self._specs)))):
            yield self._trunk.flush_chunk()

    def _has_audio(self, spec_index: int) -> bool:
        """Return whether enough audio has been pushed for the next window of a WindowSpec."""
        start_index = round(self._next_starts[spec_index])
        is_required = self._specs[spec_index].require_window and start_index == 0
        return is_required or self._sample_count - start_index >= MIN_WINDOW_SAMPLES

    def _score_chunks(self, chunks: Iterable[np.ndarray]) -> Iterator[tuple[int, ScoredWindow]]:
        """Score the windows that `chunks` complete. Batch sizes do not affect the results."""
        windows = chain.from_iterable(map(self._take_complete_windows, chunks))
        for batch in _split_batches(windows, _MAX_CLASSIFIER_BATCH):
            features = [*map(self._run_stage4, _split_batches(iter(batch), _MAX_STAGE4_BATCH))]
            yield from self._run_classifier(batch, np.concatenate(features))

    def _take_complete_windows(self, chunk: np.ndarray) -> Iterator[_PendingWindow]:
        """Append `chunk`, and advance past each window whose steps all exist."""
        steps = chunk if self._last_chunk is None else np.concatenate([self._last_chunk, chunk])
        self._last_chunk = chunk
        self._step_count += len(chunk)
        for spec_index, spec in enumerate(self._specs):
            while self._has_audio(spec_index):
                start_index = round(self._next_starts[spec_index])
                indices = list_window_steps(start_index) - self._step_count  # from the end
                if indices[-1] >= 0:
                    break
                self._next_starts[spec_index] += spec.hop_s * RATE_HZ
                yield _PendingWindow(spec_index, start_index, steps[indices])

    def _run_stage4(self, windows: list[_PendingWindow]) -> np.ndarray:
        graph = self._graphs.stage4
        graph.set_batch_size(len(windows))
        return graph.run([window.columns for window in windows]).reshape(len(windows), -1)

    def _run_classifier(
        self, windows: list[_PendingWindow], features: np.ndarray
    ) -> Iterator[tuple[int, ScoredWindow]]:
        graph = self._graphs.classifier
        graph.set_batch_size(len(windows))
        # The kernel spans all frequencies, so each of its patches is contiguous.
        column_size = features.shape[1] // WINDOW_COLUMNS
        patches = sliding_window_view(features, PATCH_COLUMNS * column_size, axis=1)
        logits = graph.run(patches[:, ::column_size])[:, 0]
        outputs = zip(logits, graph.get_output(1)[:, 0], strict=True)
        for (spec_index, start_index, _), output in zip(windows, outputs, strict=True):
            window_logits, embedding = self._adjust_outputs(*output)
            start_s = self._origin_s + start_index / RATE_HZ
            end_s = start_s + min(WINDOW_SAMPLES, self._sample_count - start_index) / RATE_HZ
            self._analyzed_end_s = max(self._analyzed_end_s, end_s)
            kept_embedding = embedding if self._specs[spec_index].with_embedding else None
            yield spec_index, ScoredWindow(start_s, end_s, window_logits, kept_embedding)


def _split_batches(items: Iterator[T], batch_size: int) -> Iterator[list[T]]:
    while batch := list(islice(items, batch_size)):
        yield batch


def list_window_steps(start_index: int) -> np.ndarray:
    """Return the indices of the trunk steps of the window that starts at sample `start_index`."""
    return round(start_index / STEP_SAMPLES) + DELAY_STEPS + 2 * np.arange(WINDOW_COLUMNS)
