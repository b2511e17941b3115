"""Reads float CNN10 weights from a PANNs checkpoint, an autrainer directory or `train`."""

import csv
import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.lib.stride_tricks import sliding_window_view

from edgesound.common.atomic_output import replace_atomically
from edgesound.common.errors import ModelError
from edgesound.models.bundle import compute_file_sha256
from edgesound.models.cnn10_trunk import (
    FFT_SIZE,
    FRAME_HOP,
    FRAMES_PER_STEP,
    RATE_HZ,
    compute_spectra,
)
from edgesound.protocol.events import SOUND_CLASSES
from edgesound_convert.conversion.torch_checkpoint import read_tensors

MEL_COUNT = 64
_BAND_HZ = (50, 14_000)
DEFAULT_THRESHOLD = 0.5
_TRAINED_FORMAT = 1
_AUDIOSET_PATH = Path(__file__).parent / "audioset" / "labels.csv"
Tensors = dict[str, np.ndarray]
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
_FRONT_END_SETTINGS = {
    "sample_rate": RATE_HZ,
    "target_sample_rate": RATE_HZ,
    "window_size": FFT_SIZE,
    "hop_size": FRAME_HOP,
    "mel_bins": MEL_COUNT,
    "fmin": _BAND_HZ[0],
    "fmax": _BAND_HZ[1],
    "ref": 1,
    "amin": 1e-10,
    "top_db": None,
}
_SUPPORTED_TRANSFORMS = {
    "SmartCompose", "PannMel", "StereoToMono", "Resample", "AnyToTensor", "NumpyToTensor",
    "AudioFileHandler", "NumpyFileHandler", "Expand",
}  # fmt: skip


