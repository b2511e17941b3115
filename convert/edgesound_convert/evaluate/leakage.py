"""The list of a trained bundle's training recordings, and the check against it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from edgesound.models.base import Classifier
from edgesound.models.bundle import compute_file_sha256
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound_convert.conversion.bundle_builder import BundleDraft
from edgesound_convert.labelled.recordings import TEST, Recording

TRAINING_LIST_FILE = "training_recordings.txt"  # one digest per line, and no file names
_DIGEST_LENGTH = 16


def _compute_digest(recording: Recording) -> str:
    return compute_file_sha256(recording.path)[:_DIGEST_LENGTH]


def add_training_list(draft: BundleDraft, recordings: Sequence[Recording]) -> BundleDraft:
    """List the `recordings` outside the test split, after those of the draft's base model."""
    digests = set(draft.files.get(TRAINING_LIST_FILE, b"").decode().split())
    digests |= {_compute_digest(r) for r in recordings if r.split != TEST}
    content = "".join(f"{digest}\n" for digest in sorted(digests)).encode()
    return replace(draft, files=draft.files | {TRAINING_LIST_FILE: content})


def find_training_recordings(
    classifiers: Iterable[Classifier], recordings: Sequence[Recording]
) -> list[Recording]:
    """Return the `recordings` that one of `classifiers` was trained or validated on."""
    digests = {
        digest
        for c in classifiers
        if isinstance(c, BundleClassifier) and TRAINING_LIST_FILE in c.bundle.manifest.files
        for digest in (c.bundle.directory / TRAINING_LIST_FILE).read_text().split()
    }
    return [r for r in recordings if _compute_digest(r) in digests] if digests else []
