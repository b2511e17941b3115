"""A recorder's settings file."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator, model_validator

from edgesound.common import paths
from edgesound.common.yaml_settings import FilePath, Section
from edgesound.config.clips import ClipSettings, SampleSettings
from edgesound.config.detection import CaseInsensitive, GateSettings
from edgesound.config.mqtt import (
    HomeAssistantSettings,
    MqttSettings,
    RemoteSettings,
    UploadSettings,
)
from edgesound.config.plugins import PluginSettings
from edgesound.config.power import PowerSettings
from edgesound.config.sample_rates import MAX_RATE_HZ, MIN_RATE_HZ
from edgesound.protocol.topics import STATION_PATTERN
from edgesound.schedule.hours import Hours
from edgesound.schedule.resolver import ScheduleResolver
from edgesound.schedule.timezones import Timezone

Channel = Annotated[int, Field(ge=1, le=64)]


class StationSettings(Section):
    #: The recorder's name, in topics and events: 1 to 64 of A-Z, a-z, 0-9, _ and -. Required.
    id: str
    #: Degrees north, for the species range filter and for sunrise and sunset.
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Field(ge=-180, le=180)] | None = None  #: Degrees east.
    #: Time zone of `hours`: a name (Europe/Paris) or an offset (+02:00). By default the system's.
    timezone: Timezone | None = None
    #: Treat the clock as synchronized without NTP, for a board with a real-time clock.
    trust_clock: bool = False

    @field_validator("id")
    @classmethod
    def _validate_id(cls, station_id: str) -> str:
        if not re.fullmatch(STATION_PATTERN, station_id):
            raise ValueError(f"{station_id[:80]!r} should be 1 to 64 of A-Z, a-z, 0-9, _ and -.")
        return station_id

    @model_validator(mode="after")
    def _validate_position(self) -> "StationSettings":
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError(
                "only one coordinate is set. Set both latitude and longitude, or neither."
            )
        return self

    @property
    def position(self) -> tuple[float, float] | None:
        if self.latitude is None or self.longitude is None:
            return None
        return self.latitude, self.longitude

    def create_resolver(self) -> ScheduleResolver:
        return ScheduleResolver(self.position, self.timezone)


class AudioSettings(Section):
    #: Any part of the microphone's name. By default the system's, but never a Jetson's APE input.
    device: str | None = None
    #: Sample rate in Hz. By default 48,000, if the device supports it.
    rate_hz: Annotated[int, Field(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)] | None = None
    channels: Channel | None = None  #: Number of channels to open.
    #: The channel to analyze, counted from 1. By default the mean of the channels with a signal.
    channel: Channel | None = None

    @model_validator(mode="after")
    def _validate_channel(self) -> "AudioSettings":
        if self.channel and self.channels and self.channel > self.channels:
            raise ValueError(f"channel is {self.channel}, but channels is only {self.channels}.")
        return self


class RecorderConfig(GateSettings):
    #: The recorder's identity and location.
    station: StationSettings = Field(default={}, validate_default=True)
    audio: AudioSettings = AudioSettings()  #: The microphone.
    #: An audio source to use instead of `audio`, as `[{type: NAME, ...}]`. One entry at most.
    sources: Annotated[list[PluginSettings], Field(max_length=1)] = []
    mqtt: MqttSettings | None = None  #: The broker. Without one, events stay in the log.
    #: Directory of model bundles, such as birdnet/ and cnn10/.
    #: By default ~/.local/share/edgesound/models.
    models_dir: FilePath = Field(default_factory=paths.get_default_models_directory)
    #: Directory for the event log and clips. By default ~/.local/share/edgesound/stations/ID.
    data_dir: FilePath | None = None
    #: Inference threads per model. One thread uses the least total CPU time.
    threads: Annotated[int, Field(ge=1, le=16)] = 1
    #: `speech` discards audio that contains speech, `no_audio` stores none, and `off` stores all.
    privacy: Annotated[Literal["speech", "no_audio", "off"], CaseInsensitive] = "speech"
    clips: ClipSettings = ClipSettings()  #: Audio of detections and alerts.
    #: Scheduled recordings, independent of detections.
    samples: SampleSettings = SampleSettings(enabled=False)
    power: PowerSettings = PowerSettings(enabled=False)  #: Power saving at low battery charge.
    remote: RemoteSettings | None = None  #: Signed requests from the gateway.
    upload: UploadSettings = UploadSettings()  #: Upload limits. Alerts and faults are exempt.
    home_assistant: HomeAssistantSettings = HomeAssistantSettings(enabled=False)  #: MQTT discovery.

    @model_validator(mode="after")
    def _validate_across_sections(self) -> "RecorderConfig":
        for name, hours in self.all_hours.items():
            if not self.station.position and any(span.needs_sun for span in hours):
                raise ValueError(
                    f"{name}.hours uses sunrise or sunset. Set station.latitude and longitude."
                )
        if self.sources and "audio" in self.model_fields_set:
            raise ValueError("audio and sources are both set. Remove one.")
        if self.samples.enabled and self.privacy == "no_audio":
            raise ValueError("samples are on, but privacy is no_audio. Remove one.")
        if not self.mqtt and (
            self.home_assistant.enabled or self.remote or self.upload.model_fields_set
        ):
            raise ValueError("home_assistant, remote and upload need a broker. Set mqtt.url.")
        return self

    @property
    def all_hours(self) -> dict[str, Hours]:
        names = "birds", "soundscape", "samples", "upload"
        sections = {name: getattr(self, name) for name in names}
        sections |= {f"alerts.{name}": rule for name, rule in self.alerts.items()}
        return {name: section.hours for name, section in sections.items() if section.hours}

    @property
    def keeps_audio(self) -> bool:
        return self.privacy != "no_audio" and (self.clips.enabled or self.samples.enabled)

    @property
    def data_directory(self) -> Path:
        return self.data_dir or paths.get_data_directory() / "stations" / self.station.id
