"""A loopback HTTP endpoint, and an output manager that needs no broker."""

import http.server
import json
import threading
import time
from dataclasses import replace

from edgesound.protocol.events import encode_event, encode_json
from edgesound.protocol.parsing import parse_message
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.outputs.manager import OutputManager
from support.samples import ANCHOR, build_alert, build_events, number_events
from support.tools import wait_until

STATUS_FIELDS = {"log": "aa", "first": 1, "last": 0, "sent": 0}
ALERT_TITLES = ["Alert at oak-07: chainsaw", "Alert over at oak-07: chainsaw"]


class HttpEndpoint(http.server.ThreadingHTTPServer):
    """Answers each POST with `get_status_code(payload)`, and records the JSON payloads."""

    def __init__(self):
        endpoint = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                payload["idempotency_key"] = self.headers["Idempotency-Key"]
                status_code = endpoint.get_status_code(payload)
                (endpoint.accepted if status_code == 200 else endpoint.rejected).append(payload)
                self.send_response(status_code)
                for name, value in endpoint.response_headers.items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.get_status_code = lambda _: 200
        self.accepted, self.rejected, self.response_headers = [], [], {}
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/hunter2"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def titles(self):
        return [payload["title"] for payload in self.accepted]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def build_config(*notify_entries, **settings):
    return GatewayConfig(notify=list(notify_entries), timezone="UTC", **settings)


def create_webhook_manager(database, endpoint, **subscription):
    return OutputManager(build_config({"webhook": endpoint.url} | subscription), database)


def create_anchor(age_s):
    return replace(ANCHOR, utc_s=time.time() - age_s)


def build_alert_events(log="aa", **closing_fields):
    return number_events(build_events(build_alert(), build_alert("closed", **closing_fields)), log)


def wait_until_drained(manager):
    wait_until(lambda: manager.get_delivery_status(0).pending == 0)


def ingest_messages(database, manager, messages, now_s=None):
    """`messages` are (station, kind, JSON fields). One transaction, as in the receiver."""
    payloads = [(station, kind, encode_json(fields)) for station, kind, fields in messages]
    _ingest_payloads(database, manager, payloads, now_s or time.time())


def ingest_events(database, manager, *events):
    payloads = [(event.station, event.kind, encode_event(event)) for event in events]
    _ingest_payloads(database, manager, payloads, time.time())


def _ingest_payloads(database, manager, payloads, now_s):
    messages = [
        parse_message(f"edgesound/{station}/{kind}", payload.encode())
        for station, kind, payload in payloads
    ]
    with database.begin_write() as repositories:
        manager.enqueue_change(repositories, repositories.events.ingest_messages(messages, now_s))
    manager.wake_workers()
