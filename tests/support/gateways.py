"""An in-process gateway, its clients, and direct access to its database."""

import http.server
import json
import sqlite3
import threading
import time
from contextlib import closing, contextmanager

import psycopg
import requests

from edgesound.detect.findings import Summary
from edgesound.protocol.events import ClassResult, Effort, Levels, encode_event, encode_json
from edgesound.protocol.parsing import parse_message
from edgesound_gateway.app.server import start_gateway
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.services.station import get_station_details
from edgesound_gateway.store import EventFilter
from support.samples import ANCHOR, build_events, number_events
from support.tools import ROOT

RELEASED_DIRECTORY = ROOT / "tests" / "fixtures" / "released"


@contextmanager
def run_gateway(url, broker, **settings):
    defaults = {"mqtt": {"url": broker.url}, "http": {"port": 0}, "timezone": "UTC"}
    with start_gateway(GatewayConfig(database=url, **defaults | settings)) as gateway:
        assert gateway.receiver.subscribed.wait(30)
        yield gateway


def dump_events(events):
    """Typed events as parsed JSON, to compare with `list_stored_events`."""
    return [json.loads(encode_event(event)) for event in events]


def list_stored_events(database):
    """The payloads as parsed JSON, by station, log and seq."""
    with database.begin_read() as repositories:
        rows = repositories.events.stream_payloads(EventFilter())
        return [json.loads(payload) for payload, *_ in rows]


def store_events(database, events, log="aa"):
    """Number typed `events` from 1 in `log`, store them, and return the numbered events."""
    events = number_events(events, log)
    store_messages(database, *((event.station, event.kind, event) for event in events))
    return events


def build_message(station, kind, body):
    """`body` is a typed event, or a dictionary of JSON fields."""
    payload = encode_json(body) if isinstance(body, dict) else encode_event(body)
    return parse_message(f"edgesound/{station}/{kind}", payload.encode())


def store_messages(database, *messages, received_s=None):
    """Each of `messages` holds the arguments of `build_message`."""
    parsed_messages = [build_message(*message) for message in messages]
    with database.begin_write() as repositories:
        return repositories.events.ingest_messages(parsed_messages, received_s or time.time())


def store_status(database, *args, received_s=None, **fields):
    """Store a status of oak-07. `args` and `fields` are those of `build_status_fields`."""
    message = "oak-07", "status", build_status_fields(*args, **fields)
    store_messages(database, message, received_s=received_s)


def get_activity(database):
    """The last week with data of oak-07, in UTC."""
    return get_station_details(database, GatewayConfig(timezone="UTC"), "oak-07", 7, None).activity


def build_status_fields(log="aa", last=0, **fields):
    return {"log": log, "first": 1, "last": last, "sent": last} | fields


def build_summary_event(
    start_s, usable_s=60.0, position=None, station="oak-07", anchor=ANCHOR, leq_db=-50.0
):
    counts = {"score": 0.9, "threshold": 0.5, "hits": 9, "windows": 51}
    summary = Summary(
        start_s=start_s,
        end_s=start_s + 60,
        effort=Effort(usable_s=usable_s, gaps={}, by_model={"birdnet": usable_s}),
        classes={
            "biophony": ClassResult(active=True, **counts),
            "geophony": ClassResult(active=False, **counts),
        },
        models=[],
        levels=Levels(unit="dBFS", leq_db=leq_db, lmax_db=leq_db + 9),
    )
    (event,) = build_events(summary, station=station, anchor=anchor)
    return event.model_copy(update={"position": tuple(position)}) if position else event


def _connect_driver(url):
    if url.startswith("sqlite:///"):
        return closing(sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None))
    return psycopg.connect(url.replace("+psycopg", ""), autocommit=True)


def execute_sql(url_or_database, statement):
    """Run one statement with the driver, and return its rows."""
    url = url_or_database
    if not isinstance(url, str):
        engine_url = url_or_database._engine.url
        is_sqlite = engine_url.drivername == "sqlite"
        url = f"sqlite:///{engine_url.database}" if is_sqlite else str(engine_url)
    with _connect_driver(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def restore_database(url, fixture_name):
    """Load a released gateway's SQL dump into the empty database at `url`."""
    script = (RELEASED_DIRECTORY / fixture_name).read_text(encoding="utf-8")
    with _connect_driver(url) as connection:
        execute = connection.executescript if url.startswith("sqlite") else connection.execute
        execute(script)


def get_json(gateway, path, **query):
    response = requests.get(f"{gateway.url}api/{path}", query)
    assert response.ok, response.text
    return response.json()


class _WebhookHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status_code = self.server.status_code
        (self.server.accepted if status_code == 200 else self.server.refused).append(body)
        self.send_response(status_code)
        self.end_headers()

    def log_message(self, *_):
        pass


class Webhook(http.server.ThreadingHTTPServer):
    """Collects posted JSON: in `accepted` while `status_code` is 200, or else in `refused`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        self.status_code, self.accepted, self.refused = 200, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/hunter2"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
