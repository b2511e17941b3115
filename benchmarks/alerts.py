"""Default alerts on test audio: `python benchmarks/alerts.py DATA [--models DIR] [--json FILE]`.

DATA is the data directory of convert/recipes/builtin.py, with nips4b. Each scene is
written to a temporary file (about 1.5 GB in all) and scored by `edgesound analyze` with the default
rules. `--json` saves the recall that the recipe stores in the bundles.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from edgesound.audio.ring_buffer import AudioSegment
from edgesound.clips.speech_filter import SpeechFilter
from edgesound.common.atomic_output import open_atomically
from edgesound.common.console import print_table
from edgesound.config.detection import GateSettings
from edgesound.detect.classifier_set import load_classifier_set
from edgesound.models.cnn10_trunk import RATE_HZ
from edgesound.models.registry import create_classifier
from edgesound_convert.labelled.recordings import TEST, Recording

sys.path.append(str(Path(__file__).parents[1] / "convert" / "recipes"))
from builtin_labels import MACHINES, label_recordings, read_audio, read_rows
from builtin_scenes import build_distant_scene, repeat_clip

NATURE_LABELS = {"rain", "wind", "thunderstorm", "treefalling", "biophony"}
URGENT_RULES = {"gunshot", "chainsaw"}
STREAM_SETS = "field/vietnam_continuous", "field/sapsucker", "nips4b"


@dataclass(frozen=True)
class Alert:
    rule: str
    start_s: float
    end_s: float
    is_likely: bool


def write_audio(path: Path, blocks: Iterable[np.ndarray]) -> None:
    with soundfile.SoundFile(path, "w", RATE_HZ, 1, "PCM_24") as file:
        for block in blocks:
            file.write(block / max(1, np.abs(block).max()))


def write_scenes(recordings: list[Recording], data: Path, directory: Path) -> dict[str, Recording]:
    """Return each scene's source by file name. Machines alternate between two forests."""
    evening = sorted(data.glob("field/vietnam_continuous/*.ogg"))[20:30]  # has no labelled shot
    forests = [
        read_audio(data / "soundscape" / "soundscape.flac"),
        np.concatenate(list(map(read_audio, evening))),
    ]
    scenes = {}
    for index, recording in enumerate(recordings):
        if "gunshot" in recording.labels:
            samples = read_audio(recording.path)
        elif recording.labels & {*MACHINES, "generator"}:
            samples = build_distant_scene(read_audio(recording.path), forests[index % 2], index)
        elif recording.labels & NATURE_LABELS:
            samples = repeat_clip(read_audio(recording.path))
        else:
            continue
        write_audio(directory / f"{index}.wav", [samples])
        scenes[f"{index}.wav"] = recording
    return scenes


def write_stream(data: Path, path: Path) -> tuple[float, list[tuple[float, float]]]:
    """Join the continuous recordings. Return the duration and the times of the labelled shots."""
    paths = [file for name in STREAM_SETS for file in sorted((data / name).glob("*.ogg"))]
    write_audio(path, map(read_audio, paths))
    ends_s = np.cumsum([soundfile.info(file).duration for file in paths])
    starts_s = dict(zip((file.name for file in paths), [0, *ends_s], strict=False))
    shots = [
        (starts_s[row["file"]] + float(row["start_s"]), starts_s[row["file"]] + float(row["end_s"]))
        for row in read_rows(data / STREAM_SETS[0] / "annotations.csv")
    ]
    return ends_s[-1], shots


def analyze_directory(directory: Path, models_dir: Path) -> dict[str, list[Alert]]:
    likely_scores = {
        label: calibration.likely
        for architecture in ("cnn10", "gunshot")
        for label, calibration in create_classifier(models_dir, architecture).alerts.items()
    }
    command = sys.executable, "-m", "edgesound", "analyze", directory, "--models", models_dir
    alerts = defaultdict(list)
    for row in csv.DictReader(subprocess.check_output(command, text=True).splitlines()):
        if row["kind"] == "alert":
            is_likely = float(row["score"]) >= likely_scores.get(row["label"], 0)
            times_s = float(row["offset_s"]), float(row["end_offset_s"])
            alerts[Path(row["file"]).name].append(Alert(row["label"], *times_s, is_likely))
    return alerts