@dataclass(frozen=True)
class Cnn10Source:
    tensors: Tensors
    sha256: str
    labels: list[str]
    groups: dict[str, list[str]]
    thresholds: dict[str, float]

    @property
    def mel_filterbank(self) -> np.ndarray:
        stored = self.tensors.get("logmel_extractor.melW")
        return build_slaney_filterbank() if stored is None else stored

    def fold_batch_norm(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return fold_batch_norm(self.tensors, name)

    def compute_logits(self, samples: np.ndarray) -> np.ndarray:
        """Run the published network on one whole clip at 32 kHz, as the reference for a bundle."""
        samples = np.pad(samples, (0, max(0, (FRAMES_PER_STEP - 1) * FRAME_HOP - len(samples))))
        x = compute_log_mel(samples, self.mel_filterbank)
        scale, shift = self.fold_batch_norm("bn0")
        x = (x * scale + shift)[..., None]
        for block in range(1, 5):
            for layer in (1, 2):
                weights = self.tensors[f"conv_block{block}.conv{layer}.weight"]
                patches = sliding_window_view(np.pad(x, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1))
                scale, shift = self.fold_batch_norm(f"conv_block{block}.bn{layer}")
                x = np.tensordot(np.moveaxis(patches, 2, 4), weights.transpose(2, 3, 1, 0), 3)
                x = np.maximum(x * scale + shift, 0)
            x = x[: len(x) // 2 * 2].reshape(len(x) // 2, 2, -1, 2, x.shape[2]).mean(axis=(1, 3))
        steps = x.mean(axis=1)
        x = self.tensors["fc1.weight"] @ (steps.max(axis=0) + steps.mean(axis=0))
        x = np.maximum(x + self.tensors["fc1.bias"], 0)
        return self.tensors["out.weight"] @ x + self.tensors["out.bias"]


def fold_batch_norm(tensors: Tensors, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the batch norm `name` as a scale and a shift."""
    weight, bias, mean, variance = (tensors[f"{name}.{part}"] for part in NORM_PARTS)
    scale = weight / np.sqrt(variance + np.float32(1e-5))
    return scale, bias - scale * mean


def compute_log_mel(samples: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Return [frames, mels], in decibels."""
    power = np.abs(compute_spectra(np.pad(samples, FFT_SIZE // 2, "reflect"))) ** 2
    return 10 * np.log10(np.maximum(power @ filters, 1e-10))


def build_slaney_filterbank() -> np.ndarray:
    """Return librosa's default filters, [bins, mels]: linear to 1 kHz, logarithmic above."""
    log_step = np.log(6.4) / 27
    low, high = _BAND_HZ[0] * 3 / 200, 15 + np.log(_BAND_HZ[1] / 1000) / log_step
    mels = np.linspace(low, high, MEL_COUNT + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * log_step))
    hz = np.fft.rfftfreq(FFT_SIZE, 1 / RATE_HZ)
    filters = [
        np.interp(hz, corners, [0, 2 / (corners[2] - corners[0]), 0])
        for corners in sliding_window_view(edges, 3)
    ]
    return np.array(filters, np.float32).T


def save_trained_weights(
    path: Path, tensors: Tensors, labels: list[str], thresholds: dict[str, float]
) -> None:
    metadata = json.dumps({"format": _TRAINED_FORMAT, "labels": labels, "thresholds": thresholds})
    with replace_atomically(path) as temporary_path:
        np.savez(temporary_path, allow_pickle=False, about=metadata, **tensors)


def _read_trained_weights(path: Path) -> Cnn10Source:
    try:
        tensors = dict(np.load(path))
        metadata = json.loads(str(tensors.pop("about")))
        if metadata["format"] > _TRAINED_FORMAT:
            raise ModelError(f"{path} was written by a newer edgesound. Upgrade edgesound.")
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ModelError(
            f"{path} is not a complete file from `edgesound train`: {error}."
        ) from error
    _check_shapes(tensors, path)
    labels = metadata["labels"]
    return Cnn10Source(
        tensors,
        compute_file_sha256(path),
        labels,
        build_label_groups(labels),
        metadata["thresholds"],
    )


def read_cnn10(path: Path) -> Cnn10Source:
    if path.suffix == ".npz":
        return _read_trained_weights(path)
    checkpoint = path / "_best" / "model.pt" if path.is_dir() else path
    if path.is_dir() and not checkpoint.is_file():
        raise ModelError(
            f"{path} has no _best/model.pt. Give --cnn10 a PANNs checkpoint file, "
            "or an autrainer model directory."
        )
    tensors = {
        key.replace("fc_audioset.", "out."): tensor
        for key, tensor in read_tensors(checkpoint).items()
    }
    output_count = _check_shapes(tensors, checkpoint)
    labels, threshold = (
        _read_autrainer_settings(path)
        if path.is_dir()
        else (list(load_audioset_groups()), DEFAULT_THRESHOLD)
    )
    if len(labels) != output_count:
        raise ModelError(
            f"{checkpoint} has {output_count} outputs, but there are {len(labels)} labels. "
            "Give --cnn10 a checkpoint with AudioSet's 527, or an autrainer directory."
        )
    groups = build_label_groups(labels)
    thresholds = {name: threshold for name in SOUND_CLASSES if name in groups}
    return Cnn10Source(tensors, compute_file_sha256(checkpoint), labels, groups, thresholds)


@cache
def load_audioset_groups() -> dict[str, list[str]]:
    """Map each AudioSet label to its groups."""
    with _AUDIOSET_PATH.open(encoding="utf-8", newline="") as file:
        return {row["label"]: row["groups"].split() for row in csv.DictReader(file)}


@cache
def find_label_groups(label: str) -> set[str]:
    """Return the groups of an AudioSet label, of one of its synonyms, or of a group."""
    matches = [
        set(groups)
        for name, groups in load_audioset_groups().items()
        if label.casefold() in (name.casefold(), *name.casefold().split(", "), *groups)
    ]
    return set.intersection(*matches) if matches else set()


def build_label_groups(labels: list[str]) -> dict[str, list[str]]:
    """Map groups to `labels`: by prefix for a class such as Anth, otherwise by AudioSet's table."""
    groups: dict[str, list[str]] = {}
    for label in labels:
        for group in load_audioset_groups().get(label, []):
            groups.setdefault(group, []).append(label)
    for name in SOUND_CLASSES:
        class_labels = [
            label for label in labels if len(label) >= 3 and name.startswith(label.casefold())
        ]
        if class_labels:
            groups[name] = class_labels
    return groups


def _check_shapes(tensors: dict[str, np.ndarray], path: Path) -> int:
    """Validate `tensors`, and return the output count. Blocks may have any width."""

    def check_shape(key: str, *shape: int | None) -> int:
        tensor = tensors.get(key)
        if tensor is None:
            cause = f"it has no {key}"
        elif len(shape) != tensor.ndim or any(
            expected not in (None, actual)
            for expected, actual in zip(shape, tensor.shape, strict=True)
        ):
            cause = f"{key} has shape {list(tensor.shape)}"
        elif not np.isfinite(tensor).all():
            cause = f"{key} contains NaN or infinity"
        else:
            return len(tensor)
        raise ModelError(f"{path} is not a usable CNN10: {cause}. Use PANNs' Cnn10 checkpoint.")

    if "conv_block5.conv1.weight" in tensors:
        raise ModelError(f"{path} has more than four blocks, like CNN14. Use PANNs' Cnn10.")
    width, norms = 1, {"bn0": MEL_COUNT}
    for block in range(1, 5):
        for layer in (1, 2):
            width = check_shape(f"conv_block{block}.conv{layer}.weight", None, width, 3, 3)
            norms[f"conv_block{block}.bn{layer}"] = width
    for name, length in norms.items():
        for part in NORM_PARTS:
            check_shape(f"{name}.{part}", length)
    if "logmel_extractor.melW" in tensors:
        check_shape("logmel_extractor.melW", FFT_SIZE // 2 + 1, MEL_COUNT)
    for name in ("fc1", "out"):
        width = check_shape(f"{name}.bias", check_shape(f"{name}.weight", None, width))
    return width


def _read_autrainer_settings(directory: Path) -> tuple[list[str], float]:
    """Check that `directory` describes a supported model, and return its labels and threshold."""
    for _, settings in _read_audobjects(directory / "model.yaml"):
        if settings.get("segmentwise"):
            raise ModelError(f"{directory} is a segmentwise model. Train with segmentwise: false.")
    for name in ("preprocess_file_handler", "preprocess_pipeline", "inference_transform"):
        path = directory / f"{name}.yaml"
        for class_name, settings in _read_audobjects(path) if path.exists() else ():
            mismatches = [
                f"{class_name}.{key} is {settings[key]}, not {expected}"
                for key, expected in _FRONT_END_SETTINGS.items()
                if settings.get(key) is not None and float(settings[key]) != expected
            ]
            if mismatches or class_name not in _SUPPORTED_TRANSFORMS:
                cause = mismatches[0] if mismatches else f"it applies {class_name}"
                raise ModelError(f"{path}: {cause}. Only the log_mel_32k front end is supported.")
    path = directory / "target_transform.yaml"
    for class_name, settings in _read_audobjects(path):
        if class_name == "MultiLabelEncoder" and isinstance(settings.get("labels"), list):
            threshold = float(settings.get("threshold", DEFAULT_THRESHOLD))
            return [str(label) for label in settings["labels"]], threshold
    raise ModelError(f"{path} has no MultiLabelEncoder with labels. Use a multi-label model.")


def _read_audobjects(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """Parse each `$package.Class==version: arguments` of an audobject file as plain data."""

    def walk_tree(node: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        if isinstance(node, list):
            for item in node:
                yield from walk_tree(item)
        elif isinstance(node, dict):
            for key, value in node.items():
                if str(key).startswith("$"):
                    yield key.split("==")[0].rsplit(".", 1)[-1], value or {}
                yield from walk_tree(value)

    try:
        return list(walk_tree(yaml.safe_load(path.read_bytes())))
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise ModelError(f"Cannot read {path}: {error}. Copy the whole model directory.") from error
