"""The output directory of a training run, which is usable as a recorder's `models_dir`."""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from edgesound.common.errors import ModelError
from edgesound.models.bundle_classifier import BundleClassifier
from edgesound.models.registry import list_architectures
from edgesound_convert.conversion import bundle_builder
from edgesound_convert.conversion.cnn10_source import Cnn10Source
from edgesound_convert.conversion.parity import ParityError
from edgesound_convert.evaluate.leakage import add_training_list
from edgesound_convert.labelled.recordings import Recording

log = logging.getLogger(__name__)


def prepare_output_directory(output_directory: Path, architecture: str, *, overwrite: bool) -> Path:
    target = output_directory / architecture
    bundle_builder.check_replaceable(target)
    if target.exists() and any(target.iterdir()) and not overwrite:
        raise ModelError(
            f"--out: {target} already contains a bundle. Choose another, or --overwrite."
        )
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ModelError(
            f"--out: cannot create {output_directory}: {error.strerror}. Choose another."
        ) from error
    return target


def install_cnn10(
    source: Cnn10Source, target: Path, recordings: Sequence[Recording] = ()
) -> BundleClassifier:
    """Install in int8, or in float32 if int8 fails the parity check, so that no run is lost."""

    def install_draft(precision: bundle_builder.Precision) -> BundleClassifier:
        draft = bundle_builder.build_cnn10_draft(source, precision)
        return bundle_builder.install_bundle(add_training_list(draft, recordings), target)

    try:
        return install_draft("int8")
    except ParityError:
        log.warning("These weights fail the int8 parity check; the float32 bundle needs more CPU.")
        return install_draft("float32")


def copy_other_bundles(output_directory: Path, models_dir: Path) -> None:
    """Copy the bundles that were not trained, so that `output_directory` has every model."""
    for architecture in list_architectures():
        if (models_dir / architecture).is_dir() and not (output_directory / architecture).exists():
            with tempfile.TemporaryDirectory(prefix=".copying-", dir=output_directory) as staging:
                copy = shutil.copytree(models_dir / architecture, Path(staging, architecture))
                copy.rename(output_directory / architecture)
    print(f"To use it, set models_dir to {output_directory.resolve()}")
