"""The titles and bodies of notifications."""

from dataclasses import replace

import pytest

from edgesound.detect.findings import Fault
from edgesound_gateway.services.events import list_alerts
from support.outputs import (
    build_alert_events,
    create_webhook_manager,
    ingest_events,
    wait_until_drained,
)
from support.samples import build_alert, build_events, number_events


@pytest.mark.parametrize("reason", ["stopped", "restart", "no_audio", "schedule", "battery", "new"])
def test_notify_reports_an_interrupted_alert(sqlite_store, endpoint, reason):
    with create_webhook_manager(sqlite_store, endpoint) as manager:
        ingest_events(sqlite_store, manager, *build_alert_events(reason=reason))
        wait_until_drained(manager)
    payload = endpoint.accepted[1]
    assert payload["title"] == "Alert interrupted at oak-07: chainsaw"
    assert payload["body"].startswith("It may not be over: the recorder")
    assert "at least 15 s" in payload["body"]
    (alert,) = list_alerts(sqlite_store, is_open=False, limit=9)
    assert (payload["interrupted"], alert.interrupted, alert.duration_s) == (True, True, 15)


def test_notify_omits_an_unknown_duration_and_never_clears_a_stopped_fault(sqlite_store, endpoint):
    fault = Fault(start_s=0, code="no_microphone", state="open", detail="Unplugged.")
    findings = [build_alert(), build_alert("closed", end_s=5, reason="restart")]
    for reason in ("stopped", "cleared"):
        findings += [fault, replace(fault, state="closed", end_s=9, reason=reason)]
    with create_webhook_manager(sqlite_store, endpoint) as manager:
        ingest_events(sqlite_store, manager, *number_events(build_events(*findings), "aa"))
        wait_until_drained(manager)
    assert "lasted" not in endpoint.accepted[1]["body"]
    assert endpoint.titles[3::2] == [
        "Fault interrupted at oak-07: no microphone",
        "Fault over at oak-07: no microphone",
    ]


def test_deliver_mentions_another_open_alert_in_a_late_close(store, endpoint):
    first, late_close, second = number_events(
        build_events(build_alert(), build_alert("closed"), build_alert()), "aa"
    )
    with create_webhook_manager(store, endpoint) as manager:
        ingest_events(store, manager, first, second, late_close)
        wait_until_drained(manager)
    assert "Another alert of this kind is still open" in endpoint.accepted[2]["body"]
