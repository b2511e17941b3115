"""Compare training methods on equal data: `python benchmarks/training.py DATA TABLES MODELS WORK`.

TABLES is the work directory of convert/recipes/builtin.py at commit a641294. MODELS contains int8
BirdNET and the stand-in CNN10.
A run that is already in WORK is not repeated. Append `species`, or names of
soundscape runs, to run only those.
"""

import csv
import subprocess
import sys
import time
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np

import edgesound
from edgesound.common.atomic_output import open_atomically
from edgesound.models.birdnet_front_end import WINDOW_SAMPLES
from edgesound_convert.evaluate.metrics import compute_auroc, compute_macro_average
from soundscape_model import read_audio, read_rows, score_events, score_nips4b

SHORT_RUN = "--steps", "400"


def run_training(output_directory: Path, *arguments: object) -> tuple[str, float]:
    """Return the command's standard output and its duration in seconds."""
    record = output_directory.with_suffix(".txt")
    if not record.exists():
        command = [
            sys.executable,
            "-m",
            "edgesound",
            "train",
            *map(str, arguments),
            "-o",
            output_directory,
        ]
        started = time.monotonic()
        stdout = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        with open_atomically(record) as file:
            file.write(f"{time.monotonic() - started}\n{stdout}")
    seconds, stdout = record.read_text().split("\n", 1)
    return stdout, float(seconds)


def compare_soundscape_methods(
    data: Path, tables: Path, models: Path, work_directory: Path, requested: list[str]
) -> None:
    standin, yamnet = data / "cnn10" / "standin.pth", data / "audioset" / "yamnet.tflite"
    labels = tables / "kinds.csv", "--skip-rare"
    full_training = "soundscape", *labels
    runs = {
        "stand-in": (),
        "head": ("head", *labels, "--model", "cnn10", "--models", models),
        "fine-tuning": (*full_training, "--from", standin, "--steps", "100", "--batch", "16"),
        "scratch": (*full_training, *SHORT_RUN),
        "distillation": (*full_training, *SHORT_RUN, "--teacher", yamnet),
        "no-silence": (*full_training, *SHORT_RUN, "--no-silence"),
        "no-mixer": (*full_training, *SHORT_RUN, "--mixer", "0"),
        "no-kinds": ("soundscape", tables / "labels.csv", *SHORT_RUN),
    }
    for name, arguments in runs.items():
        if requested and name not in requested:
            continue
        seconds = run_training(work_directory / name, *arguments)[1] if arguments else 0
        model = edgesound.load_model((work_directory / name if arguments else models) / "cnn10")
        truth, scores = score_events(model, data)
        events_auroc, nips4b_auroc = (
            compute_macro_average(compute_auroc, truth[:, :3], scores[:, :3]),
            score_nips4b(model, data),
        )
        print(
            f"{name}: {seconds:.0f} s; events {events_auroc:.3f}, nips4b {nips4b_auroc:.3f}",
            flush=True,
        )


def compare_species_labels(data: Path, models: Path, work_directory: Path) -> None:
    """Train with timed labels; then untimed, with all but the longest species as secondary."""
    directory, durations_s = data / "nips4b", defaultdict(Counter)
    for row in read_rows(directory / "annotations.csv"):
        if row["scientific_name"]:
            length_s = float(row["end_s"]) - float(row["start_s"])
            durations_s[row["file"]][row["scientific_name"]] += length_s
    with open_atomically(work_directory / "weak.csv") as file:
        writer = csv.writer(file)
        writer.writerow(["file", "label", "secondary"])
        for name, lengths in durations_s.items():
            primary, *others = (label for label, _ in lengths.most_common())
            writer.writerow([name, primary, ";".join(others)])
    common = (
        "head",
        directory / "files.csv",
        "--audio",
        directory,
        "--models",
        models,
        "--skip-rare",
    )
    for name, extra in {
        "timed": [directory / "annotations.csv"],
        "secondary": [work_directory / "weak.csv"],
        "primary-only": [work_directory / "weak.csv", "--no-secondary"],
    }.items():
        stdout, seconds = run_training(work_directory / name, *common, *extra)
        lines = [line for line in stdout.splitlines() if line.startswith(("| class", "| mean"))]
        print(f"{name}: {seconds:.0f} s", *lines, sep="\n", flush=True)
    print(
        f"A head adds {measure_head_overhead(data, models, work_directory / 'timed'):.1%} "
        "to BirdNET's CPU time."
    )


def measure_head_overhead(data: Path, *directories: Path) -> float:
    """Alternate the models on the same window, so that machine load affects both equally."""
    pair = [edgesound.load_model(directory / "birdnet") for directory in directories]
    window, ratios = (
        np.resize(read_audio(data / "soundscape" / "soundscape.flac"), WINDOW_SAMPLES),
        [],
    )
    for _ in range(1000):
        costs_s = [
            timeit(partial(m.classify, window), timer=time.thread_time, number=1) for m in pair
        ]
        ratios.append(costs_s[1] / costs_s[0])
    return float(np.median(ratios)) - 1


if __name__ == "__main__":
    data, tables, models, work_directory = map(Path, sys.argv[1:5])
    work_directory.mkdir(exist_ok=True)
    requested = sys.argv[5:]
    if "species" in requested or not requested:
        compare_species_labels(data, models, work_directory)
    compare_soundscape_methods(data, tables, models, work_directory, requested)
