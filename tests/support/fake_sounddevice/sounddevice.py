"""A fake sounddevice module with injectable faults. $FAKE_AUDIO_DEVICES names a JSON list."""

import json
import os
import threading
import time
from array import array
from pathlib import Path
from types import SimpleNamespace

default = SimpleNamespace(device=(-1, 0))


class PortAudioError(Exception):
    pass


def query_devices():
    defaults = {"max_input_channels": 1, "default_samplerate": 48_000.0}
    devices = json.loads(Path(os.environ["FAKE_AUDIO_DEVICES"]).read_text())
    return [defaults | device | {"index": index} for index, device in enumerate(devices)]


class RawInputStream:
    """Channel n of a device carries the constant n times its `value`."""

    def __init__(
        self, rate, block_size, device_index, channels, _dtype, *, callback, finished_callback, **_
    ):
        self._device = query_devices()[device_index]
        if rate != self._device["default_samplerate"]:
            raise PortAudioError("Invalid sample rate")
        self.samplerate, self.channels = rate, channels
        self._block_size, self._callback, self._finished = block_size, callback, finished_callback

    def start(self):
        if self._device.get("fault") == "hangs_opening":
            time.sleep(3600)
        threading.Thread(target=self._deliver_blocks, daemon=True).start()

    def _deliver_blocks(self):
        device = self._device
        frame = array("f", [device.get("value", 0) * (n + 1) for n in range(self.channels)])
        for block_index in range(device.get("blocks", 10**9)):
            time.sleep(self._block_size / self.samplerate / device.get("speed", 1))
            status = SimpleNamespace(input_overflow=block_index == device.get("overflow_at"))
            self._callback((frame * self._block_size).tobytes(), self._block_size, None, status)
        if device.get("fault") == "io_error":
            self._finished()
