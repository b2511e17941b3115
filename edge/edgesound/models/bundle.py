"""A bundle is a directory of TFLite graphs, with a manifest that describes and checksums them."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from edgesound.common.errors import ModelError

FORMAT_VERSION = 1
MANIFEST_FILE = "bundle.json"
KNOWN_ANSWER_FILE = "known_answer.npz"
TRAINED_HEAD_FILE = "learnt.tflite"
BUILT_IN_DIRECTORY = Path(__file__).parent / "builtin"
BUILT_IN_GUNSHOT_DIRECTORY = Path(__file__).parent / "builtin_gunshot"
REBUILD_ADVICE = "Copy the bundle again, or rebuild it with `edgesound convert --int8`."


class AlertCalibration(BaseModel, frozen=True):
    """One label's fitted alert thresholds, and its recall on a test split if that was measured."""

    possible: float  # the score that opens an alert
    likely: float  # the score that raises it to `likely`
    recall: float | None = None  # at `possible`
    likely_recall: float | None = None
    positive_count: int = 0  # the test sounds that the recalls rest on


class Manifest(BaseModel):
    """The field names are part of the stored format."""

    format: int = FORMAT_VERSION
    architecture: str  # a module name in `architectures`
    name: str  # the `model` field of events
    precision: Literal["int8", "float32"]
    licence: str
    source_sha256: str
    recipe: list[str]
    report: dict[str, float] = {}  # errors against the float source
    labels: list[str]
    groups: dict[str, list[str]] = {}  # a group's score is the maximum of its labels' scores
    thresholds: dict[str, float] = {}  # for classes and trained labels
    # For each label of a trained head, the base outputs to whose maximum the head adds an offset.
    learnt: dict[str, list[int]] = {}
    evidence: list[str] | None = None  # if set, alert rules may use only these labels and groups
    alerts: dict[str, AlertCalibration] = {}  # by label
    files: dict[str, str] = {}  # file name to SHA-256
    checksum: str = ""  # of all other fields


def compute_manifest_checksum(fields: dict[str, Any]) -> str:
    other_fields = {key: value for key, value in fields.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(other_fields, sort_keys=True).encode()).hexdigest()


def compute_file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 18):
            digest.update(chunk)
    return digest.hexdigest()


def read_manifest(directory: Path) -> Manifest:
    """Parse the manifest in `directory`, and verify its own checksum."""
    try:
        fields = dict(json.loads((directory / MANIFEST_FILE).read_bytes()))
        if fields.get("format", FORMAT_VERSION) > FORMAT_VERSION:
            raise ModelError(
                f"The bundle in {directory} has format {fields['format']}, and this edgesound "
                f"reads up to {FORMAT_VERSION}. Upgrade edgesound, or convert the model again."
            )
        manifest = Manifest.model_validate(fields)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ModelError(
            f"{directory} is not a model bundle: it has no {MANIFEST_FILE}. "
            "Create one with `edgesound convert --int8`."
        ) from error
    except (OSError, ValueError, TypeError, ValidationError) as error:
        raise _build_damage_error(directory, f"{MANIFEST_FILE} cannot be read") from error
    if manifest.checksum != compute_manifest_checksum(fields):
        raise _build_damage_error(directory, f"{MANIFEST_FILE} does not match its checksum")
    return manifest


class Bundle:
    """Verifies all checksums when constructed, because a corrupt graph can crash LiteRT."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.manifest = read_manifest(directory)
        for file_name, expected_sha256 in self.manifest.files.items():
            if not (directory / file_name).is_file():
                raise _build_damage_error(directory, f"{file_name} is missing")
            if compute_file_sha256(directory / file_name) != expected_sha256:
                raise _build_damage_error(directory, f"{file_name} does not match its checksum")


def _build_damage_error(directory: Path, cause: str) -> ModelError:
    return ModelError(f"The bundle in {directory} is damaged: {cause}. {REBUILD_ADVICE}")
