"""`edgesound analyze --project`: analyse the recordings that are new, and extract clips."""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from edgesound.analyze.context import (
    AnalysisContext,
    OutsideDeploymentError,
    index_sites,
    make_absolute,
)
from edgesound.analyze.fingerprint import compute_digest
from edgesound.analyze.writers import InputFile, ResultWriter
from edgesound.audio.files import AudioFile
from edgesound.common.errors import AudioError
from edgesound.config.recorder import RecorderConfig, StationSettings
from edgesound.config.sites import DEFAULT_STATION_ID, Site, derive_station_id
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.protocol.events import (
    CandidatesRecord,
    Event,
    assign_sequence_number,
    encode_event,
)
from edgesound.protocol.parsing import parse_message
from edgesound.protocol.topics import build_topic
from edgesound_gateway.app.commands import open_database
from edgesound_gateway.app.project import build_project_config
from edgesound_gateway.app.project_clips import extract_project_clips
from edgesound_gateway.app.project_files import (
    encode_path,
    get_content_digest,
    get_file_state,
)
from edgesound_gateway.store import ClipFiles, Database

log = logging.getLogger(__name__)

AnalyzeFiles = Callable[[Sequence[Path], AnalysisContext, Sequence[ResultWriter]], int]
# Directories that recorders create on a card.
_CARD_DIRECTORY = re.compile(r"data\d?|audio|(19|20)\d\d([-_]?\d\d){1,2}", re.IGNORECASE)


def update_project(
    directory: Path,
    recorder_config: RecorderConfig,
    context: AnalysisContext,
    classifiers: ClassifierSet,
    files: Sequence[Path],
    analyze: AnalyzeFiles,
) -> int:
    """Returns the number of files with an error. Each recording is committed as it finishes."""
    config = build_project_config(directory)
    files = list(dict.fromkeys(map(make_absolute, files)))
    with open_database(config, create=True) as database:
        context = _update_sites(database, context, files)
        site_files = context.select_site_files(files)
        checksums = [model.checksum for model in classifiers.models]
        method = compute_digest(
            context.settings, checksums, context.species, context.week, context.channel
        )
        planner = _Planner(database, context, method)
        for path in site_files:
            planner.add_file(path)
        planner.log_skipped_files()
        writer = _ProjectWriter(
            database, planner.input_digests, method, _describe_method(context, classifiers)
        )
        error_count = len(files) - len(site_files) + planner.error_count
        if planner.input_digests:
            error_count += analyze(list(planner.input_digests), context, [writer])
        clip_files = ClipFiles(config.clips_directory, database)
        clip_count = extract_project_clips(database, clip_files, recorder_config, classifiers)
    print(
        f"{directory}: {writer.new_count} new recordings, {writer.repeated_count} analysed again, "
        f"{planner.unchanged_count} unchanged, {clip_count} new clips"
    )
    return error_count


def _update_sites(
    database: Database, context: AnalysisContext, files: Sequence[Path]
) -> AnalysisContext:
    """Store the sites of `--sites`. Without it, use the project's, or else directory names."""
    with database.begin_read() as repositories:
        stored_sites = repositories.sites.list_sites()
    by_id = {sites[0].station.id: sites for sites in context.sites.values()}
    sites = [site for _, deployments in sorted(by_id.items()) for site in deployments]
    is_single_station = not sites and context.station.id != DEFAULT_STATION_ID
    if not sites:
        stored_context = replace(context, sites=index_sites(stored_sites))
        new_sites = []
        if is_single_station:
            new_sites = [Site(station=context.station, name=context.station.id)]
        elif not any(site.station.position for site in stored_sites):
            new_sites = _derive_sites([f for f in files if not stored_context.find_sites(f)])
        stored_ids = {site.station.id for site in stored_sites}
        sites = stored_sites + [site for site in new_sites if site.station.id not in stored_ids]
    sites = [
        replace(site, station=site.station.model_copy(update={"timezone": context.zone}))
        if site.station.timezone is None
        else site
        for site in sites
    ]
    with database.begin_write() as repositories:
        repositories.sites.replace_sites(sites)
    return context if is_single_station else replace(context, sites=index_sites(sites))


def _derive_sites(files: Sequence[Path]) -> list[Site]:
    names = {
        next((p.name for p in path.parents if not _CARD_DIRECTORY.fullmatch(p.name)), "")
        for path in files
        if path.is_file()
    }
    sites = {
        station_id.casefold(): Site(station=StationSettings(id=station_id), name=name)
        for name in sorted(filter(None, map(encode_path, names)))
        if (station_id := derive_station_id(name))
    }
    if sites:
        names_text = ", ".join(site.name for site in sites.values())
        log.info("Without --sites, each directory is a site: %s.", names_text)
    return list(sites.values())


def _describe_method(context: AnalysisContext, classifiers: ClassifierSet) -> dict[str, Any]:
    birds = context.settings.birds
    keys = "thresholds", "hop_s", "min_hits", "location_threshold"
    return {key: getattr(birds, key) for key in keys} | {
        "version": version("edgesound"),
        "models": [model.name for model in classifiers.models],
        "threshold": birds.base_threshold,
        "species_list_count": len(context.species),
        "week": context.week,
    }


