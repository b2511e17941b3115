"""Seeded fault injection between a real recorder and the gateway's real ingest and repair.

Only time and the broker are simulated. The broker acknowledges messages and then drops some.
"""

import json
import logging
import random
import shutil
from collections import Counter, defaultdict
from itertools import count
from types import SimpleNamespace

import pytest

from edgesound.config.mqtt import MqttSettings
from edgesound.mqtt.uplink import Uplink
from edgesound.protocol.parsing import parse_message
from edgesound.protocol.topics import build_topic
from edgesound.store.log_reader import read_log
from edgesound_gateway.ingest.gap_detector import GapDetector
from edgesound_gateway.services.fleet import list_stations
from edgesound_gateway.store import Database
from support.event_logs import set_read_only
from support.gateways import list_stored_events
from support.samples import build_detection
from support.stations import NOON, FakeClock, SimulatedRecorder

STATION = "oak-07"


class InProcessConnection:
    """A fake MqttConnection that is also its own paho client."""

    receive_maximum = 10

    def __init__(self, simulation, on_connect):
        self.client, self._simulation, self.on_connect = self, simulation, on_connect
        self._message_ids = count(1)
        simulation.connection = self

    def is_connected(self):
        return self._simulation.is_link_up

    def publish(self, topic, payload, qos, _retain):
        mid = next(self._message_ids)
        self._simulation.published.append((topic, payload))
        if qos:
            self.on_publish(self, None, mid, SimpleNamespace(is_failure=False), None)
        return SimpleNamespace(mid=mid)

    def will_set(self, *_, **__):
        pass

    def subscribe(self, _topics):
        pass


class Simulation:
    def __init__(self, directory, classifiers, database, seed):
        self.rng = random.Random(seed)
        self.directory, self.classifiers, self.database = directory, classifiers, database
        self.data_directory = directory / "data"
        self.spare_disks, self.backups, self.published = [], [], []
        self.gap_detector, self.now_s = GapDetector(database), 0.0
        self.is_link_up, self.loss_probability = True, 0.0
        self.payloads = {}  # of every event that was published, by id
        self.reported_last = defaultdict(int)  # by log, in the statuses that the gateway received
        self.received_seqs = defaultdict(set)
        self._serial_numbers = count()

    def create_copy_path(self):
        return self.directory / f"copy-{next(self._serial_numbers)}"

    def boot_recorder(self):
        boot_id = f"boot-{next(self._serial_numbers)}"
        (self.directory / "boot_id").write_text(boot_id)
        self.clock = FakeClock(NOON + self.now_s, synced=self.rng.random() < 0.5, boot=boot_id)
        self.start_recorder()

    def start_recorder(self):
        self.harness = SimulatedRecorder(
            self.data_directory, self.classifiers, self.clock, privacy="no_audio"
        )
        settings = MqttSettings(url="mqtt://127.0.0.1")
        resources = self.harness.resources
        self.uplink = Uplink(
            settings, STATION, resources.event_log, self.harness.get_status, resources.data_budget
        )
        self.connection.on_connect()

    def stop_recorder(self):
        """Cleanly, or by a kill: then the files stay as they are now, with their WAL."""
        if self.rng.random() < 0.5:
            self.harness.recorder.finish()
            self.harness.close()
            return
        files = {path: path.read_bytes() for path in self.data_directory.glob("*.db*")}
        self.harness.close()
        for path, content in files.items():
            path.write_bytes(content)

    def advance_time(self, duration_s):
        self.harness.drop_audio(duration_s, "no_microphone")
        self.harness.unplug_microphone(1)
        self.exchange_messages(duration_s)

    def exchange_messages(self, elapsed_s):
        self.now_s += elapsed_s
        self.uplink._run_step()
        while self.published:
            self._deliver_messages()
            self.uplink._run_step()

    def _deliver_messages(self):
        published, self.published, messages = self.published, [], []
        for topic, payload in published:
            fields = json.loads(payload)
            if "id" in fields:
                assert self.payloads.setdefault(fields["id"], payload) == payload, "id reused"
            if self.rng.random() < self.loss_probability:
                continue
            messages.append(parse_message(topic, payload.encode()))
            if "id" in fields:
                self.received_seqs[fields["log"]].add(fields["seq"])
            elif "earlier" in fields:
                for extent in (fields, *fields["earlier"]):
                    log = extent["log"]
                    self.reported_last[log] = max(self.reported_last[log], extent["last"])
        if messages:
            with self.database.begin_write() as repositories:
                repositories.events.ingest_messages(messages, NOON + self.now_s)
        for message in messages:
            self.gap_detector.observe_message(message)
        for station, request in self.gap_detector.build_due_requests(self.now_s):
            if self.rng.random() >= self.loss_probability:
                topic, payload = build_topic(station, "down/resend"), request.model_dump_json()
                message = SimpleNamespace(topic=topic, payload=payload.encode(), retain=False)
                self.connection.on_message(None, None, message)

    def check_completeness(self):
        is_missing = any(
            set(range(1, last + 1)) - self.received_seqs[log]
            for log, last in self.reported_last.items()
        )
        if is_missing:
            assert list_stations(self.database, 300)[0].completeness < 1
        return is_missing

    def write_detections(self):
        position_s = self.harness.recorder.pipeline.position_s
        self.harness.recorder.event_writer.write_findings(
            [build_detection(position_s)] * self.rng.randint(1, 12)
        )

    def restart_recorder(self):
        self.stop_recorder()
        self.start_recorder()

    def reboot_recorder(self):
        self.stop_recorder()
        self.boot_recorder()

    def create_backup(self):
        self.stop_recorder()
        self.backups.append(shutil.copytree(self.data_directory, self.create_copy_path()))
        self.start_recorder()

    def restore_file(self):
        """Over events.db alone, so the WAL of a killed recorder stays beside it."""
        self.stop_recorder()
        self.overwrite_log()
        self.start_recorder()

    def reflash_disk(self):
        self.stop_recorder()
        for path in self.data_directory.glob("events.db-*"):
            path.unlink()
        shutil.copytree(self.rng.choice(self.backups), self.data_directory, dirs_exist_ok=True)
        self.boot_recorder()

    def overwrite_log(self):
        backup = self.rng.choice(self.backups)
        self.data_directory.mkdir(exist_ok=True)
        shutil.copyfile(backup / "events.db", self.data_directory / "events.db")

    def delete_log(self):
        for path in self.data_directory.glob("events.db*"):
            path.unlink()

    def delete_directory(self):
        shutil.rmtree(self.data_directory, ignore_errors=True)

    def delete_log_while_stopped(self):
        self.stop_recorder()
        self.delete_log()
        self.start_recorder()

    def swap_disk(self, disk=None):
        """For a blank disk, or for one that was taken out before."""
        self.stop_recorder()
        if not disk and self.spare_disks and self.rng.random() < 0.5:
            disk = self.spare_disks.pop(0)
        self.spare_disks.append(self.data_directory.rename(self.create_copy_path()))
        if disk:
            disk.rename(self.data_directory)
        self.boot_recorder()

    def fail_disk(self):
        set_read_only(self.harness.event_log, not self.harness.event_log.write_error)

    def step_clock(self):
        self.clock.offset_s += self.rng.uniform(-1e5, 1e5)
        self.clock.has_synced = True

    def change_link(self):
        self.is_link_up = self.rng.random() < 0.7
        self.loss_probability = self.rng.choice([0, 0.3, 1])
        self.connection.on_connect()

    def restart_gateway(self):
        self.gap_detector = GapDetector(self.database)
        self.connection.on_connect()  # in place of the retained messages

    def drain_disk(self):
        """On a good link, for up to 20 minutes. Returns the ids of the disk's events."""
        self.is_link_up, self.loss_probability = True, 0
        self.connection.on_connect()
        while not self.harness.event_log.is_complete:
            self.advance_time(1)
        events = [json.loads(line) for line in read_log(self.data_directory, "events")]
        for _ in range(60):
            self.exchange_messages(20)
            if all(event["seq"] in self.received_seqs[event["log"]] for event in events):
                break
        return {event["id"] for event in events}


