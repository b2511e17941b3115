"""The interface of a decoder."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soundfile

_BLOCK_VALUES = 1 << 16


class DecodeError(Exception):
    """The file cannot be opened, or cannot be decoded any further."""


class FrameBlock(NamedTuple):
    start: int  # the index of the first frame on the recording's clock, which counts gaps
    frames: np.ndarray  # float32 [frames, channels]


class Decoder:
    rate_hz: int
    channel_count: int
    comment = ""
    is_seekable = False
    data_end: int | None = None  # the byte offset after the samples of an uncompressed file
    warning: str | None = None  # a predicate for the file's name; final after the last block

    @property
    def block_frames(self) -> int:
        return _BLOCK_VALUES // self.channel_count

    def count_frames(self) -> int:
        """Return the length with gaps: exact after a whole read, or if `is_seekable`."""
        raise NotImplementedError

    def locate_stored_frame(self, index: int) -> int:
        return index

    def read_frames(self, start: int) -> Iterator[FrameBlock]:
        """Yield blocks in order. `start` is 0 unless `is_seekable`."""
        raise NotImplementedError


class SoundFileDecoder(Decoder):
    """Reads a file through libsndfile, once its length is known to be right."""

    is_seekable = True

    def __init__(self, sound_file: soundfile.SoundFile, comment: str) -> None:
        self._sound_file = sound_file
        self.rate_hz, self.channel_count = sound_file.samplerate, sound_file.channels
        self.comment = comment

    def count_frames(self) -> int:
        return int(self._sound_file.frames)

    def read_frames(self, start: int) -> Iterator[FrameBlock]:
        try:
            self._sound_file.seek(start)
            while len(frames := self._sound_file.read(self.block_frames, "float32", True)):
                yield FrameBlock(start, frames)
                start += len(frames)
        except soundfile.LibsndfileError as error:
            raise DecodeError(error.error_string) from error

    def close(self) -> None:
        self._sound_file.close()
