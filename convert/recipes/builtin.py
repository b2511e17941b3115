"""Train the built-in models: `python convert/recipes/builtin.py DATA BASE WORK`.

DATA contains the directories events, field, focal, ambience, soundscape and audioset; the model
card lists their sources. BASE is the bundle to fine-tune: edge/edgesound/models/builtin at commit
a641294, which has its recipe too. A second call resumes training, or installs what was trained.

`--recall FILE`, with the output of `benchmarks/alerts.py --json FILE`, then stores the recall.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import builtin_weights
from builtin_labels import MACHINES, label_recordings, write_table
from builtin_thresholds import fit_thresholds

from edgesound.common.atomic_output import open_atomically
from edgesound.models.bundle import (
    BUILT_IN_DIRECTORY,
    BUILT_IN_GUNSHOT_DIRECTORY,
    MANIFEST_FILE,
    Bundle,
    compute_manifest_checksum,
    read_manifest,
)
from edgesound.models.cnn10_trunk import RATE_HZ
from edgesound.protocol.events import SOUND_CLASSES
from edgesound_convert.conversion import bundle_builder, cnn10_source
from edgesound_convert.conversion.cnn10_source import Cnn10Source, Tensors
from edgesound_convert.evaluate.leakage import TRAINING_LIST_FILE
from edgesound_convert.labelled.label_names import COARSE_LABELS
from edgesound_convert.labelled.recordings import (
    TEST,
    TRAIN,
    VALIDATION,
    Recording,
    filter_by_split,
)
from edgesound_convert.train.corpus import Corpus
from edgesound_convert.train.example_generator import Augmentation, SoundscapeBatchPlan
from edgesound_convert.train.soundscape import WEIGHTS_FILE

FINE_LABELS = *MACHINES, "speech"
AUGMENTATION = Augmentation(mixer=0.15, distance=0.4)
SOUNDSCAPE_ARGUMENTS = (
    *("--reuse", 2, "--skip-rare"),
    *("--mixer", AUGMENTATION.mixer, "--distance", AUGMENTATION.distance),
    *(f"--emphasize={label}" for label in FINE_LABELS),
)
FULL_STAGE = "--steps", 2000, "--learning-rate", 0.002
BRANCH_STAGE = (
    *("--steps", 1600, "--learning-rate", 0.0015, "--seed", 1),
    *("--freeze", builtin_weights.SHARED_BLOCKS),
)
LICENCE = "CC BY-NC-SA 4.0, by the edgesound authors. builtin/README.md credits its training data."


def run_training(command: str, recordings: list[Recording], work: Path, *arguments: object) -> None:
    work.mkdir(parents=True, exist_ok=True)
    write_table(recordings, work / "labels.csv")
    ambience = [f"--ambience={r.path}" for r in recordings if r.is_ambience and r.split != TEST]
    options = map(str, (work / "labels.csv", *arguments, *ambience, "--out", work))
    subprocess.run([sys.executable, "-m", "edgesound", "train", command, *options], check=True)


def write_base_weights(base: Path, recordings: list[Recording], path: Path) -> None:
    sample = filter_by_split(recordings, TRAIN)[::12]
    with Corpus(sample, RATE_HZ, 2, path.parent) as corpus:
        spectrograms, _ = SoundscapeBatchPlan(
            corpus=corpus,
            recordings=sample,
            labels=sorted({label for recording in sample for label in recording.labels}),
            filters=builtin_weights.read_filterbank(base),
            teachers=[],
            models_dir=base,
            augmentation=AUGMENTATION,
            batch_size=96,
            seed=0,
        ).build_batch(0, 0)
    tensors, manifest = builtin_weights.recover_tensors(base, spectrograms), read_manifest(base)
    cnn10_source.save_trained_weights(path, tensors, manifest.labels, manifest.thresholds)


def select_soundscape_recordings(recordings: list[Recording]) -> list[Recording]:
    """Keep a quarter of Belize's shots, which would otherwise be a third of anthropophony."""
    shots = [r.path for r in recordings if "gunshot_belize" in r.labels and r.split != TEST]
    omitted = set(shots) - set(shots[::4])
    return [recording for recording in recordings if recording.path not in omitted]


def write_branch_weights(base: Path, tuned: Path, path: Path) -> None:
    """Put the tuned upper blocks back on the base's shared blocks, as the next stage's start."""
    lower, source = cnn10_source.read_cnn10(base).tensors, cnn10_source.read_cnn10(tuned)
    tensors = source.tensors | {k: v for k, v in lower.items() if builtin_weights.is_shared(k)}
    cnn10_source.save_trained_weights(path, tensors, source.labels, source.thresholds)


