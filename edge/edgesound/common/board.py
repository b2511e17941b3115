"""Reads the board's temperature and undervoltage alarm from sysfs."""

from contextlib import suppress
from pathlib import Path

SYS_CLASS = Path("/sys/class")


def _read_integers(pattern: str) -> list[int]:
    values = []
    for path in SYS_CLASS.glob(pattern):
        with suppress(OSError, ValueError):  # Reading a suspended sensor fails.
            values.append(int(path.read_bytes()))
    return values


def read_temperature_c() -> float | None:
    """Read thermal zone 0, which is the CPU on Pis and Jetsons."""
    readings = _read_integers("thermal/thermal_zone0/temp")
    return round(readings[0] / 1000, 1) if readings else None


def has_undervoltage() -> bool:
    """Whether a Pi's firmware reports undervoltage. A Pi Zero has no such sensor."""
    return any(_read_integers("hwmon/hwmon*/in0_lcrit_alarm"))
