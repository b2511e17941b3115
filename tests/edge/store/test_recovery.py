import pytest

from edgesound.store.failover_log import FailoverEventLog
from support.event_logs import (
    append_events,
    convert_to_json,
    finish_recovery,
    list_pending_json,
    read_stored_json,
)
from support.samples import build_detection_events


def write_corrupt_log(directory, offset, garbage):
    with FailoverEventLog(directory, "oak-07") as event_log:
        events = append_events(event_log, build_detection_events(1000))
    with (directory / "events.db").open("r+b") as file:
        file.seek(offset)
        file.write(garbage)
    return convert_to_json(events)


@pytest.mark.parametrize(
    ("offset", "garbage"),
    [(0, bytes(4096)), (3 * 4096, b"\xff" * 4096), (40 * 4096, b"\xa5" * 4096), (167_000, b"#")],
    ids=["header", "tree", "page of events", "one byte"],
)
def test_recover_quarantines_a_corrupt_log_and_imports_its_records(tmp_path, offset, garbage):
    before = write_corrupt_log(tmp_path, offset, garbage)
    readable = read_stored_json(tmp_path)
    assert 985 <= len(readable) <= 1000
    assert all(event in before for event in readable)
    with FailoverEventLog(tmp_path, "oak-07") as event_log:
        list_pending_json(event_log)
        (new,) = append_events(event_log, build_detection_events(1))
        assert (event_log.write_error, new.seq) == (None, 1)
        assert new.log != before[0]["log"]
        finish_recovery(event_log)
        assert {e["id"] for e in list_pending_json(event_log)} == {
            new.id,
            *(e["id"] for e in readable),
        }
    assert sorted(path.name for path in tmp_path.glob("*.db")) == ["events.db", "recovered-1.db"]
    assert len(read_stored_json(tmp_path)) == len(readable) + 1


def test_recover_restarts_after_an_interruption(tmp_path):
    write_corrupt_log(tmp_path, 0, bytes(100))
    with FailoverEventLog(tmp_path, "oak-07") as event_log:
        event_log.run_recovery_step()
        assert event_log.recovery_message
    with FailoverEventLog(tmp_path, "oak-07") as event_log:
        finish_recovery(event_log)
        assert len(list_pending_json(event_log)) == 1000
