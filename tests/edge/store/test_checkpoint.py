import shutil

import pytest

from edgesound.store.failover_log import FailoverEventLog
from support.event_logs import (
    append_events,
    convert_to_json,
    get_ids,
    list_pending_json,
    read_stored_ids,
    write_events,
)
from support.samples import build_detection_events


def test_open_of_a_cloned_log_starts_a_new_log_id(tmp_path):
    with FailoverEventLog(tmp_path / "a", "oak-07") as event_log:
        (original,) = append_events(event_log, build_detection_events(1))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    with FailoverEventLog(tmp_path / "b", "oak-07") as event_log:
        (cloned,) = append_events(event_log, build_detection_events(1))
        assert list_pending_json(event_log) == convert_to_json([original, cloned])
    assert cloned.log != original.log


@pytest.mark.parametrize("is_reflashed", [False, True])
def test_append_after_a_restore_in_place_reuses_no_id(
    data_directory, tmp_path, change_boot_id, is_reflashed
):
    logged = write_events(data_directory, build_detection_events(10))
    shutil.copytree(data_directory, tmp_path / "backup")
    for _ in range(2):
        logged += write_events(data_directory, build_detection_events(20))
        inode = (data_directory / "events.db").stat().st_ino
        shutil.copytree(tmp_path / "backup", data_directory, dirs_exist_ok=True)
        assert (data_directory / "events.db").stat().st_ino == inode
        if is_reflashed:
            change_boot_id()
    logged += write_events(data_directory, build_detection_events(5))
    assert len(set(get_ids(logged))) == 55
    assert read_stored_ids(data_directory) == get_ids(logged[:10] + logged[-5:])


def test_open_after_a_restore_starts_a_new_log_if_the_request_counter_fell(
    data_directory, tmp_path
):
    (event,) = write_events(data_directory, build_detection_events(1))
    shutil.copyfile(data_directory / "events.db", tmp_path / "backup.db")
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        event_log.run_with_log(lambda log: log.set_request_counter(7))
    shutil.copyfile(tmp_path / "backup.db", data_directory / "events.db")
    with FailoverEventLog(data_directory, "oak-07") as event_log:
        assert event_log.id != event.log  # so request 7, signed for that log, cannot be replayed


def test_open_without_a_runtime_directory_starts_a_new_log(data_directory, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(data_directory / "missing"))
    first, second = (write_events(data_directory, build_detection_events(1))[0] for _ in range(2))
    assert first.log != second.log
