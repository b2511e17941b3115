"""The settings of an analysis, and the station, time and position of each recording."""

import logging
import os
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import lru_cache
from pathlib import Path

import numpy as np

from edgesound.analyze.recording_metadata import (
    Position,
    RecordingMetadata,
    read_recording_metadata,
)
from edgesound.audio.files import AudioFile
from edgesound.common.errors import AudioError, format_suggestion
from edgesound.config.detection import GateSettings
from edgesound.config.recorder import StationSettings
from edgesound.config.sites import Site, derive_station_id, format_zone
from edgesound.detect.classifier_set import ClassifierSet, load_classifier_set
from edgesound.detect.pipeline import Pipeline
from edgesound.detect.runners import ScoreObserver
from edgesound.models.base import SupportsRangeFilter
from edgesound.models.range_filter import YEAR_ROUND, get_week_number
from edgesound.protocol.timestamps import format_time
from edgesound.schedule.hours import Hours
from edgesound.schedule.resolver import ScheduleResolver

log = logging.getLogger(__name__)


class OutsideDeploymentError(AudioError):
    def __init__(self, message: str, start_s: float | None = None) -> None:
        super().__init__(message)
        self.start_s = start_s


def make_absolute(path: Path) -> Path:
    """Symbolic links are kept, because a link's name can be a site's."""
    return Path(os.path.normpath(path.absolute()))


@lru_cache(1024)
def _build_site_key(name: str) -> str:
    """Ignores case, accents and the type of separator."""
    return derive_station_id(name).casefold().replace("_", "-")


def index_sites(sites: Iterable[Site]) -> dict[str, tuple[Site, ...]]:
    """Each station's deployments, by its id and by the keys of its names that are unambiguous."""
    by_id: dict[str, tuple[Site, ...]] = defaultdict(tuple)
    ids_by_key: dict[str, set[str]] = defaultdict(set)
    for site in sites:
        by_id[station_id := site.station.id.casefold()] += (site,)
        for name in (site.station.id, site.name):
            ids_by_key[_build_site_key(name)].add(station_id)
    return {key: by_id[min(ids)] for key, ids in ids_by_key.items() if len(ids) == 1} | by_id


@lru_cache(64)
def _compute_weekly_masks(
    reference: weakref.ref[SupportsRangeFilter], position: Position, threshold: float
) -> dict[int, np.ndarray]:
    """The weak reference lets a long-lived worker free the classifiers of earlier jobs."""
    classifier = reference()
    assert classifier
    return classifier.compute_weekly_masks(*position, threshold)


@dataclass(frozen=True)
class RecordingContext:
    station: str
    metadata: RecordingMetadata
    resolver: ScheduleResolver
    zone_name: str | None = None  # of the resolver


@dataclass(frozen=True, kw_only=True)
class AnalysisContext:
    """Is sent to other processes and machines, so it contains no classifiers or passwords."""

    settings: GateSettings
    models_dir: Path
    station: StationSettings  # defaults for what neither the options nor a file specify
    position: Position | None = None
    zone: tzinfo | None = None
    week: int | None = None
    species: tuple[int, ...] = ()  # label indices that replace the location filter
    sites: dict[str, tuple[Site, ...]] = field(default_factory=dict)  # from `index_sites`
    channel: int | None = None  # from 1; None mixes the channels

    def load_classifiers(self) -> ClassifierSet:
        return load_classifier_set(self.settings, self.models_dir)

    def find_sites(self, path: Path) -> tuple[Site, ...]:
        """The deployments of the station named by a prefix of the file name, or a directory."""
        words = path.stem.split("_")
        names = ["_".join(words[:count]) for count in range(len(words), 0, -1)]
        names += reversed(make_absolute(path).parts[1:-1])
        keys = (key for name in names for key in (name.casefold(), _build_site_key(name)))
        return next(filter(None, map(self.sites.get, keys)), ()) if self.sites else ()

    def select_site_files(self, files: Sequence[Path]) -> list[Path]:
        """Leave out the files that match no site, and log an error for each directory of them."""
        if not self.sites:
            return list(files)
        matches = {path: bool(self.find_sites(path)) for path in files}
        names = {sites[0].name for sites in self.sites.values()}
        for directory, count in Counter(p.parent for p in files if not matches[p]).items():
            log.error(
                "%s matches no site, so %d of its files were not analysed.%s Add it to the sites "
                "table.",
                directory,
                count,
                format_suggestion(directory.name, names),
            )
        return [path for path in files if matches[path]]

    def resolve_recording(self, audio: AudioFile) -> RecordingContext:
        """Raises OutsideDeploymentError if the recording's site was not deployed at its time."""
        site, zone, metadata = self._find_deployment(audio)
        position = self.position or (site.station.position if site else None)
        position = position or metadata.position or self.station.position
        zone = zone or self.station.timezone
        return RecordingContext(
            (site.station if site else self.station).id,
            replace(metadata, position=position),
            ScheduleResolver(position, zone),
            format_zone(zone),
        )

    def _find_deployment(
        self, audio: AudioFile
    ) -> tuple[Site | None, tzinfo | None, RecordingMetadata]:
        if not (sites := self.find_sites(audio.path)):
            return None, self.zone, read_recording_metadata(audio, self.zone)
        zones = [site.station.timezone or self.zone for site in sites]
        by_zone = {zone: read_recording_metadata(audio, zone) for zone in set(zones)}
        for site, zone in zip(sites, zones, strict=True):
            start_s = by_zone[zone].utc_s
            if len(sites) == 1 if start_s is None else site.includes_time(start_s):
                return site, zone, by_zone[zone]
        start_text = "an unknown time" if start_s is None else format_time(start_s)
        raise OutsideDeploymentError(
            f"{audio.path} starts at {start_text}, which is in no deployment of {site.name}.",
            start_s,
        )

    def compute_range_mask(
        self, classifiers: ClassifierSet, metadata: RecordingMetadata
    ) -> np.ndarray | None:
        """Return a mask of the species classifier's labels in range, or None if unfiltered."""
        classifier = classifiers.species_classifier
        if not classifier:
            return None
        if self.species:
            return np.isin(np.arange(len(classifier.labels)), self.species)
        if not metadata.position or not isinstance(classifier, SupportsRangeFilter):
            return None
        # Rounding removes GPS jitter between files, so that the cache hits.
        position = self.position or (round(metadata.position[0], 2), round(metadata.position[1], 2))
        threshold = self.settings.birds.location_threshold
        week = self.week or (get_week_number(metadata.day) if metadata.day else YEAR_ROUND)
        return _compute_weekly_masks(weakref.ref(classifier), position, threshold)[week]

    def create_pipeline(
        self,
        classifiers: ClassifierSet,
        recording: RecordingContext,
        observer: ScoreObserver | None = None,
    ) -> Pipeline:
        def is_within_hours(hours: Hours, position_s: float) -> bool:
            start_s = recording.metadata.utc_s
            return start_s is None or recording.resolver.is_within(hours, start_s + position_s)

        mask = self.compute_range_mask(classifiers, recording.metadata)
        classifiers = replace(classifiers, weekly_masks={} if mask is None else {YEAR_ROUND: mask})
        return Pipeline(classifiers, lambda _: YEAR_ROUND, is_within_hours, observer=observer)
