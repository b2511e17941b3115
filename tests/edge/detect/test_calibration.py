"""`edgesound calibrate`."""

import numpy as np
import pytest
import soundfile

from edgesound.common.yaml_settings import load_settings
from edgesound.config.recorder import RecorderConfig
from support.samples import generate_hiss, generate_sine
from support.tools import run_edgesound

RATE_HZ = 32_000


def test_calibrate_changes_one_line_of_the_settings(tmp_path):
    config, original = tmp_path / "c.yaml", b"# mine\r\nstation: {id: a}\r\n"
    config.write_bytes(original + b"alerts: {loud: {min_level_db: 70}}")
    assert "edgesound calibrate" in run_edgesound("run", "--config", config, status=1).stderr
    run_edgesound("calibrate", "--config", config, "--sensitivity", "-26")
    assert load_settings(config, RecorderConfig).calibration_db == 120
    soundfile.write(
        tmp_path / "t.wav",
        np.concatenate([generate_hiss(1), generate_sine(4, -17.3, 1003.7)]),
        RATE_HZ,
    )
    run_edgesound("calibrate", "--config", config, "--tone", "94", "--input", tmp_path / "t.wav")
    assert load_settings(config, RecorderConfig).calibration_db == 111.3
    assert config.read_bytes().startswith(original)
    assert config.read_bytes().count(b"calibration_db") == 1


def test_calibrate_measures_a_tone_through_the_microphone(microphone, recorder_file, tmp_path):
    soundfile.write(tmp_path / "tone.wav", generate_sine(60, -20, 1000, 48_000), 48_000)
    microphone.plug_in().start_playback(tmp_path / "tone.wav")
    config = recorder_file(audio={"device": "fieldmic"})
    run_edgesound("calibrate", "--config", config, "--tone", "94", env=microphone.env)
    assert load_settings(config, RecorderConfig).calibration_db == pytest.approx(114, abs=0.1)


@pytest.mark.parametrize(
    ("samples", "message"),
    [(generate_hiss(4), "Seat the calibrator"), (generate_sine(4, 6).clip(-1, 1), "overloaded")],
)
def test_calibrate_rejects_noise_and_clipping(recorder_file, tmp_path, samples, message):
    soundfile.write(tmp_path / "t.wav", samples, RATE_HZ)
    config = recorder_file()
    options = "--tone", "94", "--input", tmp_path / "t.wav"
    assert message in run_edgesound("calibrate", "--config", config, *options, status=1).stderr
    assert "calibration" not in config.read_text()
