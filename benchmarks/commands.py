"""Each command on an input, and on ten scale as much: `python benchmarks/commands.py DATA MODELS`.

DATA holds nips4b. Name commands after MODELS to time those alone; exports need `import`.
"""

import csv
import itertools
import os
import shutil
import sys
import tempfile
from pathlib import Path

from archives import measure_command
from edgesound.common.console import print_table
from edgesound.store.event_log import LOG_FILE, EventLog
from edgesound.store.records import StoredRecord
from simulated_fleet import generate_events
from soundscape_model import read_rows
from support.stations import NOON
from support.tools import EDGESOUND, write_yaml

RECORDINGS, EVENTS, STEPS = 48, 30_000, 10  # in the small input
GROWTH = 10

Arguments = tuple[object, ...]


def copy_annotated_recordings(source: Path, directory: Path, count: int) -> Path:
    """Some recordings, beside their two tables."""
    directory.mkdir()
    files = read_rows(source / "files.csv")
    names = {row["file"] for row in files[:: len(files) // count]}
    for name in names:
        shutil.copy(source / name, directory)
    for table in ("files.csv", "annotations.csv"):
        rows = [row for row in read_rows(source / table) if row["file"] in names]
        with (directory / table).open("w") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
    return directory


def write_event_log(directory: Path, count: int) -> Path:
    directory.mkdir()
    log, events = (
        EventLog(directory / LOG_FILE, "s0"),
        itertools.islice(generate_events("s0", 0, NOON), count),
    )
    while batch := [
        (StoredRecord.from_event(event), False) for event in itertools.islice(events, 5000)
    ]:
        log.import_records(batch)
    log.close()
    return directory


def build_commands(
    work_directory: Path, data: Path, models: Path, scale: int
) -> dict[str, Arguments]:
    audio = copy_annotated_recordings(data / "nips4b", work_directory / "audio", RECORDINGS * scale)
    events, model_options = (
        write_event_log(work_directory / "card", EVENTS * scale),
        ("--models", models),
    )
    labelled = audio / "files.csv", audio / "annotations.csv", *model_options
    training_options = *labelled, "--skip-rare", "-o"
    recorder = {
        "station": {"id": "s0"},
        "models_dir": models,
        "data_dir": work_directory / "recorder",
    }
    gateway = (
        "-c",
        write_yaml(
            work_directory / "gateway.yaml", database=f"sqlite:///{work_directory}/gateway.db"
        ),
    )
    exports = {
        f"export {name}": ("export", *gateway, "--format", name)
        for name in ("jsonl", "csv", "raven", "dwc", "history")
    }
    return {
        "run --input": (
            "run",
            "-c",
            write_yaml(work_directory / "recorder.yaml", **recorder),
            "--input",
            audio,
        ),
        "analyze": ("analyze", audio, *model_options, "--workers", 1),
        "evaluate": ("evaluate", *labelled),
        "tune": ("tune", *labelled, "-o", work_directory / "tuned.yaml"),
        "train head": ("train", "head", *training_options, work_directory / "head"),
        "train soundscape": (
            "train",
            "soundscape",
            "--steps",
            STEPS * scale,
            *training_options,
            work_directory / "deep",
        ),
        "export, from a card": ("export", "--data-dir", events),
        "import": ("import", events, *gateway),
        **exports,
    }


def main(data: Path, models: Path, requested: list[str]) -> None:
    costs: dict[str, list[tuple[float, float]]] = {}
    for scale in (1, GROWTH):
        with tempfile.TemporaryDirectory() as temporary_directory:
            os.environ["XDG_CACHE_HOME"] = (
                temporary_directory  # so that no run finds another's cache
            )
            for name, arguments in build_commands(
                Path(temporary_directory), data, models, scale
            ).items():
                if arguments[0] in requested or not requested:
                    costs.setdefault(name, []).append(measure_command(*EDGESOUND, *arguments)[1:])
                    print(name, scale, costs[name][-1], file=sys.stderr)
    rows = [
        (name, f"{small_s:.1f}", f"{large_s:.1f}", round(small_mb), round(large_mb))
        for name, ((small_s, small_mb), (large_s, large_mb)) in costs.items()
    ]
    headings = "command", "CPU, s", "ten scale", "memory, MB", "ten scale"
    print_table(f"{RECORDINGS} recordings, {EVENTS:,} events or {STEPS} steps", headings, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).absolute(), sys.argv[3:])
