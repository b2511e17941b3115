"""The labels and recordings of a training run, validated before training starts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from edgesound.audio.files import find_audio_files
from edgesound.common.errors import ConfigError, format_suggestion
from edgesound_convert.labelled.label_names import SILENCE, LabelResolver
from edgesound_convert.labelled.loader import LabelSources
from edgesound_convert.labelled.recordings import (
    SPLITS,
    TEST,
    TRAIN,
    VALIDATION,
    Recording,
    count_labels,
    filter_by_split,
    format_list,
)
from edgesound_convert.labelled.splits import assign_splits

log = logging.getLogger(__name__)

MIN_RECORDINGS = 3  # per class, outside the test split
MAX_CLASSES = 2_000
SPLIT_FRACTIONS = {TEST: 0.2, VALIDATION: 0.15}


@dataclass(frozen=True, kw_only=True)
class DatasetOptions:
    sources: LabelSources
    classes: Sequence[str] = ()  # by default, every label
    skip_rare: bool = False
    use_secondary: bool = True
    background: Sequence[Path] = ()
    unlabelled: Sequence[Path] = ()
    ambience: Sequence[Path] = ()


@dataclass(frozen=True)
class Dataset:
    labels: list[str]
    recordings: list[Recording]

    def get_split(self, name: str) -> list[Recording]:
        return filter_by_split(self.recordings, name)


def prepare_dataset(
    recordings: list[Recording], options: DatasetOptions, resolver: LabelResolver
) -> Dataset:
    labelled_paths = {recording.path.resolve() for recording in recordings}
    extra_recordings = [Recording(path) for path in find_audio_files(options.background)]
    extra_recordings += [
        Recording(path, label_scope=set(), split=TRAIN)
        for path in find_audio_files(options.unlabelled)
    ]
    if missing := [
        recording.path for recording in extra_recordings if not recording.path.is_file()
    ]:
        raise ConfigError(f"--background or --unlabelled: no recordings at {format_list(missing)}.")
    if duplicates := [
        recording.path
        for recording in extra_recordings
        if recording.path.resolve() in labelled_paths
    ]:
        raise ConfigError(
            "These recordings are both labelled and given as --background or --unlabelled: "
            f"{format_list(duplicates)}. Give each only once."
        )
    recordings = _add_ambience(recordings + extra_recordings, options.ambience)
    assign_splits(recordings, SPLIT_FRACTIONS)
    labels = _select_labels(recordings, options, resolver)
    if not options.use_secondary:  # Held-out splits keep them, so that scores are comparable.
        recordings = [
            replace(r, annotations={m for m in r.annotations if not m.is_secondary})
            if r.split == TRAIN
            else r
            for r in recordings
        ]
    split_sizes = [len(filter_by_split(recordings, split)) for split in SPLITS]
    if not all(split_sizes):
        raise ConfigError(
            f"The {SPLITS[split_sizes.index(0)]} split is empty. Add recordings or sites."
        )
    log.info(
        "%d classes; recordings: %d to train, %d to validate, %d to test.",
        len(labels),
        *split_sizes,
    )
    return Dataset(labels, recordings)


def _add_ambience(recordings: list[Recording], paths: Sequence[Path]) -> list[Recording]:
    """Flag the recordings at `paths`. Unlabelled ones are negatives of all but natural sound."""
    by_path = {recording.path.resolve(): recording for recording in recordings}
    for path in find_audio_files(paths):
        if not path.is_file():
            raise ConfigError(f"--ambience: no recordings at {path}.")
        unlabelled = Recording(path, uncertain_labels={"biophony", "geophony", SILENCE})
        by_path.setdefault(path.resolve(), unlabelled).is_ambience = True
    return list(by_path.values())


def _select_labels(
    recordings: list[Recording], options: DatasetOptions, resolver: LabelResolver
) -> list[str]:
    all_counts = count_labels(recordings)
    labels = [
        resolver.resolve_label(raw_label) or raw_label for raw_label in options.classes
    ] or sorted(all_counts)
    labels = list(dict.fromkeys(labels))
    if unknown := [label for label in labels if label not in all_counts]:
        hint = format_suggestion(unknown[0], all_counts)
        raise ConfigError(f"--class: no recording has the label {format_list(unknown)}.{hint}")
    if len(labels) > MAX_CLASSES:
        raise ConfigError(f"There are {len(labels)} classes; the maximum is {MAX_CLASSES}.")
    counts = count_labels(r for r in recordings if r.split != TEST)
    train_counts = count_labels(filter_by_split(recordings, TRAIN))
    usable = [label for label in labels if counts[label] >= MIN_RECORDINGS and train_counts[label]]
    rare = [
        f"{label} has {counts[label]}"
        + "".join(f" (is it {similar}?)" for similar in get_close_matches(label, usable, 1, 0.8))
        for label in labels
        if label not in usable
    ]
    requirement = f"A class needs at least {MIN_RECORDINGS} recordings outside the test split"
    if not usable or (rare and not options.skip_rare):
        raise ConfigError(
            f"{requirement}: {format_list(rare, 100) or 'there are no labels'}. "
            "Add recordings, correct the spelling, or omit these classes with --skip-rare."
        )
    if rare:
        log.warning("%s, so these are omitted: %s.", requirement, format_list(rare, 100))
    negative_counts = np.sum(
        [r.get_truth(usable) == 0 for r in filter_by_split(recordings, TRAIN)], axis=0
    )
    timed_labels = {
        annotation.label
        for recording in recordings
        for annotation in recording.annotations
        if annotation.is_timed
    }
    always_present = [
        n for i, n in enumerate(usable) if not negative_counts[i] and n not in timed_labels
    ]
    if always_present:
        raise ConfigError(
            f"No training recording is a negative example of {format_list(always_present)}. "
            "Add some with --background, or in a directory named background."
        )
    return usable
