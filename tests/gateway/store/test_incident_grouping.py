"""Grouping alerts into incidents."""

import random
from dataclasses import replace

import pytest

from edgesound.detect.findings import ClockSet
from edgesound_gateway.config.incidents import IncidentSettings
from edgesound_gateway.store import Database, compute_alert_id
from support.gateways import build_summary_event, restore_database, store_events
from support.incidents import (
    POSITIONS,
    build_episode,
    list_incidents,
    store_alerts,
    store_positions,
)
from support.samples import ANCHOR, build_events


@pytest.fixture
def sqlite_store(tmp_path):
    with Database(f"sqlite:///{tmp_path}/gateway.db") as database:
        yield database


def _summarize_incidents(database):
    return sorted((incident.stations, incident.is_likely) for incident in list_incidents(database))


@pytest.mark.parametrize(
    ("station", "fields", "expected_count"),
    [
        ("ash-02", {"offset_s": 15}, 1),
        ("ash-02", {"offset_s": -600, "duration_s": 601}, 1),
        ("ash-02", {"offset_s": 16}, 2),
        ("ash-02", {"offset_s": -4000, "duration_s": 5000}, 2),
        ("ash-02", {"label": "chainsaw"}, 2),
        ("ash-02", {"replay": True}, 2),
        ("ash-02", {"anchor": replace(ANCHOR, is_synced=False)}, 2),
        ("yew-9", {}, 2),
        ("oak-07", {"offset_s": 9}, 2),
        ("no-position", {}, 2),
    ],
)
def test_group_alerts_needs_one_rule_nearby_at_the_same_time(
    sqlite_store, station, fields, expected_count
):
    store_positions(sqlite_store)
    store_alerts(
        sqlite_store, *build_episode("oak-07")[::2], *build_episode(station, **fields)[::2]
    )
    is_likely = [incident.is_likely for incident in list_incidents(sqlite_store)]
    assert is_likely == [expected_count == 1] * expected_count


def test_group_alerts_gives_the_same_incidents_in_any_order(store):
    store_positions(store)
    rng = random.Random(0)
    for index in range(8):
        label = f"rule{index}"
        episodes = [("oak-07", 0, 300), ("ash-02", 290, 4), ("yew-9", 300, 4), ("ash-02", 900, 4)]
        events = [e for args in episodes for e in build_episode(*args, label=label)[::2]]
        for event in rng.sample(events * 2, 2 * len(events)):
            store_alerts(store, event)
        incidents = sorted(list_incidents(store, label=label), key=lambda i: i.start_s)
        assert [(i.stations, i.is_likely, i.is_open) for i in incidents] == [
            (["oak-07", "ash-02", "yew-9"], True, False),
            (["ash-02"], False, False),
        ]


@pytest.mark.parametrize(("delay_s", "expected_count"), [(5, 1), (86_400, 2)])
def test_group_alerts_extends_an_open_alert_only_if_it_is_live(
    sqlite_store, delay_s, expected_count
):
    start_s = ANCHOR.utc_s + delay_s
    store_positions(sqlite_store, received_s=start_s)
    store_alerts(sqlite_store, build_episode("oak-07")[0], received_s=start_s)
    later_s = start_s + 590
    store_alerts(sqlite_store, build_episode("oak-07", 580, label="siren")[0], received_s=later_s)
    store_alerts(sqlite_store, build_episode("ash-02", 600)[0], received_s=start_s + 600)
    assert len(list_incidents(sqlite_store, label="gunshot")) == expected_count


def test_group_alerts_waits_for_a_clock_event_and_a_position(store):
    store_positions(store, {"oak-07": POSITIONS["oak-07"]})
    unsynced = replace(ANCHOR, utc_s=1000, is_synced=False)
    store_alerts(store, build_episode("oak-07", anchor=unsynced)[0], build_episode("ash-02")[0])
    store_events(store, build_events(ClockSet(start_s=9, mono_to_utc_s=ANCHOR.utc_s - 100)))
    assert _summarize_incidents(store) == [(["ash-02"], False), (["oak-07"], False)]
    store_events(store, [build_summary_event(0, position=POSITIONS["ash-02"], station="ash-02")])
    (incident,) = list_incidents(store)
    assert (len(incident.stations), incident.is_likely, incident.start_s) == (2, True, ANCHOR.utc_s)


def test_group_alerts_uses_the_stored_settings(sqlite_store):
    with sqlite_store.begin_write() as repositories:
        repositories.incidents.store_settings(IncidentSettings(radius_m=5000, window_s=60))
    store_positions(sqlite_store)
    store_alerts(sqlite_store, build_episode("oak-07")[0], build_episode("yew-9", 50)[0])
    assert _summarize_incidents(sqlite_store) == [(["oak-07", "yew-9"], True)]


def test_merge_incidents_keeps_ids_timelines_and_verdicts(store):
    store_positions(store)
    oak, yew = build_episode("oak-07"), build_episode("yew-9")
    store_alerts(store, oak[0], yew[0])
    yew_id = compute_alert_id("yew-9", yew[0].episode)
    with store.begin_write() as repositories:
        assert repositories.incidents.append_entry(yew_id, "incident", "acknowledgement")
        repositories.incidents.append_entry(yew_id, "incident", "verdict", verdict="rejected")
    store_alerts(store, build_episode("ash-02")[0], yew[2])
    with store.begin_read() as repositories:
        incident = repositories.incidents.get_incident(yew_id)
        timeline = repositories.incidents.list_timeline(incident)
    assert [entry.kind for entry in timeline] == ["acknowledgement", "verdict"]
    assert list_incidents(store, is_acknowledged=True, is_open=True, station="yew-9") == [incident]
    verdicts = {alert.body.station: alert.verdict for alert in incident.alerts}
    assert verdicts == {"oak-07": None, "ash-02": None, "yew-9": "rejected"}


def test_migrate_format_2_gives_incidents_with_their_acknowledgements(database):
    restore_database(database, f"gateway-2.{database.partition(':')[0]}.sql")
    with Database(database) as store, store.begin_read() as repositories:
        (incident,) = repositories.incidents.list_incidents(limit=9, is_acknowledged=True)
        (entry,) = repositories.incidents.list_timeline(incident)
    assert (incident.is_likely, entry.kind, entry.note) == (True, "acknowledgement", "Patrol sent")
