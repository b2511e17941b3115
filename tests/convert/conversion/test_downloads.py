"""Download retries, against a scripted HTTP server on loopback."""

import hashlib
import http.server
import threading
import time
from dataclasses import replace
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from edgesound.common.errors import ModelError
from edgesound_convert.conversion import downloads

CONTENT = b"weights"


@pytest.fixture
def server(monkeypatch):
    """Answers with each (status, headers) of `responses`, and then with CONTENT."""
    state = SimpleNamespace(responses=[], user_agents=[], delays_s=[])
    fake_time = SimpleNamespace(sleep=state.delays_s.append)
    monkeypatch.setattr(downloads, "time", fake_time, raising=False)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.user_agents.append(self.headers["User-Agent"])
            status, headers = state.responses.pop(0) if state.responses else (200, {})
            self.send_response(status)
            for name, value in ({"Content-Length": len(CONTENT)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(CONTENT)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        state.published = replace(
            downloads.CNN10,
            url=f"http://127.0.0.1:{http_server.server_port}/weights",
            checksum=f"sha256:{hashlib.sha256(CONTENT).hexdigest()}",
        )
        yield state
        http_server.shutdown()


def test_download_model_sends_its_own_user_agent(server):
    downloads.download_model(server.published)
    assert [agent.split("/")[0] for agent in server.user_agents] == ["edgesound"]


def test_download_model_retries_transient_errors_and_obeys_retry_after(server):
    server.responses += [
        (429, {"Retry-After": "61"}),
        (503, {"Retry-After": formatdate(time.time() + 200, usegmt=True)}),
        (502, {"Retry-After": "soon"}),
        (200, {"Content-Length": 1000}),  # a truncated body
    ]
    assert downloads.download_model(server.published).read_bytes() == CONTENT
    assert server.delays_s == [61, pytest.approx(200, abs=60), 8, 16]


@pytest.mark.parametrize(
    ("status", "headers", "expected_request_count"),
    [(500, {}, 5), (403, {}, 1), (429, {"Retry-After": "3600"}, 1)],
)
def test_download_model_stops_retrying(server, status, headers, expected_request_count):
    server.responses += [(status, headers)] * 10
    with pytest.raises(ModelError, match=f"HTTP {status}"):
        downloads.download_model(server.published)
    assert len(server.user_agents) == expected_request_count
