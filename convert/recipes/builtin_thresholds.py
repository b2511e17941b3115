"""Alert thresholds of the built-in CNN10, fitted on validation recordings."""

import math
from pathlib import Path

import numpy as np
from builtin_labels import ANTHROPOPHONY, MACHINES, read_audio
from builtin_scenes import build_distant_scene, repeat_clip

from edgesound.models.base import Classifier, iterate_windows, logit, sigmoid
from edgesound.models.bundle import AlertCalibration
from edgesound_convert.labelled.recordings import Recording

# Each default rule's min_duration_s.
MIN_DURATIONS_S = {"chainsaw": 4, "siren": 4, "aircraft": 8, "vehicle": 8, ANTHROPOPHONY: 15}
# The fraction of clips of nature that may raise each rule: 5% in all, with gunshot.
_FALSE_FRACTIONS = dict.fromkeys(MIN_DURATIONS_S, 0.005) | {"aircraft": 0.015, "vehicle": 0.015}
_CONFUSION_FRACTION = 0.02  # of other machines, for chainsaw
_FALSE_SPEECH_FRACTION = 0.03
_MIN_POSSIBLE, _MIN_LIKELY, _MAX_THRESHOLD = 0.3, 0.8, 0.999
_QUIET_MARGIN = 0.3  # logits
_LIKELY_MARGIN = 1.0  # logits above every validation negative


def compute_opening_score(scores: np.ndarray, window_count: int) -> float:
    """Return the highest open_score at which a gate opens, if no gap ends the run.

    A run starts at one window at open_score, and needs `window_count` at half of it.
    """
    starts = range(len(scores) - window_count + 1)
    return max((min(scores[i], 2 * np.sort(scores[i:])[-window_count]) for i in starts), default=0)


def _score_windows(classifier: Classifier, samples: np.ndarray) -> np.ndarray:
    assert classifier.alert_window
    stream = classifier.open_stream(classifier.rate_hz, [classifier.alert_window])
    return sigmoid([window.logits for window in iterate_windows(stream, [samples])])


def fit_thresholds(
    classifier: Classifier, recordings: list[Recording], quiet_forest: Path
) -> tuple[dict[str, AlertCalibration], float]:
    """Return each rule's thresholds, and the speech threshold. `quiet_forest` raises no alert."""
    assert classifier.alert_window
    hop_s = classifier.alert_window.hop_s
    forest = np.concatenate([read_audio(r.path) for r in recordings if "forest" in r.labels])
    nature = [
        (r, _score_windows(classifier, repeat_clip(read_audio(r.path))))
        for r in recordings
        if ANTHROPOPHONY not in r.labels
    ]
    machines = [
        (r, _score_windows(classifier, build_distant_scene(read_audio(r.path), forest, index)))
        for index, r in enumerate(recordings)
        if r.labels & {*MACHINES[1:], "generator"}
    ]

    def compute_negatives(label: str, scenes: list[tuple[Recording, np.ndarray]]) -> list[float]:
        count = math.ceil(MIN_DURATIONS_S.get(label, 0.1) / hop_s)
        return [
            compute_opening_score(scores[:, classifier.labels.index(label)], count)
            for recording, scores in scenes
            if recording.get_truth([label])[0] == 0
        ]

    # Nobody checked the forest recordings for distant traffic or people.
    verified = [
        (r, scores)
        for r, scores in nature
        if "forest" not in r.labels and ANTHROPOPHONY not in r.uncertain_labels
    ]
    quiet = [(Recording(quiet_forest), _score_windows(classifier, read_audio(quiet_forest)))]
    alerts = {}
    for label in MIN_DURATIONS_S:
        negatives = compute_negatives(label, nature if label == "chainsaw" else verified)
        possible = max(_MIN_POSSIBLE, np.quantile(negatives, 1 - _FALSE_FRACTIONS[label]))
        (quiet_score,) = compute_negatives(label, quiet)
        possible = max(possible, float(sigmoid(logit(quiet_score) + _QUIET_MARGIN)))
        if label == "chainsaw":
            confusions = compute_negatives(label, machines)
            possible = max(possible, np.quantile(confusions, 1 - _CONFUSION_FRACTION))
            negatives += confusions
        likely = max(_MIN_LIKELY, float(sigmoid(logit(max(possible, *negatives)) + _LIKELY_MARGIN)))
        possible, likely = (round(min(float(t), _MAX_THRESHOLD), 3) for t in (possible, likely))
        alerts[label] = AlertCalibration(possible=possible, likely=likely)
    human_noise = [
        (r, _score_windows(classifier, read_audio(r.path)))
        for r in recordings
        if ANTHROPOPHONY in r.labels and r.labels.isdisjoint(("gunshot", "speech"))
    ]
    speech = np.quantile(
        compute_negatives("speech", nature + human_noise), 1 - _FALSE_SPEECH_FRACTION
    )
    return alerts, round(float(speech), 3)
