"""Extracts a project's clips from its recordings, with a recorder's speech check."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from rich.progress import track

from edgesound.audio.files import AudioFile
from edgesound.audio.ring_buffer import AudioRingBuffer, AudioSegment
from edgesound.clips.clip_store import ClipStore
from edgesound.clips.extractor import ClipExtractor
from edgesound.common.console import stderr
from edgesound.common.errors import AudioError
from edgesound.config.detection import MAX_DETECTION_S
from edgesound.config.recorder import RecorderConfig, StationSettings
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.event_factory import EventExtras, TimeAnchor
from edgesound.detect.findings import Alert, Detection
from edgesound.protocol.clip_names import ClipRole
from edgesound.protocol.events import AlertEvent, DetectionEvent
from edgesound_gateway.app.clip_sampling import build_sample_item, select_sample
from edgesound_gateway.app.project_files import get_content_digest
from edgesound_gateway.store import Analysis, ClipFiles, Database, StoredEvent, find_deployment

log = logging.getLogger(__name__)

_MARGIN_S = 15.0  # around a sound: covers the longest lead-in, and an alert's clip


class _MemoryClipStore(ClipStore):
    """Holds the last clip. It has no quota, because the sample is already selected."""

    def __init__(self) -> None:
        self.content = b""

    def select_role(self, *_: object) -> ClipRole:
        return "clip"

    def write_clip(self, name: str, content: bytes) -> bool:
        self.content = content
        return True


def extract_project_clips(
    database: Database, clip_files: ClipFiles, config: RecorderConfig, classifiers: ClassifierSet
) -> int:
    """Sample the analyses that have no clips yet. Returns the number of new clips."""
    if not config.clips.enabled:
        return 0
    with database.begin_read() as repositories:
        analyses = repositories.analyses.list_unsampled_analyses()
        site_count = len({site.station.id for site in repositories.sites.list_sites()})
    # A card that is not mounted is sampled by a later run.
    analyses = [analysis for analysis in analyses if Path(analysis.path).is_file()]
    numbers: set[int] = set()
    for _, group in groupby(analyses, lambda analysis: analysis.station):
        with database.begin_read() as repositories:
            items = [
                build_sample_item(event)
                for analysis in group
                for event in repositories.analyses.list_scored_events(analysis.number)
                if getattr(event.body, "state", "closed") == "closed"
            ]
        numbers |= select_sample(items, site_count)
    extractor = _RecordingExtractor(database, clip_files, config, classifiers)
    is_hidden = not stderr.is_terminal
    for analysis in track(analyses, "Clips", console=stderr, transient=True, disable=is_hidden):
        try:
            extractor.extract_clips(analysis, numbers)
        except AudioError as error:
            log.warning("No clips were extracted: %s", error)
    if speech_count := extractor.counts["speech"]:
        log.info("%d clips may contain speech, and were not stored.", speech_count)
    return extractor.counts["stored"]


class _RecordingExtractor:
    def __init__(
        self,
        database: Database,
        clip_files: ClipFiles,
        config: RecorderConfig,
        classifiers: ClassifierSet,
    ) -> None:
        self._database, self._clip_files = database, clip_files
        self._config, self._classifiers = config, classifiers
        self._clip_store = _MemoryClipStore()
        self._extractors: dict[str, ClipExtractor] = {}  # for the current deployment only
        self.counts: Counter[str] = Counter()

    def extract_clips(self, analysis: Analysis, numbers: set[int]) -> None:
        with self._database.begin_read() as repositories:
            events = repositories.analyses.list_scored_events(analysis.number)
        # An interrupted run can have extracted some.
        selected = [event for event in events if event.number in numbers and not event.body.clip]
        if selected:
            path = Path(analysis.path)
            if get_content_digest(self._database, path) != analysis.content:
                return
            with AudioFile(path, lambda _: None, self._config.audio.channel) as audio:
                for event in selected:
                    extras = self._extract_clip(analysis, audio, event)
                    self._store_result(analysis, _list_episode_events(event, events), extras)
        with self._database.begin_write() as repositories:
            repositories.analyses.update_analysis(analysis.number, is_sampled=True)

    def _get_extractor(self, analysis: Analysis) -> ClipExtractor:
        with self._database.begin_read() as repositories:
            deployments = repositories.aggregates.list_deployments(analysis.station)
        deployment = find_deployment(deployments, analysis.start_s or 0)
        if deployment.id not in self._extractors:
            latitude, longitude = deployment.position or (None, None)
            station = StationSettings(id=analysis.station, latitude=latitude, longitude=longitude)
            config = self._config.model_copy(update={"station": station})
            extractor = ClipExtractor(config, self._classifiers, self._clip_store, is_replay=False)
            self._extractors = {deployment.id: extractor}
        return self._extractors[deployment.id]

    def _extract_clip(
        self, analysis: Analysis, audio: AudioFile, event: StoredEvent
    ) -> EventExtras:
        extractor, finding = self._get_extractor(analysis), _build_finding(event)
        start_s, rate_hz = finding.start_s, audio.rate_hz
        index = round(max(0, start_s - _MARGIN_S) * rate_hz)
        stop = round(((finding.end_s or start_s) + _MARGIN_S) * rate_hz)
        extractor.ring_buffer = AudioRingBuffer(MAX_DETECTION_S + 2 * _MARGIN_S)
        try:
            for block in audio.read_blocks(index, stop):
                extractor.ring_buffer.append_segment(AudioSegment(index / rate_hz, block, rate_hz))
                index += len(block)
        except AudioError:
            pass  # The analysis reported it, and the audio before the damage is usable.
        is_synced = analysis.start_s is not None
        anchor = TimeAnchor(utc_s=analysis.start_s, mono_s=0, boot="", is_synced=is_synced)
        return extractor.extract_clip(finding, anchor)

    def _store_result(
        self, analysis: Analysis, events: Sequence[StoredEvent], extras: EventExtras
    ) -> None:
        if name := extras.get("clip"):
            self._clip_files.store_clip(analysis.station, name, self._clip_store.content)
        self.counts[extras.get("no_clip", "stored")] += 1
        with self._database.begin_write() as repositories:
            for event in events:
                repositories.clips.attach_clip(event, extras)


def _list_episode_events(event: StoredEvent, events: Sequence[StoredEvent]) -> list[StoredEvent]:
    """All events of an alert share its clip."""
    if not isinstance(event.body, AlertEvent):
        return [event]
    return [other for other in events if getattr(other.body, "episode", "") == event.body.episode]


def _build_finding(event: StoredEvent) -> Detection | Alert:
    body = event.body
    assert isinstance(body, DetectionEvent | AlertEvent)
    label, score, model, threshold = body.label, body.score, body.model or "", body.threshold or 0
    if isinstance(body, AlertEvent):
        return Alert(
            start_s=body.mono_s, label=label, score=score, model=model, threshold=threshold,
            state="open", heard="",
        )  # fmt: skip
    return Detection(
        start_s=body.mono_s, label=label, score=score, model=model, threshold=threshold,
        end_s=body.mono_s + body.length_s, best_s=body.best_s, common_name="", hits=0, hop_s=0,
        range="unfiltered",
    )  # fmt: skip
