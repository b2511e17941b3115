"""Species detection and noise alerts for acoustic recorders in the field."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from edgesound.common.errors import EdgesoundError

if TYPE_CHECKING:
    from edgesound.models.bundle_classifier import BundleClassifier

__all__ = ["EdgesoundError", "load_model"]


def load_model(path: str | PathLike[str], threads: int = 1) -> BundleClassifier:
    """Load and verify the bundle in the directory `path`; "cnn10" selects the built-in bundle."""
    # Imported here so that the command line and the capture process start without NumPy.
    from edgesound.models.registry import load_classifier

    return load_classifier(path, threads)
