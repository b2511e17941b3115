"""Frames audio for BirdNET's mel products, which are the first operators of its graphs."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from edgesound.models.litert import TfliteGraph

RATE_HZ = 48_000
WINDOW_SAMPLES = 144_000
MIN_WINDOW_SAMPLES = 48_000  # BirdNET-Analyzer drops a last window with less audio than this.
WINDOW_FRAMES = 511


@dataclass(frozen=True)
class MelBand:
    """A range of rows in one of the two mel images, and its framing, in samples at 48 kHz."""

    image_index: int
    rows: range
    frame_length: int
    frame_hop: int
    decimation: int  # above 1, frames are read from the low-passed signal

    @property
    def folded_length(self) -> int:
        return self.frame_length // 2 // self.decimation


# The first two bands are below 3.7 kHz, so they can be decimated by four.
MEL_BANDS = (
    MelBand(0, range(96), 2048, 278, 4),
    MelBand(1, range(48), 1024, 280, 4),
    MelBand(1, range(48, 96), 1024, 280, 1),
)


def _set_folded_frames(
    graph: TfliteGraph, index: int, signal: np.ndarray, frame_hop: int, sample_step: int = 1
) -> None:
    """Fill input `index` of `graph` with frames whose two halves are summed about the centre.

    The mel products are symmetric about a frame's centre, so this halves their size. `signal`
    is a view that starts at the first centre; its base array must contain all the frames.
    """
    shape, hop_bytes = graph.input_shapes[index], frame_hop * signal.itemsize
    forward = as_strided(signal, shape, (hop_bytes, sample_step * signal.itemsize))
    backward = as_strided(signal, shape, (hop_bytes, -sample_step * signal.itemsize))
    graph.compute_input(index, np.add, forward, backward)


class WindowFrontEnd:
    def __init__(self, lowpass: TfliteGraph) -> None:
        self._lowpass = lowpass  # decimates by two: every frame centre is an even sample

    def set_inputs(self, window: np.ndarray, backbone: TfliteGraph) -> None:
        """Scale `window` to the range -1 to 1, and write its folded frames to `backbone`."""
        minimum, maximum = window.min(), window.max()
        half_range = (maximum - minimum + np.float32(1e-6)) / 2
        scaled = window - (minimum + half_range)
        scaled *= 1 / half_range
        lowpassed = self._lowpass.run(scaled.reshape(self._lowpass.input_shapes[0])).ravel()
        for index, band in enumerate(MEL_BANDS):
            signal, spacing = (scaled, 1) if band.decimation == 1 else (lowpassed, 2)
            centre = signal[band.frame_length // 2 // spacing :]
            _set_folded_frames(
                backbone, index, centre, band.frame_hop // spacing, band.decimation // spacing
            )
