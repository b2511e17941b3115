"""Reads the official BirdNET 2.4 release: a zip, or a directory of the same files."""

import hashlib
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from edgesound.common.errors import ModelError
from edgesound.models.architectures.birdnet import DEFAULT_LANGUAGE
from edgesound.models.birdnet_front_end import WINDOW_SAMPLES
from edgesound.models.litert import TfliteGraph

SHA256 = "55f3e4055b1a13bfa9a2452731d0d34f6a02d6b775a334362665892794165e4c"
LABEL_COUNT = 6522
_MODEL_BYTES = 51_726_412
_MAX_MEMBER_BYTES = 100 << 20
_PREFIX = r"BirdNET_GLOBAL_6K_V2\.4_"
_MODEL_PATTERN = rf"audio-model\.tflite|{_PREFIX}Model_FP32\.tflite"
_LOCATION_PATTERN = rf"meta-model\.tflite|{_PREFIX}MData_Model_V2_FP16\.tflite"
_NAMES_PATTERN = (
    rf"(?:labels/|{_PREFIX}Labels_)([a-z]{{2}}(?:_[a-z]{{2}})?)\.txt|{_PREFIX}Labels\.txt"
)
_ADVICE = "Use BirdNET_v2.4_tflite.zip, which `edgesound convert --int8` downloads."

FileReaders = dict[str, Callable[[], bytes]]


@dataclass(frozen=True)
class BirdNetSource:
    model: bytes
    location: bytes
    labels: list[str]  # scientific names
    names: dict[str, list[str]]  # common names, by language

    @cached_property
    def _graph(self) -> TfliteGraph:
        return TfliteGraph(self.model)

    def compute_logits(self, samples: np.ndarray) -> np.ndarray:
        """Run the official graph on one window at 48 kHz, as the reference for a bundle."""
        return self._graph.run(np.pad(samples, (0, WINDOW_SAMPLES - len(samples))))[0]


def read_birdnet(path: Path) -> BirdNetSource:
    try:
        if path.suffix.casefold() == ".tflite" and path.is_file():
            return _read_source(path.parent, _list_files(path.parent), path.read_bytes())
        if path.is_dir():
            return _read_source(path, _list_files(path))
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if m.file_size <= _MAX_MEMBER_BYTES]
            return _read_source(path, {m.filename: partial(archive.read, m) for m in members})
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. {_ADVICE}") from error
    except (zipfile.BadZipFile, zipfile.zlib.error) as error:  # type: ignore[attr-defined]
        raise ModelError(f"{path} is truncated or is not a zip ({error}). {_ADVICE}") from error


def _list_files(path: Path) -> FileReaders:
    paths = (file for depth in ("*", "*/*", "*/*/*") for file in sorted(path.glob(depth)))
    return {file.relative_to(path).as_posix(): file.read_bytes for file in paths}


def _read_source(path: Path, files: FileReaders, model: bytes | None = None) -> BirdNetSource:
    def find_files(pattern: str, description: str) -> list[re.Match[str]]:
        results = (re.fullmatch(rf"(?:.*/)?(?:{pattern})", name, re.IGNORECASE) for name in files)
        if matches := [match for match in results if match]:
            return matches
        raise ModelError(f"{path} does not contain BirdNET 2.4's {description}. {_ADVICE}")

    if model is None:
        model = files[find_files(_MODEL_PATTERN, "FP32 model (audio-model.tflite)")[0].string]()
    if hashlib.sha256(model).hexdigest() != SHA256:
        raise ModelError(
            f"The model in {path} is truncated, damaged or not BirdNET 2.4's FP32 file: its "
            f"checksum differs, and it has {len(model):,} bytes of {_MODEL_BYTES:,}. {_ADVICE}"
        )
    location = files[
        find_files(_LOCATION_PATTERN, "location model (meta-model.tflite)")[0].string
    ]()
    tables = {
        (match[1] or DEFAULT_LANGUAGE).casefold(): _parse_labels(
            f"{path}/{match.string}", files[match.string]()
        )
        for match in find_files(_NAMES_PATTERN, "labels (labels/en_us.txt)")
    }
    if DEFAULT_LANGUAGE not in tables:
        raise ModelError(
            f"{path} does not contain the English labels (labels/en_us.txt). {_ADVICE}"
        )
    try:
        if TfliteGraph(location).run(np.zeros(3)).shape != (1, LABEL_COUNT):
            raise ValueError("unexpected output shape")
    except (ModelError, ValueError) as error:
        raise ModelError(f"The location model in {path} is damaged. {_ADVICE}") from error
    names = {language: [row[1] for row in table] for language, table in sorted(tables.items())}
    return BirdNetSource(model, location, [row[0] for row in tables[DEFAULT_LANGUAGE]], names)


def _parse_labels(name: str, content: bytes) -> list[list[str]]:
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    rows = [line.strip().split("_", 1) for line in lines if line.strip()]
    if len(rows) != LABEL_COUNT or any(len(row) != 2 for row in rows):
        raise ModelError(
            f"{name} should have {LABEL_COUNT} lines of `Scientific name_Common name`, "
            f"and has {sum(len(row) == 2 for row in rows)}. {_ADVICE}"
        )
    return rows
