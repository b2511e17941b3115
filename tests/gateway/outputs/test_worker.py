"""Delivery order, retries and failures."""

import requests
from pydantic import SecretStr

from edgesound_gateway.config.gateway import build_sqlite_url
from edgesound_gateway.config.outputs import compute_output_id
from edgesound_gateway.outputs import worker
from edgesound_gateway.store import Database
from edgesound_gateway.store.output_queue import OutputQueueRepository
from support.gateways import execute_sql, restore_database
from support.outputs import (
    ALERT_TITLES,
    build_alert_events,
    create_anchor,
    create_webhook_manager,
    ingest_events,
    wait_until_drained,
)
from support.samples import build_alert, build_events, number_events
from support.tools import wait_until


def test_deliver_keeps_the_order_of_episodes_after_an_outage_and_a_restart(store, endpoint, caplog):
    endpoint.get_status_code = lambda _: 503
    findings = [build_alert(state, label=label) for label in "abcd" for state in ("open", "closed")]
    events = number_events(build_events(*findings, anchor=create_anchor(3 * 3600)), "aa")
    with create_webhook_manager(store, endpoint) as manager:
        ingest_events(store, manager, *events)
        wait_until(lambda: len(endpoint.rejected) > 30)
        assert manager.error_messages == [
            "Cannot deliver to notify.0: HTTP status 503. Trying again."
        ]
    assert {payload["type"] for payload in endpoint.rejected} == {"alert_open"}
    endpoint.get_status_code = lambda _: 200
    with create_webhook_manager(store, endpoint) as manager:
        wait_until_drained(manager)
    assert [payload["event"]["seq"] for payload in endpoint.accepted] == list(range(1, 9))
    first_payload = endpoint.accepted[0]
    assert first_payload["id"] == first_payload["idempotency_key"] == endpoint.rejected[0]["id"]
    assert "3 h ago" in first_payload["body"]
    assert "hunter2" not in caplog.text


def test_deliver_passes_messages_that_always_fail(store, endpoint, monkeypatch):
    monkeypatch.setattr(worker, "MIN_RETRY_DELAY_S", 600)
    monkeypatch.setattr(worker, "MAX_RETRY_DELAY_S", 600)
    endpoint.get_status_code = lambda payload: 200 if payload["name"] == "chainsaw" else 500
    findings = [build_alert(state, label=label) for label in "abc" for state in ("open", "closed")]
    with create_webhook_manager(store, endpoint) as manager:
        ingest_events(store, manager, *number_events(build_events(*findings), "bb"))
        wait_until(lambda: len(endpoint.rejected) >= 3)
        ingest_events(store, manager, *build_alert_events())
        wait_until(lambda: len(endpoint.accepted) == 2)
    assert endpoint.titles == ALERT_TITLES


def test_deliver_survives_any_exception(sqlite_store, endpoint, monkeypatch, caplog):
    def fail_once(owner, name, error):
        def raise_error(*_, **__):
            monkeypatch.setattr(owner, name, original)
            raise error

        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, raise_error)

    fail_once(requests, "post", ValueError(endpoint.url))
    fail_once(OutputQueueRepository, "record_result", RuntimeError())
    with create_webhook_manager(sqlite_store, endpoint) as manager:
        ingest_events(sqlite_store, manager, *build_alert_events())
        wait_until_drained(manager)
        assert manager.is_alive
        assert manager.get_delivery_status(1).failures[0].error_message == "ValueError"
    assert endpoint.titles == ALERT_TITLES[1:]
    assert "hunter2" not in caplog.text


def test_deliver_sends_the_queue_of_database_format_2(tmp_path, endpoint):
    url = build_sqlite_url(tmp_path / "gateway.db")
    restore_database(url, "gateway-2.sqlite.sql")
    output_id = compute_output_id(SecretStr(endpoint.url))
    execute_sql(url, f"UPDATE notices SET target = '{output_id}', tries = 25")
    execute_sql(
        url, "UPDATE events SET payload = json_set(payload, '$.reason', 'restart') WHERE seq = 9"
    )
    rows = execute_sql(url, "SELECT number FROM notices WHERE facts IS NOT NULL ORDER BY number")
    with Database(url) as database, create_webhook_manager(database, endpoint) as manager:
        wait_until_drained(manager)
    assert endpoint.titles[1:3] == [ALERT_TITLES[0], "Alert interrupted at oak-07: chainsaw"]
    expected_ids = [f"{database.gateway_id}-{number}" for (number,) in rows]
    assert [payload["id"] for payload in endpoint.accepted] == expected_ids
