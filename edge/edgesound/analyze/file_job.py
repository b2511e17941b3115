"""The analysis of one file or segment, in this process, a worker process or a Dask worker."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import numpy as np

from edgesound.analyze import segment_transfer
from edgesound.analyze.analyzer_hits import AnalyzerThreshold, apply_band_filter, generate_hits
from edgesound.analyze.content_digest import compute_content_digest
from edgesound.analyze.context import AnalysisContext, RecordingContext
from edgesound.analyze.fingerprint import hash_text, serialize_value
from edgesound.analyze.recording_metadata import RecordingMetadata
from edgesound.analyze.records import AnalyzerHit, Diagnostic, FileHeader, encode_records
from edgesound.analyze.segment_transfer import LabelSelector, PackedSegment
from edgesound.analyze.segments import SEGMENT_S, IncompleteSegmentError, plan_segments
from edgesound.audio.files import AudioFile
from edgesound.common.errors import AudioError
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.event_factory import EventExtras, EventFactory, TimeAnchor
from edgesound.detect.findings import Finding, Summary
from edgesound.detect.pipeline import Pipeline
from edgesound.detect.runners import list_stream_specs
from edgesound.models.base import WindowSpec, iterate_windows
from edgesound.protocol.events import LogRecord

ProgressCallback = Callable[[float], None]  # takes the fraction of the file since the last call
_GAP_REASON = "not_recorded"
_thread_state = threading.local()


@dataclass(frozen=True)
class Job:
    id: str  # a hash of the settings, the models and the program's version
    context: AnalysisContext
    analyzer_threshold: AnalyzerThreshold | None
    working_directory: Path
    segment_s: int = SEGMENT_S

    def open_audio(self, path: Path, warn: Callable[[str], None] = lambda _: None) -> AudioFile:
        local_path = path if self.working_directory == Path.cwd() else self.working_directory / path
        return AudioFile(local_path, warn, self.context.channel)


def cache_classifiers(job: Job, classifiers: ClassifierSet) -> None:
    if job.analyzer_threshold:
        classifiers = apply_band_filter(classifiers, job.analyzer_threshold.band_hz)
    _thread_state.job_id, _thread_state.classifiers = job.id, classifiers


def _get_classifiers(job: Job) -> ClassifierSet:
    if getattr(_thread_state, "job_id", None) != job.id:
        cache_classifiers(job, job.context.load_classifiers())
    classifiers: ClassifierSet = _thread_state.classifiers
    return classifiers


def count_segments(job: Job, path: Path) -> int:
    try:
        with job.open_audio(path) as audio:
            return plan_segments(audio, job.segment_s).segment_count
    except AudioError:  # `analyze_file` reports it.
        return 1


def score_segment(job: Job, path: Path, segment_index: int) -> PackedSegment:
    classifiers = _get_classifiers(job)
    with job.open_audio(path) as audio:
        selector = None
        if job.analyzer_threshold:
            selector = _create_hit_selector(job, classifiers, job.context.resolve_recording(audio))
        elif classifiers.species:
            selector = segment_transfer.create_gate_selector(classifiers)
        specs_by_id = list_stream_specs(classifiers)
        if job.analyzer_threshold:  # Other classifiers can be loaded, but give no hits.
            specs_by_id = {k: v for k, v in specs_by_id.items() if k == classifiers.species_id}
        plan = plan_segments(audio, job.segment_s)
        return segment_transfer.pack_segment(
            audio, plan, segment_index, classifiers, specs_by_id, selector
        )


class _StretchReader:
    """Reads a file's recorded stretches. An error ends them, so that earlier audio is analyzed."""

    def __init__(self, audio: AudioFile, on_progress: ProgressCallback) -> None:
        self._audio = audio
        self._on_progress = on_progress
        self.rate_hz = audio.rate_hz
        self.starts_s: list[list[float]] = []  # as in FileHeader.stretches
        self.error: AudioError | None = None

    @property
    def duration_s(self) -> float:
        return self._audio.duration_s

    def iterate_stretches(self) -> Iterator[tuple[float, Iterator[np.ndarray]]]:
        """Yield each stretch's start in seconds, and its blocks."""
        try:
            for stretch in self._audio.read_segments():
                start_s = stretch.start / self.rate_hz
                stored_start = self._audio.locate_stored_frame(stretch.start)
                self.starts_s.append([start_s, stored_start / self.rate_hz])
                yield start_s, self._read_blocks(stretch.blocks)
                if self.error:
                    return
        except AudioError as error:
            self.error = error

    def _read_blocks(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        try:
            for block in blocks:
                yield block
                self._on_progress(len(block) / self.rate_hz / (self.duration_s or np.inf))
        except AudioError as error:
            self.error = error


def analyze_file(
    job: Job,
    path: Path,
    on_progress: ProgressCallback = lambda _: None,
    segments: Iterator[PackedSegment] | None = None,
) -> bytes:
    """Return the file's records, for `decode_records`. `segments` are from `score_segment`."""
    classifiers = _get_classifiers(job)
    warnings: list[str] = []
    try:
        with job.open_audio(path, warnings.append) as audio:
            recording = job.context.resolve_recording(audio)
            plan = plan_segments(audio, job.segment_s)
            segmented = segment_transfer.segment_classifiers(classifiers, plan, segments)
            reader = _StretchReader(audio, on_progress)
            if job.analyzer_threshold:
                selector = _create_hit_selector(job, classifiers, recording)
                body = encode_records(_generate_hits(job, segmented, selector, reader))
            else:
                body = encode_records(_generate_events(job, segmented, recording, path, reader))
    except IncompleteSegmentError:
        text = f"A worker could not read all of {path}. Run this again."
        return encode_records([Diagnostic("error", text)])
    except AudioError as error:
        return encode_records([Diagnostic("error", str(error))])
    classifier, metadata = classifiers.species_classifier, recording.metadata
    if classifier and 0 < audio.duration_s < classifier.min_window_s:
        warnings.append(f"{path} lasts {audio.duration_s:.2f} s, too short to name a bird.")
    diagnostics = [Diagnostic("warning", text) for text in warnings]
    diagnostics += [Diagnostic("error", str(reader.error))] * bool(reader.error)
    header = FileHeader(
        rate_hz=audio.rate_hz,
        duration_s=audio.duration_s,
        zone_unknown=metadata.day is not None and metadata.utc_s is None,
        position=_get_filter_metadata(job, recording).position,
        stored_duration_s=audio.locate_stored_frame(audio.sample_count) / audio.rate_hz,
        stretches=reader.starts_s,
        has_error=bool(reader.error),
    )
    return encode_records([header]) + body + encode_records(diagnostics)


def _generate_events(
    job: Job,
    classifiers: ClassifierSet,
    recording: RecordingContext,
    path: Path,
    reader: _StretchReader,
) -> Iterator[LogRecord]:
    utc_s, position = recording.metadata.utc_s, recording.metadata.position
    episode_ids = (hash_text(f"{job.id}{serialize_value(path)}{index}") for index in count())
    digest = compute_content_digest(job.working_directory / path)
    factory = EventFactory(
        recording.station, episode_ids.__next__, file=str(path), recording=digest
    )
    anchor = TimeAnchor(utc_s=utc_s, mono_s=0, boot=job.id, is_synced=utc_s is not None)
    for finding in _generate_findings(job.context.create_pipeline(classifiers, recording), reader):
        extras = EventExtras(offset_s=round(finding.start_s, 3))
        if position and isinstance(finding, Summary):
            extras["position"] = position
        yield factory.create_event(finding, anchor, extras)


def _generate_findings(pipeline: Pipeline, reader: _StretchReader) -> Iterator[Finding]:
    def skip_to(time_s: float) -> list[Finding]:
        gap_s = time_s - pipeline.position_s
        return pipeline.record_gap(gap_s, _GAP_REASON) if gap_s * reader.rate_hz > 0.5 else []

    for start_s, blocks in reader.iterate_stretches():
        yield from skip_to(start_s)
        for block in blocks:
            yield from pipeline.push_samples(block, reader.rate_hz)
    if not reader.error:
        yield from skip_to(reader.duration_s)
    yield from pipeline.flush_findings()


def _get_filter_metadata(job: Job, recording: RecordingContext) -> RecordingMetadata:
    """BirdNET-Analyzer does not use a file's own position."""
    if job.analyzer_threshold and not job.context.sites:
        return RecordingMetadata(position=job.context.position)
    return recording.metadata


def _create_hit_selector(
    job: Job, classifiers: ClassifierSet, recording: RecordingContext
) -> LabelSelector:
    assert job.analyzer_threshold
    mask = job.context.compute_range_mask(classifiers, _get_filter_metadata(job, recording))
    return job.analyzer_threshold.create_selector(mask)


def _generate_hits(
    job: Job, classifiers: ClassifierSet, selector: LabelSelector, reader: _StretchReader
) -> Iterable[AnalyzerHit]:
    classifier, rate_hz = classifiers.species_classifier, reader.rate_hz
    assert classifier
    assert classifiers.species
    assert job.analyzer_threshold
    windows = chain.from_iterable(
        iterate_windows(
            classifier.open_stream(
                rate_hz, [WindowSpec(job.context.settings.birds.hop_s)], start_s
            ),
            segment_transfer.iterate_seconds(blocks, rate_hz),
        )
        for start_s, blocks in reader.iterate_stretches()
    )
    return generate_hits(windows, classifiers.species, job.analyzer_threshold, selector)
