"""AudioMoth's triggered recordings, in which a marker replaces each interval below the trigger.

A marker is an aligned block of 256 samples: 32 of +1 or -1, then zeros. They are the bits, least
significant first, of the number of blocks that it replaces. An expanded copy has zeros instead.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgesound.audio.decoders.base import DecodeError, Decoder, FrameBlock
from edgesound.audio.decoders.pcm import PcmDecoder

_MARKER_FRAMES, _MARKER_BYTES, _MARKER_BITS = 256, 512, 32
_SCAN_BYTES = 2048 * _MARKER_BYTES
_MAX_FRAMES = 1 << 31  # AudioMoth ends a file before its expanded size reaches 4 GiB.
_NAME = re.compile(r"\d{6}T(?![0-9a-z])", re.IGNORECASE)
_COMMENT = re.compile(r"Recorded at .*(threshold|trigger)")


class _Span(NamedTuple):
    start: int  # frame indices in the file
    stop: int
    shift: int  # the frames that were omitted before it


def may_be_triggered(decoder: PcmDecoder, name: str) -> bool:
    is_audiomoth_format = (decoder.subtype, decoder.channel_count) == ("PCM_16", 1)
    return is_audiomoth_format and bool(_NAME.search(name) or _COMMENT.match(decoder.comment))


def _find_markers(pcm: PcmDecoder) -> Iterator[tuple[int, int]]:
    """Yield the frame index of each marker or block of zeros, and the frames that it stands for."""
    first_offset = pcm.data_start + -pcm.data_start % _MARKER_BYTES
    for offset in range(first_offset, pcm.data_end, _SCAN_BYTES):
        pcm.file.seek(offset)
        data = pcm.file.read(min(_SCAN_BYTES, pcm.data_end - offset))
        values = np.frombuffer(data, "<i2", len(data) // _MARKER_BYTES * _MARKER_FRAMES)
        blocks = values.reshape(-1, _MARKER_FRAMES)
        indices = np.flatnonzero(~blocks[:, _MARKER_BITS:].any(axis=1))
        bits = blocks[indices, :_MARKER_BITS]
        is_marker = (np.abs(bits) == 1).all(axis=1)
        counts = np.where(is_marker, (bits == 1) @ (1 << np.arange(_MARKER_BITS)), 1)
        is_gap = (is_marker | ~bits.any(axis=1)) & (counts > 0)
        starts = (offset - pcm.data_start) // 2 + indices * _MARKER_FRAMES
        lengths = counts * _MARKER_FRAMES
        yield from zip(starts[is_gap].tolist(), lengths[is_gap].tolist(), strict=True)


class TriggeredDecoder(Decoder):
    def __init__(self, pcm: PcmDecoder) -> None:
        self._pcm = pcm
        self.rate_hz, self.channel_count = pcm.rate_hz, pcm.channel_count
        self.comment, self.warning, self.data_end = pcm.comment, pcm.warning, pcm.data_end
        self._spans: list[_Span] = []
        start = shift = 0
        end_marker = (pcm.count_frames(), _MARKER_FRAMES)
        for markers in (_find_markers(pcm), [end_marker]):
            for index, length in markers:
                # The few samples that fill the header's block are not worth a segment.
                if index - start >= _MARKER_FRAMES:
                    self._spans.append(_Span(start, index, shift))
                start, shift = index + _MARKER_FRAMES, shift + length - _MARKER_FRAMES
        self._frame_count = pcm.count_frames() + shift
        if shift and self._frame_count > _MAX_FRAMES:
            raise DecodeError("Its trigger markers are corrupt: they add up to over 4 GiB.")

    def count_frames(self) -> int:
        return self._frame_count

    def locate_stored_frame(self, index: int) -> int:
        if index >= self._frame_count:
            return self._pcm.count_frames()
        span_count = bisect_right(self._spans, index, key=lambda span: span.start + span.shift)
        if not span_count:
            return 0
        span = self._spans[span_count - 1]
        return min(index - span.shift, span.stop)

    def read_frames(self, start: int) -> Iterator[FrameBlock]:
        for span in self._spans:
            for index, frames in self._pcm.read_frames(span.start):
                yield FrameBlock(index + span.shift, frames[: span.stop - index])
                if index + len(frames) >= span.stop:
                    break
