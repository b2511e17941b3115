"""The sd_notify protocol: readiness, watchdog keepalives and shutdown."""

import math
import os
import socket
import time
from contextlib import suppress


def notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


class Watchdog:
    """Sends at most four keepalives per watchdog period. Call it from the supervised loop only."""

    def __init__(self) -> None:
        self._interval_s = int(os.environ.get("WATCHDOG_USEC", 4_000_000)) / 4e6
        self._last_keepalive_s = -math.inf

    def send_keepalive(self) -> None:
        if time.monotonic() - self._last_keepalive_s >= self._interval_s:
            self._last_keepalive_s = time.monotonic()
            notify_systemd("WATCHDOG=1")
