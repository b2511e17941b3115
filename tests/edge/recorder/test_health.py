"""Faults of the board, the disk and the uplink."""

from edgesound.common import board
from edgesound.store.event_log import EventLog
from support.samples import build_detection_events
from support.stations import SimulatedRecorder


def test_check_system_opens_and_closes_heat_undervoltage_low_disk_and_refused(
    tmp_path, classifiers, monkeypatch
):
    sensors = [tmp_path / "thermal/thermal_zone0/temp", tmp_path / "hwmon/hwmon1/in0_lcrit_alarm"]
    for path, value in zip(sensors, ("83500\n", "1\n"), strict=True):
        path.parent.mkdir(parents=True)
        path.write_text(value)
    monkeypatch.setattr(board, "SYS_CLASS", tmp_path)
    with SimulatedRecorder(tmp_path / "data", classifiers) as simulation:
        simulation.event_log.get_free_bytes = lambda: 50_000_000
        simulation.event_log.run_with_log(
            lambda log: (
                log.append_records(build_detection_events(1))
                and log.outbox.record_acknowledgements([], [log.outbox.list_pending(1)[0].key])
            )
        )
        simulation.play_hiss(45)
        status = simulation.get_status()
        assert sorted(status.faults) == ["heat", "low_disk", "refused", "undervoltage"]
        assert (status.temperature_c, status.disk_free_mb) == (83.5, 50)
        for path in sensors:
            path.write_text("0\n")
        simulation.event_log.get_free_bytes = lambda: 10**10
        simulation.event_log.run_with_log(
            lambda log: log.outbox.record_acknowledgements(
                [log.outbox.list_refused(1, after_key=0)[0].key], []
            )
        )
        simulation.play_hiss(620)
        assert simulation.get_status().faults == []
        assert len(simulation.list_faults()) == 8


def test_check_log_reports_write_errors_and_corruption_while_analysis_continues(
    tmp_path, classifiers
):
    (tmp_path / "events.db").write_bytes(b"not a database" * 1000)
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.play_hiss(10)
        simulation.event_log.run_with_log(
            lambda log: log.database.execute("PRAGMA query_only = ON")
        )
        simulation.play_hiss(180)
        assert simulation.event_log.run_with_log(EventLog.list_open_episodes) == []
        assert sorted(simulation.list_faults()) == [
            (code, state) for code in ("log_damaged", "storage") for state in ("closed", "open")
        ]
        assert len(simulation.list_events("summary")) == 3
