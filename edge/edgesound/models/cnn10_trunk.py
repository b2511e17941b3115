"""CNN10's log-mel front end and convolutions, computed incrementally over a stream."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgesound.audio.stream import NO_SAMPLES, Framer, Resampler, split_blocks
from edgesound.models.litert import TfliteGraph

RATE_HZ = 32_000
FFT_SIZE = 1024
FRAME_HOP = 320
LAYER_COUNT = 8
FRAMES_PER_STEP = 16
STEP_S = FRAMES_PER_STEP * FRAME_HOP / RATE_HZ
CHUNK_FRAMES = 128
# One chunk, two steps of convolution delay, and the FFT's and the resampler's delays.
LATENCY_S = (CHUNK_FRAMES + 3 * FRAMES_PER_STEP) * FRAME_HOP / RATE_HZ
# Each convolution delays its output by one row, and each block by two. Starting two rows before
# the audio keeps every block's pooling aligned to even rows.
_LEADING_ROWS = 2
_FFT_BATCH_FRAMES = 32
_HANN = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32) * FFT_SIZE


def compute_spectra(samples: np.ndarray) -> np.ndarray:
    """Return the spectrum of each complete frame, [frames, bins]."""
    return _transform_frames(sliding_window_view(samples, FFT_SIZE)[::FRAME_HOP])


def _transform_frames(frames: np.ndarray) -> np.ndarray:
    # Without `norm`, NumPy computes in double precision, at half the speed.
    return np.fft.rfft(frames * _HANN, norm="forward")


class _ConvLayer:
    """One convolution. It pushes its rows directly to the next layer, while they are cached."""

    def __init__(self, graphs: list[TfliteGraph], first_row: int) -> None:
        self._graph = graph = graphs[0]
        _, self._input_rows, *row_shape = graph.input_shapes[0]
        self._overlap = np.zeros((2, *row_shape), np.float32)  # the last two rows of the last run
        self._filled_rows = 2
        self._output_rows = graph.output_shapes[0][1]
        self._pool_size = (self._input_rows - 2) // self._output_rows
        self._next_row = (first_row - 1) // self._pool_size
        self._next_layer = _ConvLayer(graphs[1:], self._next_row) if graphs[1:] else None

    @property
    def step_count(self) -> int:
        return self._next_layer.step_count if self._next_layer else self._next_row

    def push_rows(self, rows: np.ndarray, end_row: int | None) -> list[np.ndarray]:
        """Return the last layer's new steps. After a whole chunk, no graph holds pending rows."""
        steps = []
        for block in split_blocks(rows, self._input_rows - 2):
            self._graph.set_input(0, block, self._reserve_rows(len(block)))
            steps += self._run_if_full(end_row)
        return steps

    def _reserve_rows(self, row_count: int) -> tuple[int, slice]:
        """Return the key of the next `row_count` rows of the graph's input."""
        self._filled_rows += row_count
        return 0, slice(self._filled_rows - row_count, self._filled_rows)

    def _run_if_full(self, input_end_row: int | None) -> list[np.ndarray]:
        if self._filled_rows < self._input_rows:
            return []
        graph, next_layer, first_row = self._graph, self._next_layer, self._next_row
        graph.set_input(0, self._overlap, (0, slice(2)))
        self._overlap = graph.get_input(0, (0, slice(-2, None)))
        self._filled_rows = 2
        self._next_row += self._output_rows
        end_row = None if input_end_row is None else input_end_row // self._pool_size
        if end_row is None or first_row < end_row:  # Rows after the end are set to zero.
            graph.invoke()
        if next_layer and first_row >= 0 and end_row is None:
            graph.transfer_output(
                0, next_layer._graph, 0, next_layer._reserve_rows(self._output_rows)
            )
            return next_layer._run_if_full(None)
        rows = graph.get_output()[0]
        if next_layer:
            _zero_outside_audio(rows, first_row, end_row)
            return next_layer.push_rows(rows, end_row)
        stop_index = None if end_row is None else max(0, end_row - first_row)
        return [rows[max(0, -first_row) : stop_index].mean(axis=1)]


def _zero_outside_audio(rows: np.ndarray, first_row: int, end_row: int | None) -> None:
    """Set rows before 0 and from `end_row` to zero: they are the next layer's padding."""
    if first_row < 0:
        rows[:-first_row] = 0
    if end_row is not None:
        rows[max(0, end_row - first_row) :] = 0


class Trunk:
    """Converts contiguous audio to arrays of [steps, features], with one step for each STEP_S."""

    def __init__(self, mel: TfliteGraph, layers: list[TfliteGraph], rate_hz: float) -> None:
        self._mel = mel
        self._resampler = Resampler(rate_hz, RATE_HZ)
        self._chunks = Framer((CHUNK_FRAMES - 1) * FRAME_HOP + FFT_SIZE, CHUNK_FRAMES * FRAME_HOP)
        self._recent_samples = NO_SAMPLES  # for reflection padding at the start and the end
        self._sample_count = 0
        self._frame_count: int | None = None  # set when the audio has ended
        self._first_layer = _ConvLayer(layers, -_LEADING_ROWS)

    def push_samples(self, samples: np.ndarray) -> Iterator[np.ndarray]:
        yield from self._push_resampled(self._resampler.push_samples(samples))

    def flush_steps(self) -> Iterator[np.ndarray]:
        yield from self._push_resampled(self._resampler.push_samples(NO_SAMPLES, last=True))
        missing_count = (FRAMES_PER_STEP - 1) * FRAME_HOP - self._sample_count
        yield from self._push_resampled(np.zeros(max(0, missing_count), np.float32))
        self._frame_count = 1 + self._sample_count // FRAME_HOP
        yield from self._convolve_samples(self._recent_samples[-2::-1])
        while self._first_layer.step_count < self._frame_count // FRAMES_PER_STEP:
            yield from self._convolve_samples(np.zeros(CHUNK_FRAMES * FRAME_HOP, np.float32))

    def _push_resampled(self, samples: np.ndarray) -> Iterator[np.ndarray]:
        padding = FFT_SIZE // 2
        has_started = self._sample_count > padding
        self._sample_count += len(samples)
        joined = np.concatenate([self._recent_samples, samples])
        self._recent_samples = joined[-padding - 1 :].copy()
        if has_started:
            yield from self._convolve_samples(samples)
        elif self._sample_count > padding:
            zeros = np.zeros(_LEADING_ROWS * FRAME_HOP, np.float32)
            yield from self._convolve_samples(np.concatenate([zeros, joined[padding:0:-1], joined]))

    def _convolve_samples(self, samples: np.ndarray) -> Iterator[np.ndarray]:
        for start_index, chunk in self._chunks.push_rows(samples):
            # In batches, so that the temporary arrays fit the CPU cache.
            frames = sliding_window_view(chunk, FFT_SIZE)[::FRAME_HOP]
            for first_frame in range(0, CHUNK_FRAMES, _FFT_BATCH_FRAMES):
                batch = slice(first_frame, first_frame + _FFT_BATCH_FRAMES)
                self._mel.set_input(0, _transform_frames(frames[batch]).view(np.float32), batch)
            self._mel.invoke()
            rows = self._mel.get_output()[..., None]
            _zero_outside_audio(rows, start_index // FRAME_HOP - _LEADING_ROWS, self._frame_count)
            yield from self._first_layer.push_rows(rows, self._frame_count)
