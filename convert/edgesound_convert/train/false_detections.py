"""False detections an hour of a trained model, on audio outside its training set."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from edgesound.audio.stream import split_blocks
from edgesound.common.console import print_table, track_progress
from edgesound.detect.rules import find_label_indices
from edgesound.models.base import Classifier, WindowSpec, iterate_windows, logit
from edgesound_convert.conversion.cnn10_source import DEFAULT_THRESHOLD
from edgesound_convert.labelled.recordings import TEST, Recording, format_list
from edgesound_convert.train import hard_negatives
from edgesound_convert.train.corpus import Corpus

log = logging.getLogger(__name__)

_SYNTHETIC_CLIP_COUNT = 40
_MIN_NEGATIVE_S = 600  # less real audio than this says little about an hour
_MAX_QUIET_RATE = 10  # false detections an hour that need no warning
_BLOCK_S = 10
_UNFITTED_ALERT_SCORE = 0.4  # an alert rule's default open_score


def count_detections(
    classifier: Classifier, waveform: np.ndarray, columns: Sequence[list[int]], logits: np.ndarray
) -> np.ndarray:
    """Count each label's non-overlapping windows that reach its threshold in `logits`."""
    spec = (classifier.alert_window or WindowSpec(1.0))._replace(require_window=True)
    stream = classifier.open_stream(classifier.rate_hz, [spec])
    counts, covered_to_s = np.zeros(len(columns), int), np.zeros(len(columns))
    for window in iterate_windows(stream, split_blocks(waveform, _BLOCK_S * classifier.rate_hz)):
        is_hit = np.array([window.logits[indices].max() for indices in columns]) >= logits
        is_new = is_hit & (window.start_s >= covered_to_s)
        counts += is_new
        covered_to_s[is_new] = window.end_s
    return counts


def print_false_detections(
    classifier: Classifier,
    corpus: Corpus,
    test_recordings: Sequence[Recording],
    labels: Sequence[str],
    unlabelled: Sequence[np.ndarray] = (),
) -> None:
    """`unlabelled` is audio that training did not use. Every detection in it counts as false."""
    negative = hard_negatives.get_negative_truth(labels)
    synthetic = hard_negatives.synthesize_clips(TEST, _SYNTHETIC_CLIP_COUNT, corpus.rate_hz)
    sources: Mapping[str, list[tuple[np.ndarray, np.ndarray]]] = {
        "test": [(corpus.get_samples(r), r.get_truth(labels)) for r in test_recordings],
        "unlabelled": [(waveform, negative) for waveform in unlabelled],
        "synthetic": [(np.concatenate(synthetic), negative)],
    }
    columns = [find_label_indices(classifier, label) for label in labels]
    unfitted = DEFAULT_THRESHOLD if "species" in classifier.roles else _UNFITTED_ALERT_SCORE
    logits = logit([classifier.thresholds.get(label, unfitted) for label in labels])
    counts, durations_s = np.zeros((2, len(sources), len(labels)))
    for index, pairs in enumerate(sources.values()):
        for waveform, truth in track_progress([p for p in pairs if (p[1] == 0).any()], "Scoring"):
            counts[index] += count_detections(classifier, waveform, columns, logits) * (truth == 0)
            durations_s[index] += len(waveform) / corpus.rate_hz * (truth == 0)
    rates = counts * 3600 / np.maximum(durations_s, 1e-9)
    rows = [
        (
            f"{label}, {name}",
            f"{durations_s[i, j] / 60:.1f}",
            int(counts[i, j]),
            f"{rates[i, j]:.0f}",
        )
        for j, label in enumerate(labels)
        for i, name in enumerate(sources)
        if durations_s[i, j]
    ]
    title = "False detections in audio outside the training set"
    print_table(title, ["label and audio", "minutes", "detections", "an hour"], rows)
    if noisy := np.array(labels)[rates.max(axis=0) > _MAX_QUIET_RATE].tolist():
        log.warning(
            "More than %d false detections an hour: %s. Add negatives, or raise the threshold.",
            *(_MAX_QUIET_RATE, format_list(noisy)),
        )
    if untested := np.array(labels)[durations_s[:2].sum(axis=0) < _MIN_NEGATIVE_S].tolist():
        log.warning(
            "Under %d minutes of real negative audio is too little to estimate a false detection "
            "rate: %s. Give ordinary recordings of the site as --background or --unlabelled.",
            *(_MIN_NEGATIVE_S // 60, format_list(untested)),
        )
