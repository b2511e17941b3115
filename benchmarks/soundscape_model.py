"""The card's class scores: `python benchmarks/soundscape_model.py DATA [MODELS]`.

DATA contains events and nips4b. MODELS is a models_dir to evaluate instead.
"""

import csv
import sys
from pathlib import Path

import numpy as np

from edgesound.audio.files import AudioFile
from edgesound.common.console import print_table
from edgesound.config.detection import GateSettings
from edgesound.detect.classifier_set import load_classifier_set
from edgesound.models.base import Classifier
from edgesound.models.cnn10_trunk import RATE_HZ
from edgesound.protocol.events import SOUND_CLASSES
from edgesound_convert.conversion.cnn10_source import load_audioset_groups
from edgesound_convert.evaluate.metrics import compute_auroc, compute_average_precision
from edgesound_convert.train.holdout_metrics import compute_max_scores

GROUPS = *SOUND_CLASSES, "speech", "chainsaw", "aircraft", "vehicle", "siren"


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_audio(path: Path) -> np.ndarray:
    with AudioFile(path) as audio:
        return np.concatenate(list(audio.read_resampled(RATE_HZ)))


def read_test_rows(data: Path) -> list[dict[str, str]]:
    return [row for row in read_rows(data / "events" / "labels.csv") if row["split"] == "test"]


def score_events(model: Classifier, data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the truth and the maximum scores, each [clips, GROUPS]."""
    rows = read_test_rows(data)
    scores = compute_max_scores(
        model, [read_audio(data / "events" / r["file"]) for r in rows], RATE_HZ, GROUPS
    )
    fine = [set(load_audioset_groups()[row["audioset_label"]]) - set(SOUND_CLASSES) for row in rows]
    fine = [groups - {"vehicle"} if len(groups) > 1 else groups for groups in fine]
    truth = [
        [g == r["coarse"] or g in matching for g in GROUPS]
        for r, matching in zip(rows, fine, strict=True)
    ]
    return np.array(truth, float), scores


def score_nips4b(model: Classifier, data: Path) -> float:
    """Return biophony's AUROC on nips4b: recordings with animals against empty ones."""
    rows = read_rows(data / "nips4b" / "files.csv")
    waveforms = [read_audio(data / "nips4b" / row["file"]) for row in rows]
    scores = compute_max_scores(model, waveforms, RATE_HZ, ["biophony"])[:, 0]
    return compute_auroc(np.array([row["empty"] == "0" for row in rows], float), scores)


def main(data: Path, models: Path = Path("none")) -> None:
    classifiers = load_classifier_set(GateSettings.model_validate({"birds": "off"}), models)
    truth, scores = score_events(classifiers.soundscape_classifier, data)
    rows = []
    for group, present, matches in zip(GROUPS, truth.T, scores.T, strict=True):
        threshold = classifiers.soundscape_classifier.bundle.manifest.thresholds.get(group, 0.4)
        passed = [int((matches[present == side] >= threshold).sum()) for side in (1, 0)]
        ranking = compute_auroc(present, matches), compute_average_precision(present, matches)
        rows.append((group, int(present.sum()), *ranking, threshold, *passed))
    headings = "label", "clips", "AUROC", "AP", "threshold", "found", "false"
    print_table(f"{len(truth)} test clips", headings, rows)
    print(f"\nMacro AUROC of the three classes: {np.mean([row[2] for row in rows[:3]]):.4f}")
    print(f"Biophony on nips4b: {score_nips4b(classifiers.soundscape_classifier, data):.4f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
