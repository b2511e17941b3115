"""The settings that group alerts into incidents."""

from typing import Annotated

from pydantic import Field

from edgesound.common.yaml_settings import Section


class IncidentSettings(Section):
    #: The largest distance in metres between two stations whose alerts are grouped.
    radius_m: Annotated[float, Field(ge=0, le=100_000)] = 3000
    #: Alerts are grouped if they overlap, or start within this many seconds.
    window_s: Annotated[float, Field(ge=0, le=3600)] = 15
