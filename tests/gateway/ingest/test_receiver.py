"""No message and no accepted setting stops a running gateway."""

import copy
import json
import random

import pytest
import requests

from edgesound.detect.findings import ClockSet, Fault
from edgesound.protocol.events import encode_json
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.outputs.manager import OutputManager
from edgesound_gateway.store import ingestion
from support.broker import Subscriber
from support.gateways import (
    Webhook,
    build_status_fields,
    build_summary_event,
    dump_events,
    get_json,
    list_stored_events,
    run_gateway,
)
from support.samples import (
    build_alert,
    build_detection,
    build_detection_events,
    build_events,
    number_events,
)
from support.tools import wait_until

_VALUES = [
    None, True, False, 0, -1, 1, 2, 0.5, 1e9, -1e10, 1e10, 1e308, 2**40 - 1, 2**52 - 1, 2**64,
    "", "a" * 65, "é" * 200, "\0", "\ud800", "{x}%s</b>\n", "../x", "open", "closed", "unsynced",
    "corrected", "0001-01-01T00:00:00", "1970-01-01T00:00:00Z", "5000-12-31T23:59:59Z",
    [], {}, [90, -180], ["stalled"], {"active": 1}, [build_status_fields("b" * 65, 3)],
]  # fmt: skip
_PAGES = "", "alerts", "review", "metrics", "api/notifications"


def _list_fields(value):
    """Every (container, key) at any depth."""
    keys = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    return [field for key in keys for field in [(value, key), *_list_fields(value[key])]]


def _generate_messages(rng, station, log):
    fault = Fault(start_s=0, code="no_microphone", state="open", detail="Unplugged.")
    findings = (
        build_alert(),
        build_alert("closed"),
        build_alert(),
        build_detection(),
        fault,
        ClockSet(start_s=9, mono_to_utc_s=1.8e9),
    )
    events = [
        *build_events(*findings, station=station),
        build_summary_event(0, position=(1.0, 2.0), station=station),
    ]
    status = build_status_fields(
        log, 9, earlier=[build_status_fields("old", 3)], faults=["heat"], backlog=0
    )
    status |= {"battery_percent": 50, "heartbeat_s": 60, "position": [1, 2], "clock": "synced"}
    status |= {"remote": {"settings": "file", "counter": 1, "clips": True}, "disk_free_mb": 9}
    status |= rng.choice([{}, {"instance": "one", "open_episodes": []}])
    bodies = [(fields["kind"], fields) for fields in dump_events(number_events(events, log))]
    for kind, original in [*bodies, *[("status", status)] * 4, ("reply", {"body": "{}"})]:
        body = copy.deepcopy(original)
        for container, key in rng.sample(_list_fields(body), 1 if kind == "reply" else 2):
            container[key] = copy.deepcopy(rng.choice(_VALUES))
        if "seq" in body:
            body["id"] = f"{body['log']}-{body['seq']}"
        yield kind, json.dumps(body)


def test_gateway_survives_mutated_events_and_statuses(database, broker, tmp_path):
    rng, names = random.Random(0), [f"station-{index}" for index in range(4)]
    for name in names:
        (tmp_path / f"{name}.key").write_text("k" * 32)
    with Webhook() as webhook, Subscriber(broker.start(), "edgesound/+/down/+") as station:
        settings = {"notify": [{"webhook": webhook.url}], "keys_dir": tmp_path}

        def publish_message(name, kind, payload):
            is_retained = kind in ("status", "online")
            station.client.publish(f"edgesound/{name}/{kind}", payload, 1, is_retained)

        def check_gateway(log):
            (marker,) = dump_events(number_events(build_events(build_alert(label=log)), log))
            publish_message("oak-07", "alert", encode_json(marker))
            wait_until(
                lambda: (
                    marker in list_stored_events(gateway.database) or not gateway.receiver.is_alive
                )
            )
            assert (gateway.receiver.is_alive, gateway.outputs.is_alive) == (True, True)
            assert gateway.error_messages == []
            for path in (*_PAGES, *(f"stations/{name}" for name in names)):
                assert requests.get(gateway.url + path).ok, path

        with run_gateway(database, broker, **settings) as gateway:
            gateway.downlink.enqueue_requests(names, "settings", "")
            for name in names:
                publish_message(name, "online", encode_json({"online": True}))
            for round_index in range(2):
                for name in names * 4:
                    for kind, payload in _generate_messages(rng, name, f"log{rng.randrange(6)}"):
                        publish_message(name, kind, payload)
                check_gateway(f"marker{round_index}")
            for format_name in ("csv", "jsonl", "raven", "dwc"):
                query = {"format": format_name, "correct_times": True, "blur_km": 5}
                assert requests.get(gateway.url + "api/export", query).ok
            rejected = get_json(gateway, "rejected", limit=500)["latest"]
            assert 100 < len(rejected) < 500
            assert [entry for entry in rejected if "raises" in entry["cause"]] == []
            publish_message(names[0], "status", encode_json(build_status_fields("a" * 65, 1)))
            wait_until(lambda: station.list_messages("resend"))
        with run_gateway(database, broker, **settings) as gateway:  # with the retained statuses
            check_gateway("restarted")
            wait_until(
                lambda: any(
                    notification["name"] == "restarted" for notification in webhook.accepted
                )
            )


def test_receiver_isolates_a_message_that_raises_from_its_batch(tmp_path, broker, monkeypatch):
    def fail_on_seq(function, seq, get_events):
        def call_or_fail(*args):
            if any(event.body.seq == seq for event in get_events(args[-1])):
                raise RuntimeError("a defect")
            return function(*args)

        return call_or_fail

    monkeypatch.setattr(ingestion, "insert_clips", fail_on_seq(ingestion.insert_clips, 7, list))
    enqueue_change = fail_on_seq(OutputManager.enqueue_change, 9, lambda result: result.events)
    monkeypatch.setattr(OutputManager, "enqueue_change", enqueue_change)
    events = dump_events(number_events(build_detection_events(20)))
    database = f"sqlite:///{tmp_path}/gateway.db"
    with run_gateway(database, broker.start()) as gateway, Subscriber(broker) as station:
        for event in events:
            station.client.publish("edgesound/oak-07/detection", encode_json(event), qos=1)
        wait_until(
            lambda: list_stored_events(gateway.database) == events[:6] + events[7:], timeout_s=20
        )
        (rejected,) = get_json(gateway, "rejected")["latest"]
        assert rejected["cause"] == "storing raises RuntimeError: a defect"


def test_authorize_request_accepts_a_password_with_an_accent(tmp_path, broker):
    http = {"port": 0, "password": "forêt: privée"}
    with run_gateway(f"sqlite:///{tmp_path}/gateway.db", broker.start(), http=http) as gateway:

        def get_status_code(**options):
            return requests.get(gateway.url + "api/pulse", **options).status_code

        assert get_status_code(auth=("rené".encode(), "forêt: privée".encode())) == 200
        assert get_status_code(auth=("rené", "forêt: privée")) == 200  # sent as Latin-1
        assert get_status_code(auth=("me", "foret: privee")) == 401
        assert get_status_code(headers={"Authorization": "Basic é"}) == 401


def test_config_rejects_a_password_that_cannot_be_typed():
    with pytest.raises(ValueError, match="line break"):
        GatewayConfig(http={"password": "long enough\n"})
