"""The `analyze` command."""

from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from edgesound.cli.analysis_context import (
    ReportPath,
    SitesPath,
    TimezoneName,
    Week,
    build_analysis_context,
    list_context_inputs,
)
from edgesound.cli.options import (
    Latitude,
    Longitude,
    ModelsDirectory,
    OptionalConfigPath,
    load_recorder_config,
    open_output,
    require_extra,
    validate_position,
)
from edgesound.common.errors import ConfigError

_RTYPE_PANEL = "With --rtype"


class TableFormat(str, Enum):
    csv = "csv"
    raven = "raven"
    audacity = "audacity"
    jsonl = "jsonl"
    indices = "indices"


class ResultType(str, Enum):
    table = "table"
    csv = "csv"
    audacity = "audacity"
    kaleidoscope = "kaleidoscope"


class SoundClass(str, Enum):
    anthropophony = "anthropophony"
    biophony = "biophony"
    geophony = "geophony"


def analyze_recordings(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PATH...",
            help="Analyze these audio files, and all audio files under these directories.",
        ),
    ],
    models_directory: ModelsDirectory = None,
    table_format: Annotated[
        TableFormat | None,
        Option(
            "--format",
            case_sensitive=False,
            help="Write this format. The default is csv, or jsonl if --output ends in .jsonl.",
        ),
    ] = None,
    output_path: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="Write to this file instead of standard output."
        ),
    ] = None,
    project_directory: Annotated[
        Path | None,
        Option(
            "--project",
            metavar="DIR",
            help="Store results and clips in this project, and analyze only new recordings.",
        ),
    ] = None,
    report_path: ReportPath = None,
    config_path: OptionalConfigPath = None,
    latitude: Latitude = None,
    longitude: Longitude = None,
    week: Week = None,
    timezone_name: TimezoneName = None,
    sites_path: SitesPath = None,
    species_list_path: Annotated[
        Path | None,
        Option(
            "--slist",
            metavar="FILE",
            help="Expect only the species in this file, which has one per line.",
        ),
    ] = None,
    min_confidence: Annotated[
        float | None,
        Option(
            "--min_conf",
            "--min-conf",
            min=1e-5,
            max=0.99,
            help="Report species whose score reaches this threshold. The default comes from "
            "the settings (0.5), or is 0.25 with --rtype.",
        ),
    ] = None,
    overlap_s: Annotated[
        float | None,
        Option(
            "--overlap",
            min=0,
            max=2.9,
            help="Overlap consecutive 3 s windows by this many seconds. The default comes from "
            "the settings (2), or is 0 with --rtype.",
        ),
    ] = None,
    sensitivity: Annotated[
        float,
        Option(
            "--sensitivity",
            min=0.5,
            max=1.5,
            help="Shift the sigmoid as BirdNET-Analyzer 2.x does. Higher values give more "
            "detections.",
        ),
    ] = 1.0,
    locale: Annotated[
        str | None,
        Option("--locale", "-l", help="Write common names in this language, as in fr or en_us."),
    ] = None,
    range_threshold: Annotated[
        float | None,
        Option(
            "--sf_thresh",
            min=1e-4,
            max=0.99,
            help="Treat a species as out of range if its range filter score is below this "
            "threshold.",
        ),
    ] = None,
    result_types: Annotated[
        list[ResultType] | None,
        Option(
            "--rtype",
            case_sensitive=False,
            help="Write BirdNET-Analyzer's result files of these types. --output then names a "
            "directory.",
        ),
    ] = None,
    min_frequency_hz: Annotated[
        int | None,
        Option(
            "--fmin",
            min=0,
            max=15_000,
            rich_help_panel=_RTYPE_PANEL,
            help="Filter out sound below this many hertz.",
        ),
    ] = None,
    max_frequency_hz: Annotated[
        int | None,
        Option(
            "--fmax",
            min=0,
            max=15_000,
            rich_help_panel=_RTYPE_PANEL,
            help="Filter out sound above this many hertz.",
        ),
    ] = None,
    top_count: Annotated[
        int | None,
        Option(
            "--top_n",
            min=1,
            rich_help_panel=_RTYPE_PANEL,
            help="Keep this many of each window's best labels.",
        ),
    ] = None,
    merge_count: Annotated[
        int | None,
        Option(
            "--merge_consecutive",
            min=1,
            rich_help_panel=_RTYPE_PANEL,
            help="Merge up to this many consecutive hits of a species.",
        ),
    ] = None,
    combines_results: Annotated[
        bool,
        Option(
            "--combine_results",
            rich_help_panel=_RTYPE_PANEL,
            help="Also write one table of each type for all recordings.",
        ),
    ] = False,
    splits_tables: Annotated[
        bool,
        Option(
            "--split_tables",
            rich_help_panel=_RTYPE_PANEL,
            help="Write tables for each recording. This is the default.",
        ),
    ] = False,
    skips_existing: Annotated[
        bool,
        Option(
            "--skip_existing_results",
            rich_help_panel=_RTYPE_PANEL,
            help="Skip recordings that have complete result files.",
        ),
    ] = False,
    batch_size: Annotated[
        int | None,
        Option(
            "--batch_size",
            "-b",
            min=1,
            rich_help_panel=_RTYPE_PANEL,
            help="This is accepted and ignored.",
        ),
    ] = None,
    with_indices: Annotated[
        bool,
        Option(
            "--indices", help="Add the acoustic indices ACI, ADI and NDSI to each minute's summary."
        ),
    ] = False,
    required_classes: Annotated[
        list[SoundClass] | None,
        Option(
            "--with",
            help="With --format indices, keep only the minutes that contain this class. This "
            "option may be repeated.",
        ),
    ] = None,
    excluded_classes: Annotated[
        list[SoundClass] | None,
        Option(
            "--without",
            help="With --format indices, drop the minutes that contain this class. This option "
            "may be repeated.",
        ),
    ] = None,
    worker_count: Annotated[
        int | None,
        Option(
            "--workers",
            "--threads",
            "-t",
            min=1,
            help="Use this many worker processes. The default is up to one per CPU core.",
        ),
    ] = None,
    scheduler_address: Annotated[
        str | None,
        Option(
            "--scheduler",
            metavar="ADDRESS",
            help="Run on the Dask cluster whose scheduler has this address.",
        ),
    ] = None,
) -> None:
    """Detect species and noise in recordings.

    After an interruption, run the same command again to resume.
    """
    from edgesound.analyze import command
    from edgesound.analyze.indices_writer import ClassFilter
    from edgesound.analyze.options import AnalyzeOptions

    # BirdNET-Analyzer accepts `--rtype csv table`, in which Typer parses `table` as a path.
    extra_types = [
        path
        for path in paths
        if result_types and str(path) in ResultType.__members__ and not path.exists()
    ]
    if result_types and (table_format or with_indices):
        raise ConfigError("--rtype writes BirdNET-Analyzer's files. Drop --format and --indices.")
    if (required_classes or excluded_classes) and table_format != TableFormat.indices:
        raise ConfigError("--with and --without apply only to --format indices.")
    if len(extra_types) == len(paths):
        raise ConfigError("PATH is missing. Give a recording or a directory.")
    update_project = None
    if project_directory:
        if table_format or output_path or result_types or report_path:
            raise ConfigError(
                "--project stores the results. Drop --format, --output, --rtype and --report, "
                "and use `edgesound export --project` for tables."
            )
        require_extra("gateway")
        from edgesound_gateway.app import project_update

        config = load_recorder_config(config_path)
        update_project = partial(project_update.update_project, project_directory, config)
    create_report = None
    if report_path:
        require_extra("evaluate")
        from edgesound_convert.evaluate.analysis_report import AnalysisReport

        create_report = AnalysisReport
    default_format = "jsonl" if output_path and output_path.suffix == ".jsonl" else "csv"
    options = AnalyzeOptions(
        recordings=[path for path in paths if path not in extra_types],
        table=table_format.value if table_format else default_format,
        output=output_path,
        report=report_path,
        rtypes=[*(item.value for item in result_types or ()), *map(str, extra_types)],
        min_conf=min_confidence,
        overlap=overlap_s,
        sensitivity=sensitivity,
        locale=locale,
        sf_thresh=range_threshold,
        slist=species_list_path,
        indices=with_indices,
        classes=ClassFilter(
            tuple(item.value for item in required_classes or ()),
            tuple(item.value for item in excluded_classes or ()),
        ),
        workers=worker_count,
        scheduler=scheduler_address,
        fmin=min_frequency_hz,
        fmax=max_frequency_hz,
        top_n=top_count,
        merge_consecutive=merge_count,
        batch_size=batch_size,
        combine_results=combines_results,
        split_tables=splits_tables,
        skip_existing_results=skips_existing,
    )
    position = validate_position(latitude, longitude)
    context = build_analysis_context(
        config_path, models_directory, position, week, timezone_name, sites_path
    )
    input_paths = list_context_inputs(context, config_path, sites_path)
    if command.run_analysis(
        context, options, open_output, input_paths, create_report, update_project
    ):
        raise typer.Exit(1)
