"""An export's query: which events it has, their time zones and the precision of their positions."""

import math
import re
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path

from edgesound.common.errors import ConfigError, format_suggestion
from edgesound.config.detection import BirdSettings
from edgesound.protocol.clip_names import is_valid_clip_name
from edgesound.schedule.timezones import parse_timezone
from edgesound_gateway.exports.options import ExportOptions
from edgesound_gateway.exports.species_names import resolve_label
from edgesound_gateway.exports.thresholds import build_thresholds
from edgesound_gateway.store import (
    METRES_PER_DEGREE,
    ClipFiles,
    Database,
    Deployment,
    EventFilter,
    Position,
    find_deployment,
)


def parse_time_bound(
    text: str | None, zone: tzinfo | None, *, is_end: bool = False
) -> float | None:
    """Unix time. A date without a time means the start of that day, or its end if `is_end`."""
    if not text:
        return None
    iso = re.sub(r"^(\d{4})[-/.]?(\d\d?)[-/.]?(\d\d?)(?!\d)", _format_date, text.strip().upper())
    try:
        bound = datetime.fromisoformat(iso.replace("Z", "+00:00"))
        bound += timedelta(is_end and len(iso) == len(str(date.min)))
        return bound.replace(tzinfo=bound.tzinfo or zone).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ConfigError(
            f"{'`to`' if is_end else '`from`'} is {text[:40]!r}, but should have its year first, "
            "as in 2027-05-20 or 2027-05-20T06:00."
        ) from None


def _format_date(match: re.Match[str]) -> str:
    return "{}-{:0>2}-{:0>2}".format(*match.groups())


class ExportQuery:
    """Options validated against the database, so that a typo is an error, not an empty table.

    `zone` is for sites without their own; None is the system's. `tuned_settings` has thresholds.
    """

    def __init__(
        self,
        database: Database,
        options: ExportOptions,
        zone: tzinfo | None,
        clips_directory: Path,
        tuned_settings: BirdSettings | None = None,
    ) -> None:
        options.validate_values()
        self.database, self.options = database, options
        self.zone = parse_timezone(options.timezone) if options.timezone else zone
        self._clip_files = ClipFiles(clips_directory, database)
        from_s, to_s = self._parse_bounds(self.zone)
        if from_s and to_s and from_s >= to_s:
            raise ConfigError(f"`from` ({options.since}) is not before `to` ({options.until}).")
        with database.begin_read() as repositories:
            station_names = sorted(repositories.stations.list_station_names())
            for station in options.stations:
                if station not in station_names:
                    suggestion = format_suggestion(station, station_names)
                    raise ConfigError(f"There is no station {station[:80]!r}.{suggestion}")
            self.stations = sorted(set(options.stations)) or station_names
            self.labels = sorted({resolve_label(repositories, name) for name in options.species})
            self.thresholds = build_thresholds(
                repositories, self.labels, options.precision, tuned_settings
            )
        # If false, `is_selected` is true for every event without a verdict or a flag.
        self.has_criteria = options.confirmed_only or self.thresholds.is_active
        self._deployments: dict[str, list[Deployment]] = {}

    def _parse_bounds(self, zone: tzinfo | None) -> tuple[float | None, float | None]:
        since, until = self.options.since, self.options.until
        return parse_time_bound(since, zone), parse_time_bound(until, zone, is_end=True)

    def list_deployments(self, station: str) -> list[Deployment]:
        if station not in self._deployments:
            with self.database.begin_read() as repositories:
                self._deployments[station] = repositories.aggregates.list_deployments(station)
        return self._deployments[station]

    def get_zone(self, deployment: Deployment) -> tzinfo | None:
        return (deployment.site and deployment.site.station.timezone) or self.zone

    def compute_bounds(self, station: str) -> tuple[float | None, float | None]:
        """`from` and `to`, each in the zone of the station's deployment at that time."""
        bounds_s = list(self._parse_bounds(self.zone))
        for index, bound_s in enumerate(bounds_s):
            if bound_s is not None:
                deployment = find_deployment(self.list_deployments(station), bound_s)
                bounds_s[index] = self._parse_bounds(self.get_zone(deployment))[index]
        return bounds_s[0], bounds_s[1]

    def build_filter(self, station: str, kind: str | None = None) -> EventFilter:
        """With `kind`, only events that have a start time. `labels` does not apply to summaries."""
        from_s, to_s = self.compute_bounds(station)
        return EventFilter(
            stations=[station],
            kinds=[kind] if kind else (),
            labels=() if kind == "summary" else self.labels,
            from_s=from_s,
            to_s=to_s,
            has_start=kind is not None,
        )

    def has_label(self, label: str) -> bool:
        """`build_filter` also matches a detection that a reviewer corrected to another label."""
        return not self.labels or label in self.labels

    def is_selected(
        self, verdict: str | None, is_replay: bool, is_unexpected: bool, is_below_threshold: bool
    ) -> bool:
        """Whether a detection or alert is exported. By default, `StoredEvent.is_countable`."""
        options = self.options
        if is_replay and not options.include_all:
            return False
        if verdict in ("confirmed", "corrected"):
            return True
        if options.confirmed_only or is_below_threshold:
            return False
        return options.include_all or not (verdict or is_unexpected)

    def find_clip_path(self, station: str, clip_name: str) -> Path | None:
        """None unless the gateway has the clip."""
        if not is_valid_clip_name(clip_name):
            return None
        path = self._clip_files.get_path(station, clip_name)
        return path if path.is_file() else None

    def blur_position(self, position: Position | None) -> Position | tuple[None, None]:
        """The centre of a fixed cell of `blur_km`, since random offsets could be averaged away."""
        if position is None or not self.options.blur_km:
            return position or (None, None)
        step = self.options.blur_km * 1000 / METRES_PER_DEGREE
        latitude = max(-90, min(90, (math.floor(position[0] / step) + 0.5) * step))
        step = min(360, step / max(1e-6, math.cos(math.radians(latitude))))
        longitude = (math.floor((position[1] + 180) / step) + 0.5) * step % 360 - 180
        return round(latitude, 5), round(longitude, 5)


def get_site_name(deployment: Deployment) -> str:
    """The name in the sites table, or else the station's id."""
    return deployment.site.name if deployment.site else deployment.id.rpartition(".")[0]
