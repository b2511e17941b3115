"""Checks a clip for speech. Audio that a classifier did not score live is scored on demand."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from edgesound.audio.ring_buffer import AudioSegment
from edgesound.audio.stream import split_blocks
from edgesound.config.detection import DEFAULT_ARCHITECTURES
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.runners import ScoreObserver, get_alert_spec
from edgesound.models.base import Classifier, ScoredWindow, WindowSpec, iterate_windows, logit
from edgesound.models.registry import load_classifier
from edgesound.models.vad import VoiceDetector

SOUNDSCAPE_THRESHOLD = 0.35
DEFAULT_THRESHOLD = 0.5  # for other classifiers with the role `speech`
_MAX_HOP_S = 2.0
_OVERLAP_S = 1.5  # of audio scored on demand with audio scored live
_PADDING_S = 1.0  # reflected at each end, so that whole alert windows reach the last sample
_EPSILON_S = 1e-6


class _ClassifierSpeechCheck:
    """One classifier's speech decisions for its recent windows."""

    def __init__(self, classifier: Classifier, history_s: float) -> None:
        self._classifier = classifier
        self._indices = np.array([classifier.labels.index(s) for s in classifier.speech_labels])
        self._history_s = history_s
        self._decisions: deque[tuple[float, float, bool]] = deque()  # start_s, end_s, is_speech
        if "soundscape" in classifier.roles:
            # A bundle's threshold suits alert windows only if it was calibrated on them.
            fitted = classifier.thresholds if classifier.alerts else {}
            threshold = fitted.get("speech", SOUNDSCAPE_THRESHOLD)
            self._spec, self._padding_s = get_alert_spec(classifier), _PADDING_S
        else:
            hop_s = min(_MAX_HOP_S, classifier.window_s)
            threshold, self._spec, self._padding_s = DEFAULT_THRESHOLD, WindowSpec(hop_s), 0.0
        self._threshold_logit = float(logit(threshold))

    def record_window(self, window: ScoredWindow) -> None:
        self._decisions.append((window.start_s, window.end_s, self._is_speech(window)))
        while self._decisions[0][1] < window.start_s - self._history_s:
            self._decisions.popleft()

    def contains_speech(self, clip: AudioSegment, context: AudioSegment) -> bool:
        covered_to_s, end_s = clip.start_s, clip.end_s - _EPSILON_S
        for from_s, to_s, is_speech in self._decisions:
            if from_s < end_s and to_s > clip.start_s + _EPSILON_S:
                if is_speech:
                    return True
                if from_s <= covered_to_s + _EPSILON_S:
                    covered_to_s = max(covered_to_s, to_s)
        if covered_to_s >= end_s:
            return False
        remainder = context.slice_time(covered_to_s - _OVERLAP_S, context.end_s)
        return any(map(self._is_speech, self._score_segment(remainder)))

    def _is_speech(self, window: ScoredWindow) -> bool:
        return not window.logits[self._indices].max() < self._threshold_logit  # NaN is speech.

    def _score_segment(self, segment: AudioSegment) -> Iterator[ScoredWindow]:
        samples, rate_hz = segment.samples, segment.rate_hz
        if self._padding_s:
            samples = np.pad(samples, round(self._padding_s * rate_hz), "reflect")
        stream = self._classifier.open_stream(rate_hz, [self._spec])
        return iterate_windows(stream, split_blocks(samples, rate_hz))


class SpeechFilter(ScoreObserver):
    def __init__(self, classifiers: ClassifierSet, history_s: float) -> None:
        self._voice_detector = VoiceDetector()
        checks = {
            key: _ClassifierSpeechCheck(classifiers.by_id[key], history_s)
            for key in classifiers.find_ids("speech")
        }
        self._species_check = checks.get(classifiers.species_id or "")
        self._soundscape_checks = {
            key: checks[key] for key in classifiers.find_ids("soundscape") if key in checks
        }
        self._checks = list(reversed(checks.values()))  # The costly species classifier is last.
        if not self._soundscape_checks:
            built_in = load_classifier(DEFAULT_ARCHITECTURES["soundscape"])
            self._checks.insert(0, _ClassifierSpeechCheck(built_in, history_s))

    def observe_species_window(self, window: ScoredWindow) -> None:
        if self._species_check:
            self._species_check.record_window(window)

    def observe_alert_window(self, classifier_id: str, window: ScoredWindow) -> None:
        if check := self._soundscape_checks.get(classifier_id):
            check.record_window(window)

    def contains_speech(self, clip: AudioSegment, context: AudioSegment) -> bool:
        """`context` is `clip` with the audio around it."""
        if any(check.contains_speech(clip, context) for check in self._checks):
            return True
        score = self._voice_detector.compute_score(context.samples, context.rate_hz)
        return not score < self._voice_detector.threshold  # NaN is speech.
