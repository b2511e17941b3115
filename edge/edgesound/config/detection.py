"""Settings of the classifiers and their gates."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from edgesound.common.yaml_settings import Section, normalize_key
from edgesound.config.plugins import PluginSettings
from edgesound.schedule.hours import Cycle, Hours

DEFAULT_ARCHITECTURES = {"species": "birdnet", "soundscape": "cnn10", "alert": "gunshot"}  # by role
MAX_DETECTION_S = 60.0
MAX_HOP_S = 3.0  # BirdNET's window: a wider hop would skip audio
WINDOWS_PER_MINUTE = 51
# Pérez-Granados et al. 2025. `calls` is a threshold of 0.3 on a sigmoid of slope 0.5.
PRESETS = {"community": 0.5, "calls": round(1 / (1 + (0.7 / 0.3) ** 2), 3)}
# Gebhard et al. 2026: windows that must pass, of 51.
COUNT_RULE = {"anthropophony": 2, "biophony": 5, "geophony": 10}

CaseInsensitive = BeforeValidator(normalize_key)
Score = Annotated[float, Field(gt=0, lt=1)]
Seconds = Annotated[float, Field(ge=0, le=86_400)]
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
SoundClass = Annotated[Literal["anthropophony", "biophony", "geophony"], CaseInsensitive]


def is_switch(value: Any, *words: str) -> bool:
    return not isinstance(value, dict) and normalize_key(value) in words


class Switchable(Section):
    """`off` or `on` is shorthand for the whole section."""

    enabled: bool = True  #: Whether this is on.

    @model_validator(mode="before")
    @classmethod
    def _expand_switch(cls, raw_value: Any) -> Any:
        is_shorthand = is_switch(raw_value, "on", "off", "true", "false", "yes", "no")
        return {"enabled": raw_value} if is_shorthand else raw_value


class Scheduled(Switchable):
    hours: Hours = ()  #: When the model runs. By default, always.
    duty: Cycle | None = None  #: Run the model for only a part of each cycle.


class BirdSettings(Scheduled):
    #: The threshold: community is 0.5, calls is 0.155.
    preset: Annotated[Literal["community", "calls"], CaseInsensitive] = "community"
    threshold: Score | None = None  #: A plain score, in place of the preset's and a trained head's.
    thresholds: dict[str, Score] = {}  #: For single species, by scientific or common name.
    #: `streamed` needs under half the CPU time and adds up to 6 s of delay. `windowed` gives
    #: BirdNET-Analyzer's scores.
    mode: Annotated[Literal["streamed", "windowed"], CaseInsensitive] = "streamed"
    #: Seconds between 3 s windows. At 3, BirdNET needs a third of the CPU time when windowed, and
    #: three quarters when streamed.
    hop_s: Annotated[float, Field(ge=0.1, le=MAX_HOP_S)] = 1.0
    min_hits: Annotated[int, Field(ge=1)] = 1  #: Overlapping hits that a detection needs.
    language: str = "en_us"  #: Of common names.
    location_threshold: Score = 0.02  #: Below it, a species is marked unexpected.

    @model_validator(mode="after")
    def _validate_min_hits(self) -> "BirdSettings":
        # A call is scored only by the windows that overlap it.
        max_hits = math.ceil(MAX_HOP_S / self.hop_s - 1e-9)
        if self.min_hits > max_hits:
            raise ValueError(
                f"min_hits is {self.min_hits}, but at a hop of {self.hop_s:g} s a short call is in "
                f"at most {max_hits} windows. Lower min_hits or hop_s."
            )
        return self

    @property
    def base_threshold(self) -> float:
        return self.threshold or PRESETS[self.preset]


class SoundscapeSettings(Scheduled):
    thresholds: dict[SoundClass, Score] = {}  #: For each class. By default the bundle's.
    #: Windows of 51 that a class needs. `on` is 2, 5 and 10; by default, 1.
    count_rule: dict[SoundClass, Annotated[int, Field(ge=1, le=WINDOWS_PER_MINUTE)]] = {}

    @field_validator("count_rule", mode="before")
    @classmethod
    def _expand_count_rule(cls, raw_value: Any) -> Any:
        if is_switch(raw_value, "on", "true", "yes"):
            return COUNT_RULE
        return {} if is_switch(raw_value, "off", "false", "no") else raw_value


class RuleSettings(Switchable):
    """An omitted key comes from the default rule of the same name, or from the bundle."""

    labels: Names = []  #: Labels or groups to detect. By default the rule's name.
    #: The classifier that has these labels: birdnet, cnn10, gunshot, or a type in
    #: `classifiers`. By default the one with the best evidence.
    model: Annotated[str, CaseInsensitive] = DEFAULT_ARCHITECTURES["soundscape"]
    open_score: Score | None = None  #: By default the bundle's fitted threshold; else 0.3 to 0.5.
    #: The score at which an alert is `likely`. By default the fitted one, or open_score if set.
    likely_score: Score | None = None
    close_score: Score | None = None  #: By default half of open_score.
    min_duration_s: Seconds | None = None  #: By default 4, or 15 for a whole class.
    gap_s: Seconds = 5.0  #: The longest time below close_score within one episode.
    #: The time after an episode before the next can open. With a min_duration_s of 0, it is 0 by
    #: default, and is added to gap_s so that every sound is counted.
    cooldown_s: Seconds = 30.0
    unless: Names = []  #: Rules that, while triggered, keep this one from opening.
    #: An A-weighted fast level that must be reached too.
    min_level_db: Annotated[float, Field(ge=-120, le=160)] | None = None
    #: When the rule applies and keeps its model running. By default, always; the default rules
    #: follow the soundscape's schedule.
    hours: Hours = ()

    @model_validator(mode="after")
    def _validate_likely_score(self) -> "RuleSettings":
        if self.open_score and self.likely_score and self.likely_score < self.open_score:
            raise ValueError(
                f"likely_score is {self.likely_score}; raise it to open_score ({self.open_score}) "
                "or more."
            )
        return self


class GateSettings(Section):
    birds: BirdSettings = BirdSettings()  #: Species, by BirdNET.
    soundscape: SoundscapeSettings = SoundscapeSettings()  #: Classes and noise, by CNN10.
    #: Classifiers by `type`, with their options. Each replaces the default for its role.
    classifiers: Annotated[list[PluginSettings], Field(max_length=16)] = []
    #: Rules by name. A default rule's name changes that rule.
    alerts: Annotated[dict[str, RuleSettings], Field(max_length=100)] = {}
    default_alerts: bool = True  #: Whether the default rules apply.
    levels: bool = True  #: Measure sound levels.
    indices: bool = False  #: Add ACI, ADI and NDSI to summaries.
    #: The dB SPL of 0 dBFS. `edgesound calibrate` sets it.
    calibration_db: Annotated[float, Field(ge=40, le=200)] | None = None

    @model_validator(mode="after")
    def _validate_min_levels(self) -> "GateSettings":
        for name, rule in self.alerts.items():
            if rule.min_level_db is None:
                continue
            prefix = f"alerts.{name}.min_level_db is {rule.min_level_db:g}, but levels are"
            if not self.levels:
                raise ValueError(f"{prefix} off.")
            if self.calibration_db is None and rule.min_level_db >= 0:
                raise ValueError(f"{prefix} in dBFS, below 0, until `edgesound calibrate` is run.")
            if self.calibration_db and not 0 < rule.min_level_db < self.calibration_db:
                raise ValueError(f"{prefix} in dB SPL, from 0 to {self.calibration_db:g}.")
        return self

    @field_validator("classifiers")
    @classmethod
    def _validate_unique_types(cls, entries: list[PluginSettings]) -> list[PluginSettings]:
        types = [entry.type for entry in entries]
        if duplicates := [name for name in types if types.count(name) > 1]:
            raise ValueError(f"the type {duplicates[0]!r} is listed twice. Remove one entry.")
        return entries
