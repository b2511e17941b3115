"""The `evaluate` and `tune` commands."""

from enum import Enum
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from edgesound.cli.analysis_context import (
    ReportPath,
    SitesPath,
    TimezoneName,
    Week,
    build_analysis_context,
    list_context_inputs,
)
from edgesound.cli.options import (
    AudioDirectory,
    LabelColumn,
    LabelPaths,
    Latitude,
    Longitude,
    ModelsDirectory,
    OptionalConfigPath,
    Renames,
    open_output,
    require_extra,
    validate_position,
)
from edgesound.common.atomic_output import check_outputs
from edgesound.common.errors import ConfigError

if TYPE_CHECKING:
    from edgesound_convert.labelled.loader import LabelSources


class Goal(str, Enum):
    calls = "calls"
    community = "community"


class Criterion(str, Enum):
    f1 = "f1"
    youden = "youden"


MinAnnotationSeconds = Annotated[
    float,
    Option(
        "--min-annotation",
        min=0,
        metavar="SECONDS",
        help="Ignore anthropophony and geophony annotations that are shorter than this "
        "many seconds, as in 3, 6 or 15.",
    ),
]


def _check_evaluation_outputs(
    output_paths: list[Path | None], sources: "LabelSources", input_paths: list[Path]
) -> None:
    from edgesound.config.input_files import reject_recording_outputs

    reject_recording_outputs(output_paths)
    label_tables = (
        path
        for directory in filter(Path.is_dir, sources.paths)
        for path in directory.rglob("*")
        if path.suffix.casefold() in (".csv", ".tsv", ".txt")
    )
    rename_tables = (Path(item) for item in sources.renames if "=" not in item)
    check_outputs(output_paths, chain(input_paths, sources.paths, label_tables, rename_tables))


def evaluate_settings(
    label_paths: LabelPaths,
    config_path: OptionalConfigPath = None,
    models_directory: ModelsDirectory = None,
    report_path: ReportPath = None,
    output_path: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Also write every result table to this JSON file.",
        ),
    ] = None,
    events_path: Annotated[
        Path | None,
        Option(
            "--events",
            metavar="FILE",
            help="Write the detections and alerts that were scored to this JSONL file.",
        ),
    ] = None,
    split: Annotated[
        str | None,
        Option("--split", help="Use only the recordings in this split: train, validation or test."),
    ] = None,
    min_annotation_s: MinAnnotationSeconds = 0,
    latitude: Latitude = None,
    longitude: Longitude = None,
    week: Week = None,
    timezone_name: TimezoneName = None,
    sites_path: SitesPath = None,
    label_column: LabelColumn = None,
    audio_directory: AudioDirectory = None,
    renames: Renames = None,
) -> None:
    """Score models and settings against annotated recordings."""
    require_extra("evaluate")
    from edgesound_convert.evaluate import commands
    from edgesound_convert.labelled.loader import LabelSources

    position = validate_position(latitude, longitude)
    context = build_analysis_context(
        config_path, models_directory, position, week, timezone_name, sites_path
    )
    input_paths = list_context_inputs(context, config_path, sites_path)
    sources = LabelSources(label_paths, label_column, audio_directory, renames or ())
    _check_evaluation_outputs([output_path, report_path, events_path], sources, input_paths)
    outputs = commands.OutputPaths(open_output, report_path, output_path, events_path)
    if not commands.evaluate(context, sources, split, min_annotation_s, outputs):
        raise typer.Exit(1)


def tune_thresholds(
    label_paths: LabelPaths,
    output_path: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the tuned settings, for `edgesound run`, to this file.",
        ),
    ] = Path("tuned.yaml"),
    config_path: OptionalConfigPath = None,
    models_directory: ModelsDirectory = None,
    report_path: ReportPath = None,
    goal: Annotated[
        Goal,
        Option(
            "--goal",
            help="Maximize the species F1 score for counting vocalisations (calls) or for "
            "listing species (community).",
        ),
    ] = Goal.calls,
    criterion: Annotated[
        Criterion,
        Option(
            "--criterion",
            help="Choose the soundscape class thresholds by the F1 score or by Youden's index.",
        ),
    ] = Criterion.f1,
    precision: Annotated[
        float,
        Option(
            "--precision",
            min=0.5,
            max=0.999,
            help="Fit the threshold of each species with reviewed clips to this precision.",
        ),
    ] = 0.9,
    min_annotation_s: MinAnnotationSeconds = 0,
    latitude: Latitude = None,
    longitude: Longitude = None,
    week: Week = None,
    timezone_name: TimezoneName = None,
    sites_path: SitesPath = None,
    label_column: LabelColumn = None,
    audio_directory: AudioDirectory = None,
    renames: Renames = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the output file if it exists.")
    ] = False,
) -> None:
    """Fit thresholds to annotated recordings or reviewed clips."""
    require_extra("evaluate")
    if output_path.exists() and not overwrite:
        raise ConfigError(f"{output_path} exists. Choose another --output, or --overwrite.")
    from edgesound_convert.evaluate import commands, tuning
    from edgesound_convert.labelled.loader import LabelSources

    position = validate_position(latitude, longitude)
    context = build_analysis_context(
        config_path, models_directory, position, week, timezone_name, sites_path
    )
    input_paths = list_context_inputs(context, config_path, sites_path)
    sources = LabelSources(label_paths, label_column, audio_directory, renames or ())
    _check_evaluation_outputs([output_path, report_path], sources, input_paths)
    objectives = tuning.TuningObjectives(goal.value, criterion.value, precision, min_annotation_s)
    outputs = commands.OutputPaths(open_output, report_path, output_path)
    if not commands.tune(context, sources, objectives, config_path, outputs):
        raise typer.Exit(1)
