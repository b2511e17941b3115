"""Other programs delete or replace the open log."""

import os
import shutil

import pytest

from edgesound.common.errors import ConfigError
from edgesound.store.event_log import EventLog
from edgesound.store.failover_log import FailoverEventLog
from edgesound.store.log_reader import read_log
from support.event_logs import (
    acknowledge_events,
    append_events,
    finish_recovery,
    get_ids,
    list_pending_ids,
    read_stored_ids,
    write_events,
)
from support.samples import build_detection_events
from support.stations import SimulatedRecorder


def delete_files(data_directory, pattern):
    for path in data_directory.glob(pattern):
        path.unlink()


def replace_directory(data_directory, backup_directory):
    shutil.rmtree(data_directory)
    shutil.copytree(backup_directory, data_directory)


INTERFERENCE = {
    "delete file": lambda data, _: delete_files(data, "events.db"),
    "delete WAL": lambda data, _: delete_files(data, "events.db-*"),
    "delete all": lambda data, _: delete_files(data, "events.db*"),
    "delete directory": lambda data, _: shutil.rmtree(data),
    "move directory": lambda data, _: data.rename(data.with_name("moved")),
    "rename over file": lambda data, backup: (backup / "events.db").replace(data / "events.db"),
    "replace directory": replace_directory,
    "overwrite": lambda data, backup: shutil.copyfile(backup / "events.db", data / "events.db"),
    "truncate": lambda data, _: os.truncate(data / "events.db", 0),
}


@pytest.mark.parametrize("name", INTERFERENCE)
def test_append_after_interference_loses_nothing(data_directory, tmp_path, name):
    logged = write_events(data_directory, build_detection_events(10))
    shutil.copytree(data_directory, tmp_path / "backup")
    logged += write_events(data_directory, build_detection_events(100))
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        logged += append_events(event_log, build_detection_events(10))
        INTERFERENCE[name](data_directory, tmp_path / "backup")
        logged += append_events(event_log, build_detection_events(10))
        assert "deleted or replaced" in event_log.recovery_message
        finish_recovery(event_log)
        assert list_pending_ids(event_log) == read_stored_ids(data_directory) == get_ids(logged)
        with pytest.raises(ConfigError, match="already running"):
            FailoverEventLog(data_directory, "oak-07")
    assert read_stored_ids(data_directory) == get_ids(logged)


def test_delete_keeps_acknowledged_events_for_repair_without_resending_them(data_directory):
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        logged = append_events(event_log, build_detection_events(10))
        acknowledge_events(event_log)
        shutil.rmtree(data_directory)
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        assert list_pending_ids(event_log) == []
    assert read_stored_ids(data_directory) == get_ids(logged)


def test_delete_fails_over_until_the_directory_can_be_created(data_directory):
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        logged = append_events(event_log, build_detection_events(10))
        shutil.rmtree(data_directory)
        data_directory.touch()
        logged += append_events(event_log, build_detection_events(10))
        event_log.run_maintenance()
        assert event_log.write_error
        data_directory.unlink()
        event_log.run_maintenance()
        assert read_stored_ids(data_directory) == get_ids(logged)


def test_delete_opens_a_fault_that_later_closes(data_directory, built_in_classifiers):
    with SimulatedRecorder(data_directory, built_in_classifiers, privacy="no_audio") as simulation:
        simulation.unplug_microphone(1)
        delete_files(data_directory, "events.db*")
        simulation.unplug_microphone(2)
        assert "log_damaged" in simulation.get_status().faults
        simulation.unplug_microphone(360)
        assert ("log_damaged", "closed") in simulation.list_faults()


def test_touch_read_and_wal_checkpoints_raise_no_fault(data_directory):
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        log_id = event_log.id
        events = build_detection_events(1) * 7000
        for _ in range(3):
            append_events(event_log, events)  # enough for SQLite to write the main file
            os.utime(data_directory / "events.db", (0, 0))
            next(read_log(data_directory, "events"))
        assert (
            event_log.run_with_log(EventLog.count_backlog),
            event_log.recovery_message,
            event_log.id,
        ) == (21_000, None, log_id)
