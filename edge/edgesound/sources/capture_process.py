"""The capture process: `python -m edgesound.sources.capture_process REQUEST`.

PortAudio can hang indefinitely, so it runs in a process that the daemon can kill. To save memory,
this module must not import NumPy. It writes one JSON line that describes the device, and then
blocks of samples, each after a BLOCK_HEADER.
"""

import ctypes
import json
import os
import queue
import re
import signal
import struct
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from edgesound.common import memory

# Frames before this block, bytes in it, the monotonic time of its end, and whether input was lost.
BLOCK_HEADER = struct.Struct("<QId?")
PERIOD_S = 0.25  # of the sound card's buffer
# The pipeline works in whole seconds, and each wake-up of the daemon costs CPU time.
PERIODS_PER_BLOCK = 4
MAX_QUEUE_S = 45
_MAX_QUEUE_BYTES = 24_000_000
_PREFERRED_RATE_HZ = 48_000
_JETSON_APE = re.compile(r"\bAPE: ", re.IGNORECASE)
_ALSA_ALIASES = ("default", "sysdefault", "pulse", "pipewire", "dmix", "dsnoop")


class DeviceError(Exception):
    pass


class BlockQueue:
    """Joins PortAudio's periods into blocks, and queues them for the pipe."""

    def __init__(self) -> None:
        self._blocks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._mutex = threading.Lock()
        self._periods: list[bytes] = []
        self._block_offset = self._frame_count = 0
        self._end_mono_s, self._has_overflowed = 0.0, False

    def append_period(self, data: Any, frame_count: int, _time: Any, status: Any) -> None:
        with self._mutex:
            if status.input_overflow:  # A block is contiguous, so the loss starts a new one.
                self._flush_periods()
                self._has_overflowed = True
            self._periods.append(bytes(data))
            self._frame_count += frame_count
            self._end_mono_s = time.monotonic()
            if len(self._periods) == PERIODS_PER_BLOCK:
                self._flush_periods()

    def close(self) -> None:
        with self._mutex:
            self._flush_periods()
            self._blocks.put(b"")

    def get_block(self) -> bytes:
        """Wait for a block with its header. It is empty after `close`."""
        return self._blocks.get()

    def _flush_periods(self) -> None:
        if not (byte_count := sum(map(len, self._periods))):
            return
        max_block_count = MAX_QUEUE_S / (PERIOD_S * PERIODS_PER_BLOCK)
        if self._blocks.qsize() >= min(max_block_count, _MAX_QUEUE_BYTES / byte_count):
            # Drop the whole queue: many short gaps would leave no whole window to score.
            with suppress(queue.Empty):
                while True:
                    self._blocks.get_nowait()
        header = BLOCK_HEADER.pack(
            self._block_offset, byte_count, self._end_mono_s, self._has_overflowed
        )
        self._blocks.put(b"".join([header, *self._periods]))
        self._periods, self._block_offset, self._has_overflowed = [], self._frame_count, False


def _list_inputs(sounddevice: Any) -> list[dict[str, Any]]:
    return [device for device in sounddevice.query_devices() if device["max_input_channels"]]


def get_stable_device_name(name: str) -> str:
    """Without ALSA's card number, which changes from boot to boot."""
    name = re.sub(r"\s*\(hw:\d+,0\)$", "", name.strip())
    return re.sub(r"\(hw:\d+,(\d+)\)$", r"(input \1)", name)  # A Jetson's inputs share a name.


def select_device(devices: list[dict[str, Any]], requested_name: str) -> dict[str, Any]:
    device_names = ", ".join(repr(device["name"]) for device in devices) or "none"
    key = get_stable_device_name(requested_name).casefold()
    matches = [d for d in devices if get_stable_device_name(d["name"]).casefold() == key]
    matches = matches or [d for d in devices if key in d["name"].casefold()]
    matches = matches or [d for d in devices if key in get_stable_device_name(d["name"]).casefold()]
    if len(matches) > 1:  # Identical devices differ only in their card number.
        matches = [
            d for d in matches if d["name"].casefold() == requested_name.casefold()
        ] or matches
    if len(matches) == 1:
        return matches[0]
    cause = (
        f"{requested_name!r} matches several microphones"
        if matches
        else f"No microphone {requested_name!r}"
    )
    raise DeviceError(f"{cause}. Plug it in, or set audio.device to one of: {device_names}.")


