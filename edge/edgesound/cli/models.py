"""The `convert` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgesound.cli.options import ModelsDirectory
from edgesound.common.errors import ConfigError
from edgesound.common.paths import get_default_models_directory


def convert_models(
    is_int8: Annotated[
        bool,
        Option("--int8", help="Quantize the models to 8-bit integers. Use this for recorders."),
    ] = False,
    is_float32: Annotated[
        bool, Option("--float32", help="Keep 32-bit floating-point weights, without quantization.")
    ] = False,
    birdnet_path: Annotated[
        Path | None,
        Option(
            "--birdnet", metavar="PATH", help="Convert BirdNET 2.4 from this zip file or directory."
        ),
    ] = None,
    cnn10_path: Annotated[
        Path | None,
        Option(
            "--cnn10",
            metavar="PATH",
            help="Convert CNN10 from this PANNs checkpoint or autrainer directory.",
        ),
    ] = None,
    models_directory: ModelsDirectory = None,
    check_paths: Annotated[
        list[Path] | None,
        Option(
            "--check",
            metavar="PATH",
            help="Also compare the converted and the original model on these recordings. This "
            "option may be repeated.",
        ),
    ] = None,
) -> None:
    """Convert published weights to model bundles.

    Without --birdnet or --cnn10, both models are downloaded.
    """
    if is_int8 == is_float32:
        raise ConfigError("Give one of --int8 (for recorders) and --float32.")
    from edgesound_convert.conversion import command

    models_directory = models_directory or get_default_models_directory()
    command.convert_models(
        "int8" if is_int8 else "float32",
        birdnet_path,
        cnn10_path,
        models_directory,
        check_paths or [],
    )
