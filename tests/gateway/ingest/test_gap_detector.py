"""Reused ids, corrected copies, completeness and resend requests, without a broker."""

import csv
import json
import random
from dataclasses import replace

import pytest

from edgesound.detect.findings import ClockSet
from edgesound.protocol.events import (
    assign_sequence_number,
    correct_times,
    encode_event,
    encode_json,
)
from edgesound_gateway.exports.filters import ExportOptions
from edgesound_gateway.exports.formats import generate_export
from edgesound_gateway.ingest.gap_detector import GapDetector
from edgesound_gateway.ingest.importer import import_events
from edgesound_gateway.services.events import list_latest_detections
from edgesound_gateway.services.fleet import list_stations
from edgesound_gateway.store import Database
from support.gateways import (
    build_message,
    build_status_fields,
    build_summary_event,
    dump_events,
    get_activity,
    list_stored_events,
    store_events,
)
from support.samples import (
    ANCHOR,
    build_detection,
    build_detection_events,
    build_events,
    number_events,
)


class FakeStation:
    """One online station and a gateway's gap detector, on a fake clock."""

    def __init__(self, store):
        self.store, self.now_s = store, 0
        self.restart_gateway()

    def restart_gateway(self):
        self._detector = GapDetector(self.store)
        self._send_messages([("online", {"online": True})])

    def _send_messages(self, bodies):
        messages = [build_message("oak-07", kind, body) for kind, body in bodies]
        with self.store.begin_write() as repositories:
            repositories.events.ingest_messages(messages, 1e9 + self.now_s)
        for message in messages:
            self._detector.observe_message(message)

    def send_events(self, events):
        self._send_messages([(event.kind, event) for event in events])

    def send_status(self, *args, **fields):
        self._send_messages([("status", build_status_fields(*args, **fields))])

    def serve_requests(self, events_by_log, round_count=5, interval_s=10):
        """Resend the requested events, and return the requests."""
        requests = []
        for _ in range(round_count):
            self.now_s += interval_s
            for _, request in list(self._detector.build_due_requests(self.now_s)):
                requests.append(request)
                events = events_by_log.get(request.log, [])
                self.send_events(
                    [e for low, high in request.ranges for e in events[low - 1 : high]]
                )
        return requests

    def get_completeness(self):
        return list_stations(self.store, 900)[0].completeness


@pytest.fixture
def station(tmp_path):
    with Database(f"sqlite:///{tmp_path}/gateway.db") as store:
        yield FakeStation(store)


def _restore_log(events, kept_count, new_count, start_s=10_000):
    new_events = build_events(*(build_detection(start_s + 3 * index) for index in range(new_count)))
    seqs = range(kept_count + 1, kept_count + new_count + 1)
    return events[:kept_count] + [
        assign_sequence_number(event, "aa", seq)
        for event, seq in zip(new_events, seqs, strict=True)
    ]


def _assert_same_events(actual, expected):
    assert sorted(map(encode_json, actual)) == sorted(set(map(encode_event, expected)))


def test_ingest_messages_keeps_both_events_under_a_reused_id(store, tmp_path):
    station, old_events = FakeStation(store), number_events(build_detection_events(2))
    new_events = _restore_log(old_events, 1, 1)
    station.send_events(old_events + new_events)
    station.send_events(new_events + old_events)
    _assert_same_events(list_stored_events(store), old_events + new_events)
    assert get_activity(store).species[0].detections == 3
    assert [(s.stored, s.logged) for s in list_stations(store, 900)] == [(3, 3)]
    reused_id = list_latest_detections(store, "oak-07", 9)[0].id
    with store.begin_write() as repositories:
        assert repositories.reviews.set_verdict("oak-07", reused_id, "confirmed", "")
    rows = csv.DictReader(generate_export(store, "csv", ExportOptions(), None, tmp_path))
    assert {row["id"]: row["review"] for row in rows} == {
        "aa-1": "",
        "aa-2": "",
        reused_id: "confirmed",
    }