def suggest_input(names: list[str]) -> str | None:
    """The input most likely to be a microphone, or None if there is no candidate.

    A Jetson lists its APE (audio processing engine) inputs even with nothing wired, and routes
    ALSA's aliases to them. Only another sound card is a candidate there.
    """
    hardware = [name for name in names if "(hw:" in name and not _JETSON_APE.search(name)]
    if hardware or any(map(_JETSON_APE.search, names)):
        return next(iter(hardware), None)
    return min(names, key=lambda name: name in _ALSA_ALIASES, default=None)


def _select_default_device(sounddevice: Any) -> dict[str, Any]:
    devices = _list_inputs(sounddevice)
    names = [device["name"] for device in devices]
    if any(map(_JETSON_APE.search, names)):
        # No fallback to APE: it would stay open, and silent, after a USB microphone appears.
        if name := suggest_input(names):
            return devices[names.index(name)]
        raise DeviceError(
            "No microphone is found, only the Jetson's APE inputs. Plug in a USB microphone, or "
            "set audio.device to the input that an I2S microphone is wired to."
        )
    # A Pi's default is often its headphone jack, which has no input.
    matches = [d for d in devices if d["index"] == sounddevice.default.device[0]] or devices
    if not matches:
        raise DeviceError("No microphone is found. Plug one in, and check it with `arecord -l`.")
    return matches[0]


def _open_stream(sounddevice: Any, request: dict[str, Any], blocks: BlockQueue) -> tuple[Any, str]:
    requested_name = request.get("device")
    device = (
        select_device(_list_inputs(sounddevice), requested_name)
        if requested_name
        else _select_default_device(sounddevice)
    )
    default_channel_count = max(request.get("channel") or 1, min(2, device["max_input_channels"]))
    channels = request.get("channels") or default_channel_count
    default_rates_hz = [_PREFERRED_RATE_HZ, int(device["default_samplerate"])]
    for rate_hz in [request["rate_hz"]] if request.get("rate_hz") else default_rates_hz:
        try:
            stream = sounddevice.RawInputStream(
                rate_hz,
                int(rate_hz * PERIOD_S),
                device["index"],
                channels,
                "float32",
                latency=2 * PERIOD_S,
                callback=blocks.append_period,
                finished_callback=blocks.close,
            )
        except sounddevice.PortAudioError as error:
            cause = error.args[0]
        else:
            return stream, device["name"]
    raise DeviceError(
        f"Cannot open {device['name']!r} with {channels} channels at {rate_hz} Hz ({cause}). "
        "Check audio.rate_hz and audio.channels, and that no other program has it."
    )


def _unload_unused_plugins() -> None:
    """Listing devices loads every ALSA plug-in, and with one of them 20 MB of video codecs."""
    with suppress(OSError):
        ctypes.CDLL("libasound.so.2").snd_config_update_free_global()


def _write_response(message: dict[str, Any]) -> None:
    print(json.dumps(message), flush=True)


def _exit_on_stdin_close(blocks: BlockQueue) -> None:
    sys.stdin.buffer.read()
    blocks.close()
    time.sleep(10)  # lets the daemon drain the queue; PortAudio may never return
    os._exit(0)


def main() -> None:
    # The daemon stops this process, after it has read all queued audio.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    request = json.loads(sys.argv[1])
    blocks = BlockQueue()
    threading.Thread(target=_exit_on_stdin_close, args=(blocks,), daemon=True).start()
    try:
        import sounddevice
    except OSError:
        _write_response(
            {"error": "PortAudio is missing. Install it: sudo apt install libportaudio2"}
        )
        return
    if request.get("list"):
        _write_response({"inputs": [device["name"] for device in _list_inputs(sounddevice)]})
        return
    _unload_unused_plugins()
    memory.release_memory("/")
    try:
        stream, name = _open_stream(sounddevice, request, blocks)
        stream.start()
    except (DeviceError, sounddevice.PortAudioError) as error:
        _write_response({"error": str(error)})
        return
    _write_response(
        {"name": name, "rate_hz": round(stream.samplerate), "channels": stream.channels}
    )
    while block := blocks.get_block():
        sys.stdout.buffer.write(block)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # Closing a stream whose device has gone can hang.
