"""The gateway behind a real Mosquitto: no event is lost, and no invalid message stops it."""

import json
import random
import time
from contextlib import suppress

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from edgesound.protocol.events import encode_json
from edgesound.protocol.parsing import parse_event, parse_message
from support.broker import Subscriber
from support.gateways import (
    build_summary_event,
    dump_events,
    get_json,
    list_stored_events,
    run_gateway,
    store_events,
)
from support.samples import build_alert, build_detection_events, build_events, number_events
from support.stations import UplinkHarness
from support.tools import BackgroundCommand, export_events, wait_until


def test_gateway_stores_each_event_once_and_rejects_invalid_messages(database, broker):
    first, second = dump_events(number_events(build_detection_events(2)))
    second["label"] = "a\0b"
    invalid_payloads = [
        b"\xff\xfe\0",
        b"[" * 10_000,
        b" " * 70_000,
        b"7",
        encode_json(first | {"station": "elm-2"}),
        encode_json(first | {"seq": "1"}),
        encode_json(first | {"start": "yesterday"}),
        encode_json(first).replace("0.9", "NaN"),
    ]
    with run_gateway(database, broker.start()) as gateway, Subscriber(broker) as publisher:
        for payload in (
            encode_json(first),
            *invalid_payloads,
            encode_json(first),
            encode_json(second),
        ):
            publisher.client.publish("edgesound/oak-07/detection", payload, qos=1)
        wait_until(lambda: list_stored_events(gateway.database) == [first, second])
        rejected = get_json(gateway, "rejected")
        assert rejected["count"] == len(invalid_payloads)
        assert "station differs from the topic's station" in [
            entry["cause"] for entry in rejected["latest"]
        ]
        families = text_string_to_metric_families(requests.get(gateway.url + "metrics").text)
        metrics = {sample.name: sample.value for family in families for sample in family.samples}
    assert metrics["edgesound_rejected_messages_total"] == len(invalid_payloads)
    assert metrics["edgesound_station_stored_events"] == 2


_EVENTS = dump_events(
    number_events(
        [
            *build_events(build_alert()),
            *build_detection_events(1),
            build_summary_event(0, position=(1.0, 2.0)),
        ]
    )
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("active"), inner),
    max_leaves=3,
)


@given(st.sampled_from([(event, key) for event in _EVENTS for key in event]), _VALUES)
def test_parse_message_rejects_an_invalid_field_or_keeps_the_payload(event_and_key, value):
    valid_event, key = event_and_key
    event, message = valid_event | {key: value}, None
    with suppress(ValueError):
        message = parse_message(
            f"edgesound/oak-07/{valid_event['kind']}", json.dumps(event).encode()
        )
    if message:
        assert json.loads(message.payload) == event
        assert parse_event(message.payload, valid_event["kind"]) == message.body


@pytest.mark.parametrize("is_broker_killed", [False, True])
def test_gateway_requests_events_that_the_broker_dropped(tmp_path, broker, is_broker_killed):
    database = f"sqlite:///{tmp_path}/gateway.db"
    with run_gateway(database, broker.start()):
        pass
    with UplinkHarness(tmp_path, broker.url).connect() as sender:
        # Mosquitto queues only 1,000 for the disconnected gateway.
        expected_events = dump_events(sender.append_events(build_detection_events(5000)))
        sender.wait_until_sent()
        if is_broker_killed:
            broker.stop()
            broker.start()
        with run_gateway(database, broker) as gateway:
            wait_until(lambda: [s["stored"] for s in get_json(gateway, "stations")] == [5000])
            assert list_stored_events(gateway.database) == expected_events
            assert get_json(gateway, "stations")[0]["completeness"] == 1


def test_gateway_loses_no_event_when_killed_during_a_batch(tmp_path, broker, gateway_file):
    rng, expected_events = random.Random(0), []
    with UplinkHarness(tmp_path, broker.start().url).connect() as sender:
        for _ in range(2):
            with BackgroundCommand(tmp_path, "gateway", "--config", gateway_file) as gateway:
                gateway.wait_for_output("Connected")
                expected_events += dump_events(sender.append_events(build_detection_events(2500)))
                time.sleep(rng.uniform(0.05, 0.3))
        with BackgroundCommand(tmp_path, "gateway", "--config", gateway_file):
            wait_until(lambda: export_events(gateway_file) == expected_events, every_s=0.5)


def test_gateway_requires_its_own_host_name_or_the_password(tmp_path, broker):
    database = f"sqlite:///{tmp_path}/gateway.db"
    with run_gateway(database, broker.start()) as gateway:
        assert requests.get(gateway.url, headers={"Host": "rebound.example"}).status_code == 403
    with run_gateway(database, broker, http={"port": 0, "password": "long enough"}) as gateway:
        for path in ("", "api/export?format=csv", "metrics", "openapi.json", "static/page.css"):
            assert requests.get(gateway.url + path, auth=("me", "wrong")).status_code == 401
            assert requests.get(gateway.url + path, auth=("me", "long enough")).ok


def test_gateway_rejects_cross_site_requests(tmp_path, broker):
    with run_gateway(f"sqlite:///{tmp_path}/gateway.db", broker.start()) as gateway:
        store_events(gateway.database, build_detection_events(1))
        url, verdict = (
            f"{gateway.url}api/stations/oak-07/events/aa-1/review",
            {"verdict": "rejected"},
        )
        forged = [
            {"data": json.dumps(verdict), "headers": {"Content-Type": "text/plain"}},
            {"json": verdict, "headers": {"Origin": "https://other.example"}},
            {"json": verdict, "headers": {"Sec-Fetch-Site": "same-site"}},
        ]
        assert [requests.post(url, **options).status_code for options in forged] == [403] * 3
        assert requests.post(url, json=verdict | {"note": "x" * 70_000}).status_code == 413
        assert get_json(gateway, "detections")[0]["review"] is None
        assert requests.post(url, json=verdict).status_code == 204
        assert requests.post(url.replace("aa-1", "aa-9"), json=verdict).status_code == 404
