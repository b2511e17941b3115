"""Episodes whose closing event never arrives."""

import time
from dataclasses import replace

import pytest

from edgesound.detect.findings import Fault
from edgesound.protocol.events import encode_event
from edgesound_gateway.ingest.importer import import_events
from edgesound_gateway.services.events import list_alerts
from edgesound_gateway.services.fleet import list_stations
from support.gateways import (
    build_summary_event,
    store_events,
    store_messages,
    store_status,
)
from support.samples import ANCHOR, build_alert, build_events, number_events

NEXT_BOOT = replace(ANCHOR, utc_s=ANCHOR.utc_s + 9000, boot="next")


def _list_alerts(store, *, is_open):
    return list_alerts(store, is_open=is_open, limit=9)


def test_ingest_messages_interrupts_episodes_after_a_disk_swap(store):
    fault = Fault(start_s=0, code="no_microphone", state="open", detail="Unplugged.")
    opening, closing = build_events(build_alert(), build_alert("closed", end_s=130))
    events = number_events(
        [*build_events(fault), opening, build_summary_event(0), build_summary_event(60), closing]
    )
    store_messages(store, *(("oak-07", event.kind, event) for event in events[:4]))
    store_status(store, last=4, faults=["no_microphone"])
    assert len(_list_alerts(store, is_open=True)) == 1
    store_status(store, "bb")
    assert (list_stations(store, 900)[0].faults, _list_alerts(store, is_open=True)) == ([], [])
    (alert,) = _list_alerts(store, is_open=False)
    assert (alert.interrupted, alert.duration_s) == (True, 115)
    store_messages(store, ("oak-07", "alert", events[4]))
    (alert,) = _list_alerts(store, is_open=False)
    assert (alert.interrupted, alert.duration_s) == (False, 125)


def test_ingest_messages_waits_for_a_closing_event_in_the_backlog(sqlite_store):
    (opening,) = store_events(sqlite_store, build_events(build_alert()))
    now_s, status = time.time(), {"log": "bb", "instance": "x", "backlog": 9}
    for elapsed_s, open_episodes, expected_count in (
        (0, [opening.episode], 1),
        (1000, [opening.episode], 1),
        (1060, [], 1),
        (1661, [], 0),
    ):
        store_status(
            sqlite_store, **status, open_episodes=open_episodes, received_s=now_s + elapsed_s
        )
        assert len(_list_alerts(sqlite_store, is_open=True)) == expected_count


@pytest.mark.parametrize(("anchor", "expected_counts"), [(NEXT_BOOT, [0, 0]), (ANCHOR, [1, 0])])
def test_ingest_messages_interrupts_an_unlisted_log_after_a_reboot_or_a_timeout(
    sqlite_store, anchor, expected_counts
):
    store_events(sqlite_store, build_events(build_alert()))
    store_events(sqlite_store, [build_summary_event(0, anchor=anchor)], "bb")
    for elapsed_s, expected_count in zip((0, 601), expected_counts, strict=True):
        store_status(sqlite_store, "bb", 1, instance="x", received_s=time.time() + elapsed_s)
        assert len(_list_alerts(sqlite_store, is_open=True)) == expected_count


def test_import_interrupts_an_alert_of_an_earlier_boot(sqlite_store, tmp_path):
    events_by_log = {
        "aa": [*build_events(build_alert()), build_summary_event(0)],
        "bb": [build_summary_event(0, anchor=NEXT_BOOT)],
    }
    for (log, events), expected_count in zip(events_by_log.items(), (1, 0), strict=True):
        (tmp_path / "events.jsonl").write_text(
            "\n".join(map(encode_event, number_events(events, log)))
        )
        import_events(tmp_path / "events.jsonl", sqlite_store, None)
        assert len(_list_alerts(sqlite_store, is_open=True)) == expected_count
    assert _list_alerts(sqlite_store, is_open=False)[0].duration_s == 55
