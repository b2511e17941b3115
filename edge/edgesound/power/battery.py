"""Polls the battery on a background thread, through sysfs or the user's command."""

import logging
import re
import threading
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from edgesound.common import board
from edgesound.common.errors import EdgesoundError
from edgesound.config.power import PowerSettings
from edgesound.power.commands import run_command

log = logging.getLogger(__name__)

POLL_S = 60.0
_NUMBER = re.compile(r"\s*(?:[a-z_ ]+[:=])?\s*(\d+(?:[.,]\d+)?)\s*(%|v)?\s*", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class BatteryReading:
    percent: float | None = None
    error_message: str | None = None


def _read_from_sysfs(settings: PowerSettings) -> float:
    supplies = sorted((board.SYS_CLASS / "power_supply").glob("*"))
    for supply in supplies:
        with suppress(OSError, ValueError):
            is_battery = (supply / "type").read_text().strip() == "Battery"
            if supply.name == settings.supply or (is_battery and not settings.supply):
                if settings.full_v:
                    return int((supply / "voltage_now").read_text()) / 1e6
                return int((supply / "capacity").read_text())
    raise EdgesoundError(
        "No battery can be read. Set power.command, or power.supply to one of: "
        f"{', '.join(supply.name for supply in supplies) or 'none'}."
    )


def _read_from_command(settings: PowerSettings) -> float:
    output = run_command(settings.command, "power.command")
    match = _NUMBER.fullmatch(output)
    if not match or (match[2] and (match[2] == "%") == bool(settings.full_v)):
        unit = "volts" if settings.full_v else "percent; for volts set power.empty_v and full_v"
        raise EdgesoundError(f"power.command should print one number, in {unit}.")
    return float(match[1].replace(",", "."))


def read_battery(settings: PowerSettings) -> BatteryReading:
    try:
        value = _read_from_command(settings) if settings.command else _read_from_sysfs(settings)
    except EdgesoundError as error:
        return BatteryReading(error_message=str(error))
    empty, full = settings.empty_v or 0, settings.full_v or 100
    # A disconnected sensor reads 0 V, which is impossible while the board runs.
    minimum, maximum = empty / 2, full * (1.5 if settings.full_v else 1.05)
    if not minimum <= value <= maximum:
        unit = " V" if settings.full_v else "%"
        return BatteryReading(
            error_message=f"Battery reading {value:g}{unit} is outside the valid range "
            f"{minimum:g} to {maximum:g}{unit}. Check power.supply or power.command."
        )
    return BatteryReading(round(min(100, max(0, (value - empty) / (full - empty) * 100)), 1))


class BatteryMonitor(AbstractContextManager["BatteryMonitor"]):
    def __init__(self, settings: PowerSettings) -> None:
        self._settings = settings
        self._stop_event = threading.Event()
        self.reading = BatteryReading()

    def __enter__(self) -> "BatteryMonitor":
        threading.Thread(target=self._poll_battery, name="battery", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()

    def _poll_battery(self) -> None:
        while not self._stop_event.is_set():
            self.reading = read_battery(self._settings)
            self._stop_event.wait(POLL_S)

    def cut_power(self) -> None:
        def run_stop_command() -> None:
            try:
                run_command(self._settings.stop_command, "power.stop_command")
            except EdgesoundError as error:
                log.error("%s", error)

        if self._settings.stop_command:
            threading.Thread(target=run_stop_command, name="stop", daemon=True).start()