class _Planner:
    """Finds the files to analyse. A known file costs one read of its header."""

    def __init__(self, database: Database, context: AnalysisContext, method: str) -> None:
        self._database, self._context, self._method = database, context, method
        self._first_paths: dict[tuple[str, float | None], Path | None] = {}  # None once hashed
        self._planned_recordings: set[tuple[str, float | None, str]] = set()
        self._undeployed_counts: Counter[Path] = Counter()  # by directory
        self.input_digests: dict[Path, str] = {}  # of the files to analyse
        self.unchanged_count = 0
        self.error_count = 0

    def add_file(self, path: Path) -> None:
        try:
            with AudioFile(path, lambda _: None) as audio:
                recording = self._context.resolve_recording(audio)
            metadata = recording.metadata
            input_digest = compute_digest(self._method, metadata.position, recording.zone_name)
            key = recording.station, metadata.utc_s
            if self._is_analysed(path, *key, input_digest) or self._is_planned(path, key):
                self.unchanged_count += 1
            else:
                self.input_digests[path] = input_digest
        except OutsideDeploymentError as error:
            if error.start_s is None:
                self._report_error(error)
                return
            self._undeployed_counts[path.parent] += 1
            with self._database.begin_write() as repositories:
                repositories.analyses.withdraw_analysis(encode_path(path), error.start_s)
        except AudioError as error:
            self._report_error(error)

    def _report_error(self, error: AudioError) -> None:
        log.error("%s", error)
        self.error_count += 1

    def _is_analysed(self, path: Path, station: str, start_s: float | None, digest: str) -> bool:
        with self._database.begin_read() as repositories:
            if not repositories.analyses.find_analysis(station, start_s):
                return False
        content = get_content_digest(self._database, path)
        with self._database.begin_read() as repositories:
            analysis = repositories.analyses.find_analysis(station, start_s, content)
        if not analysis or analysis.input_digest != digest:
            return False
        if analysis.path != encode_path(path) and not Path(analysis.path).is_file():
            with self._database.begin_write() as repositories:
                repositories.analyses.update_analysis(analysis.number, path=encode_path(path))
        return True

    def _is_planned(self, path: Path, key: tuple[str, float | None]) -> bool:
        """Whether a copy precedes `path`. Only files with the same site and start are hashed."""
        if (first_path := self._first_paths.setdefault(key, path)) == path:
            return False
        if first_path:
            self._planned_recordings.add((*key, get_content_digest(self._database, first_path)))
            self._first_paths[key] = None
        recording = (*key, get_content_digest(self._database, path))
        is_copy = recording in self._planned_recordings
        self._planned_recordings.add(recording)
        return is_copy

    def log_skipped_files(self) -> None:
        for directory, count in self._undeployed_counts.items():
            log.warning(
                "%s: %d files start outside the site's deployments, and were left out.",
                directory,
                count,
            )


class _ProjectWriter(ResultWriter):
    """Commits each file's results in one transaction."""

    def __init__(
        self,
        database: Database,
        input_digests: dict[Path, str],
        method: str,
        description: dict[str, Any],
    ) -> None:
        self._database, self._input_digests = database, input_digests
        self._method, self._description = compute_digest(method, description), description
        self.new_count = 0
        self.repeated_count = 0

    def begin_file(self, input_file: InputFile) -> None:
        self._drafts: list[Event] = []
        self._candidates: list[CandidatesRecord] = []
        self._has_error = False

    def write_event(self, event: Event, input_file: InputFile) -> None:
        self._drafts.append(event.model_copy(update={"file": encode_path(input_file.path)}))

    def write_candidates(self, record: CandidatesRecord, input_file: InputFile) -> None:
        self._candidates.append(record)

    def write_error(self, input_file: InputFile) -> None:
        self._has_error = True

    def end_file(self, input_file: InputFile) -> None:
        if not self._drafts:
            return
        path, first = input_file.path, self._drafts[0]
        input_digest = self._input_digests[path]
        # The same results have the same ids, so earlier settings restore the earlier analysis.
        identity = first.station, first.start, first.recording, input_digest, self._method
        log_id = compute_digest(*identity, len(self._drafts), input_file.duration_s)
        messages = [
            parse_message(
                build_topic(draft.station, draft.kind),
                encode_event(assign_sequence_number(draft, log_id, seq)).encode(),
                is_live=False,
            )
            for seq, draft in enumerate(self._drafts, start=1)
        ]
        with self._database.begin_write() as repositories:
            analyses = repositories.analyses
            analyses.add_method(self._method, self._description)
            result = analyses.add_analysis(
                messages,
                time.time(),
                path=encode_path(path),
                method=self._method,
                input_digest=None if self._has_error else input_digest,  # None: try it again
            )
            repositories.candidates.add_candidates(self._candidates, result.number)
            if first.recording and (state := get_file_state(path)):
                analyses.set_file_digest(encode_path(path), state, first.recording)
        is_new = bool(result.new_event_count) and not result.superseded_count
        self.new_count += is_new
        self.repeated_count += not is_new
