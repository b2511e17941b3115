"""Starts the capture process and reads its output."""

import fcntl
import json
import os
import select
import subprocess
import sys
from contextlib import suppress
from typing import Any

from edgesound.common.errors import AudioError

COMMAND = [sys.executable, "-m", "edgesound.sources.capture_process"]
READ_TIMEOUT_S = 4.0
_EXIT_TIMEOUT_S = 2.0
_PIPE_BYTES = 1 << 19


class CaptureClient:
    """One run of the capture process."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._process = subprocess.Popen(
            [*COMMAND, json.dumps(request)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # ALSA lists every device that it could not probe.
            bufsize=0,
        )
        assert self._process.stdout and self._process.stdin
        self._pipe = self._process.stdout
        if sys.platform == "linux":  # A whole block then passes in one write and one read.
            with suppress(PermissionError):  # The user's pipes are at their size limit.
                fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.request_stop = self._process.stdin.close

    def wait_until_readable(self, timeout_s: float) -> bool:
        return bool(select.select([self._pipe], [], [], timeout_s)[0])

    def read_response(self) -> dict[str, Any]:
        """Read the process's first line. Raises AudioError if it reports an error."""
        if not (line := self._pipe.readline()):
            raise AudioError("The capture process exited during startup.")
        response: dict[str, Any] = json.loads(line)
        if "error" in response:
            raise AudioError(response["error"])
        return response

    def read_bytes(self, size: int) -> bytearray:
        buffer, offset = bytearray(size), 0
        while offset < size:
            if not self.wait_until_readable(READ_TIMEOUT_S):
                raise AudioError("The microphone stopped sending audio. Check its cable.")
            if not (byte_count := os.readv(self._pipe.fileno(), [memoryview(buffer)[offset:]])):
                raise AudioError("The microphone was lost. Check its cable.")
            offset += byte_count
        return buffer

    def close(self) -> None:
        self._process.kill()
        self.request_stop()
        self._pipe.close()
        with suppress(subprocess.TimeoutExpired):  # blocked in a driver; Python reaps it later
            self._process.wait(_EXIT_TIMEOUT_S)
