"""Metrics on held-out recordings, each scored by its maximum over windows."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgesound.common.console import print_table, track_progress
from edgesound.detect.rules import find_label_indices
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound_convert.evaluate import leakage, metrics
from edgesound_convert.labelled.recordings import Recording, format_list
from edgesound_convert.train.corpus import Corpus

log = logging.getLogger(__name__)

MIN_TEST_RECORDINGS = 10  # with a label and without it, for its scores to mean much
MIN_POSITIVES = 3  # per class, to fit a threshold
_CHUNK_S = 300
_THRESHOLD_RANGE = 0.1, 0.9  # the optimum is unstable with few examples


def stack_truth(recordings: Sequence[Recording], labels: Sequence[str]) -> np.ndarray:
    return np.array([recording.get_truth(labels) for recording in recordings])


def compute_max_scores(
    model: BundleClassifier, waveforms: Sequence[np.ndarray], rate_hz: int, labels: Sequence[str]
) -> np.ndarray:
    """Return [waveforms, labels], with NaN for a label that the model lacks."""
    columns = [find_label_indices(model, label) for label in labels]
    chunk_length, overlap = _CHUNK_S * rate_hz, int(model.window_s * rate_hz)
    rows = []
    for waveform in track_progress(waveforms, "Scoring"):
        chunks = (
            waveform[offset : offset + chunk_length + overlap]
            for offset in range(0, max(1, len(waveform) - overlap), chunk_length)
        )
        best = np.max(
            [model.score(piece, rate_hz, mode=model.mode).max(axis=0) for piece in chunks], axis=0
        )
        rows.append([best[indices].max() if indices else np.nan for indices in columns])
    return np.array(rows)


def fit_thresholds(
    labels: Sequence[str], truth: np.ndarray, scores: np.ndarray
) -> dict[str, float]:
    """Return the thresholds of maximum F1, for labels with at least `MIN_POSITIVES` examples."""
    return {
        label: float(np.clip(threshold, *_THRESHOLD_RANGE))
        for label, label_truth, label_scores in zip(labels, truth.T, scores.T, strict=True)
        if (label_truth == 1).sum() >= MIN_POSITIVES
        and (threshold := metrics.find_best_threshold(label_truth, label_scores))
    }


@dataclass(frozen=True)
class HoldoutScores:
    labels: list[str]
    truth: np.ndarray
    scores: dict[str, np.ndarray]  # by column heading; the last is the trained model

    @classmethod
    def from_models(
        cls,
        models: Mapping[str, BundleClassifier],
        corpus: Corpus,
        recordings: Sequence[Recording],
        labels: list[str],
    ) -> "HoldoutScores":
        if seen := leakage.find_training_recordings(models.values(), recordings):
            log.warning(
                "The base model was trained on %d of the %d test recordings, so the scores are "
                "too high: %s.",
                *(len(seen), len(recordings), format_list(r.path.name for r in seen)),
            )
        waveforms = [corpus.get_samples(recording) for recording in recordings]
        scores = {
            n: compute_max_scores(m, waveforms, corpus.rate_hz, labels) for n, m in models.items()
        }
        return cls(labels, stack_truth(recordings, labels), scores)

    def print_report(self, thresholds: Mapping[str, float]) -> None:
        metric_functions = {"AP": metrics.compute_average_precision, "AUROC": metrics.compute_auroc}
        values = np.array([
            list(map(metric, self.truth.T, scores.T))
            for metric in metric_functions.values()
            for scores in self.scores.values()
        ]).T  # fmt: skip
        rows: list[Sequence[object]] = [
            (label, int((truth == 1).sum()), *row, thresholds.get(label))
            for label, truth, row in zip(self.labels, self.truth.T, values, strict=True)
        ]
        is_in_base = ~np.isnan(values[:, 0])
        is_tested = ~np.isnan(values[:, -1])
        if is_in_base.any() and is_in_base.sum() < is_tested.sum():
            rows.append(
                (
                    f"mean of {is_in_base.sum()} known before",
                    None,
                    *values[is_in_base].mean(0),
                    None,
                )
            )
        if is_tested.any():
            rows.append((f"mean of {is_tested.sum()}", None, *values[is_tested].mean(axis=0), None))
        headings = [f"{metric} {name}" for metric in metric_functions for name in self.scores]
        title = f"{len(self.truth)} held-out recordings, each by its best window"
        print_table(title, ["class", "recordings", *headings, "threshold"], rows)
        warn_of_small_test_set(self.labels, self.truth)


def warn_of_small_test_set(labels: Sequence[str], truth: np.ndarray) -> None:
    counts = zip(labels, (truth == 1).sum(axis=0), (truth == 0).sum(axis=0), strict=True)
    if small := [
        f"{n} ({p} with, {a} without)" for n, p, a in counts if min(p, a) < MIN_TEST_RECORDINGS
    ]:
        log.warning(
            "The test set is too small to trust these scores; a label needs %d recordings with it "
            "and as many without: %s.",
            *(MIN_TEST_RECORDINGS, format_list(small)),
        )
