"""An MQTT 3.1.1 broker inside this process, on loopback."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker


def find_free_port(preferred_port: int = 0) -> int:
    try:
        with socket.create_server(("127.0.0.1", preferred_port)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if not preferred_port:
            raise
        return find_free_port()


@contextmanager
def start_embedded_broker() -> Iterator[int]:
    """Yields the broker's port."""
    for name in ("amqtt", "transitions", "asyncio"):  # They log every ordinary disconnection.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    port = find_free_port()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    started, finished = threading.Event(), threading.Event()

    async def run_broker() -> None:
        try:
            broker = Broker(config)
            await broker.start()
        finally:
            started.set()
        await asyncio.to_thread(finished.wait)
        await broker.shutdown()

    thread = threading.Thread(target=asyncio.run, args=(run_broker(),), name="broker", daemon=True)
    thread.start()
    try:
        started.wait()
        yield port
    finally:
        finished.set()
        thread.join(5)
