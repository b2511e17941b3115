"""The systemd units. No test starts one: these check their syntax and their settings."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from edgesound.config.power import PowerSettings
from edgesound.power.battery import read_battery
from edgesound.power.commands import run_command
from support.tools import ROOT, find_program

UNIT_DIRECTORY = ROOT / "systemd"


def _read_values(unit, key):
    return re.findall(rf"^{key}=(.*)$", (UNIT_DIRECTORY / unit).read_text(), re.MULTILINE)


@pytest.fixture
def service_path(monkeypatch):
    (path,) = re.findall(r"PATH=(\S+)", " ".join(_read_values("edgesound.service", "Environment")))
    monkeypatch.setenv("PATH", path)


def test_systemd_analyze_accepts_every_unit():
    command = [find_program("systemd-analyze"), "verify", *UNIT_DIRECTORY.glob("edgesound*")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0
    assert "edgesound" not in result.stderr + result.stdout


@pytest.mark.parametrize("key", ["Wants", "After"])
def test_recorder_unit_depends_on_the_snd_module(key):
    assert "modprobe@snd.service" in " ".join(_read_values("edgesound.service", key)).split()


@pytest.mark.parametrize("unit", ["edgesound.service", "edgesound-gateway.service"])
def test_unit_leaves_other_disks_writable(unit):
    assert _read_values(unit, "ProtectSystem") == ["full"]


def test_read_battery_runs_a_shell_script_with_the_units_path(service_path, tmp_path):
    script = tmp_path / "battery-percent"
    script.write_text("#!/usr/bin/env bash\necho 'charge 80' | cut -d ' ' -f 2\n")
    script.chmod(0o755)
    assert read_battery(PowerSettings(command=[str(script)])).percent == 80


def test_read_battery_names_the_path_when_a_program_is_missing(service_path):
    reading = read_battery(PowerSettings(command="/bin/sh -c no-such-program"))
    assert f"not in PATH={os.environ['PATH']}" in reading.error_message


def test_stop_command_in_the_docs_creates_the_file_that_powers_off(service_path, tmp_path):
    documented = re.search(r"stop_command: (.*)", (ROOT / "docs" / "install.md").read_text())[1]
    (runtime_name,) = _read_values("edgesound.service", "RuntimeDirectory")
    (watched,) = map(Path, _read_values("edgesound-poweroff.path", "PathExists"))
    assert watched.parent == Path("/run", runtime_name)
    run_command(shlex.split(documented.replace(str(watched.parent), str(tmp_path))), "stop_command")
    assert (tmp_path / watched.name).exists()
    first, *_, last = _read_values("edgesound-poweroff.service", "ExecStart")
    assert (first, last) == (f"/bin/rm -f {watched}", "/bin/systemctl --no-block poweroff")
