"""Run recordings through the recorder's pipeline, and collect scores and findings."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgesound.analyze.context import AnalysisContext
from edgesound.audio.files import AudioFile
from edgesound.audio.stream import Framer
from edgesound.common.console import track_progress
from edgesound.common.errors import AudioError
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.findings import Alert, Detection, Finding, Summary
from edgesound.detect.runners import ScoreObserver
from edgesound.models.base import ScoredWindow
from edgesound_convert.labelled.recordings import Recording

log = logging.getLogger(__name__)

FLOOR_LOGIT = -4.4  # a threshold of 0.1 at sensitivity 1.5, the lowest that is searched
HIT_DTYPE = np.dtype(
    [("window", "i4"), ("start_s", "f8"), ("end_s", "f8"), ("label", "i4"), ("logit", "f4")]
)


@dataclass
class InferenceResult:
    recording: Recording
    in_range: np.ndarray  # mask over BirdNET's labels: species that pass the range filter
    duration_s: float = 0
    hits: np.ndarray = field(default_factory=lambda: np.zeros(0, HIT_DTYPE))
    max_logits: dict[int, float] = field(default_factory=dict)  # of the annotated species
    minutes: dict[int, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    detections: list[Detection] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    alerts: list[tuple[Alert, float]] = field(default_factory=list)  # with the time it opened


class _ResultCollector(ScoreObserver):
    def __init__(self, result: InferenceResult, species: Sequence[int]) -> None:
        self._result = result
        self._species = list(species)
        self._max_logits = np.full(len(species), -np.inf)
        self._hits: list[tuple[int, float, float, int, float]] = []
        self._window_count = 0
        self._raised_s: dict[str, float] = {}

    def observe_species_window(self, window: ScoredWindow) -> None:
        np.maximum(self._max_logits, window.logits[self._species], out=self._max_logits)
        for index in np.flatnonzero(
            (window.logits >= FLOOR_LOGIT) & self._result.in_range
        ).tolist():
            self._hits.append(
                (self._window_count, window.start_s, window.end_s, index, window.logits[index])
            )
        self._window_count += 1

    def observe_class_scores(self, minute: int, scores: np.ndarray) -> None:
        self._result.minutes[minute].append(scores)

    def record_finding(self, finding: Finding, now_s: float) -> None:
        if isinstance(finding, Detection) and finding.range != "unexpected":
            self._result.detections.append(finding)
        elif isinstance(finding, Summary):
            self._result.summaries.append(finding)
        elif isinstance(finding, Alert) and finding.state == "open":
            self._raised_s.setdefault(finding.label, now_s)  # A rise to likely is open too.
        elif isinstance(finding, Alert):
            self._result.alerts.append((finding, self._raised_s.pop(finding.label)))

    def finalize_result(self, duration_s: float) -> None:
        self._result.duration_s, self._result.hits = duration_s, np.array(self._hits, HIT_DTYPE)
        self._result.max_logits = dict(
            zip(self._species, self._max_logits.clip(-80).tolist(), strict=True)
        )


def _read_one_second_blocks(audio: AudioFile) -> Iterator[np.ndarray]:
    """Yield 1 s blocks as a microphone does, so that alert latency equals a recorder's."""
    framer = Framer(audio.rate_hz, audio.rate_hz)
    for block in audio.read_blocks():
        yield from (second for _, second in framer.push_rows(block))
    yield framer.get_remainder()


def run_inference(
    context: AnalysisContext,
    classifiers: ClassifierSet,
    recordings: Sequence[Recording],
    species: Sequence[int],
) -> list[InferenceResult]:
    """Unreadable recordings are logged and omitted."""
    usable = classifiers.species.thresholds < 1 if classifiers.species else np.zeros(0, bool)
    masks: dict[bytes, np.ndarray] = {}
    results = []
    for recording in track_progress(recordings, "Scoring"):
        try:
            with AudioFile(recording.path, channel=context.channel) as audio:
                location = context.resolve_recording(audio)
                expected = context.compute_range_mask(classifiers, location.metadata)
                mask = usable if expected is None else usable & expected
                result = InferenceResult(recording, masks.setdefault(mask.tobytes(), mask))
                collector = _ResultCollector(result, species)
                pipeline = context.create_pipeline(classifiers, location, collector)
                for finding in pipeline.process_recording(
                    _read_one_second_blocks(audio), audio.rate_hz
                ):
                    collector.record_finding(finding, pipeline.position_s)
        except AudioError as error:
            log.error("%s", error)
            continue
        collector.finalize_result(pipeline.position_s)
        if out_of_range := [
            annotation
            for annotation in recording.annotations
            if annotation.start_s > result.duration_s
        ]:
            log.error(
                "%s: an annotation starts at %g s; the valid range is 0 to %g s.",
                *(recording.path, min(out_of_range).start_s, result.duration_s),
            )
        else:
            results.append(result)
    return results
