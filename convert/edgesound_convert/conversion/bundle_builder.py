"""Builds a bundle from a source, and installs it only if it passes the parity check."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from edgesound.audio import synthetic
from edgesound.common.errors import ModelError
from edgesound.models.base import WindowSpec, iterate_windows
from edgesound.models.birdnet_front_end import RATE_HZ, WINDOW_SAMPLES
from edgesound.models.birdnet_stream import BirdNetStream, StreamedGraphs
from edgesound.models.bundle import (
    KNOWN_ANSWER_FILE,
    MANIFEST_FILE,
    Manifest,
    compute_file_sha256,
    compute_manifest_checksum,
)
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound.models.litert import TfliteGraph
from edgesound.models.registry import load_classifier
from edgesound_convert.conversion import (
    birdnet_graphs,
    birdnet_source,
    cnn10_graphs,
    downloads,
    parity,
)
from edgesound_convert.conversion.atomic_directory import replace_directory_atomically
from edgesound_convert.conversion.birdnet_edge_correction import estimate_edge_correction
from edgesound_convert.conversion.birdnet_layers import keep_float
from edgesound_convert.conversion.birdnet_source import BirdNetSource
from edgesound_convert.conversion.birdnet_streamed_graphs import (
    EdgeCorrection,
    build_streamed_graphs,
)
from edgesound_convert.conversion.birdnet_weights import BirdNetWeights
from edgesound_convert.conversion.cnn10_source import Cnn10Source

Precision = Literal["int8", "float32"]
_CALIBRATION_WINDOW_COUNT = 200
_EDGE_CLIP_COUNT, _EDGE_CLIP_S = 30, 6.5


@dataclass(frozen=True)
class BundleDraft:
    """The contents of a bundle that has not passed the parity check yet."""

    manifest: Manifest
    files: dict[str, bytes]
    reference: parity.Reference
    source_bytes: int = 0
    streamed_reference: parity.StreamedReference | None = None


def build_birdnet_draft(source: BirdNetSource, precision: Precision) -> BundleDraft:
    calibration_windows = None
    if precision == "int8":
        calibration_windows = synthetic.generate_clips(
            _CALIBRATION_WINDOW_COUNT, 3, RATE_HZ, seed=parity.CALIBRATION_SEED
        )
    weights = BirdNetWeights(source.model)
    clips = synthetic.generate_clips(
        _EDGE_CLIP_COUNT, _EDGE_CLIP_S, RATE_HZ, seed=parity.CALIBRATION_SEED
    )
    correction = estimate_edge_correction(weights, clips)
    files = birdnet_graphs.build_graphs(weights, calibration_windows, correction)
    files["location.tflite"] = source.location
    for language, names in source.names.items():
        files[f"names/{language}.txt"] = "\n".join(names).encode()
    manifest = Manifest(
        architecture="birdnet",
        name=f"birdnet-2.4-{precision}",
        precision=precision,
        licence=downloads.BIRDNET.licence,
        source_sha256=birdnet_source.SHA256,
        recipe=birdnet_graphs.RECIPE[precision],
        labels=source.labels,
    )
    streamed_reference = _create_streamed_reference(weights, correction)
    return BundleDraft(
        manifest, files, source.compute_logits, len(source.model), streamed_reference
    )


def _create_streamed_reference(
    weights: BirdNetWeights, correction: EdgeCorrection
) -> parity.StreamedReference:
    """Return a function that scores the whole windows of a clip with float32 streamed graphs."""
    files = build_streamed_graphs(weights, keep_float, correction)
    graphs = StreamedGraphs(*map(TfliteGraph, files.values()))

    def compute_logits(samples: np.ndarray) -> np.ndarray:
        stream = BirdNetStream(graphs, RATE_HZ, [WindowSpec(1.0)])
        window_count = (len(samples) - WINDOW_SAMPLES) // RATE_HZ + 1
        return np.array(
            [w.logits for w in islice(iterate_windows(stream, [samples]), window_count)]
        )

    return compute_logits


def build_cnn10_draft(source: Cnn10Source, precision: Precision) -> BundleDraft:
    is_published = downloads.CNN10.checksum.endswith(source.sha256)
    manifest = Manifest(
        architecture="cnn10",
        name=f"cnn10-{'panns' if is_published else source.sha256[:8]}-{precision}",
        precision=precision,
        licence=downloads.CNN10.licence if is_published else "That of the source checkpoint.",
        source_sha256=source.sha256,
        recipe=cnn10_graphs.RECIPE[precision],
        labels=source.labels,
        groups=source.groups,
        thresholds=source.thresholds,
    )
    files = cnn10_graphs.build_graphs(source, int8=precision == "int8")
    source_bytes = sum(tensor.nbytes for tensor in source.tensors.values())
    return BundleDraft(manifest, files, source.compute_logits, source_bytes)


def check_replaceable(target: Path) -> None:
    """Raise ModelError unless `target` is absent, an empty directory or a bundle."""
    is_bundle = any((target / name).exists() for name in (MANIFEST_FILE, KNOWN_ANSWER_FILE))
    if target.exists() and not is_bundle and (target.is_file() or any(target.iterdir())):
        raise ModelError(f"{target} is not a model bundle. Move it, or choose another --models.")


def install_bundle(draft: BundleDraft, target: Path) -> BundleClassifier:
    """Check `draft` against its reference, then atomically replace the directory `target`."""
    check_replaceable(target)
    target = target.resolve()
    try:
        with replace_directory_atomically(target) as staging_directory:
            _write_checked_bundle(draft, staging_directory)
    except OSError as error:
        raise ModelError(
            f"Cannot write {target}: {error.strerror}. Free disk space, or choose another --models."
        ) from error
    return load_classifier(target, mode="streamed")


@contextmanager
def open_draft(draft: BundleDraft) -> Iterator[BundleClassifier]:
    """Load `draft` from a temporary directory, without the parity check."""
    with tempfile.TemporaryDirectory() as directory:
        yield _load_draft(draft, Path(directory))


def write_manifest(manifest: Manifest, directory: Path) -> None:
    """Write `manifest` with the checksums of all files in `directory`."""
    paths = sorted(p for p in directory.rglob("*") if p.is_file() and p.name != MANIFEST_FILE)
    fields = manifest.model_dump()
    fields["files"] = {p.relative_to(directory).as_posix(): compute_file_sha256(p) for p in paths}
    fields["checksum"] = compute_manifest_checksum(fields)
    (directory / MANIFEST_FILE).write_text(json.dumps(fields, indent=1) + "\n")


def _load_draft(draft: BundleDraft, directory: Path) -> BundleClassifier:
    for file_name, content in draft.files.items():
        if file_name != KNOWN_ANSWER_FILE:  # A known answer of earlier weights does not apply.
            (directory / file_name).parent.mkdir(parents=True, exist_ok=True)
            (directory / file_name).write_bytes(content)
    write_manifest(draft.manifest, directory)
    return load_classifier(directory, mode="streamed")


def _write_checked_bundle(draft: BundleDraft, directory: Path) -> None:
    classifier = _load_draft(draft, directory)
    report = parity.check_synthetic_parity(classifier, draft.reference)
    if draft.streamed_reference:
        report |= parity.check_streamed_parity(classifier, draft.streamed_reference)
    (clip,) = synthetic.generate_clips(1, 0.9, classifier.rate_hz, seed=parity.CHECK_SEED)
    samples = np.rint(clip / np.abs(clip).max() * 16_000).astype(np.int16)
    logits = {
        key: classifier.compute_logits(samples, classifier.rate_hz, mode=mode)
        for mode, key in classifier.known_answer_keys.items()
    }
    np.savez(directory / KNOWN_ANSWER_FILE, allow_pickle=False, samples=samples, **logits)
    write_manifest(draft.manifest.model_copy(update={"report": report}), directory)
