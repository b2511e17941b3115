from edgesound.protocol.events import CandidatesRecord
from edgesound.store import retention
from edgesound.store.failover_log import FailoverEventLog
from edgesound.store.log_reader import read_log
from support.event_logs import (
    acknowledge_events,
    append_events,
    convert_to_json,
    get_ids,
    read_stored_ids,
    read_stored_json,
)
from support.samples import build_detection_events


def test_prune_deletes_by_sequence_number_and_only_on_low_disk(tmp_path, monkeypatch):
    with FailoverEventLog(tmp_path, "oak-07") as event_log:
        # Timestamps decrease, so pruning by date would delete the newest events.
        events = convert_to_json(append_events(event_log, build_detection_events(6000)[::-1]))
        acknowledge_events(event_log, 5000)
        event_log.run_maintenance()
        assert len(read_stored_json(tmp_path)) == 6000
        monkeypatch.setattr(event_log, "get_free_bytes", lambda: 1000)
        event_log.run_maintenance()
        remaining = read_stored_json(tmp_path)
        assert 1000 < len(remaining) < 6000
        assert remaining == events[-len(remaining) :]
        assert (
            event_log.run_with_log(lambda log: log.list_extents(1))[0].first == remaining[0]["seq"]
        )
        monkeypatch.setattr(retention, "SPARE_BYTES", 10**9)
        event_log.run_maintenance()
    assert read_stored_json(tmp_path) == events[5000:]


def test_prune_deletes_the_oldest_candidates_before_any_event(data_directory, monkeypatch):
    candidates = [
        CandidatesRecord.model_construct(kind="candidates", station="a", mono_s=i, label="x" * 1000)
        for i in range(3000)
    ]
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        logged = append_events(event_log, build_detection_events(500) + candidates)
        acknowledge_events(event_log)
        monkeypatch.setattr(event_log, "get_free_bytes", lambda: 1000)
        event_log.run_maintenance()
        remaining = read_stored_json(data_directory, "candidates")
        assert 0 < len(remaining) < len(candidates)
        assert (remaining, read_stored_ids(data_directory)) == (
            convert_to_json(candidates[-len(remaining) :]),
            get_ids(logged),
        )
        monkeypatch.setattr(retention, "SPARE_BYTES", 10**9)
        event_log.run_maintenance()
        assert not list(read_log(data_directory, "candidates"))