FAULTS = (
    *(
        Simulation.restart_recorder,
        Simulation.reboot_recorder,
        Simulation.create_backup,
        Simulation.restore_file,
        Simulation.reflash_disk,
    ),
    *(Simulation.overwrite_log, Simulation.delete_log, Simulation.delete_directory),
    *(Simulation.delete_log_while_stopped, Simulation.swap_disk, Simulation.step_clock),
    *(Simulation.fail_disk, Simulation.restart_gateway, *[Simulation.change_link] * 4),
)


@pytest.mark.parametrize(
    ("seed", "round_count"),
    [(0, 3), (1, 3), *(pytest.param(seed, 8, marks=pytest.mark.slow) for seed in range(2, 8))],
)
def test_delivery_stores_every_event_on_a_disk_once(
    tmp_path, built_in_classifiers, monkeypatch, caplog, seed, round_count
):
    caplog.set_level(logging.ERROR)
    with Database(f"sqlite:///{tmp_path}/gateway.db") as database:
        simulation = Simulation(tmp_path, built_in_classifiers, database, seed)
        monkeypatch.setattr("edgesound.store.checkpoint.BOOT_ID_PATH", tmp_path / "boot_id")
        monkeypatch.setattr("edgesound.store.retention.RESERVE_BYTES", 1)  # Backups copy it.
        fake_time = SimpleNamespace(monotonic=lambda: simulation.now_s)
        for name in ("uplink", "publisher", "outbox_sender", "status_publisher", "resend_handler"):
            monkeypatch.setattr(f"edgesound.mqtt.{name}.time", fake_time)
        monkeypatch.setattr(
            "edgesound.mqtt.uplink.MqttConnection",
            lambda _settings, _id, on_connect, **_: InProcessConnection(simulation, on_connect),
        )
        simulation.boot_recorder()
        simulation.create_backup()
        incomplete_count = 0
        for inject_fault in simulation.rng.sample(FAULTS * round_count, len(FAULTS) * round_count):
            inject_fault(simulation)
            simulation.write_detections()
            simulation.advance_time(simulation.rng.choice([1, 20, 60]))
            incomplete_count += simulation.check_completeness()
        assert incomplete_count > 0

        ids_on_disks = set()
        for _ in range(len(simulation.spare_disks) + 1):
            simulation.swap_disk(simulation.spare_disks.pop(0))
            ids_on_disks |= simulation.drain_disk()
        simulation.harness.close()
        simulation.check_completeness()
        stored_counts = Counter(event["id"] for event in list_stored_events(database))
    assert len(ids_on_disks) > 20
    assert ids_on_disks - set(stored_counts) == set()
    assert set(stored_counts.values()) == {1}