def select_outputs(source: Cnn10Source, labels: Sequence[str]) -> Tensors:
    rows = list(map(source.labels.index, labels))
    return source.tensors | {key: source.tensors[key][rows] for key in ("out.weight", "out.bias")}


def install_soundscape(base: Path, branch: Path, recordings: list[Recording], data: Path) -> None:
    """Join the base's classes to the branch's alert labels, and fit the alert thresholds."""
    classes, source = cnn10_source.read_cnn10(base), cnn10_source.read_cnn10(branch)
    pruned = replace(
        source,
        tensors=builtin_weights.join_branches(
            select_outputs(classes, COARSE_LABELS), select_outputs(source, FINE_LABELS)
        ),
        labels=[*COARSE_LABELS, *FINE_LABELS],
        groups={name: [name] for name in SOUND_CLASSES},
    )
    draft = bundle_builder.build_cnn10_draft(pruned, "int8")
    # In int8 the two branches would share the head's input range, and fail the parity check.
    draft.files["head.tflite"] = bundle_builder.build_cnn10_draft(pruned, "float32").files[
        "head.tflite"
    ]
    with bundle_builder.open_draft(draft) as classifier:
        alerts, speech_threshold = fit_thresholds(
            classifier,
            filter_by_split(recordings, VALIDATION),
            data / "soundscape" / "soundscape.flac",
        )
    thresholds = {label: classes.thresholds[label] for label in COARSE_LABELS}
    thresholds |= {label: alerts[label].possible for label in MACHINES}
    manifest = draft.manifest.model_copy(
        update={
            "name": "cnn10-builtin-3-int8",
            "licence": LICENCE,
            "recipe": [*draft.manifest.recipe, "dense layers in float32"],
            "evidence": [*SOUND_CLASSES, *FINE_LABELS],
            "thresholds": thresholds | {"speech": speech_threshold},
            "alerts": alerts,
        }
    )
    card = (BUILT_IN_DIRECTORY / "README.md").read_bytes()
    bundle_builder.install_bundle(replace(draft, manifest=manifest), BUILT_IN_DIRECTORY)
    (BUILT_IN_DIRECTORY / "README.md").write_bytes(card)


def install_gunshot(directory: Path) -> None:
    manifest = Bundle(directory).manifest
    for name in manifest.files.keys() - {TRAINING_LIST_FILE}:
        (BUILT_IN_GUNSHOT_DIRECTORY / name).write_bytes((directory / name).read_bytes())
    update = {"name": "gunshot-builtin-1-float32", "licence": LICENCE}
    bundle_builder.write_manifest(manifest.model_copy(update=update), BUILT_IN_GUNSHOT_DIRECTORY)


def store_recall(counts: dict[str, list[int]]) -> None:
    """`counts` has each rule's test sounds, alerts and likely alerts."""
    for directory in (BUILT_IN_DIRECTORY, BUILT_IN_GUNSHOT_DIRECTORY):
        manifest = read_manifest(directory)
        for label in manifest.alerts.keys() & counts.keys():
            total, alert_count, likely_count = counts[label]
            manifest.alerts[label] = manifest.alerts[label].model_copy(
                update={
                    "recall": round(alert_count / total, 3),
                    "likely_recall": round(likely_count / total, 3),
                    "positive_count": total,
                }
            )
        fields = manifest.model_dump()
        fields["checksum"] = compute_manifest_checksum(fields)
        with open_atomically(directory / MANIFEST_FILE) as file:
            file.write(json.dumps(fields, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="*", type=Path, metavar="DATA BASE WORK")
    parser.add_argument("--recall", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    if arguments.recall:
        store_recall(json.loads(arguments.recall.read_bytes()))
        return
    data, base, work = arguments.directories
    recordings = label_recordings(data)
    if not (work / "gunshot" / "gunshot").exists():
        run_training("gunshot", recordings, work / "gunshot")
    base_weights, selected = work / "base.npz", select_soundscape_recordings(recordings)
    if not (work / "full" / WEIGHTS_FILE).exists():
        write_base_weights(base, recordings, base_weights)
        dry = [replace(r, is_ambience=r.is_ambience and "rain" not in r.labels) for r in selected]
        options = "--from", base_weights, *FULL_STAGE, *SOUNDSCAPE_ARGUMENTS
        run_training("soundscape", dry, work / "full", *options)
    if not (work / "branch" / WEIGHTS_FILE).exists():
        write_branch_weights(base_weights, work / "full" / WEIGHTS_FILE, work / "branch.npz")
        options = "--from", work / "branch.npz", *BRANCH_STAGE, *SOUNDSCAPE_ARGUMENTS
        run_training("soundscape", selected, work / "branch", *options)
    install_gunshot(work / "gunshot" / "gunshot")
    install_soundscape(base_weights, work / "branch" / WEIGHTS_FILE, recordings, data)


if __name__ == "__main__":
    main()