def report_scenes(
    scenes: dict[str, Recording], alerts: dict[str, list[Alert]]
) -> dict[str, tuple[int, int, int]]:
    """Print the table, and return each rule's counts: sounds, alerts and likely alerts."""

    def count_alerts(labels: set[str], rules: set[str] | None) -> tuple[int, int, int]:
        matches = [
            [alert for alert in alerts[name] if rules is None or alert.rule in rules]
            for name, recording in scenes.items()
            if recording.labels & labels
        ]
        likely_count = sum(any(alert.is_likely for alert in match) for match in matches)
        return len(matches), sum(map(bool, matches)), likely_count

    recall = {rule: count_alerts({rule}, {rule}) for rule in ("gunshot", *MACHINES)}
    counts = {
        **{
            f"gunshot, {source}": count_alerts({f"gunshot_{source}"}, {"gunshot"})
            for source in ("belize", "vietnam", "near")
        },
        **{f"{rule}, distant": recall[rule] for rule in MACHINES},
        "other machines as chainsaw": count_alerts({*MACHINES[1:], "generator"}, {"chainsaw"}),
        "nature as gunshot or chainsaw": count_alerts(NATURE_LABELS, URGENT_RULES),
        "nature as any rule": count_alerts(NATURE_LABELS, None),
    }
    rows = [
        (name, n, hits, hits / n, likely, likely / n) for name, (n, hits, likely) in counts.items()
    ]
    print_table("Test clips", ["", "clips", "alert", "fraction", "likely", "fraction"], rows)
    false_alerts = Counter(
        f"{recording.path.name}: {alert.rule}"
        for name, recording in scenes.items()
        for alert in alerts[name]
        if recording.labels & NATURE_LABELS
    )
    print("False alerts in nature clips:", "; ".join(false_alerts))
    return recall


def report_stream(duration_s: float, shots: list[tuple[float, float]], alerts: list[Alert]) -> None:
    print(f"Continuous audio, {duration_s / 60:.0f} minutes with {len(shots)} labelled shots:")
    for alert in alerts:
        is_shot = alert.rule == "gunshot" and any(
            alert.start_s <= end_s and start_s <= alert.end_s for start_s, end_s in shots
        )
        print(
            f"  {alert.rule} from {alert.start_s:.0f} to {alert.end_s:.0f} s, "
            f"{'likely' if alert.is_likely else 'possible'}{', a labelled shot' * is_shot}"
        )


def report_speech(recordings: list[Recording], models_dir: Path) -> None:
    """Count the clips that the recorder's speech filter withholds, without BirdNET."""
    settings = GateSettings.model_validate({"birds": "off"})
    speech_filter = SpeechFilter(load_classifier_set(settings, models_dir, quiet=True), 0)
    groups = {
        "murmured talk": [r for r in recordings if "talk" in r.labels],
        "every second clip without speech": [
            r for r in recordings if r.get_truth(["speech"])[0] == 0 and "gunshot" not in r.labels
        ][::2],
    }
    for name, group in groups.items():
        clips = (
            AudioSegment(samples=read_audio(r.path), rate_hz=RATE_HZ, start_s=0) for r in group
        )
        withheld_count = sum(speech_filter.contains_speech(clip, clip) for clip in clips)
        print(f"Withheld, {name}: {withheld_count} of {len(group)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    recordings = [r for r in label_recordings(arguments.data) if r.split == TEST]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        scenes = write_scenes(recordings, arguments.data, directory)
        duration_s, shots = write_stream(arguments.data, directory / "stream.wav")
        models_dir = arguments.models or directory / "no-models"
        alerts = analyze_directory(directory, models_dir)
    recall = report_scenes(scenes, alerts)
    report_stream(duration_s, shots, alerts["stream.wav"])
    if arguments.json:
        with open_atomically(arguments.json) as file:
            json.dump(recall, file)
    report_speech(recordings, models_dir)


if __name__ == "__main__":
    main()
