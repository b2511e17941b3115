"""Runners connect a classifier's stream to the gates, for one contiguous segment at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np

from edgesound.detect.alerts import AlertGates
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.findings import Finding
from edgesound.detect.species import SpeciesGate
from edgesound.detect.summary import MINUTE_S, SummaryBuilder
from edgesound.models.base import Classifier, ScoredWindow, WindowSpec

# One impulse is in ten overlapping 10 s windows, so alerts measure duration on short windows.
_SOUNDSCAPE_ALERT_SPEC = WindowSpec(0.32, length_s=1.92)
CLASS_SPEC = WindowSpec(1.0, boundary_s=MINUTE_S)
_TOLERANCE_S = 0.01


def get_alert_spec(classifier: Classifier) -> WindowSpec:
    """Return the windows that alert rules use, of a soundscape or alert classifier."""
    is_soundscape = "soundscape" in classifier.roles
    default_spec = _SOUNDSCAPE_ALERT_SPEC if is_soundscape else WindowSpec(classifier.window_s / 2)
    return classifier.alert_window or default_spec


def list_stream_specs(classifiers: ClassifierSet) -> dict[str, tuple[WindowSpec, ...]]:
    """By classifier id, the specs of each stream that the pipeline opens."""
    specs: dict[str, tuple[WindowSpec, ...]] = {
        key: (get_alert_spec(classifiers.by_id[key]),) for key in classifiers.alert_ids
    }
    if key := classifiers.soundscape_id or "":
        specs[key] = get_alert_spec(classifiers.by_id[key]), CLASS_SPEC
    if key := classifiers.species_id or "":
        specs[key] = (WindowSpec(classifiers.settings.birds.hop_s),)
    return specs


class ScoreObserver:
    """Receives scores before the gates do, for evaluation and the speech filter."""

    def observe_species_window(self, window: ScoredWindow) -> None:
        pass

    def observe_alert_window(self, classifier_id: str, window: ScoredWindow) -> None:
        """Receive a window of the classifier's `get_alert_spec`."""

    def observe_class_scores(self, minute: int, scores: np.ndarray) -> None:
        pass


class SurveyInterval:
    """The latest span in which a classifier was scheduled. Outside it, only alerts are served."""

    def __init__(self) -> None:
        self._start_s, self._end_s = -math.inf, math.inf

    def update_schedule(self, now_s: float, *, is_scheduled: bool) -> None:
        if not is_scheduled:
            self._end_s = min(self._end_s, now_s)
        elif self._end_s < math.inf:
            self._start_s, self._end_s = now_s, math.inf

    def contains_span(self, start_s: float, end_s: float) -> bool:
        return self._start_s - _TOLERANCE_S <= start_s and end_s <= self._end_s + _TOLERANCE_S


class ClassifierRunner(ABC):
    def __init__(
        self,
        classifier_id: str,
        classifier: Classifier,
        alerts: AlertGates,
        summaries: SummaryBuilder,
        observer: ScoreObserver,
    ) -> None:
        self._id = classifier_id
        self._classifier = classifier
        self._alerts = alerts
        self._summaries = summaries
        self._observer = observer
        self.survey_interval = SurveyInterval()

    @abstractmethod
    def start_segment(self, rate_hz: int, origin_s: float) -> None: ...

    @abstractmethod
    def push_samples(self, samples: np.ndarray) -> list[Finding]: ...

    @abstractmethod
    def end_segment(self) -> list[Finding]: ...


class SpeciesRunner(ClassifierRunner):
    def __init__(
        self,
        classifier_id: str,
        classifier: Classifier,
        alerts: AlertGates,
        summaries: SummaryBuilder,
        observer: ScoreObserver,
        gate: SpeciesGate,
        hop_s: float,
        get_range_mask: Callable[[float], np.ndarray | None],
    ) -> None:
        super().__init__(classifier_id, classifier, alerts, summaries, observer)
        self._gate = gate
        self._get_range_mask = get_range_mask
        self.hop_s = hop_s

    def start_segment(self, rate_hz: int, origin_s: float) -> None:
        self._stream = self._classifier.open_stream(rate_hz, [WindowSpec(self.hop_s)], origin_s)

    def push_samples(self, samples: np.ndarray) -> list[Finding]:
        self._stream.set_hop(0, self.hop_s)
        findings = self._process_windows(self._stream.push_samples(samples))
        return findings + self._gate.advance_time(self._stream.get_next_start_s(0))

    def end_segment(self) -> list[Finding]:
        findings = self._process_windows(self._stream.flush_windows())
        return findings + self._gate.advance_time(math.inf) + self._alerts.end_segment(self._id)

    def _process_windows(self, windows: Iterable[tuple[int, ScoredWindow]]) -> list[Finding]:
        findings: list[Finding] = []
        for _, window in windows:
            self._observer.observe_species_window(window)
            self._summaries.record_coverage(self._id, window.start_s, window.end_s, self.hop_s)
            if self.survey_interval.contains_span(window.start_s, window.end_s):
                range_mask = self._get_range_mask(window.start_s)
                findings += self._gate.push_window(window, self.hop_s, range_mask)
            findings += self._alerts.push_window(self._id, window, self.hop_s)
        return findings


class AlertRunner(ClassifierRunner):
    """Runs a soundscape or alert classifier for alert rules."""

    _extra_specs: tuple[WindowSpec, ...] = ()

    def start_segment(self, rate_hz: int, origin_s: float) -> None:
        self._specs = (get_alert_spec(self._classifier), *self._extra_specs)
        self._stream = self._classifier.open_stream(rate_hz, self._specs, origin_s)
        self._origin_s = origin_s

    def push_samples(self, samples: np.ndarray) -> list[Finding]:
        return self._process_windows(self._stream.push_samples(samples))

    def end_segment(self) -> list[Finding]:
        findings = self._process_windows(self._stream.flush_windows())
        return findings + self._alerts.end_segment(self._id)

    def _process_windows(self, windows: Iterable[tuple[int, ScoredWindow]]) -> list[Finding]:
        findings: list[Finding] = []
        for spec_index, window in windows:
            findings += self._process_window(self._specs[spec_index], window)
        if (end_s := self._stream.get_analyzed_end_s()) > self._origin_s:
            self._summaries.record_coverage(self._id, self._origin_s, end_s)
        return findings

    def _process_window(self, spec: WindowSpec, window: ScoredWindow) -> list[Finding]:
        self._observer.observe_alert_window(self._id, window)
        return self._alerts.push_window(self._id, window, spec.hop_s)


class SoundscapeRunner(AlertRunner):
    """Also scores the summary's classes, from the same stream."""

    _extra_specs = (CLASS_SPEC,)

    def _process_window(self, spec: WindowSpec, window: ScoredWindow) -> list[Finding]:
        if spec is not CLASS_SPEC:
            return super()._process_window(spec, window)
        # The centre decides, because a duty period can be shorter than a window.
        center_s = (window.start_s + window.end_s) / 2
        if self.survey_interval.contains_span(center_s, center_s):
            self._summaries.record_class_window(window, self._observer.observe_class_scores)
        return []
