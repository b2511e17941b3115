"""The options of an export. The API's parameters and the Export page derive from this model."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from edgesound.common.errors import ConfigError
from edgesound.common.export_formats import ExportFormatName

MAX_DAY_COUNT = 3_660
# The inclusive range of each numeric option.
OPTION_RANGES = {
    "blur_km": (0, 1000),
    "precision": (0.5, 0.999),
    "occasion_days": (1, MAX_DAY_COUNT),
    "min_effort_minutes": (0, MAX_DAY_COUNT * 1440),
}
# An HTML form sends an empty string for a field that was left blank.
_BlankAsNone = BeforeValidator(lambda value: None if value == "" else value)
_Names = Annotated[list[str], BeforeValidator(lambda names: [name for name in names if name])]
_OptionalText = Annotated[str | None, _BlankAsNone]


class ExportOptions(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True)

    stations: _Names = Field([], validation_alias="station", title="Station")
    species: _Names = Field([], title="Species")
    since: _OptionalText = Field(None, validation_alias="from", title="From")
    until: _OptionalText = Field(None, validation_alias="to", title="To")
    timezone: _OptionalText = Field(None, title="Time zone of sites that have none")
    blur_km: float = Field(0, title="Blur positions, km")
    include_all: bool = Field(
        False, validation_alias="all", title="With replays, and rejected or unexpected species"
    )
    correct_times: bool = Field(False, title="Correct times from unset clocks")
    confirmed_only: bool = Field(False, title="Confirmed only")
    precision: Annotated[float | None, _BlankAsNone] = Field(
        None, title="Fit thresholds to this precision"
    )
    occasion_days: int = Field(1, title="Days in an occasion")
    min_effort_minutes: float = Field(1, title="Minimum effort of an occasion, minutes")
    media_url: _OptionalText = Field(None, title="URL of the published clips")

    def validate_values(self) -> None:
        """Raises ConfigError, so that the command and the API give the same message."""
        for name, (minimum, maximum) in OPTION_RANGES.items():
            if (value := getattr(self, name)) is not None and not minimum <= value <= maximum:
                raise ConfigError(
                    f"{name} is {value:g}, but should be from {minimum} to {maximum}."
                )
        if self.media_url and not self.media_url.startswith(("https://", "http://")):
            raise ConfigError(f"media_url is {self.media_url[:80]!r}, but should start https://.")

    def list_changed_options(self, names: Sequence[str]) -> list[str]:
        """Those of `names` whose value is not the default."""
        return [n for n in names if getattr(self, n) != ExportOptions.model_fields[n].default]


class ExportRequest(ExportOptions):
    """The query string of /api/export."""

    format_name: ExportFormatName = Field(validation_alias="format")
    methods: bool = Field(False, title="Return the methods paragraph instead of the table")


class OptionField(NamedTuple):
    """An input of the Export page."""

    name: str  # in the query string
    title: str | None
    input_type: str
    default: object
    minimum: float | None = None
    maximum: float | None = None


def list_option_fields() -> list[OptionField]:
    """Omits the options for which the page has its own inputs."""
    fields = []
    for name, field in ExportOptions.model_fields.items():
        if name not in ("stations", "species", "since", "until", "correct_times"):
            input_type = "number" if name in OPTION_RANGES else "text"
            input_type = "checkbox" if field.annotation is bool else input_type
            parameter_name, limits = (
                str(field.validation_alias or name),
                OPTION_RANGES.get(name, ()),
            )
            fields.append(
                OptionField(parameter_name, field.title, input_type, field.default, *limits)
            )
    return fields
