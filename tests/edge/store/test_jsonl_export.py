import json
import shutil

from edgesound.store.failover_log import FailoverEventLog
from edgesound.store.jsonl_export import export_log_lines
from edgesound.store.log_reader import read_log
from support.event_logs import (
    RELEASED_DIRECTORY,
    append_events,
    convert_to_json,
)
from support.samples import build_detection_events
from support.tools import parse_json_lines, run_edgesound


def test_export_reads_a_recorder_log(tmp_path, recorder_file):
    config = recorder_file()
    assert "no event log" in run_edgesound("export", "--config", config, status=1).stderr
    with FailoverEventLog(tmp_path / "data", "oak-07") as event_log:
        events = convert_to_json(append_events(event_log, build_detection_events(3)))
        assert parse_json_lines(run_edgesound("export", "--config", config).stdout) == events
    assert (
        parse_json_lines(run_edgesound("export", "--data-dir", tmp_path / "data").stdout) == events
    )


def test_export_corrects_only_unsynced_times(data_directory):
    shutil.copytree(RELEASED_DIRECTORY / "event-log-1", data_directory)
    lines = list(export_log_lines(data_directory, candidates=False, correct_times=True))
    sample = json.loads(lines[0])
    assert (sample["clock"], sample["start"]) == ("corrected", "2027-01-15T12:00:00.000Z")
    assert lines[2:] == [f"{payload}\n" for payload in read_log(data_directory, "events")][2:]
