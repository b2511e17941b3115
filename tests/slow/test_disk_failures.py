"""A real file system that fills up, or turns read-only."""

import json
import subprocess
from contextlib import suppress

import pytest

from edgesound.store.log_reader import read_log
from support.broker import Subscriber
from support.event_logs import (
    convert_to_json,
    read_stored_json,
)
from support.samples import build_detection_events
from support.stations import UplinkHarness
from support.tools import filter_events, run_edgesound, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def disk(tmp_path):
    directory = tmp_path / "disk"
    directory.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "disk", directory]).returncode:
        pytest.skip("mounting a small file system needs root")
    yield directory
    subprocess.run(["umount", "--lazy", directory], check=True)


def fill_disk(disk):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def test_append_on_a_full_disk_prunes_acknowledged_events(disk, broker):
    with (
        Subscriber(broker.start()) as subscriber,
        UplinkHarness(disk, broker.url).connect() as sender,
    ):
        sender.append_events(build_detection_events(3000))
        sender.wait_until_sent()
        fill_disk(disk)
        for _ in range(300):
            last = sender.append_events(build_detection_events(20))[-1]
            sender.wait_until_sent()
            sender.event_log.run_maintenance()
        wait_until(lambda: len({event["id"] for event in subscriber.events}) == 9000)
        assert sender.event_log.write_error is None
    seqs = [json.loads(line)["seq"] for line in read_log(disk / "oak-07", "events")]
    assert seqs == list(range(seqs[0], last.seq + 1))


def test_append_on_a_full_disk_keeps_unsent_events(disk, broker):
    with UplinkHarness(disk, broker.url) as sender:
        logged = sender.append_events(build_detection_events(100))
        fill_disk(disk)
        for _ in range(500):
            logged += sender.append_events(build_detection_events(20))
        assert "full" in sender.event_log.write_error
        (disk / "filler").unlink()
        sender.event_log.run_maintenance()
        assert (sender.event_log.write_error, sender.backlog_count) == (None, 10_100)
    assert read_stored_json(disk / "oak-07") == convert_to_json(logged)


def test_run_on_a_read_only_disk_sends_and_exports(disk, broker, recorder_file, scene):
    run_edgesound("run", "--config", recorder_file(data_dir=disk), "--input", scene)
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    config = recorder_file(data_dir=disk, mqtt={"url": broker.start().url})
    with Subscriber(broker) as subscriber:
        assert "held in memory" in run_edgesound("run", "--config", config, "--input", scene).stderr
        wait_until(
            lambda: len(filter_events(subscriber.events, "alert")) == 4
        )  # the earlier run's too
    assert len(run_edgesound("export", "--data-dir", disk).stdout.splitlines()) == 3
