"""Split assignment by site or by recording. Identical files never span two splits."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from edgesound.common.errors import ConfigError
from edgesound.models.bundle import compute_file_sha256
from edgesound_convert.labelled.recordings import TRAIN, Recording, count_labels, format_list

log = logging.getLogger(__name__)

MIN_SITES = 5  # with fewer, one site is too large a fraction to hold out
_NO_LABEL = ""  # recordings without labels are stratified like a class


def assign_splits(recordings: Sequence[Recording], fractions: Mapping[str, float]) -> None:
    """Assign each recording a split, preserving those that the tables specify."""
    groups = _group_recordings(recordings)
    existing_splits = {recording.split for recording in recordings}
    for recording in recordings:
        recording.split = recording.split or TRAIN
    random.Random(0).shuffle(groups)
    for split, fraction in fractions.items():
        if split not in existing_splits:
            _move_groups([g for g in groups if all(r.split == TRAIN for r in g)], split, fraction)


def _group_recordings(recordings: Sequence[Recording]) -> list[list[Recording]]:
    by_digest: dict[str, list[Recording]] = defaultdict(list)
    for recording in recordings:
        by_digest[compute_file_sha256(recording.path)].append(recording)
    leaks = [
        " and ".join(f"{r.path} ({r.split or TRAIN})" for r in duplicates)
        for duplicates in by_digest.values()
        if len({r.split or TRAIN for r in duplicates}) > 1
    ]
    if leaks:
        raise ConfigError(f"The same recording is in two splits: {format_list(leaks)}. Keep one.")
    sites = {recording.site.casefold() for recording in recordings} - {""}
    if 0 < len(sites) < MIN_SITES:
        log.warning("Only %d sites (minimum %d): splitting by recording.", len(sites), MIN_SITES)
    groups: dict[str, list[Recording]] = defaultdict(list)
    for digest, duplicates in by_digest.items():
        groups[(len(sites) >= MIN_SITES and duplicates[0].site.casefold()) or digest] += duplicates
    return list(groups.values())


def _count_group_labels(group: Sequence[Recording]) -> Counter[str]:
    return count_labels(group) + Counter(_NO_LABEL for r in group if not r.annotations)


def _move_groups(groups: list[list[Recording]], split: str, fraction: float) -> None:
    """Move groups to `split`, rarest labels first. Training keeps at least half of each label."""
    all_counts = [_count_group_labels(group) for group in groups]
    total: Counter[str] = Counter()
    for group_counts in all_counts:
        total.update(group_counts)
    moved: Counter[str] = Counter()
    for label in sorted(total, key=lambda label: (total[label], label)):
        for group, group_counts in zip(groups, all_counts, strict=True):
            if moved[label] >= max(1, round(fraction * total[label])):
                break
            can_move = group_counts[label] and all(
                moved[n] + group_counts[n] <= total[n] / 2 for n in group_counts
            )
            if can_move and group[0].split == TRAIN:
                moved.update(group_counts)
                for recording in group:
                    recording.split = split
