import sqlite3
from contextlib import closing

import pytest

from edgesound.common.errors import EdgesoundError
from edgesound.config.recorder import RecorderConfig
from edgesound.recorder.main_loop import run_recorder
from edgesound.store.event_log import EventLog
from edgesound.store.failover_log import FailoverEventLog
from support.event_logs import (
    acknowledge_events,
    append_events,
    convert_to_json,
    get_ids,
    list_pending_ids,
    read_stored_ids,
    read_stored_json,
    set_read_only,
    write_events,
)
from support.samples import build_detection_events
from support.tools import find_free_port


def test_append_fails_over_to_memory_and_returns_to_disk(tmp_path):
    with FailoverEventLog(tmp_path, "oak-07") as event_log:
        before = append_events(event_log, build_detection_events(2))
        set_read_only(event_log)
        during = append_events(event_log, build_detection_events(2))
        assert "readonly" in event_log.write_error
        assert list_pending_ids(event_log) == get_ids(before + during)
        event_log.run_maintenance()
        assert event_log.write_error is None
        after = append_events(event_log, build_detection_events(1))
        assert event_log.run_with_log(EventLog.count_backlog) == 5
    assert len({event.id for event in before + during + after}) == 5
    assert read_stored_json(tmp_path) == convert_to_json(before + during + after)


@pytest.mark.parametrize("error", [MemoryError(), sqlite3.IntegrityError("UNIQUE failed")])
@pytest.mark.parametrize("failure_count", [1, 3])
def test_run_with_log_does_not_treat_other_errors_as_corruption(
    data_directory, error, failure_count
):
    errors = [error] * failure_count

    def append_or_fail(log):
        if errors and not event_log.write_error:
            raise errors.pop()
        return log.append_records(build_detection_events(1))

    with FailoverEventLog(data_directory, "oak-07") as event_log:
        logged = append_events(event_log, build_detection_events(3)) + event_log.run_with_log(
            append_or_fail
        )
        assert event_log.recovery_message is None
    assert [path.name for path in data_directory.glob("*.db")] == ["events.db"]
    assert read_stored_ids(data_directory) == get_ids(logged)


def test_get_extents_lists_the_logs_of_an_unwritable_disk(data_directory):
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        append_events(event_log, build_detection_events(5))
        acknowledge_events(event_log)
        set_read_only(event_log)
        append_events(event_log, build_detection_events(2))
        assert [extent.last for extent in event_log.get_extents()] == [2, 5]


def test_run_reports_events_lost_on_shutdown(data_directory, scene, monkeypatch, caplog):
    write_events(data_directory, build_detection_events(7))
    with closing(sqlite3.connect(data_directory / "events.db")) as db:
        db.execute("CREATE TRIGGER t BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'bad'); END")
    config = RecorderConfig(
        station={"id": "oak-07"},
        data_dir=data_directory,
        mqtt={"url": f"mqtt://127.0.0.1:{find_free_port()}"},
    )
    monkeypatch.setattr("edgesound.recorder.main_loop._REPLAY_TIMEOUT_S", 0)
    with pytest.raises(EdgesoundError, match="3 events are lost"):
        run_recorder(config, [scene], lambda: False)
    assert "7 events are not delivered yet" in caplog.text
