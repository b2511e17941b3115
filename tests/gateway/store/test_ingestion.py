"""Ingestion and the tables derived from it, on SQLite and on PostgreSQL."""

import random
from dataclasses import replace

import pytest

from edgesound.detect.findings import ClockSet
from edgesound_gateway.services.events import list_alerts
from edgesound_gateway.services.fleet import list_stations
from support.gateways import (
    build_summary_event,
    dump_events,
    get_activity,
    list_stored_events,
    store_events,
    store_messages,
)
from support.samples import (
    ANCHOR,
    build_alert,
    build_detection,
    build_detection_events,
    build_events,
    number_events,
)

UNSYNCED = replace(ANCHOR, utc_s=ANCHOR.utc_s - 3 * 86_400, is_synced=False)


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_ingest_messages_corrects_clocks_in_any_order_and_with_duplicates(store, batch_size):
    clock_set = ClockSet(start_s=70, mono_to_utc_s=ANCHOR.utc_s - ANCHOR.mono_s)
    events = number_events(
        [
            *build_events(build_detection(), build_alert(), build_alert("closed"), anchor=UNSYNCED),
            build_summary_event(0, anchor=UNSYNCED),
            *build_events(clock_set, build_detection(80)),
            build_summary_event(60, leq_db=-40.0),
        ]
    )
    arrivals = random.Random(batch_size - 1).sample(events * 2, 2 * len(events))
    for index in range(0, len(arrivals), batch_size):
        store_messages(store, *(("oak-07", e.kind, e) for e in arrivals[index:][:batch_size]))
    assert list_stored_events(store) == dump_events(events)
    activity = get_activity(store)
    assert (activity.days[-1], sum(map(sum, activity.usable_s))) == ("2027-01-15", 120)
    assert activity.species[0].by_day == [None] * 6 + [2]
    assert activity.species[0].by_hour == [None] * 8 + [2] + [None] * 15
    assert [level for level in activity.leq_db if level] == [-42.6]
    assert not list_alerts(store, is_open=True, limit=9)
    (alert,) = list_alerts(store, is_open=False, limit=9)
    assert (alert.start, alert.clock) == ("2027-01-15T08:00:05.000Z", "corrected")


def test_set_verdict_updates_species_counts_which_exclude_replays(store):
    def count_detections():
        return {species.label: species.detections for species in get_activity(store).species}

    emu = build_detection(label="Dromaius", range="unexpected")
    replayed = build_detection_events(1)[0].model_copy(update={"replay": True})
    store_events(store, [*build_events(build_detection(), emu), replayed])
    assert count_detections() == {"Strix aluco": 1}
    with store.begin_write() as repositories:
        repositories.reviews.set_verdict("oak-07", "aa-1", "rejected", "")
        for _ in range(2):
            repositories.reviews.set_verdict("oak-07", "aa-2", "confirmed", "escaped")
    assert count_detections() == {"Dromaius": 1}
    with store.begin_write() as repositories:
        repositories.reviews.set_verdict("oak-07", "aa-1", None, "")
    assert count_detections() == {"Strix aluco": 1, "Dromaius": 1}


def test_list_deployments_starts_one_at_each_move(store):
    positions = (43.6, 3.9), (43.6001, 3.9), (43.7, 3.9), None, (43.6, 3.9)
    summaries = [build_summary_event(i * 1000, position=p) for i, p in enumerate(positions)]
    store_events(store, summaries[::-1])
    with store.begin_read() as repositories:
        deployments = repositories.aggregates.list_deployments("oak-07")
    assert [(d.id, d.from_s - ANCHOR.utc_s, d.position[0]) for d in deployments] == [
        ("oak-07.1", 0, 43.6001),
        ("oak-07.2", 2000, 43.7),
        ("oak-07.3", 4000, 43.6),
    ]


def test_list_stations_separates_backlog_from_lost_events_and_sorts_by_urgency(store):
    events = number_events(build_detection_events(10))
    status = {"log": "aa", "first": 5, "last": 10, "sent": 8, "backlog": 2}
    store_messages(store, ("ash-1", "online", {"online": True}))
    store_messages(store, ("yew-9", "status", status | {"first": 1}), received_s=1e9)
    detections = [("oak-07", "detection", event) for event in events[3:8]]
    store_messages(store, *detections, ("oak-07", "status", status))
    yew, oak, ash = list_stations(store, 900)
    assert (yew.state, ash.station, ash.concerns) == ("silent", "ash-1", [])
    assert (oak.completeness, oak.lost, oak.concerns) == (0.5, 3, ["events lost"])
    store_events(store, build_detection_events(10))  # as by an import
    assert [(s.completeness, s.lost) for s in list_stations(store, 900, "oak-07")] == [(1, 0)]
