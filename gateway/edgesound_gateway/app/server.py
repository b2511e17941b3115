"""`edgesound gateway`: the receiver, the outputs and the web server, on one database."""

import gc
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import uvicorn

from edgesound.common.errors import ConfigError, EdgesoundError
from edgesound.common.systemd import Watchdog, notify_systemd
from edgesound_gateway.config.gateway import GatewayConfig, HttpSettings
from edgesound_gateway.ingest.idle_receiver import IdleReceiver
from edgesound_gateway.ingest.receiver import Receiver
from edgesound_gateway.outputs.manager import OutputManager
from edgesound_gateway.services.downlink import Downlink
from edgesound_gateway.store import Database
from edgesound_gateway.web.app import create_app
from edgesound_gateway.web.context import GatewayContext

log = logging.getLogger(__name__)


def _open_listener(settings: HttpSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on http.port {settings.port}: {error.strerror}. Choose another port."
        ) from error
    # Connections inherit it. Otherwise each response's body waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def start_gateway(
    config: GatewayConfig, *, has_broker: bool = True, notice: str | None = None
) -> Iterator[GatewayContext]:
    if has_broker and config.mqtt is None:
        raise ConfigError('A gateway needs a broker. Add `mqtt: {url: "mqtt://HOST:1883"}`.')
    with _open_listener(config.http) as listener, Database(config.database) as database:
        downlink, (host, port) = Downlink(config, database), listener.getsockname()[:2]
        with (
            OutputManager(config, database) as outputs,
            Receiver(config.mqtt, database, outputs, downlink, config.keys_dir)
            if config.mqtt
            else nullcontext(IdleReceiver()) as receiver,
        ):
            url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
            gateway = GatewayContext(config, database, receiver, outputs, downlink, url, notice)
            downlink.on_state_change = gateway.record_change
            options: dict[str, Any] = {"log_config": None, "timeout_graceful_shutdown": 2}
            server = uvicorn.Server(uvicorn.Config(create_app(gateway), ws="none", **options))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                yield gateway
            finally:
                server.should_exit = True
                thread.join()


def serve_gateway(
    config: GatewayConfig, is_stop_requested: Callable[[], bool], *, has_broker: bool = True
) -> None:
    with start_gateway(config, has_broker=has_broker) as gateway:
        gc.freeze()  # Otherwise collection scans the libraries' objects: a sixth of the CPU time.
        gc.set_threshold(50_000)
        log.info("The page is at %s", gateway.url)
        notify_systemd("READY=1")
        watchdog = Watchdog()
        while not is_stop_requested():
            if not (gateway.receiver.is_alive and gateway.outputs.is_alive):
                raise EdgesoundError("A thread of the gateway has stopped. Restart the gateway.")
            watchdog.send_keepalive()
            time.sleep(0.25)
        notify_systemd("STOPPING=1")
