"""`edgesound status`: the daemon serves its status on a Unix socket, with no disk write."""

import hashlib
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgesound.common.errors import EdgesoundError
from edgesound.protocol.fields import LENIENT_CONTEXT
from edgesound.protocol.status import StationStatus, encode_status

_REQUEST_TIMEOUT_S = 10
_NO_RESPONSE = (
    "The recorder is running but does not answer. Restart it: sudo systemctl restart edgesound"
)


class LocalStatus(StationStatus):
    link: str = "unknown"  # the state of the broker connection


def _build_socket_address(data_directory: Path) -> str:
    """In Linux's abstract namespace, so that it works on a read-only disk too."""
    return "\0edgesound-" + hashlib.sha256(bytes(data_directory.resolve())).hexdigest()[:32]


@contextmanager
def serve_status(data_directory: Path, get_status: Callable[[], StationStatus]) -> Iterator[None]:
    def serve_clients() -> None:
        with suppress(OSError):  # raised by accept() when the socket is shut down
            while True:
                with server.accept()[0] as client, suppress(OSError):
                    client.sendall(encode_status(get_status()).encode())

    if sys.platform != "linux":
        yield
        return
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(_build_socket_address(data_directory))
        server.listen()
        thread = threading.Thread(target=serve_clients, name="status", daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


def request_status_json(data_directory: Path) -> str | None:
    """The daemon's status as it encoded it, or None if no daemon uses `data_directory`."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(_REQUEST_TIMEOUT_S)
        try:
            client.connect(_build_socket_address(data_directory))
        except OSError:
            return None
        with suppress(OSError), client.makefile(encoding="utf-8") as response:
            if payload := response.read():
                return payload
    raise EdgesoundError(_NO_RESPONSE)


def request_status(data_directory: Path) -> LocalStatus | None:
    """None if no daemon uses `data_directory`."""
    if (payload := request_status_json(data_directory)) is None:
        return None
    try:
        return LocalStatus.model_validate_json(payload, context=LENIENT_CONTEXT)
    except ValueError as error:
        raise EdgesoundError(_NO_RESPONSE) from error


def _format_quantity(value: float | None, unit: str) -> str:
    return "unknown" if value is None else f"{value:.10g} {unit}"


def format_status(status: LocalStatus) -> str:
    level = "paused" if status.resting else "no audio"
    if status.level_dbfs is not None:
        level = _format_quantity(status.level_dbfs, "dBFS")
    hop = f", hop {status.hop_s} s" if status.hop_s else ""
    rows = {
        "Station": f"{status.station}{' (replaying files)' if status.replay else ''}",
        "Faults": ", ".join(status.faults) or "none",
        "Level": level,
        "Lag": _format_quantity(status.lag_s, "s") + hop,
        "Clock": f"{status.time}, {status.clock}",
        "Link": status.link,
        "Backlog": f"{status.backlog} events to send; the last logged is {status.last}",
        "Battery": _format_quantity(status.battery_percent, "%"),
        "Savings": ", ".join(status.savings) or "none",
        "Disk": _format_quantity(status.disk_free_mb, "MB free"),
        "Temperature": _format_quantity(status.temperature_c, "°C"),
        "Settings": status.remote.settings if status.remote else "file",
        "Models": ", ".join(status.models),
        "Versions": ", ".join(f"{name} {number}" for name, number in status.versions.items()),
    }
    return "\n".join(f"{name:<12} {value}" for name, value in rows.items())
