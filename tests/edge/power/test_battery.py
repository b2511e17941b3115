"""Reading the battery from a command or from sysfs."""

import psutil
import pytest

from edgesound.common import board
from edgesound.config.power import PowerSettings
from edgesound.power import commands
from edgesound.power.battery import read_battery
from support.tools import wait_until

VOLTAGE_SETTINGS = {"empty_v": 12, "full_v": 13}


@pytest.mark.parametrize(
    ("command", "settings", "percent"),
    [
        ("echo 87", {}, 87),
        ("echo 'battery: 87,5 %'", {}, 87.5),
        ("echo 12.4V", VOLTAGE_SETTINGS, 40),
        ("echo 14.4", VOLTAGE_SETTINGS, 100),
    ],
)
def test_read_battery_parses_percent_or_volts(command, settings, percent):
    assert read_battery(PowerSettings(command=command, **settings)).percent == percent


@pytest.mark.parametrize(
    ("command", "settings", "message"),
    [
        ("echo nan", {}, "one number"),
        ("echo 12.4 V", {}, "power.empty_v"),
        ("printf '\\377\\376'", {}, "one number"),
        ("echo 4200", {}, "outside the valid range"),
        ("echo 0.0", VOLTAGE_SETTINGS, "outside the valid range"),
        ("sh -c 'echo 5; exit 3' hunter2", {}, "status 3"),
        ("/no/such/program", {}, "cannot be run"),
        ("yes", {}, "did not end"),
        ("sh -c 'sleep 987 & sleep 987'", {}, "did not end"),
    ],
)
def test_read_battery_reports_a_failing_command_and_kills_its_children(
    command, settings, message, monkeypatch
):
    if message == "did not end":
        monkeypatch.setattr(commands, "COMMAND_TIMEOUT_S", 0.3)
    reading = read_battery(PowerSettings(command=command, **settings))
    assert (reading.percent, message in reading.error_message) == (None, True)
    assert "hunter2" not in reading.error_message
    wait_until(
        lambda: all(
            process.info["cmdline"] != ["sleep", "987"]
            for process in psutil.process_iter(["cmdline"])
        )
    )


def test_read_battery_finds_the_sysfs_supply(tmp_path, monkeypatch):
    files = {"AC/type": "Mains", "ups/type": "Battery", "ups/capacity": 63}
    for name, value in (files | {"ups/voltage_now": 12_250_000}).items():
        (tmp_path / "power_supply" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "power_supply" / name).write_text(f"{value}\n")
    monkeypatch.setattr(board, "SYS_CLASS", tmp_path)
    assert read_battery(PowerSettings()).percent == 63
    assert read_battery(PowerSettings(supply="ups", **VOLTAGE_SETTINGS)).percent == 25
    assert "one of: AC, ups" in read_battery(PowerSettings(supply="BAT0")).error_message
