"""Streamed BirdNET's front end and trunk: the layers that process each sample once.

Both mel images share one frame grid, and the trunk runs on fixed chunks of it. So the output
depends only on the audio, and not on the sizes of the blocks in which it arrives.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from edgesound.models.birdnet_front_end import MEL_BANDS
from edgesound.models.litert import TfliteGraph

FRAME_HOP = 280
FRAMES_PER_STEP = 32
STEP_SAMPLES = FRAMES_PER_STEP * FRAME_HOP
CHUNK_STEPS = 16
CHUNK_SAMPLES = CHUNK_STEPS * STEP_SAMPLES
DELAY_STEPS = 7  # Each convolution outputs a column only once it has the next one.
_STEM_MARGIN_FRAMES = 3
INPUT_FRAMES = CHUNK_STEPS * FRAMES_PER_STEP + 2 * _STEM_MARGIN_FRAMES
GAIN_INPUT = len(MEL_BANDS)  # The trunk's inputs are the mel bands, the gain, then its state.

DECIMATION = 4
DECIMATOR_BLOCK_SAMPLES = 64
DECIMATOR_DELAY = 32  # half the filter's length
_HALF_FRAME = max(band.frame_length for band in MEL_BANDS) // 2
_FIRST_CENTRE = 768  # of frame 0: the mean of the two mel images' in the official model
# The samples that one chunk reads, relative to its start, in whole decimator blocks.
_SPAN_START = _FIRST_CENTRE - _STEM_MARGIN_FRAMES * FRAME_HOP - _HALF_FRAME - DECIMATOR_DELAY
SPAN_BLOCKS = ((INPUT_FRAMES - 1) * FRAME_HOP + 2 * _HALF_FRAME) // DECIMATOR_BLOCK_SAMPLES + 2

# A frame is scaled by the amplitude range of the 3 s around it, measured in blocks of 8 frames.
_RANGE_BLOCK_SAMPLES = 8 * FRAME_HOP
_RANGE_RADIUS_BLOCKS = 32
_CHUNK_RANGE_BLOCKS = CHUNK_SAMPLES // _RANGE_BLOCK_SAMPLES
LOOKAHEAD_SAMPLES = _RANGE_RADIUS_BLOCKS * _RANGE_BLOCK_SAMPLES
_FRAME_RANGE_BLOCKS = np.clip(
    (_FIRST_CENTRE + (np.arange(INPUT_FRAMES) - _STEM_MARGIN_FRAMES) * FRAME_HOP)
    // _RANGE_BLOCK_SAMPLES,
    0,
    _CHUNK_RANGE_BLOCKS - 1,
)


class BirdNetTrunk:
    """Converts contiguous 48 kHz audio to [CHUNK_STEPS, frequency, channels], DELAY_STEPS late."""

    def __init__(self, decimator: TfliteGraph, trunk: TfliteGraph) -> None:
        self._decimator = decimator
        self._trunk = trunk
        self._states = [np.zeros(s, np.float32) for s in trunk.input_shapes[GAIN_INPUT + 1 :]]
        self._buffer = np.empty(-_SPAN_START + CHUNK_SAMPLES + LOOKAHEAD_SAMPLES, np.float32)
        self._buffered_count = -_SPAN_START
        # The maximum and the negated minimum of each range block, for the last chunk.
        self._extremes: np.ndarray | None = None
        self._padding_value: float | None = None

    def push_samples(self, samples: np.ndarray) -> Iterator[np.ndarray]:
        while len(samples):
            count = min(len(samples), len(self._buffer) - self._buffered_count)
            self._buffer[self._buffered_count :][:count] = samples[:count]
            self._buffered_count += count
            samples = samples[count:]
            if self._buffered_count == len(self._buffer):
                yield self._process_chunk()

    def flush_chunk(self) -> np.ndarray:
        """Return the next chunk's steps, with silence after the end of the audio."""
        if self._padding_value is None:
            self._padding_value = self._measure_dc_offset()
        self._buffer[self._buffered_count :] = self._padding_value
        self._buffered_count = len(self._buffer)
        return self._process_chunk()

    def _measure_dc_offset(self) -> float:
        """Padding has this value, because a step from the DC offset to zero would be a click."""
        audio = self._buffer[-_SPAN_START : self._buffered_count]
        return float(audio.mean(dtype=np.float64)) if len(audio) else 0.0

    def _process_chunk(self) -> np.ndarray:
        trunk, buffer = self._trunk, self._buffer
        if self._extremes is None:
            buffer[:-_SPAN_START] = self._measure_dc_offset()
        self._set_frames(buffer[: SPAN_BLOCKS * DECIMATOR_BLOCK_SAMPLES])
        trunk.set_input(GAIN_INPUT, self._compute_gains(buffer[-_SPAN_START:])[:, None])
        for index, state in enumerate(self._states):
            trunk.set_input(GAIN_INPUT + 1 + index, state)
        trunk.invoke()
        self._states = [trunk.get_output(1 + index) for index in range(len(self._states))]
        self._buffered_count -= CHUNK_SAMPLES
        buffer[: self._buffered_count] = buffer[CHUNK_SAMPLES:]
        return trunk.get_output()[0]

    def _set_frames(self, span: np.ndarray) -> None:
        """Write each band's frames, with their two halves summed about the centre."""
        decimated = self._decimator.run(span.reshape(self._decimator.input_shapes[0])).ravel()
        # NumPy vectorizes only forward strides, so the first halves come from a reversed copy.
        signals = {1: span[DECIMATOR_DELAY:], DECIMATION: decimated}
        reversed_signals = {decimation: x[::-1].copy() for decimation, x in signals.items()}
        for index, band in enumerate(MEL_BANDS):
            centre, hop = _HALF_FRAME // band.decimation, FRAME_HOP // band.decimation
            shape = INPUT_FRAMES, band.folded_length
            forward = as_strided(signals[band.decimation][centre:], shape, (4 * hop, 4))
            backward = reversed_signals[band.decimation][-1 - centre :]
            backward = as_strided(backward, shape, (-4 * hop, 4))
            self._trunk.compute_input(index, np.add, forward, backward)

    def _compute_gains(self, audio: np.ndarray) -> np.ndarray:
        """Return each frame's gain, which maps the surrounding amplitude range to -1 to 1."""
        blocks = audio.reshape(-1, _RANGE_BLOCK_SAMPLES)
        if self._extremes is None:
            history = np.full((2, _RANGE_RADIUS_BLOCKS), -np.inf, np.float32)
        else:
            history, blocks = self._extremes[:, _CHUNK_RANGE_BLOCKS:], blocks[_RANGE_RADIUS_BLOCKS:]
        self._extremes = np.hstack([history, [blocks.max(axis=1), -blocks.min(axis=1)]])
        spans = sliding_window_view(self._extremes, 2 * _RANGE_RADIUS_BLOCKS + 1, axis=1)
        ranges = spans.max(axis=2).sum(axis=0)
        # Constant audio gets a gain of 0, which avoids amplifying rounding errors of its DC offset.
        return np.where(ranges > 0, 2 / (ranges + 1e-6), 0)[_FRAME_RANGE_BLOCKS]
