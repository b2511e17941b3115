"""The gateway, timed end to end: `python benchmarks/fleet.py [--postgres] [--events N]`.

The database is filled first. Then a real gateway serves it, behind a real Mosquitto.
"""

import argparse
import itertools
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import requests
from paho.mqtt.client import CallbackAPIVersion, Client
from playwright.sync_api import sync_playwright

from edgesound.protocol.events import encode_event
from edgesound_gateway.store import Database
from simulated_fleet import build_status, generate_events
from support.broker import Mosquitto
from support.gateways import Webhook, store_messages
from support.postgres import Postgres
from support.samples import build_alert, build_events
from support.stations import NOON, UplinkHarness
from support.tools import (
    EDGESOUND,
    BackgroundCommand,
    find_free_port,
    find_program,
    wait_until,
    write_yaml,
)

STATION_COUNT, BUSY_STATION_COUNT, BUSY_FRACTION = 1000, 20, 0.8
BURST_EVENT_COUNT = 100_000
BROKER_SETTINGS = "allow_anonymous true", "max_queued_messages 100000", "set_tcp_nodelay true"
PAGES = (
    "", "alerts", "review", "review?species=Avis+numerus59", "review?station=s3", "export",
    "stations/s3", "stations/s3?days=120", "metrics",
)  # fmt: skip


def fill_database(database: Database, streams: list, event_count: int) -> None:
    """Most events are from a few stations, as in a season of a real fleet."""
    fractions = (
        BUSY_FRACTION / BUSY_STATION_COUNT,
        (1 - BUSY_FRACTION) / (STATION_COUNT - BUSY_STATION_COUNT),
    )
    for index, stream in enumerate(streams):
        last = round(event_count * fractions[index >= BUSY_STATION_COUNT])
        station_events = itertools.islice(stream, last)
        while batch := [(e.station, e.kind, e) for e in itertools.islice(station_events, 5000)]:
            store_messages(database, *batch)
        store_messages(database, (f"s{index}", "status", build_status(index, last)))


def measure_burst(database: Database, streams: list, broker: Mosquitto) -> None:
    def count_stored_events() -> int:
        with database.begin_read() as repositories:
            return sum(counts.stored for counts in repositories.logs.get_event_counts().values())

    events = [next(stream) for _ in range(BURST_EVENT_COUNT // STATION_COUNT) for stream in streams]
    messages = [(f"edgesound/{e.station}/{e.kind}", encode_event(e)) for e in events]
    client = Client(CallbackAPIVersion.VERSION2)  # MQTT 3.1.1, which uses the least CPU
    client.connect("127.0.0.1", broker.port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while not client.is_connected():
        client.loop()
    initial_count, start_s = count_stored_events(), time.monotonic()
    for first in range(0, len(messages), 20):  # as many as may be in flight
        sent = [client.publish(*message, qos=1) for message in messages[first : first + 20]]
        while not sent[-1].is_published():
            client.loop()
    wait_until(lambda: count_stored_events() == initial_count + len(events), 600, every_s=0.2)
    print(f"{STATION_COUNT} stations: {len(events) / (time.monotonic() - start_s):,.0f} events/s")


def measure_pages(url: str) -> None:
    for page in PAGES:
        responses = [requests.get(url + page) for _ in range(6)]
        assert all(response.ok for response in responses)
        first, *later = (response.elapsed.total_seconds() * 1000 for response in responses)
        print(f"/{page}: {first:.0f} ms at first, then {np.median(later):.0f} ms")


def measure_alerts(url: str, directory: Path, broker: Mosquitto, webhook: Webhook) -> None:
    rng, delays = np.random.default_rng(0), []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_program("chromium")) as browser,
        UplinkHarness(directory, broker.url).connect() as sender,
    ):
        page = browser.new_page()
        page.goto(url + "alerts")
        for index in range(100):
            time.sleep(rng.uniform(0, 0.7))
            name, start_s = f"saw-{index}-", time.monotonic()
            opened, closed = build_events(
                build_alert(label=name), build_alert("closed", label=name)
            )
            sender.append_events([opened])
            wait_until(
                lambda name=name: webhook.accepted and webhook.accepted[-1]["name"] == name,
                every_s=0.005,
            )
            webhook_s = time.monotonic() - start_s
            wait_until(lambda name=name: name in page.inner_text("#open"), every_s=0.02)
            delays.append((webhook_s, time.monotonic() - start_s))
            sender.append_events([closed])
    webhook_s, page_s = np.quantile(delays, 0.99, axis=0)
    print(f"An alert, at the 99th percentile: webhook {webhook_s:.2f} s, open page {page_s:.2f} s")


def measure_exports(config: Path) -> None:
    for options in (("csv", "--station", "s999"), ("csv",), ("jsonl",), ("history",)):
        start_s, peak_bytes = time.monotonic(), 0
        command = [*EDGESOUND, "export", "--config", config, "--format", *options]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak_bytes = max(peak_bytes, process.memory_info().rss)
                time.sleep(0.05)
        assert process.returncode == 0
        print(
            f"export {' '.join(options)}: {time.monotonic() - start_s:.0f} s, "
            f"{peak_bytes / 1e6:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--events", type=int, default=5_000_000)
    args = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = f"sqlite:///{directory}/gateway.db"
        if args.postgres:
            url = stack.enter_context(Postgres()).create_database()
        database = stack.enter_context(Database(url))
        streams = [generate_events(f"s{index}", index, NOON) for index in range(STATION_COUNT)]
        fill_database(database, streams, args.events)
        print(f"The database holds {args.events:,} events.", flush=True)
        broker = Mosquitto(directory).start(*BROKER_SETTINGS)
        stack.callback(broker.stop)
        webhook, port = stack.enter_context(Webhook()), find_free_port()
        settings = {"mqtt": {"url": broker.url}, "http": {"port": port}, "database": url}
        config = write_yaml(
            directory / "gateway.yaml", notify=[{"webhook": webhook.url}], **settings
        )
        with BackgroundCommand(directory, "gateway", "--config", config) as gateway:
            gateway.wait_for_output("Connected")
            time.sleep(1)
            measure_pages(f"http://127.0.0.1:{port}/")
            measure_burst(database, streams, broker)
            measure_alerts(f"http://127.0.0.1:{port}/", directory, broker, webhook)
        measure_exports(config)


if __name__ == "__main__":
    main()
