"""The clip directory, with its quotas and size limits. File names are its only index."""

import os
import shutil
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from edgesound.common.mounts import require_mounted
from edgesound.config.clips import ClipSettings, SampleSettings
from edgesound.protocol.clip_names import (
    CLIP_NAME_PATTERN,
    CLIPS_DIRECTORY,
    ClipRole,
    is_valid_clip_name,
    sanitize_file_name,
)
from edgesound.store.failover_log import LOW_DISK_BYTES

FIRST_CLIP_COUNT = 3  # per species
SCORE_BAND_COUNT = 4
CLIP_RESERVE_BYTES = LOW_DISK_BYTES + 100_000_000
SAMPLE_RESERVE_BYTES = CLIP_RESERVE_BYTES + 300_000_000


@dataclass(frozen=True, order=True, slots=True)
class _ClipEntry:
    time: str
    name: str
    role: str
    percent: int
    size_bytes: int

    @property
    def label_directory(self) -> str:
        return self.name.split("/")[0]


def _parse_entry(name: str, size_bytes: int) -> _ClipEntry:
    match = CLIP_NAME_PATTERN.fullmatch(name)
    assert match
    return _ClipEntry(match["time"], name, match["role"], int(match["percent"] or 0), size_bytes)


class ClipStore:
    """Thread-safe."""

    def __init__(self, data_directory: Path, clips: ClipSettings, samples: SampleSettings) -> None:
        self.directory = data_directory / CLIPS_DIRECTORY
        self._settings = clips
        self._max_bytes = {False: clips.max_mb * 1e6, True: (samples.max_mb or float("inf")) * 1e6}
        self._used_bytes = {False: 0, True: 0}  # like _max_bytes, keyed by is_sample
        self._by_label: dict[str, list[_ClipEntry]] = defaultdict(list)
        # By directory and day. Rejected and deleted clips still count: otherwise, at the
        # cap, every detection would cost a speech check and a write.
        self._attempted_scores: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._lock = threading.RLock()
        self._required_bytes = 0  # free space that the rejected audio needed
        for path in self.directory.glob("*/*.flac"):
            with suppress(OSError):
                if (
                    is_valid_clip_name(name := f"{path.parent.name}/{path.name}")
                    and not path.is_symlink()
                ):
                    self._index_entry(entry := _parse_entry(name, path.stat().st_size))
                    self._count_attempt(entry)

    def _count_attempt(self, entry: _ClipEntry) -> None:
        if entry.role in ("first", "clip"):
            self._attempted_scores[entry.label_directory, entry.time[:8]].append(entry.percent)

    def _index_entry(self, entry: _ClipEntry) -> None:
        self._by_label[entry.label_directory].append(entry)
        self._used_bytes[entry.role == "sample"] += entry.size_bytes

    def select_role(
        self, label: str, utc_s: float, score: float, threshold: float
    ) -> ClipRole | None:
        """Return the role of a detection's clip, or None if its band's daily quota is used."""

        def compute_band(percent: int) -> int:
            fraction = (1 - percent / 100) / (1 - threshold)
            return max(0, min(SCORE_BAND_COUNT - 1, int(fraction * SCORE_BAND_COUNT - 1e-9)))

        day = f"{datetime.fromtimestamp(utc_s, timezone.utc):%Y%m%d}"
        with self._lock:
            entries = self._by_label[sanitize_file_name(label)]
            if sum(entry.role == "first" for entry in entries) < FIRST_CLIP_COUNT:
                return "first"
            band_counts = Counter(
                map(compute_band, self._attempted_scores[sanitize_file_name(label), day])
            )
        band = compute_band(int(score * 100))
        return (
            "clip"
            if band_counts[band] < len(range(band, self._settings.per_day, SCORE_BAND_COUNT))
            else None
        )

    def write_clip(self, name: str, content: bytes) -> bool:
        """Returns False if there is not enough space, or the disk is not writable."""
        entry = _parse_entry(name, len(content))
        partial_path = self.directory / ".partial"
        with self._lock:
            self._count_attempt(entry)
            try:
                require_mounted(self.directory.parent)
                if not self._reserve_space(entry.role, entry.size_bytes):
                    return False
                (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
                with partial_path.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())  # before an event names it
                partial_path.rename(self.directory / name)
            except OSError:
                with suppress(OSError):
                    partial_path.unlink()
                return False
            self._index_entry(entry)
        return True

    def lacks_space(self, free_bytes: int) -> bool:
        """Whether audio was rejected for lack of space, and would be again at `free_bytes`."""
        return free_bytes < self._required_bytes

    def free_disk_space(self) -> None:
        """Delete audio until 10 MB above LOW_DISK_BYTES is free. Runs before events are pruned."""
        with self._lock, suppress(OSError):
            for entry in self._iterate_evictions(("clip",), ("sample",), ("first", "alert")):
                if self._get_free_bytes() >= LOW_DISK_BYTES + 10_000_000:
                    return
                self._delete_entry(entry)

    def _get_free_bytes(self) -> int:
        return shutil.disk_usage(self.directory.parent).free

    def _reserve_space(self, role: str, size_bytes: int) -> bool:
        is_sample = role == "sample"

        def exceeds_cap() -> bool:
            return self._used_bytes[is_sample] + size_bytes > self._max_bytes[is_sample]

        required_bytes = size_bytes + (SAMPLE_RESERVE_BYTES if is_sample else CLIP_RESERVE_BYTES)

        def is_disk_low() -> bool:
            return self._get_free_bytes() < required_bytes

        tiers = {"sample": [("sample",)], "clip": [("clip",)]}
        evictions = self._iterate_evictions(*tiers.get(role, [("clip",), ("first", "alert")]))
        # A full disk stops sampling. Only `samples.max_mb` deletes samples here.
        while size_bytes <= self._max_bytes[is_sample] and (
            exceeds_cap() or (is_disk_low() and not is_sample)
        ):
            if (entry := next(evictions, None)) is None:
                break
            self._delete_entry(entry)
        if is_disk_low():
            self._required_bytes = max(required_bytes, self._required_bytes)
        return not exceeds_cap() and not is_disk_low()

    def _iterate_evictions(self, *tiers: tuple[str, ...]) -> Iterator[_ClipEntry]:
        """For each tier of roles, yield the oldest clip in the largest label's largest decile."""
        for roles in tiers:
            pools = [[e for e in entries if e.role in roles] for entries in self._by_label.values()]
            while pool := max(pools, key=len, default=None):
                ((decile, _),) = Counter(entry.percent // 10 for entry in pool).most_common(1)
                oldest = min(entry for entry in pool if entry.percent // 10 == decile)
                pool.remove(oldest)
                yield oldest

    def _delete_entry(self, entry: _ClipEntry) -> None:
        (self.directory / entry.name).unlink(missing_ok=True)
        self._by_label[entry.label_directory].remove(entry)
        self._used_bytes[entry.role == "sample"] -= entry.size_bytes
