import logging
import re

import pytest
import soundfile

from edgesound.config.recorder import RecorderConfig
from edgesound.recorder.status_socket import LocalStatus, serve_status
from edgesound.setup import doctor, model_checks
from edgesound.setup.check_result import CheckResult
from support.samples import generate_hiss
from support.stations import SimulatedRecorder
from support.tools import run_edgesound


def parse_levels(output):
    return {line.split()[1]: line.split()[0] for line in output.splitlines()[:-1]}


def test_doctor_passes_a_working_setup(microphone, broker, recorder_file, tmp_path):
    soundfile.write(tmp_path / "hiss.wav", generate_hiss(120, 8000, 0.01), 8000)
    microphone.plug_in().start_playback(tmp_path / "hiss.wav")
    config = recorder_file(
        station={"id": "oak-07", "timezone": "UTC"},
        audio={"device": "fieldmic"},
        mqtt={"url": broker.start().url},
        samples={"length_s": 60, "every_s": 600, "hours": "4am to 2pm"},
        power={"command": "echo 80"},
        birds=False,
    )
    output = run_edgesound("doctor", "--config", config, env=microphone.env).stdout
    assert set(parse_levels(output)) >= {"microphone", "clock", "models", "speed", "disk", "broker"}
    assert (parse_levels(output)["microphone"], parse_levels(output)["broker"]) == ("ok", "ok")
    for expected in ("known-answer", "04:00 to 14:00 UTC", "at 80%", "MB a month"):
        assert expected in output
    assert int(re.search(r"(\d+) MB of audio", output)[1]) == pytest.approx(218, abs=5)
    assert output.endswith("\nGO\n")
    assert not (tmp_path / "data").exists()


def test_doctor_reports_every_failure_without_the_password(
    microphone, broker, recorder_file, tmp_path
):
    (tmp_path / "models" / "cnn10").mkdir(parents=True)
    broker.start(broker.write_password_file("oak-07", "right"))
    config = recorder_file(
        audio={"device": "fieldmic"},
        mqtt={"url": broker.url.replace("//", "//oak-07:hunter2@")},
        models_dir=tmp_path / "models",
    )
    result = run_edgesound("doctor", "--config", config, env=microphone.plug_in().env, status=1)
    assert result.stdout.endswith("NO GO: fix microphone, models, broker.\n")
    assert "gives no signal" in result.stdout
    assert "hunter2" not in result.stdout + result.stderr


@pytest.fixture
def run_doctor(built_in_classifiers, tmp_path, capsys, monkeypatch):
    """Runs `doctor` beside a healthy simulated recorder, whose status takes `status_changes`."""
    monkeypatch.setattr(model_checks, "check_speed", lambda _: CheckResult("ok", "Not measured."))
    with SimulatedRecorder(tmp_path / "data", built_in_classifiers) as simulation:
        simulation.play_hiss(3)
        status = LocalStatus(**dict(simulation.get_status()) | {"link": "no broker is set"})

    def run_checks(settings, **status_changes):
        config = RecorderConfig(station={"id": "oak-07"}, data_dir=tmp_path / "data", **settings)
        with serve_status(config.data_directory, lambda: status.model_copy(update=status_changes)):
            is_go = doctor.run_checks(config)
        return is_go, capsys.readouterr().out

    logger = logging.getLogger("edgesound")
    level = logger.level
    yield run_checks
    logger.setLevel(level)


def test_doctor_fails_without_birdnet_unless_birds_are_off(run_doctor):
    is_go, output = run_doctor({})
    assert not is_go
    assert output.endswith(" models.\n")
    assert "edgesound convert --int8 --models" in output
    assert run_doctor({"birds": False})[0]


def test_doctor_fails_each_check_whose_fault_the_recorder_reports(run_doctor):
    settings = {"birds": False, "power": {"command": "echo 80"}}
    is_go, output = run_doctor(settings, faults=["storage", "battery_unreadable", "heat"])
    assert not is_go
    failed_checks = [name for name, level in parse_levels(output).items() if level == "FAIL"]
    assert failed_checks == ["battery", "disk", "recorder"]
    assert all(fault in output for fault in ("storage", "battery_unreadable", "heat"))


def test_doctor_fails_if_the_recorder_has_not_loaded_an_installed_model(run_doctor):
    is_go, output = run_doctor({"birds": False}, models=["an-earlier-model"])
    assert not is_go
    assert "has not loaded cnn10" in output


def test_status_fails_if_no_recorder_is_running(recorder_file):
    assert "No recorder" in run_edgesound("status", "--config", recorder_file(), status=1).stderr
