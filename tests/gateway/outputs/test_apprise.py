"""The Apprise output."""

import io
import logging

import pytest

from edgesound.common.errors import ConfigError
from edgesound_gateway.outputs import worker
from edgesound_gateway.outputs.manager import OutputManager
from support.outputs import (
    ALERT_TITLES,
    HttpEndpoint,
    build_alert_events,
    build_config,
    ingest_events,
    wait_until_drained,
)
from support.samples import build_alert, build_events, number_events
from support.tools import wait_until


@pytest.mark.parametrize("url", ["nonsense://hunter2", "json://127.0.0..1/hunter2"])
def test_create_output_rejects_a_malformed_apprise_url(sqlite_store, url):
    with pytest.raises(ConfigError, match=r"notify\.0\.apprise is not an address"):
        OutputManager(build_config({"apprise": url}), sqlite_store)


def test_apprise_sends_plain_text_while_another_output_fails(sqlite_store, endpoint):
    with HttpEndpoint() as failing_endpoint:
        failing_endpoint.get_status_code = lambda _: 500
        entries = {"webhook": failing_endpoint.url}, {"apprise": f"json://{endpoint.address}"}
        with OutputManager(build_config(*entries), sqlite_store) as manager:
            events = number_events(build_events(build_alert(label="@everyone <b>[saw](x)")), "aa")
            ingest_events(sqlite_store, manager, *events)
            (title,) = wait_until(lambda: endpoint.titles)
    assert title.startswith("Alert at oak-07:")
    assert not set("@<[") & set(title)


def _create_ntfy_manager(store, endpoint, monkeypatch):
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *_, **__: None)
    url = f"ntfy://{endpoint.address}/good/hunter2?mode=private&image=no"
    return OutputManager(build_config({"apprise": url}), store)


@pytest.mark.parametrize("status_code", [403, 500])
def test_apprise_sends_no_duplicate_because_of_a_failing_recipient(
    sqlite_store, endpoint, monkeypatch, capsys, status_code
):
    log_stream = io.StringIO()  # caplog also captures loggers that do not propagate.
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log_stream)])
    endpoint.get_status_code = lambda payload: 200 if payload["topic"] == "good" else status_code
    monkeypatch.setattr(worker, "_MAX_PARTIAL_ATTEMPTS", 6)
    with _create_ntfy_manager(sqlite_store, endpoint, monkeypatch) as manager:
        ingest_events(sqlite_store, manager, *build_alert_events())
        wait_until_drained(manager)
        failures = manager.get_delivery_status(9).failures
    assert endpoint.titles == ALERT_TITLES
    assert len(endpoint.rejected) == {403: 2, 500: 4 + 6}[status_code]
    expected_error = f"HTTP status {status_code} for some of the recipients"
    assert [failure.error_message for failure in failures] == [expected_error] * 2
    assert expected_error in log_stream.getvalue()
    assert "hunter2" not in log_stream.getvalue() + capsys.readouterr().err


def test_apprise_retries_only_the_failed_recipient_after_a_restart(
    sqlite_store, endpoint, monkeypatch
):
    endpoint.get_status_code = lambda payload: 200 if payload["topic"] == "good" else 503
    with _create_ntfy_manager(sqlite_store, endpoint, monkeypatch) as manager:
        ingest_events(sqlite_store, manager, build_alert_events()[0])
        wait_until(lambda: endpoint.rejected)
    endpoint.get_status_code = lambda _: 200
    with _create_ntfy_manager(sqlite_store, endpoint, monkeypatch) as manager:
        wait_until_drained(manager)
    assert [payload["topic"] for payload in endpoint.accepted] == ["good", "hunter2"]
