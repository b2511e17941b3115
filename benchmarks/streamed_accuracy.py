"""Compares the accuracy of streamed BirdNET with windowed BirdNET at three window phases.

    python benchmarks/streamed_accuracy.py --models DIR DATA [SET...]

DATA contains the directories nips4b, focal and field. A unit is a file, or a 5 s segment of the
Sapsucker recordings, and is scored by its best window at a 1 s hop. Average precision is over
the species annotated in the set; hits are over all labels, as true / other. The logit offset is
fitted on `nips4b-train` and `focal` only.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

import edgesound
from edgesound.models.base import Classifier, Mode, logit
from edgesound_convert.conversion.birdnet_streamed_graphs import LOGIT_OFFSET
from scoring import read_audio

PHASES_S = (0, 0.09, 0.18)
THRESHOLDS = (0.25, 0.5)
FITTING_SETS = ("nips4b-train", "focal")
_SEGMENT_S = 5
_MACHINE_LABELS = {
    "Chainsaw", "Generator", "Helicopter", "VehicleEngine", "airplane", "engine", "train", "siren",
    "engine_idling", "drilling", "jackhammer",
}  # fmt: skip


class Recording(NamedTuple):
    path: Path
    species_by_unit: list[set[str]]  # one unit for the whole file, or one for each segment


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def list_recordings(data: Path) -> dict[str, list[Recording]]:
    """Return the recordings of each set."""
    sets, species = defaultdict(list), defaultdict(set)
    for row in read_rows(data / "nips4b/annotations.csv"):
        species[row["file"]].add(row["scientific_name"])
    for row in read_rows(data / "nips4b/files.csv"):
        name = "nips4b-train" if row["split"] == "train" else "nips4b-test"
        sets[name].append(Recording(data / "nips4b" / row["file"], [species[row["file"]]]))
    for row in read_rows(data / "focal/labels.csv"):
        sets["focal"].append(Recording(data / "focal" / row["file"], [{row["scientific_name"]}]))
    for row in read_rows(data / "field/sapsucker/annotations.csv"):
        species[row["file"], int(row["start_s"]) // _SEGMENT_S].add(row["scientific_name"])
    for name, directory in (("sapsucker", "sapsucker"), ("vietnam", "vietnam_continuous")):
        for path in sorted((data / "field" / directory).glob("*.ogg")):
            units = [species[path.name, index] for index in range(60 // _SEGMENT_S)]
            sets[name].append(Recording(path, units))
    for directory in (data / "field" / name for name in ("fsc22", "esc50", "urbansound8k")):
        rows = [
            row for row in read_rows(directory / "labels.csv") if row["label"] in _MACHINE_LABELS
        ]
        sets["machines"] += [Recording(directory / row["file"], [set()]) for row in rows]
    return sets


def score_units(
    model: Classifier, recording: Recording, cases: list[tuple[Mode, float]]
) -> np.ndarray:
    """Return the best logits, [cases, units, labels]. A case is a mode and a phase."""
    samples = read_audio(recording.path, model.rate_hz, 3600)
    unit_count = len(recording.species_by_unit)
    best = np.full((len(cases), unit_count, len(model.labels)), -30, np.float32)
    for case_best, (mode, phase_s) in zip(best, cases, strict=True):
        shift = round(phase_s * model.rate_hz)
        logits = model.compute_logits(np.pad(samples[shift:], (0, shift)), model.rate_hz, mode=mode)
        for start_s, row in enumerate(logits):
            unit = case_best[min(int((start_s + model.window_s / 2) / _SEGMENT_S), unit_count - 1)]
            np.maximum(unit, row, out=unit)
    return best


def compute_metrics(truth: np.ndarray, logits: np.ndarray) -> list[float]:
    """Return mAP, micro AP, micro AP on all labels, and true and other hits by threshold."""
    columns = truth.any(axis=0)
    metrics = [
        average_precision_score(truth[:, columns], logits[:, columns], average=average)
        if columns.any()
        else np.nan
        for average in ("macro", "micro")
    ]
    has_truth = truth.any()
    metrics.append(average_precision_score(truth.ravel(), logits.ravel()) if has_truth else np.nan)
    for threshold in THRESHOLDS:
        hits = logits >= logit(threshold)
        metrics += [(hits & truth).sum(), (hits & ~truth).sum()]
    return metrics


def print_results(name: str, truth: np.ndarray, logits: np.ndarray) -> None:
    windowed = np.mean([compute_metrics(truth, phase) for phase in logits[1:]], axis=0)
    for mode, metrics in (("windowed", windowed), ("streamed", compute_metrics(truth, logits[0]))):
        template = "| {} | {} | {:.3f} | {:.3f} | {:.3f} | {:.0f} / {:.0f} | {:.0f} / {:.0f} |"
        print(template.format(name, mode, *metrics), flush=True)


def fit_offset(logits: np.ndarray) -> float:
    """Return the offset at which streamed mode has as many hits as windowed mode."""
    ranked = -np.sort(-logits[0].ravel())
    errors = [
        ranked[(logits[1:] >= logit(t)).sum() // len(PHASES_S)] - logit(t) for t in THRESHOLDS
    ]
    return LOGIT_OFFSET - float(np.mean(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", help="default: all")
    parser.add_argument("--models", type=Path, required=True)
    args = parser.parse_args()
    model, sets = edgesound.load_model(args.models / "birdnet"), list_recordings(args.data)
    cases = [("streamed", 0), *(("windowed", phase_s) for phase_s in PHASES_S)]
    print("| Set | Mode | mAP | Micro AP | On all labels | Hits at 0.25 | Hits at 0.5 |")
    print("|---" * 7 + "|")
    truths, logits = {}, {}
    for name in args.sets or sets:
        units = [unit for recording in sets[name] for unit in recording.species_by_unit]
        truths[name] = np.array([[label in unit for label in model.labels] for unit in units])
        logits[name] = np.hstack([score_units(model, recording, cases) for recording in sets[name]])
        print_results(name, truths[name], logits[name])
    if len(splits := [name for name in logits if name.startswith("nips4b")]) == 2:
        truth = np.concatenate([truths[name] for name in splits])
        print_results("nips4b", truth, np.hstack([logits[name] for name in splits]))
    if logits.keys() >= set(FITTING_SETS):
        offset = fit_offset(np.hstack([logits[name] for name in FITTING_SETS]))
        print(f"\nThe fitted logit offset is {offset:.2f}; the bundle has {LOGIT_OFFSET}.")


if __name__ == "__main__":
    main()
