"""The `microphone` source: selects an input device by name, and reopens it after any failure."""

import logging
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

import numpy as np

from edgesound.audio.stream import mix_to_mono
from edgesound.common.errors import AudioError
from edgesound.config.recorder import AudioSettings
from edgesound.sources.base import AudioBlock, AudioGap
from edgesound.sources.capture_client import CaptureClient
from edgesound.sources.capture_process import BLOCK_HEADER

log = logging.getLogger(__name__)

START_TIMEOUT_S = 15.0
MAX_BACKOFF_S = 5.0
_POLL_INTERVAL_S = 0.5
_DISABLED_POLL_INTERVAL_S = 1.0
_DRAIN_TIMEOUT_S = 3.0

Settings = AudioSettings


class MicrophoneSource:
    id: str | None = None
    is_live = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._error_message: str | None = None
        self._has_opened = False
        self._is_closing = False

    def read_blocks(
        self, is_stop_requested: Callable[[], bool], is_enabled: Callable[[], bool]
    ) -> Generator[AudioBlock | AudioGap, None, None]:
        """While `is_enabled()` is false, there is no capture process."""

        def is_close_requested() -> bool:
            self._is_closing = self._is_closing or is_stop_requested() or not is_enabled()
            return self._is_closing

        backoff_s = _POLL_INTERVAL_S
        while not is_stop_requested():
            self._is_closing = False
            if is_close_requested():
                yield self._build_gap()
                time.sleep(_DISABLED_POLL_INTERVAL_S)
                continue
            opened_s = time.monotonic()
            try:
                with closing(CaptureClient(self._settings.model_dump())) as client:
                    while not client.wait_until_readable(_POLL_INTERVAL_S):
                        if is_stop_requested():
                            return
                        if time.monotonic() - opened_s > START_TIMEOUT_S:
                            raise AudioError(
                                "Opening the microphone hangs. Unplug it and plug it in."
                            )
                        yield self._build_gap()
                    yield from self._read_device(client, is_close_requested)
            except AudioError as error:
                if not self._is_closing:  # The end of the pipe is expected after a close request.
                    self._error_message = str(error)
            if self._is_closing:
                continue
            was_stable = time.monotonic() - opened_s > 2 * START_TIMEOUT_S
            backoff_s = _POLL_INTERVAL_S if was_stable else min(MAX_BACKOFF_S, backoff_s * 2)
            retry_s = time.monotonic() + backoff_s
            while time.monotonic() < retry_s and not is_stop_requested():
                yield self._build_gap()
                time.sleep(_POLL_INTERVAL_S)

    def _build_gap(self) -> AudioGap:
        return AudioGap(time.monotonic(), self._error_message)

    def _read_device(
        self, client: CaptureClient, is_close_requested: Callable[[], bool]
    ) -> Iterator[AudioBlock]:
        """After a close request, this goes on until the capture process's queue is drained."""
        device, channel = client.read_response(), self._settings.channel
        gap_reason: str | None = "no_microphone" if self._error_message else "starting"
        expected_offset, deadline_s = 0, None
        while deadline_s is None or time.monotonic() < deadline_s:
            if deadline_s is None and is_close_requested():
                client.request_stop()
                deadline_s = time.monotonic() + _DRAIN_TIMEOUT_S
            header = client.read_bytes(BLOCK_HEADER.size)
            frame_offset, byte_count, end_mono_s, has_overflowed = BLOCK_HEADER.unpack(header)
            samples = np.frombuffer(client.read_bytes(byte_count), np.float32)
            frames = samples.reshape(-1, device["channels"])
            if not gap_reason and frame_offset != expected_offset:
                gap_reason = "behind"
            elif not gap_reason and has_overflowed:
                gap_reason = "overflow"
            if self._error_message or not self._has_opened:
                log.info("Listening to %s at %d Hz.", device["name"], device["rate_hz"])
                self._error_message, self._has_opened = None, True
            mono = frames[:, channel - 1] if channel else mix_to_mono(_drop_zero_channels(frames))
            yield AudioBlock(mono, device["rate_hz"], end_mono_s, gap_reason)
            expected_offset, gap_reason = frame_offset + len(frames), None


def _drop_zero_channels(frames: np.ndarray) -> np.ndarray:
    """Averaged with an unconnected channel, a single I2S microphone would read 6 dB low."""
    has_signal = frames[:: max(1, len(frames) // 64)].any(axis=0)
    return frames[:, has_signal] if has_signal.any() and not has_signal.all() else frames


def create_source(settings: Settings) -> MicrophoneSource:
    return MicrophoneSource(settings)


def list_input_devices() -> list[str]:
    with closing(CaptureClient({"list": True})) as client:
        if not client.wait_until_readable(START_TIMEOUT_S):
            raise AudioError("Listing the microphones hangs. Unplug them and try again.")
        return list(client.read_response()["inputs"])


def record_samples(settings: Settings, duration_s: float) -> tuple[np.ndarray, int]:
    """Return samples and their rate. The first second, with its power-up transient, is skipped."""
    blocks: list[np.ndarray] = []
    with closing(MicrophoneSource(settings).read_blocks(lambda: False, lambda: True)) as items:
        while True:
            item = next(items)
            if isinstance(item, AudioBlock):
                blocks.append(item.samples)
                if sum(map(len, blocks)) >= (duration_s + 1) * item.rate_hz:
                    return np.concatenate(blocks)[item.rate_hz :], item.rate_hz
            elif item.error_message:
                raise AudioError(item.error_message)
