"""Which notifications a change gives."""

import json
from dataclasses import replace

import pytest

from edgesound.detect.findings import Fault
from edgesound_gateway.services.events import list_alerts
from support.broker import Subscriber
from support.gateways import list_stored_events, run_gateway
from support.outputs import (
    ALERT_TITLES,
    STATUS_FIELDS,
    build_alert_events,
    create_anchor,
    create_webhook_manager,
    ingest_events,
    ingest_messages,
    wait_until_drained,
)
from support.samples import build_alert, build_detection, build_events
from support.stations import UplinkHarness
from support.tools import wait_until


def test_notify_sends_each_episode_once(tmp_path, database, broker, endpoint):
    subjects = ["alerts", "stations", "new_species"]
    entry = {"webhook": endpoint.url, "about": subjects, "species": "tawny owl"}
    fault = Fault(start_s=0, code="silence", state="open", detail="No signal.")
    faults = [replace(fault, code=code) for code in ("silence", "heat", "mostly_unusable")]
    raven = build_detection(label="Corvus corax", common_name="Common Raven")
    events = build_events(build_alert(), build_alert("closed"), *faults, anchor=create_anchor(30))
    events += build_events(
        build_detection(),
        build_detection(5),
        build_detection(9),
        raven,
        raven,
        build_detection(label="Emu", range="unexpected"),
    )
    events += [event.model_copy(update={"replay": True}) for event in build_events(build_alert())]
    with (
        run_gateway(database, broker.start(), notify=[entry]) as gateway,
        UplinkHarness(tmp_path, broker.url) as sender,
        Subscriber(broker) as subscriber,
    ):
        log = sender.append_events(events)[0].log
        sender.connect()
        wait_until(lambda: len(list_stored_events(gateway.database)) == len(events))
        request = json.dumps({"log": log, "ranges": [[1, 99]]})
        subscriber.client.publish("edgesound/oak-07/down/resend", request)
        wait_until(lambda: len(subscriber.events) >= 2 * len(events))
        sender.append_events(build_events(build_alert(label="last")))
        wait_until(lambda: endpoint.accepted and endpoint.accepted[-1]["name"] == "last")
    assert endpoint.titles[:-1] == [
        *ALERT_TITLES,
        "oak-07 cannot hear: silence",
        "oak-07 cannot hear: little usable audio",
        "New species at oak-07: Tawny Owl",
        "Tawny Owl at oak-07",
        "New species at oak-07: Common Raven",
    ]
    assert "It lasted 15 s" in endpoint.accepted[1]["body"]
    assert endpoint.accepted[1]["interrupted"] is False
    assert "ago" not in endpoint.accepted[0]["body"]


def test_notify_reports_a_card_swap_and_then_the_real_close(store, endpoint):
    opening_event, closing_event = build_alert_events()
    with create_webhook_manager(store, endpoint) as manager:
        ingest_messages(
            store, manager, [("oak-07", "status", STATUS_FIELDS | {"last": 1, "sent": 1})]
        )
        ingest_events(store, manager, opening_event)
        ingest_messages(store, manager, [("oak-07", "status", STATUS_FIELDS | {"log": "bb"})])
        (alert,) = list_alerts(store, is_open=False, limit=9)
        assert (alert.state, alert.interrupted) == ("closed", True)
        ingest_events(store, manager, closing_event)
        wait_until_drained(manager)
    assert endpoint.titles[1] == "Alert interrupted at oak-07: chainsaw"
    assert endpoint.titles[::2] == ALERT_TITLES


@pytest.mark.parametrize("is_one_batch", [True, False])
def test_deliver_sends_the_opening_first_when_the_close_arrives_first(
    store, endpoint, is_one_batch
):
    opening_event, closing_event = build_alert_events()
    batches = (
        [[closing_event, opening_event]] if is_one_batch else [[closing_event], [opening_event]]
    )
    with create_webhook_manager(store, endpoint) as manager:
        for batch in batches:
            ingest_events(store, manager, *batch)
            wait_until_drained(manager)
    assert endpoint.titles == ALERT_TITLES
    payload = endpoint.accepted[0]
    assert (payload["time"], payload["event"]["state"]) == (opening_event.start, "open")