@pytest.mark.parametrize("is_copy_first", [False, True])
def test_import_treats_a_corrected_copy_as_a_duplicate(station, tmp_path, is_copy_first):
    unsynced, offset_s = replace(ANCHOR, utc_s=0, is_synced=False), ANCHOR.utc_s - ANCHOR.mono_s
    events = number_events(
        [
            *build_events(build_detection(), anchor=unsynced),
            build_summary_event(0, position=(43.61, 3.91), anchor=unsynced),
            *build_events(ClockSet(start_s=70, mono_to_utc_s=offset_s)),
        ]
    )
    copies = dump_events(correct_times(event, offset_s) for event in events)
    events = dump_events(events)
    copies[1]["position"] = [43.6, 3.9]
    results = []
    for source in (copies, events) if is_copy_first else (events, copies):
        path = tmp_path / "events.jsonl"
        path.write_text("".join(json.dumps(event, sort_keys=True) + "\n" for event in source))
        result = import_events(path, station.store, None)
        results.append((result.new_event_count, result.duplicate_count, result.error_count))
    assert results == [(3, 0, 0), (0, 3, 0)]
    (detection,) = list_latest_detections(station.store, "oak-07", 9)
    assert (detection.start, detection.clock) == ("2027-01-15T08:00:00.000Z", "corrected")


@pytest.mark.parametrize("new_count", [50, 500])
def test_gap_detector_recovers_dropped_events_with_reused_ids(station, new_count):
    old_events = number_events(build_detection_events(1100))
    station.send_events(old_events)
    station.send_status(last=1100)
    log_events = _restore_log(old_events, 1000, new_count)
    station.send_status(last=len(log_events))
    assert station.get_completeness() < 1
    requests = station.serve_requests({"aa": log_events})
    _assert_same_events(list_stored_events(station.store), old_events + log_events)
    assert station.get_completeness() == 1
    assert min(request.ranges[0][0] for request in requests) > 800
    assert station.serve_requests({"aa": log_events}) == []


def test_list_stations_counts_a_missing_event_whose_id_was_reused(station):
    old_events = number_events(build_detection_events(20))
    station.send_events(old_events[:14] + old_events[15:])
    station.send_status(last=20)
    log_events = _restore_log(old_events, 10, 15)
    station.send_status(last=10)
    station.send_events(log_events[10:])
    station.send_status(last=25)
    station.serve_requests({"aa": log_events})
    assert [(s.stored, s.logged, s.lost) for s in list_stations(station.store, 900)] == [
        (34, 35, 1)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_gap_detector_stores_the_whole_log_after_repeated_restores(station, seed):
    rng, log_events = random.Random(seed), []
    for step in range(6):
        log_events = _restore_log(log_events, rng.randint(0, len(log_events)), 0)
        station.send_status(last=len(log_events))
        kept_count = len(log_events)
        log_events = _restore_log(log_events, kept_count, rng.randint(1, 40), start_s=1000 * step)
        station.send_events([event for event in log_events[kept_count:] if rng.random() < 0.7])
        station.send_status(last=len(log_events))
        if set(map(encode_event, log_events)) - set(
            map(encode_json, list_stored_events(station.store))
        ):
            assert station.get_completeness() < 1
        station.serve_requests({"aa": log_events}, interval_s=3600)
        assert set(map(encode_event, log_events)) <= set(
            map(encode_json, list_stored_events(station.store))
        )
    assert station.get_completeness() == 1


def test_gap_detector_remembers_every_reported_log_across_restarts(station):
    events_by_log = {
        f"log{index}": number_events(build_detection_events(2), f"log{index}")
        for index in range(30)
    }
    for log in events_by_log:
        station.send_status("current", earlier=[build_status_fields(log, 2)], instance="one")
    station.restart_gateway()
    station.send_status("current", instance="one")
    assert (
        len(station.serve_requests(events_by_log, round_count=1)) == 4
    )  # A recorder queues only 8.
    station.serve_requests(events_by_log, round_count=7, interval_s=1)
    assert (len(list_stored_events(station.store)), station.get_completeness()) == (60, 1)


def test_gap_detector_stops_requesting_a_swapped_disk_until_it_is_reported_again(station):
    station.send_status("old", 5)
    station.send_status("new")
    assert len(station.serve_requests({}, round_count=20, interval_s=600)) == 12
    station.restart_gateway()
    station.send_status("new")
    assert (station.serve_requests({}), station.get_completeness()) == ([], 0)
    station.send_status("old", 5)
    station.serve_requests({"old": number_events(build_detection_events(5), "old")})
    assert station.get_completeness() == 1


def test_gap_detector_skips_a_log_id_that_a_request_cannot_hold(station):
    store_events(station.store, build_detection_events(1))
    station.send_status("a" * 65, 1, earlier=[build_status_fields("aa", 2)])
    assert [request.log for request in station.serve_requests({}, round_count=1)] == ["aa"]
