"""Settings for stored audio: clips of events, and scheduled samples."""

from typing import Annotated

from pydantic import Field

from edgesound.config.detection import Switchable
from edgesound.schedule.hours import Cycle, Hours

Megabytes = Annotated[float, Field(ge=1, le=10**7)]


class ClipSettings(Switchable):
    #: Maximum number of clips per species per day.
    per_day: Annotated[int, Field(ge=0, le=10_000)] = 12
    lead_in_s: Annotated[float, Field(ge=0, le=10)] = 2.0  #: Seconds recorded before the sound.
    #: Maximum clip length in seconds, excluding the lead-in and a 1 s tail.
    max_length_s: Annotated[float, Field(ge=3, le=60)] = 6.0
    #: Disk quota in MB. Above it, clips of the most frequent species are deleted first.
    max_mb: Megabytes = 4_000


class SampleSettings(Switchable, Cycle):
    hours: Hours = ()  #: Hours in which samples are recorded. By default, all day.
    #: Disk quota in MB. Above it, the oldest samples are deleted. Without a quota, sampling stops
    #: when disk space is low.
    max_mb: Megabytes | None = None
