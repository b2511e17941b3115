import os
import pty
import subprocess

from edgesound.common.yaml_settings import load_settings
from edgesound.config.recorder import RecorderConfig
from support.tools import EDGESOUND, run_edgesound


def test_init_writes_a_private_commented_file_and_never_overwrites(microphone, tmp_path):
    path = tmp_path / "etc" / "recorder.yaml"
    options = "--config", path, "--station", "007", "--lat", "-1", "--lon", "0"
    assert "fieldmic" in run_edgesound("init", *options, env=microphone.plug_in().env).stdout
    config = load_settings(path, RecorderConfig)
    assert (config.station.id, config.station.position) == ("007", (-1, 0))
    assert (config.audio.device, config.mqtt) == ("fieldmic", None)
    assert path.stat().st_mode & 0o077 == 0
    assert "already exists" in run_edgesound("init", *options, status=1).stderr


def test_init_prompts_on_a_terminal(microphone, tmp_path):
    master_fd, slave_fd = pty.openpty()
    os.write(master_fd, b"99\n1\nelm-2\n43,6 3,9\n43.6, 3.9\nmqtt://127.0.0.1:1\n")
    env = os.environ | microphone.plug_in().env
    subprocess.run([*EDGESOUND, "init"], stdin=slave_fd, cwd=tmp_path, env=env, timeout=60)
    for descriptor in (master_fd, slave_fd):
        os.close(descriptor)
    config = load_settings(tmp_path / "recorder.yaml", RecorderConfig)
    assert (config.station.id, config.station.position) == ("elm-2", (43.6, 3.9))
    assert config.mqtt.port == 1


def test_init_leaves_no_file_after_an_invalid_option(tmp_path):
    result = run_edgesound("init", "--station", "a/b", "--device", "x", cwd=tmp_path, status=1)
    assert "Nothing was written" in result.stderr
    assert not (tmp_path / "recorder.yaml").exists()
