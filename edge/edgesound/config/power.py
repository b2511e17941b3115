"""Settings for battery monitoring and power saving."""

import shlex
from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator

from edgesound.config.detection import Switchable

HYSTERESIS_PERCENT = 10
Percent = Annotated[
    float,
    BeforeValidator(lambda v: v.removesuffix("%").strip() if isinstance(v, str) else v),
    Field(ge=0, le=100 - HYSTERESIS_PERCENT),
]
Command = Annotated[
    list[str], BeforeValidator(lambda v: shlex.split(v) if isinstance(v, str) else v)
]
Volts = Annotated[float, Field(gt=0, le=100)]


class PowerSettings(Switchable):
    #: The battery's name in /sys/class/power_supply. By default the first battery.
    supply: str | None = None
    command: Command = []  #: Command that prints the charge or voltage, instead of `supply`.
    empty_v: Volts | None = None  #: Battery voltage at 0% charge, in volts.
    full_v: Volts | None = None  #: Battery voltage at 100% charge, in volts.
    #: Below this charge in percent, the species hop becomes 3 s, and streamed BirdNET runs for 30 s
    #: of each minute.
    wide_hop_below: Percent = 40
    #: Below this charge in percent, only models with alert rules run.
    alerts_only_below: Percent = 25
    stop_below: Percent = 10  #: Below this charge in percent, recording stops.
    #: Command to run 90 s after recording stops. Under systemd, `touch /run/edgesound/poweroff`
    #: powers the board off.
    stop_command: Command = []

    @model_validator(mode="after")
    def _validate_consistency(self) -> "PowerSettings":
        if self.supply and self.command:
            raise ValueError("supply and command are both set. Set only one.")
        if (self.empty_v or self.full_v) and not 0 < (self.empty_v or 0) < (self.full_v or 0):
            raise ValueError(
                f"empty_v is {self.empty_v or 'not set'} and full_v is {self.full_v or 'not set'}. "
                "Set both, with empty_v below full_v."
            )
        if not self.wide_hop_below >= self.alerts_only_below >= self.stop_below:
            raise ValueError(
                f"wide_hop_below, alerts_only_below and stop_below are {self.wide_hop_below:g}, "
                f"{self.alerts_only_below:g} and {self.stop_below:g}. "
                "Each must be at most the previous one."
            )
        return self
