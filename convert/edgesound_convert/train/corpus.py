"""Recordings decoded once to a temporary file, and training examples cropped from them."""

import hashlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from edgesound.audio.files import AudioFile
from edgesound.audio.stream import split_blocks
from edgesound.common.console import track_progress
from edgesound.common.errors import AudioError
from edgesound_convert.labelled.recordings import Recording, format_list

MAX_HOURS = 100
_ACTIVITY_FRAMES_PER_S = 10


@dataclass(frozen=True)
class Example:
    samples: np.ndarray
    truth: np.ndarray


class Corpus(AbstractContextManager["Corpus"]):
    def __init__(
        self,
        recordings: Sequence[Recording],
        rate_hz: int,
        example_s: float,
        temporary_directory: Path,
    ) -> None:
        self.rate_hz = rate_hz
        self.length = round(example_s * rate_hz)
        _check_readable(recordings)
        self._path = temporary_directory / "decoded-audio.tmp"
        self._slices: dict[Path, slice] = {}
        self._activity: dict[Path, np.ndarray] = {}
        try:
            self._decode_recordings(recordings)
        except BaseException:
            self.__exit__()
            raise

    def _decode_recordings(self, recordings: Sequence[Recording]) -> None:
        sample_count = 0
        with self._path.open("wb") as file:
            for recording in track_progress(recordings, "Reading"):
                start = sample_count
                with AudioFile(recording.path) as audio:
                    for block in audio.read_resampled(self.rate_hz):
                        file.write(np.nan_to_num(block).tobytes())
                        sample_count += len(block)
                self._slices[recording.path] = slice(start, sample_count)

    @cached_property
    def _samples(self) -> np.ndarray:
        return np.asarray(np.memmap(self._path, np.float32, "r"))

    def __getstate__(self) -> dict[str, object]:
        """Omit the memory map: each process opens its own."""
        return {name: value for name, value in vars(self).items() if name != "_samples"}

    def __exit__(self, *_: object) -> None:
        vars(self).pop("_samples", None)
        self._path.unlink(missing_ok=True)

    def get_samples(self, recording: Recording) -> np.ndarray:
        return self._samples[self._slices[recording.path]]

    def crop_example(
        self,
        rng: np.random.Generator,
        recording: Recording,
        labels: Sequence[str],
        target_label: str | None = None,
        stretch: float = 1,
    ) -> Example:
        """Crop around a timed annotation; for untimed ones, at a position weighted by activity."""
        samples, length = self.get_samples(recording), round(self.length * stretch)
        timed_annotations = sorted(
            m for m in recording.annotations if m.is_timed and target_label in (None, m.label)
        )
        if timed_annotations and (target_label or rng.random() < 0.5):
            annotation = timed_annotations[rng.integers(len(timed_annotations))]
            position = rng.uniform(annotation.start_s, annotation.end_s) * self.rate_hz
        elif recording.annotations and not timed_annotations:
            activity = self._compute_cumulative_activity(recording)
            position = (
                activity.searchsorted(rng.random() * activity[-1])
                * self.rate_hz
                / _ACTIVITY_FRAMES_PER_S
            )
        else:
            position = rng.uniform(0, len(samples))
        start = int(
            np.clip(position - rng.uniform(0.1, 0.9) * length, 0, max(0, len(samples) - length))
        )
        crop = samples[start : start + length]
        left_padding = rng.integers(length - len(crop) + 1)
        truth = recording.get_truth(labels, start / self.rate_hz, (start + length) / self.rate_hz)
        return Example(np.pad(crop, (left_padding, length - len(crop) - left_padding)), truth)

    def _compute_cumulative_activity(self, recording: Recording) -> np.ndarray:
        """Cumulative power of the first difference, which attenuates wind and traffic rumble."""
        if recording.path not in self._activity:
            samples, frame_length = (
                self.get_samples(recording),
                self.rate_hz // _ACTIVITY_FRAMES_PER_S,
            )
            differences = map(np.diff, split_blocks(samples, frame_length))
            self._activity[recording.path] = np.cumsum([float(s @ s) for s in differences])
        return self._activity[recording.path]


def _check_readable(recordings: Sequence[Recording]) -> None:
    errors, hours = [], 0.0
    for recording in recordings:
        try:
            with AudioFile(recording.path) as audio:
                hours += audio.duration_s / 3600
                if not audio.duration_s:
                    errors.append(f"{recording.path} contains no audio samples.")
                elif out_of_range := [
                    m for m in recording.annotations if m.start_s > audio.duration_s
                ]:
                    errors.append(
                        f"{recording.path}: an annotation starts at {out_of_range[0].start_s:g} s; "
                        f"the valid range is 0 to {audio.duration_s:g} s, the file's duration."
                    )
        except AudioError as error:
            errors.append(str(error))
    if errors:
        raise AudioError(format_list(errors))
    if hours > MAX_HOURS:
        raise AudioError(
            f"The recordings total {hours:.0f} hours; the maximum is {MAX_HOURS} hours."
        )


def compute_fingerprint(corpus: Corpus, recordings: Sequence[Recording], options_key: str) -> str:
    """Hash the audio, labels and options; only a run with equal ones resumes a checkpoint."""
    digest = hashlib.sha256(options_key.encode())
    for recording in recordings:
        digest.update(_serialize_labels(recording).encode() + b"ambience" * recording.is_ambience)
        digest.update(corpus.get_samples(recording).data)
    return digest.hexdigest()[:8]


def _serialize_labels(recording: Recording) -> str:
    """This text is part of checkpoint file names, and must not change."""
    annotations = ", ".join(
        f"Mark(label={a.label!r}, start_s={a.start_s!r}, end_s={a.end_s!r}, "
        f"secondary={a.is_secondary!r})"
        for a in sorted(recording.annotations)
    )
    return f"([{annotations}], {sorted(recording.uncertain_labels)!r}, {recording.split!r})"
