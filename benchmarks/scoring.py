"""Measures the agreement, error and speed of the bundles against their references, in one run.

    python benchmarks/scoring.py --models DIR --birdnet PATH --cnn10 PATH --analyzer X AUDIO...

Each AUDIO is a recording, or a directory whose recordings are concatenated. Speed is timed on the
first 120 s of the first one. X is BirdNET-Analyzer 2.4.0's `birdnet-analyze`, in its own
environment; it and `analyze` process the first recording, repeated for an hour.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soxr

import edgesound
from archives import ANALYZE, measure_command, write_looped_recording
from edgesound.audio.files import AudioFile, find_audio_files
from edgesound.models.base import Classifier, sigmoid
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound_convert.conversion.birdnet_source import read_birdnet
from edgesound_convert.conversion.parity import compute_agreement, compute_score_error

Scorer = Callable[[np.ndarray], np.ndarray]


def read_audio(path: Path, rate_hz: int, max_duration_s: float) -> np.ndarray:
    """Return a recording, or up to 5 s each of evenly spaced recordings in a directory."""
    files = find_audio_files([path])
    selected_files = files[:: max(1, int(len(files) * 5 / max_duration_s))]
    clips = []
    for file in selected_files:
        with AudioFile(file) as audio:
            samples = soxr.resample(
                np.concatenate(list(audio.read_blocks())), audio.rate_hz, rate_hz
            )
        clips.append(samples if len(files) == 1 else samples[: 5 * rate_hz])
    return np.concatenate(clips)[: int(max_duration_s * rate_hz)]


def create_official_scorer(path: Path) -> Scorer:
    source = read_birdnet(path)

    def score(samples: np.ndarray) -> np.ndarray:
        starts = range(0, len(samples) - 144_000 + 1, 48_000)
        return sigmoid(
            [source.compute_logits(samples[start : start + 144_000]) for start in starts]
        )

    return score


def measure_cpu_per_window(score: Scorer, samples: np.ndarray) -> float:
    start_s = time.process_time()
    window_count = len(score(samples))
    return (time.process_time() - start_s) / window_count


def print_speed(model: BundleClassifier, reference: Scorer, path: Path, run_count: int) -> None:
    """Time each mode at a 1 s hop. The runs alternate, so that all have the same conditions."""
    samples = read_audio(path, model.rate_hz, 120)
    # The reference costs the same for every window. With few windows, its runs are as short as
    # the bundle's, so that interference does not inflate its minimum more than the bundle's.
    cases = {"reference": (reference, samples[: round((model.window_s + 9) * model.rate_hz)])}
    for mode in model.known_answer_keys:
        cases[mode] = partial(model.score, rate_hz=model.rate_hz, mode=mode), samples
    runs = [[measure_cpu_per_window(*case) for case in cases.values()] for _ in range(run_count)]
    minima_s = np.min(runs, axis=0)
    print(f"\n| {model.name} | CPU ms per window | Speed |\n|---|---|---|")
    for name, cpu_s in zip(cases, minima_s, strict=True):
        print(f"| {name} | {cpu_s * 1e3:.2f} | {minima_s[0] / cpu_s:.1f}x |", flush=True)


def print_agreement(
    model: Classifier, reference: Scorer, audio: list[Path], max_duration_s: float
) -> None:
    print()
    print("| Audio | Windows | Hits at 0.25 | Agreement at 0.25 | At 0.5 | Error | Largest |")
    print("|---|---|---|---|---|---|---|")
    scores = {}
    for path in audio:
        samples = read_audio(path, model.rate_hz, max_duration_s)
        scores[path.name] = np.array([reference(samples), model.score(samples, model.rate_hz)])
    scores["all"] = np.concatenate(list(scores.values()), axis=1)
    for name, (expected, actual) in scores.items():
        print(
            f"| {name} | {len(expected)} | {(expected >= 0.25).sum()} "
            f"| {compute_agreement(expected, actual, 0.25):.3f} "
            f"| {compute_agreement(expected, actual, 0.5):.3f} "
            f"| {compute_score_error(expected, actual):.4f} "
            f"| {np.abs(expected - actual).max():.4f} |",
            flush=True,
        )


def print_analyzer_comparison(recording: Path, models: Path, analyzer: Path, minutes: int) -> None:
    """Compare whole commands on one worker, at a 1 s hop."""
    with tempfile.TemporaryDirectory() as directory:
        path = write_looped_recording(recording, minutes, Path(directory, "looped.wav"))
        config_path = Path(directory, "birds.yaml")
        config_path.write_text("station: {id: benchmark}\nsoundscape: off\n")
        analyze = *ANALYZE, path, "--models", models, "--workers", "1"
        table_options = "--rtype", "csv", "--overlap", "2", "-o", directory
        commands = {
            "BirdNET-Analyzer": (analyzer, path, *table_options, "-t", "1"),
            "analyze --rtype csv": (*analyze, *table_options),
            "gated analyze, birds only": (*analyze, "--config", config_path),
        }
        results = [measure_command(*command) for command in commands.values()]
    print(f"\n| {minutes} minutes | CPU s | Speed | MB |\n|---|---|---|---|")
    for name, (_, cpu_s, peak_mb) in zip(commands, results, strict=True):
        print(f"| {name} | {cpu_s:.1f} | {results[0][1] / cpu_s:.1f}x | {peak_mb:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, nargs="+")
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--birdnet", type=Path, help="the official zip or directory")
    parser.add_argument("--cnn10", type=Path, help="a PANNs checkpoint; needs PyTorch")
    parser.add_argument("--analyzer", type=Path, help="the birdnet-analyze program")
    parser.add_argument("--minutes", type=int, default=60, help="of audio for --analyzer")
    parser.add_argument("--seconds", type=float, default=600, help="limit for each AUDIO")
    parser.add_argument("--runs", type=int, default=9, help="timings; the minimum is reported")
    args = parser.parse_args()
    references: dict[str, Scorer] = {}
    if args.birdnet:
        references["birdnet"] = create_official_scorer(args.birdnet)
    if args.cnn10:
        from torch_cnn10 import TorchCnn10

        references["cnn10"] = TorchCnn10(args.cnn10).score
    for name, reference in references.items():
        model = edgesound.load_model(args.models / name)
        print_speed(model, reference, args.audio[0], args.runs)
        print_agreement(model, reference, args.audio, args.seconds)
    if args.analyzer:
        print_analyzer_comparison(args.audio[0], args.models, args.analyzer, args.minutes)


if __name__ == "__main__":
    main()
