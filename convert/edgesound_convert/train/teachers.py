"""Teacher models for distillation."""

import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from edgesound.common.errors import ModelError
from edgesound.common.names import normalize_name
from edgesound.models.architectures.birdnet import NON_SPECIES_LABELS, BirdNet
from edgesound.models.cnn10_trunk import RATE_HZ
from edgesound.models.litert import TfliteGraph
from edgesound.models.registry import list_architectures, load_bundle_classifier, load_classifier
from edgesound_convert.conversion.cnn10_source import build_label_groups

_YAMNET_RATE_HZ, _YAMNET_WINDOW, _YAMNET_LABELS = 16_000, 15_600, "yamnet_label_list.txt"


@dataclass(frozen=True)
class Teacher:
    labels: list[str]
    groups: dict[str, list[str]]
    score: Callable[[np.ndarray], np.ndarray]  # maximum per label, for samples at CNN10's rate

    def get_label_indices(self, names: Sequence[str]) -> list[list[int]]:
        """Return, for each of the student's `names`, the indices of the matching labels."""
        groups = {normalize_name(name): group for name, group in self.groups.items()}
        indices = {normalize_name(label): index for index, label in enumerate(self.labels)}
        members = (map(normalize_name, groups.get(normalize_name(name), [name])) for name in names)
        return [[indices[label] for label in group if label in indices] for group in members]


def load_teacher(specification: str, models_dir: Path) -> Teacher:
    """`specification` is `birdnet`, `cnn10`, a bundle directory, or YAMNet's TFLite file."""
    path = Path(specification)
    if path.is_file():
        return _load_yamnet(path)
    model = (
        load_bundle_classifier(models_dir, specification)
        if specification in list_architectures()
        else load_classifier(path)
    )
    groups = model.bundle.manifest.groups
    if isinstance(model, BirdNet):
        groups = {"biophony": [label for label in model.labels if label not in NON_SPECIES_LABELS]}
    return Teacher(model.labels, groups, lambda x: model.score(x, RATE_HZ).max(axis=0))


def _load_yamnet(path: Path) -> Teacher:
    try:
        with zipfile.ZipFile(path) as archive:  # The file is also a zip archive of its labels.
            labels = archive.read(_YAMNET_LABELS).decode().splitlines()
    except (OSError, zipfile.BadZipFile, KeyError) as error:
        raise ModelError(
            f"--teacher: {path} is not YAMNet's classification TFLite file. Valid values are "
            "that file, a bundle directory, birdnet and cnn10."
        ) from error
    network = TfliteGraph(path)

    def compute_scores(samples: np.ndarray) -> np.ndarray:
        resampled = soxr.resample(samples, RATE_HZ, _YAMNET_RATE_HZ)
        starts = np.linspace(0, len(resampled) - _YAMNET_WINDOW, len(resampled) // _YAMNET_WINDOW)
        return np.max(
            [network.run(resampled[offset:][:_YAMNET_WINDOW])[0] for offset in starts.astype(int)],
            axis=0,
        )

    return Teacher(labels, build_label_groups(labels), compute_scores)
