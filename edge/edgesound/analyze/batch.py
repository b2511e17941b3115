"""Runs a batch of files, each as a separate stream, and passes the results to writers."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from importlib.metadata import version
from itertools import count
from pathlib import Path

from rich.progress import Progress

from edgesound.analyze import executor, file_job
from edgesound.analyze.analyzer_hits import AnalyzerThreshold
from edgesound.analyze.context import AnalysisContext
from edgesound.analyze.fingerprint import compute_digest
from edgesound.analyze.records import AnalyzerHit, Diagnostic, FileHeader, Record, decode_records
from edgesound.analyze.result_cache import open_result_cache
from edgesound.analyze.segments import SEGMENT_S
from edgesound.analyze.writers import InputFile, ResultWriter
from edgesound.common.console import stderr
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.protocol.events import (
    CandidatesRecord,
    DetectionEvent,
    EventBase,
    assign_sequence_number,
)

log = logging.getLogger(__name__)

_MIN_BYTES_PER_WORKER = 3_000_000  # A worker's startup costs as much as this much FLAC.


def get_default_worker_count(files: Sequence[Path]) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    max_count = sum(map(executor.get_file_size, files)) // _MIN_BYTES_PER_WORKER
    return max(1, min(cores or 1, max_count))


def analyze_files(
    files: Sequence[Path],
    classifiers: ClassifierSet,
    context: AnalysisContext,
    writers: Sequence[ResultWriter],
    *,
    analyzer_threshold: AnalyzerThreshold | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    output: Path | None = None,
    segment_s: int = SEGMENT_S,
) -> int:
    """Return the number of unreadable files. The same input gives the same output and ids."""
    checksums = [model.checksum for model in classifiers.models]
    job_id = compute_digest(context, analyzer_threshold, checksums, version("edgesound"))
    job = file_job.Job(job_id, context, analyzer_threshold, Path.cwd(), segment_s)
    file_job.cache_classifiers(job, classifiers)
    batch_id = compute_digest(job_id, output, [str(path) for path in files[:1]])
    with open_result_cache(job, files, batch_id) as cache:
        dispatcher = _RecordDispatcher(writers, compute_digest(job_id, cache.keys), context.channel)
        for writer in writers:
            writer.begin_batch()
        with Progress(
            console=stderr, transient=True, redirect_stdout=False, disable=not stderr.is_terminal
        ) as progress:
            task = progress.add_task("Analysing", total=sum(map(executor.get_file_size, files)))
            results = executor.iterate_results(
                job, files, cache, workers, scheduler, lambda n: progress.update(task, completed=n)
            )
            with closing(results):
                for encoded, path in zip(results, files, strict=True):
                    dispatcher.dispatch_file(path, decode_records(encoded))
        for writer in writers:
            writer.end_batch()
    counts = dispatcher.counts
    log.info("Analysed %d of %d files.", len(files) - counts["error"], len(files))
    if not analyzer_threshold:
        _log_hints(counts)
    return counts["error"]


class _RecordDispatcher:
    """Passes records to the writers, and numbers events across all files."""

    def __init__(self, writers: Sequence[ResultWriter], log_id: str, channel: int | None) -> None:
        self._writers = writers
        self._log_id = log_id
        self._channel = channel
        self._sequence_numbers = count(1)
        self._batch_offset_s = 0.0
        self.counts: Counter[str] = Counter()

    def dispatch_file(self, path: Path, records: Iterator[Record]) -> None:
        if isinstance(header := next(records), Diagnostic):
            self._log_diagnostic(header)
            return
        assert isinstance(header, FileHeader)
        input_file = InputFile(
            path,
            header.rate_hz,
            header.duration_s,
            self._batch_offset_s,
            header.position and (header.position[0], header.position[1]),
            self._channel,
            header.stretches,
        )
        self._batch_offset_s += header.stored_duration_s
        self.counts["zone_unknown"] += header.zone_unknown
        for writer in self._writers:
            writer.begin_file(input_file)
        for record in records:
            self._dispatch_record(record, input_file)
        for writer in self._writers:
            writer.end_file(input_file)

    def _dispatch_record(self, record: Record, input_file: InputFile) -> None:
        if isinstance(record, Diagnostic):
            self._log_diagnostic(record)
            for writer in self._writers if record.kind == "error" else ():
                writer.write_error(input_file)
        elif isinstance(record, CandidatesRecord):
            for writer in self._writers:
                writer.write_candidates(record, input_file)
        elif isinstance(record, AnalyzerHit):
            for writer in self._writers:
                writer.write_hit(record, input_file)
        elif isinstance(record, EventBase):
            if isinstance(record, DetectionEvent) and record.range == "unexpected":
                self.counts["unexpected"] += 1
            event = assign_sequence_number(record, self._log_id, next(self._sequence_numbers))
            for writer in self._writers:
                writer.write_event(event, input_file)

    def _log_diagnostic(self, diagnostic: Diagnostic) -> None:
        (log.error if diagnostic.kind == "error" else log.warning)("%s", diagnostic.text)
        self.counts[diagnostic.kind] += 1


def _log_hints(counts: Counter[str]) -> None:
    if undated := counts["zone_unknown"]:
        log.info("%d gave a time but no certain zone, so have no start. Use --timezone.", undated)
    if unexpected := counts["unexpected"]:
        log.info("%d detections are out of range. Only --format jsonl lists those.", unexpected)
