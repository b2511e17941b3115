"""`edgesound import`: merge a recorder's event log and clips into the gateway's."""

import codecs
import json
import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path

from edgesound.common.errors import EdgesoundError
from edgesound.protocol.clip_names import CLIPS_DIRECTORY, is_valid_clip_name
from edgesound.protocol.events import CandidatesRecord, EventBase
from edgesound.protocol.parsing import Message, parse_message, parse_record
from edgesound.protocol.topics import MAX_MESSAGE_BYTES, build_topic
from edgesound.store.event_log import LOG_FILE
from edgesound.store.log_reader import read_log
from edgesound_gateway.store import MAX_CLIP_BYTES, ClipFiles, Database, get_analysis_key

log = logging.getLogger(__name__)

_BATCH_SIZE = 2_000
_MAX_LOGGED_ERRORS = 10


@dataclass
class ImportResult:
    new_event_count: int = 0
    duplicate_count: int = 0
    candidate_count: int = 0
    superseded_count: int = 0  # of earlier analyses of the same recordings
    clip_count: int = 0
    missing_clips: list[Path] = field(default_factory=list)  # on neither the source nor the gateway
    error_count: int = 0

    def report_error(self, error_message: str) -> None:
        self.error_count += 1
        if self.error_count <= _MAX_LOGGED_ERRORS:
            log.error("%s", error_message)


def import_events(path: Path, database: Database, clip_files: ClipFiles | None) -> ImportResult:
    """`path` is a data directory, its event log, a recorder's root file system, or a JSONL file."""
    path = _resolve_source_path(path)
    importer = _Importer(database)
    importer.import_lines(path)
    if clip_files and not path.is_file():
        importer.import_clips(path / CLIPS_DIRECTORY, clip_files)
    return importer.result


def _resolve_source_path(path: Path) -> Path:
    if path.name == LOG_FILE:
        return path.parent
    installed_directory = path / "var" / "lib" / "edgesound"  # where the install script puts it
    return installed_directory if (installed_directory / LOG_FILE).exists() else path


def _read_lines(path: Path) -> Iterator[bytes]:
    if not path.is_file():
        for table in ("events", "candidates"):
            yield from map(str.encode, read_log(path, table))
        return
    try:
        with path.open("rb") as file:
            yield from iter(lambda: file.readline(2 * MAX_MESSAGE_BYTES), b"")
    except OSError as error:
        raise EdgesoundError(f"Cannot read {path}: {error.strerror}.") from error


class _Importer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._stations: set[str] = set()
        self._clips: dict[tuple[str, str], None] = {}  # station and name, in order
        self._candidates: list[CandidatesRecord] = []
        self.result = ImportResult()

    def import_lines(self, path: Path) -> None:
        for key, messages in groupby(self._read_messages(path), lambda m: get_analysis_key(m.body)):
            if key:
                self._store_analysis(list(messages))
            else:
                self._store_messages(messages)
        self._store_candidates()
        with self._database.begin_write() as repositories:
            repositories.episodes.interrupt_by_later_boot(self._stations)

    def _read_messages(self, path: Path) -> Iterator[Message]:
        """Candidates are stored, and not yielded."""
        for line_number, line in enumerate(_read_lines(path), start=1):
            if not (payload := line.removeprefix(codecs.BOM_UTF8).strip()):
                continue
            try:
                fields = json.loads(payload)
                if fields["kind"] == "candidates":
                    self._add_candidates(payload)
                    continue
                topic = build_topic(fields["station"], fields["kind"])
                message = parse_message(topic, payload, is_live=False)
            except (ValueError, TypeError, KeyError, RecursionError) as error:
                cause = str(error)[:200]
                self.result.report_error(f"{path}, line {line_number} is not an event: {cause}.")
                continue
            self._stations.add(message.station)
            if isinstance(message.body, EventBase) and (name := message.body.clip):
                self._clips[message.station, name] = None
            yield message

    def _add_candidates(self, payload: bytes) -> None:
        record = parse_record(payload)
        if not isinstance(record, CandidatesRecord) or any(len(hit) != 2 for hit in record.hits):
            raise ValueError("hits must be pairs of seconds and score")
        self._candidates.append(record)
        if len(self._candidates) >= _BATCH_SIZE:
            self._store_candidates()

    def _store_candidates(self) -> None:
        with self._database.begin_write() as repositories:
            self.result.candidate_count += repositories.candidates.add_candidates(self._candidates)
        self._candidates.clear()

    def _store_messages(self, messages: Iterable[Message]) -> None:
        iterator = iter(messages)
        while batch := list(islice(iterator, _BATCH_SIZE)):
            with self._database.begin_write() as repositories:
                new_count = len(repositories.events.ingest_messages(batch, time.time()).events)
            self._count_events(new_count, len(batch))

    def _store_analysis(self, messages: list[Message]) -> None:
        with self._database.begin_write() as repositories:
            result = repositories.analyses.add_analysis(messages, time.time())
        self._count_events(result.new_event_count, len(messages))
        self.result.superseded_count += result.superseded_count

    def _count_events(self, new_count: int, total_count: int) -> None:
        self.result.new_event_count += new_count
        self.result.duplicate_count += total_count - new_count

    def import_clips(self, directory: Path, clip_files: ClipFiles) -> None:
        """Copies each clip that the gateway lacks, or holds only in part."""
        with self._database.begin_read() as repositories:
            # The recorder may have pruned an event that the gateway has, and kept its clip.
            unstored_clips = set(repositories.clips.list_unstored_clips(self._stations))
        for station, name in self._clips | dict.fromkeys(sorted(unstored_clips)):
            if not is_valid_clip_name(name):
                continue
            path = directory / name
            try:
                size_bytes = _get_size(path)
                stored_bytes = _get_size(clip_files.get_path(station, name))
                is_stored = stored_bytes > 0 and (station, name) not in unstored_clips
                if size_bytes < 0:
                    if not is_stored and (station, name) in self._clips:
                        self.result.missing_clips.append(path)
                elif size_bytes > MAX_CLIP_BYTES:
                    self.result.report_error(f"{path} is over {MAX_CLIP_BYTES:,} bytes.")
                elif not is_stored or size_bytes > stored_bytes:
                    clip_files.store_clip(station, name, path.read_bytes())
                    self.result.clip_count += 1
            except (EdgesoundError, OSError) as error:
                self.result.report_error(str(error))


def _get_size(path: Path) -> int:
    """-1 for a missing file."""
    return path.stat().st_size if path.is_file() else -1
