"""Reads audio files in mono blocks, on the recording's own clock."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from edgesound.audio.channels import ChannelMixer
from edgesound.audio.decoders import flac, pcm, triggered
from edgesound.audio.decoders.base import DecodeError, Decoder, SoundFileDecoder
from edgesound.audio.scan import scan_paths
from edgesound.audio.stream import NO_SAMPLES, Resampler, validate_sample_rate
from edgesound.common.errors import AudioError

log = logging.getLogger(__name__)

_FORMATS_HINT = "WAV, FLAC, MP3, M4A, Ogg and other common formats are read."
_LIBSNDFILE_SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"caff", b"fLaC")
_SF_ERR_MALFORMED_FILE = 3
_UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's value for a FLAC header that states 0


class Segment(NamedTuple):
    """A stretch that was recorded without a gap."""

    start: int  # a sample index on the recording's clock
    blocks: Iterator[np.ndarray]


def find_audio_files(paths: Iterable[Path]) -> list[Path]:
    return scan_paths(paths).recordings


def _open_decoder(path: Path, stack: ExitStack) -> Decoder:
    """libsndfile seeks exactly and costs least, so it reads all that it reads correctly."""
    file = stack.enter_context(io.FileIO(path))
    if not os.fstat(file.fileno()).st_size:
        raise DecodeError("The file is empty.")
    header = declared_frames = warning = None
    if os.pread(file.fileno(), 4, 0) in _LIBSNDFILE_SIGNATURES:
        try:
            # A duplicate shares the file position. libsndfile closes it even if it fails to open.
            header = stack.enter_context(soundfile.SoundFile(os.dup(file.fileno())))
        except soundfile.LibsndfileError as error:
            if error.code == _SF_ERR_MALFORMED_FILE:
                warning = "is cut off, or its header is malformed"
    if header is not None:
        if pcm.is_pcm(header):
            decoder = pcm.PcmDecoder(file, header)
            stack.callback(decoder.close)
            is_triggered = triggered.may_be_triggered(decoder, path.name)
            return triggered.TriggeredDecoder(decoder) if is_triggered else decoder
        if header.format == "FLAC":
            declared_frames = header.frames % _UNKNOWN_LENGTH
            if flac.has_valid_length(file, declared_frames, header.channels):
                return SoundFileDecoder(header, header.comment)
    # Imported here, so that FFmpeg's libraries are loaded only by a process that needs them.
    from edgesound.audio.decoders.ffmpeg import FfmpegDecoder

    return FfmpegDecoder(path, declared_frames, warning)


class AudioFile(AbstractContextManager["AudioFile"]):
    def __init__(
        self, path: Path, warn: Callable[[str], None] = log.warning, channel: int | None = None
    ) -> None:
        """`channel` counts from 1. By default the channels are mixed."""
        self.path, self._warn, self._channel = path, warn, channel
        if path.is_dir():
            raise AudioError(f"{path} holds no recordings. {_FORMATS_HINT}")
        with ExitStack() as stack:
            try:
                self._decoder = decoder = _open_decoder(path, stack)
            except OSError as error:
                message = f"Cannot read {path}: {error.strerror}. Check the path."
                raise AudioError(message) from error
            except DecodeError as error:
                raise AudioError(f"Cannot read {path}: {error} {_FORMATS_HINT}") from error
            if channel and channel > decoder.channel_count:
                raise AudioError(
                    f"Cannot use {path}: audio.channel is {channel}, but its channel count is "
                    f"{decoder.channel_count}."
                )
            self._stack = stack.pop_all()
        self.rate_hz, self.comment = decoder.rate_hz, decoder.comment
        self.is_seekable = decoder.is_seekable  # It has no gaps, and a range costs only its length.
        self.data_end = decoder.data_end  # the byte offset after an uncompressed file's samples

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def sample_count(self) -> int:
        """With gaps. For a compressed file it may be a few packets off until it has been read."""
        return self._decoder.count_frames()

    @property
    def duration_s(self) -> float:
        return self.sample_count / self.rate_hz

    def locate_stored_frame(self, index: int) -> int:
        """Convert an index on the recording's clock to one in the file, as an editor shows it."""
        return self._decoder.locate_stored_frame(index)

    def read_resampled(self, rate_hz: int) -> Iterator[np.ndarray]:
        resampler = Resampler(self.rate_hz, rate_hz)
        yield from map(resampler.push_samples, self.read_blocks())
        yield resampler.push_samples(NO_SAMPLES, last=True)

    def read_blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        """Yield samples `start` to `stop` as mono float32 blocks, with zeros in the gaps.

        A corrupt file raises AudioError after its valid blocks.
        """
        for index, samples in self._read_range(start, stop):
            yield from self._generate_zeros(index - start)
            yield samples
            start = index + len(samples)
        end = self.sample_count if stop is None else min(stop, self.sample_count)
        yield from self._generate_zeros(end - start)

    def read_segments(self, start: int = 0, stop: int | None = None) -> Iterator[Segment]:
        """Like `read_blocks`, but omit the gaps. Read each segment's blocks before the next."""

        def label_blocks() -> Iterator[tuple[int, np.ndarray]]:
            segment_start = next_index = -1
            for index, samples in self._read_range(start, stop):
                if index != next_index:
                    segment_start = index
                next_index = index + len(samples)
                yield segment_start, samples

        for segment_start, group in groupby(label_blocks(), lambda pair: pair[0]):
            yield Segment(segment_start, (samples for _, samples in group))

    def _generate_zeros(self, count: int) -> Iterator[np.ndarray]:
        size = self._decoder.block_frames
        return (np.zeros(min(size, count - index), np.float32) for index in range(0, count, size))

    def _read_range(self, start: int, stop: int | None) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each recorded block in the range, after the index of its first sample."""
        decoder, mixer = self._decoder, ChannelMixer()
        end = 0
        if self.is_seekable:
            # The mixer must see the same blocks as in a whole read, including the previous one.
            block_index = min(start, self.sample_count) // decoder.block_frames
            end = max(0, block_index - 1) * decoder.block_frames
            if stop is not None and stop >= self.sample_count:
                stop = None
        try:
            validate_sample_rate(self.rate_hz)
            for index, frames in decoder.read_frames(end):
                if not len(frames):
                    continue
                if self._channel:
                    samples = np.ascontiguousarray(frames[:, self._channel - 1])
                else:
                    samples = mixer.mix_frames(frames)
                end = index + len(samples)
                low, high = max(start, index), end if stop is None else min(stop, end)
                if low < high:
                    yield low, samples[low - index : high - index]
                if stop is not None and end >= stop:
                    return
        except AudioError as error:
            raise AudioError(f"Cannot use {self.path}: {error}") from error
        except DecodeError as error:
            raise AudioError(
                f"{self.path} is damaged after {end / self.rate_hz:.1f} s ({error}). "
                "Copy it from the card again."
            ) from error
        if not self.sample_count:
            raise AudioError(f"{self.path} holds no audio. Copy it from the card again.")
        if decoder.warning:
            self._warn(f"{self.path} {decoder.warning}; {self.duration_s:.1f} s were read.")
