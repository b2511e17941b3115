"""Uncompressed WAV, RF64, W64, AIFF and CAF. The samples' extent is measured in the file."""

import io
import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import soundfile

from edgesound.audio.decoders.base import DecodeError, FrameBlock, SoundFileDecoder


class _ChunkLayout(NamedTuple):
    header: struct.Struct  # id and size
    alignment: int
    size_includes_header: bool = False


_RIFF = _ChunkLayout(struct.Struct("<4sI"), 2)
_IFF = _ChunkLayout(struct.Struct(">4sI"), 2)
_LAYOUTS = {
    "WAV": _RIFF,
    "WAVEX": _RIFF,
    "RF64": _RIFF,
    "AIFF": _IFF,
    "W64": _ChunkLayout(struct.Struct("<4s12xQ"), 8, size_includes_header=True),
    "CAF": _ChunkLayout(struct.Struct(">4sQ"), 1),
}
_SAMPLE_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_SAMPLE_BYTES |= dict.fromkeys(("PCM_U8", "PCM_S8", "ULAW", "ALAW"), 1)
_CHUNK_ID = re.compile(rb"[\w ]{4}")
_METADATA_ID = re.compile(rb"guan|wamd|LIST|bext|iXML|_PMX|id3 |ID3 |cue |JUNK|junk")
_ID3_TAG = re.compile(rb"ID3[\x02-\x04]\0|TAG.{125}\Z", re.DOTALL)  # appended outside any chunk
_MAX_CHUNK_COUNT = 100
_TAIL_BYTES = 1 << 20
# How libsndfile logs a size that differs from the file's, in each container.
_SIZE_MISMATCH = re.compile(r"^ *(?:data|SSND|riff|Riff size) *: (\d+) \(should be (\d+)", re.M)


def is_pcm(header: soundfile.SoundFile) -> bool:
    return header.format in _LAYOUTS and header.subtype in _SAMPLE_BYTES


class _FileSlice:
    """The bytes from `start` to `end`, as a file for libsndfile."""

    def __init__(self, file: io.FileIO, start: int, end: int) -> None:
        self._file, self._start, self._size = file, start, end - start
        self._offset = 0
        self.error: OSError | None = None  # An exception cannot pass through libsndfile.

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._offset = offset + (0, self._offset, self._size)[whence]

    def readinto(self, buffer: memoryview) -> int:
        try:
            self._file.seek(self._start + self._offset)
            byte_count = self._file.readinto(buffer)
        except OSError as error:
            self.error, byte_count = error, 0
        self._offset += byte_count
        return byte_count


class PcmDecoder(SoundFileDecoder):
    data_end: int

    def __init__(self, file: io.FileIO, header: soundfile.SoundFile) -> None:
        """`header` is libsndfile's view of `file`, just opened on the same descriptor."""
        self.file, self.data_start, self.subtype = file, file.tell(), header.subtype
        self._file_size = os.fstat(file.fileno()).st_size
        self._layout = _LAYOUTS[header.format]
        if self._layout is _RIFF and header.endian == "BIG":
            self._layout = _IFF
        frame_bytes = _SAMPLE_BYTES[header.subtype] * header.channels
        declared_end = self.data_start + header.frames * frame_bytes
        is_overstated = any(
            int(declared) > int(actual) + 8  # Some writers count the chunk's header too.
            for declared, actual in _SIZE_MISMATCH.findall(header.extra_info)
        )
        if not is_overstated and self._is_trailer(declared_end):
            self.data_end = declared_end
        else:
            self.data_end = self._find_trailer()
            if is_overstated:
                self.warning = "is cut off"
            elif self.data_end - declared_end >= frame_bytes:
                declared_s = header.frames / header.samplerate
                self.warning = f"is longer than the {declared_s:.1f} s that its header states"
        endian = header.endian
        if endian == "FILE":
            endian = "BIG" if header.format in ("AIFF", "CAF") else "LITTLE"
        self._slice = _FileSlice(file, self.data_start, self.data_end)
        samples = soundfile.SoundFile(
            self._slice, "r", header.samplerate, header.channels, header.subtype, endian, "RAW"
        )
        super().__init__(samples, header.comment)

    def read_frames(self, start: int) -> Iterator[FrameBlock]:
        for block in super().read_frames(start):
            yield block
            if self._slice.error:
                break
        if self._slice.error:
            raise DecodeError(self._slice.error.strerror)

    def _read_bytes(self, offset: int, count: int) -> bytes:
        self.file.seek(offset)
        return self.file.read(count)

    def _is_padding(self, offset: int) -> bool:
        """Return whether only zeros follow, as in a preallocated file."""
        blocks = (self._read_bytes(i, 1 << 16) for i in range(offset, self._file_size, 1 << 16))
        return all(block == bytes(len(block)) for block in blocks)

    def _is_chunk_list(self, offset: int) -> bool:
        """Return whether chunks fill the file from `offset`."""
        header, alignment, size_includes_header = self._layout
        for _ in range(_MAX_CHUNK_COUNT):
            raw = self._read_bytes(offset, 129)
            if len(raw) < header.size or not _CHUNK_ID.match(raw) or _ID3_TAG.match(raw):
                return len(raw) < alignment or bool(_ID3_TAG.match(raw)) or self._is_padding(offset)
            size = header.unpack_from(raw)[1]
            offset += size if size_includes_header else header.size + size
            if offset > self._file_size:
                return False
            if self._read_bytes(offset, 1) == b"\0":  # Some writers omit the padding.
                offset += -offset % alignment
        return False

    def _is_trailer(self, offset: int) -> bool:
        """Return whether no samples follow `offset`."""
        return any(
            _METADATA_ID.match(self._read_bytes(start, 4)) or self._is_chunk_list(start)
            for start in (offset, offset + -offset % self._layout.alignment)
        )

    def _find_trailer(self) -> int:
        """Return the offset of the metadata at the end of the file, or else the file's size."""
        start = max(self.data_start, self._file_size - _TAIL_BYTES)
        matches = _METADATA_ID.finditer(self._read_bytes(start, _TAIL_BYTES))
        offsets = (start + match.start() for match in matches)
        return next(filter(self._is_chunk_list, offsets), self._file_size)
