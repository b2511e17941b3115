import json
import random
import shutil
import sqlite3
import subprocess
import sys
import time

import pytest

from edgesound.common.errors import EdgesoundError
from edgesound.protocol.parsing import parse_record
from edgesound.store import retention
from edgesound.store.event_log import EventLog
from edgesound.store.failover_log import FailoverEventLog
from edgesound.store.log_reader import read_log
from edgesound.store.records import StoredRecord
from support.event_logs import (
    RELEASED_DIRECTORY,
    acknowledge_events,
    append_events,
    convert_to_json,
    get_ids,
    list_pending_ids,
    list_pending_json,
    read_stored_ids,
    read_stored_json,
    write_events,
)
from support.samples import build_alert, build_detection_events, build_events
from support.tools import ROOT


def test_append_continues_numbering_after_a_restart_and_queues_alerts_first(tmp_path):
    with FailoverEventLog(tmp_path, "oak-07") as event_log:
        first = append_events(event_log, build_detection_events(3))
        acknowledge_events(event_log, 1)
    with FailoverEventLog(tmp_path, "oak-07") as event_log:
        (alert,) = append_events(event_log, build_events(build_alert()))
        assert alert.id == f"{first[0].log}-4"
        assert [event["seq"] for event in list_pending_json(event_log)] == [4, 2, 3]
        (extent,) = event_log.run_with_log(lambda log: log.list_extents(4))
        assert (extent.first, extent.sent, extent.last) == (1, 1, 4)
    assert read_stored_json(tmp_path) == convert_to_json([*first, alert])


def test_open_leaves_a_later_format_unchanged(tmp_path):
    with sqlite3.connect(tmp_path / "events.db") as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(EdgesoundError, match="Upgrade edgesound"):
        FailoverEventLog(tmp_path, "a")
    assert [path.name for path in tmp_path.iterdir()] == ["events.db"]


WRITER_SCRIPT = """
import pathlib, sys
from edgesound.store.failover_log import FailoverEventLog
from support.samples import build_detection_events
event_log = FailoverEventLog(pathlib.Path(sys.argv[1]), "oak-07")
while True:
    events = event_log.run_with_log(lambda log: log.append_records(build_detection_events(3)))
    print(events[-1].seq, flush=True)
"""


def test_append_loses_no_committed_event_on_sigkill(tmp_path):
    rng = random.Random(0)
    for _ in range(4):
        command = [sys.executable, "-c", WRITER_SCRIPT, tmp_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT / "tests") as writer:
            lines = [writer.stdout.readline()]
            time.sleep(rng.uniform(0, 0.1))
            writer.kill()
            committed_seq = int([*lines, *writer.stdout][-1])
        seqs = [event["seq"] for event in read_stored_json(tmp_path)]
        assert seqs == list(range(1, len(seqs) + 1))
        assert len(seqs) in (committed_seq, committed_seq + 3)


def test_list_events_and_extents_span_the_logs_of_many_boots(
    data_directory, change_boot_id, monkeypatch
):
    logged = write_events(data_directory, build_events(build_alert()))
    for boot_index in range(20):
        change_boot_id()
        logged += write_events(data_directory, build_detection_events(3 * (boot_index % 2)))
    change_boot_id()
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        newest = event_log.run_with_log(lambda log: log.list_newest_events(20))
        assert convert_to_json(newest) == convert_to_json(logged[::-1][:20])
        open_events = event_log.run_with_log(EventLog.list_open_episodes)
        assert convert_to_json(open_events) == convert_to_json(logged[:1])
        assert [extent.last for extent in event_log.get_extents()] == [0, *[3] * 10, 1]
        acknowledge_events(event_log)
        event_log.run_with_log(lambda log: retention.prune_events(log, 5))
        oldest = [(e.first, e.last) for e in event_log.get_extents()[-3:]]
    assert oldest == [(2, 3), (4, 3), (2, 1)]  # A pruned log still reports its event count.
    assert read_stored_ids(data_directory) == get_ids(logged[5:])


def test_import_records_keeps_a_payload_that_fails_the_schema(data_directory):
    payload = '{"v":1,"kind":"fault","log":"aa","seq":1,"episode":"e","state":"open","x":1.50}'
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        record = StoredRecord.from_payload(payload)
        event_log.run_with_log(lambda log: log.import_records([(record, True)]))
        assert event_log.run_with_log(EventLog.list_open_episodes) == []
        assert event_log.run_with_log(lambda log: log.list_newest_events(5)) == []
        assert event_log.is_complete
        assert event_log.run_with_log(EventLog.count_backlog) == 1
    assert list(read_log(data_directory, "events")) == [payload]


def test_open_reads_all_of_a_released_log(data_directory):
    shutil.copytree(RELEASED_DIRECTORY / "event-log-1", data_directory)
    expected = json.loads((data_directory / "expected.json").read_text())
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        assert event_log.is_complete
        assert list_pending_ids(event_log) == expected["unsent"]
        assert event_log.run_with_log(lambda log: log.get_metadata("spent")) == [20833, 1234]
        (fault,) = event_log.run_with_log(EventLog.list_open_episodes)
        assert (fault.code, fault.state) == ("no_microphone", "open")
        events = event_log.run_with_log(lambda log: log.list_newest_events(100))
        assert convert_to_json(events[::-1]) == list(map(json.loads, expected["events"]))
        (new_event,) = append_events(event_log, build_detection_events(1))
        assert new_event.id not in get_ids(events)
    assert list(read_log(data_directory, "events"))[:-1] == expected["events"]
    candidates = list(read_log(data_directory, "candidates"))
    assert candidates == expected["candidates"]
    assert convert_to_json(map(parse_record, candidates)) == list(map(json.loads, candidates))
