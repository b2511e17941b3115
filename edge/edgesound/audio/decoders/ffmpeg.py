"""Compressed formats, through FFmpeg, which decodes until the packets end."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from edgesound.audio.decoders.base import DecodeError, Decoder, FrameBlock

# No playlists, which would make FFmpeg open other files.
_FORMATS = "aac,aiff,amr,ape,asf,au,caf,flac,matroska,mov,mp3,ogg,w64,wav,wv"
# Releases that have this option, which Python 3.10 gets, refuse a tag that is not UTF-8 without it.
_TAG_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "replace"} if "metadata_errors" in (av.open.__doc__ or "") else {}
)
_TIMESTAMP_JITTER_S = 0.25
_MAX_GAP_S = 3600


class FfmpegDecoder(Decoder):
    def __init__(self, path: Path, declared_frames: int | None, warning: str | None) -> None:
        """`declared_frames` is the length in a header that may be wrong, for the warning."""
        self._path, self._declared_frames = path, declared_frames
        self.warning = warning
        self._frame_count: int | None = None
        try:
            with self._open_container() as container:
                if not container.streams.audio:
                    raise DecodeError("It has no audio track.")
                stream = container.streams.audio[0]
                codec = stream.codec_context
                if not (codec and codec.rate and codec.channels):
                    raise DecodeError("Its audio cannot be decoded.")
                self.rate_hz, self.channel_count = codec.rate, codec.channels
                tags = (container.metadata | stream.metadata).items()
                self.comment = next((text for key, text in tags if key.lower() == "comment"), "")
        except av.FFmpegError as error:
            raise DecodeError("Its format is not recognised.") from error

    def _open_container(self) -> InputContainer:
        # An absolute path cannot be mistaken for a protocol, as "12:00.mp3" would be.
        return av.open(
            str(self._path.absolute()),
            container_options={"format_whitelist": _FORMATS},
            **_TAG_OPTIONS,
        )

    def count_frames(self) -> int:
        if self._frame_count is None:
            duration = 0
            with self._open_container() as container, suppress(av.FFmpegError):
                stream = container.streams.audio[0]
                time_base = stream.time_base or 0
                for packet in container.demux(stream):
                    duration += packet.duration or 0
            self._frame_count = round(duration * time_base * self.rate_hz)
        return self._frame_count

    def read_frames(self, start: int) -> Iterator[FrameBlock]:
        """Join the codec's short frames into blocks, which cost less in the steps that follow."""
        queue, error = av.AudioFifo(), None
        try:
            for gap_frames, frame in self._decode_frames():
                if gap_frames or queue.samples >= self.block_frames:
                    yield FrameBlock(start, frames := self._drain_queue(queue))
                    start += len(frames) + gap_frames
                frame.pts = None
                queue.write(frame)
        except av.FFmpegError as cause:
            error = DecodeError(cause.strerror)
        except DecodeError as cause:
            error = cause
        yield FrameBlock(start, frames := self._drain_queue(queue))
        self._frame_count = start + len(frames)
        if error:
            raise error
        if not self.warning and self._declared_frames not in (None, self._frame_count):
            is_cut_off = self._frame_count < (self._declared_frames or 0)
            self.warning = (
                "is cut off, or its header overstates its length"
                if is_cut_off
                else "is longer than its header states"
            )

    def _drain_queue(self, queue: av.AudioFifo) -> np.ndarray:
        if not queue.samples or not (frame := queue.read()):
            return np.zeros((0, self.channel_count), np.float32)
        # A new resampler converts only the sample format, so it buffers nothing.
        (converted,) = av.AudioResampler("flt").resample(frame)
        return converted.to_ndarray().reshape(-1, self.channel_count)

    def _decode_frames(self) -> Iterator[tuple[int, av.AudioFrame]]:
        """Yield each frame after the number of samples that were lost before it."""
        origin: float | None = None  # the timestamp of the first sample, in samples
        end = 0
        has_failed = False  # since the last frame
        signature = None
        with self._open_container() as container:
            stream = container.streams.audio[0]
            samples_per_tick = float(stream.time_base or 1) * self.rate_hz
            jitter = _TIMESTAMP_JITTER_S * self.rate_hz
            if stream.codec_context.name == "flac":
                jitter = 0  # Its frames are numbered, and each has a checksum.
                stream.codec_context.options = {"err_detect": "crccheck+explode"}
            for packet in container.demux(stream):
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError:
                    has_failed = True
                    continue
                for frame in frames:
                    signature = signature or (frame.format.name, self.rate_hz, self.channel_count)
                    if signature != (frame.format.name, frame.rate, frame.layout.nb_channels):
                        raise DecodeError("its sample rate or channel count changes")
                    lost = 0
                    if frame.pts is not None:
                        timestamp = frame.pts * samples_per_tick
                        origin = timestamp - end if origin is None else origin
                        lost = round(timestamp - origin) - end
                    if lost <= (0 if has_failed else max(jitter, 2 * samples_per_tick)):
                        lost = 0
                    elif lost > _MAX_GAP_S * self.rate_hz:
                        raise DecodeError(f"its timestamps jump by over {_MAX_GAP_S} s")
                    else:
                        self.warning = "has damaged or missing packets, which were left as gaps"
                    has_failed, end = False, end + lost + frame.samples
                    yield lost, frame
        if has_failed and not self.warning:
            self.warning = "is cut off"
