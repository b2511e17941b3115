"""A recorder's behaviour inside and outside its schedules."""

import psutil

from edgesound.protocol.timestamps import parse_time
from support.fake_models import replace_species_classifier
from support.samples import generate_hiss
from support.stations import NOON, FakeClock, SimulatedRecorder
from support.tools import BackgroundCommand, run_edgesound, wait_until


def test_recorder_applies_each_models_schedule(tmp_path, built_in_classifiers):
    settings = {
        "station": {"id": "oak-07", "timezone": "+01:00"},
        "birds": {"hours": "13:00 to 13:02"},
        "soundscape": {"duty": {"length_s": 30, "every_s": 120}},
    }
    with SimulatedRecorder(
        tmp_path, replace_species_classifier(built_in_classifiers, keep_soundscape=True), **settings
    ) as simulation:
        simulation.run_schedule(245, generate_hiss(1, 8000))
        efforts = [minute["effort"] for minute in simulation.list_events("summary")]
        assert simulation.list_faults() == []
    seconds_by_model = [
        tuple(round(effort["by_model"][name]) for name in ("birdnet", "cnn10"))
        for effort in efforts
    ]
    assert seconds_by_model == [(60, 30), (60, 0), (0, 30), (0, 0)]
    assert [round(effort["usable_s"]) for effort in efforts] == [60, 60, 30, 0]
    assert efforts[3]["gaps"] == {"schedule": 60}
    assert efforts[2]["savings"] == {"birds_schedule": 60, "soundscape_schedule": 30}
    assert efforts[3]["captured_s"] <= 3


def test_recorder_ignores_schedules_until_the_clock_is_synced(tmp_path, built_in_classifiers):
    classifiers, clock = replace_species_classifier(built_in_classifiers), FakeClock(synced=False)
    birds = {"hours": "sunset to sunrise"}
    station = {"id": "oak-07", "latitude": 0, "longitude": 0}
    with SimulatedRecorder(
        tmp_path, classifiers, clock, birds=birds, station=station
    ) as simulation:
        simulation.run_schedule(60, generate_hiss(1, 8000))
        clock.has_synced = True
        simulation.run_schedule(65, generate_hiss(1, 8000))
        first, second = simulation.list_events("summary")
    assert (first["effort"]["usable_s"], second["effort"]["gaps"]) == (60, {"schedule": 60})
    assert parse_time(second["start"]) == NOON + 60


def test_recorder_closes_the_microphone_between_duty_cycles(microphone, recorder_file, tmp_path):
    config = recorder_file(
        station={"id": "oak-07", "trust_clock": True},
        audio={"device": "fieldmic"},
        soundscape={"duty": {"length_s": 5, "every_s": 12}},
    )
    with BackgroundCommand(
        tmp_path, "run", "--config", config, env=microphone.plug_in().env
    ) as recorder:
        recorder.wait_for_output("Listening")
        daemon = psutil.Process(recorder.process.pid)
        wait_until(lambda: not daemon.children())
        wait_until(daemon.children)
        assert "Faults       none" in run_edgesound("status", "--config", config).stdout
        recorder.stop()
    assert "FAULT" not in recorder.output
