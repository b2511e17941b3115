"""The `export` command, for a gateway, a project or a recorder's event log."""

from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from edgesound.cli.gateway import load_gateway_config
from edgesound.cli.options import load_recorder_config, open_output, require_extra
from edgesound.common.atomic_output import check_outputs
from edgesound.common.errors import ConfigError
from edgesound.common.export_formats import ExportFormatName

if TYPE_CHECKING:
    from edgesound_gateway.config.gateway import GatewayConfig

_RECORDER_KEYS = {"station", "data_dir", "audio"}


def _find_data_directory(config_path: Path) -> Path | None:
    """Return a recorder's data directory, or None if `config_path` has a gateway's settings."""
    from edgesound.common.yaml_settings import normalize_key, read_yaml

    values, _ = read_yaml(config_path)
    if isinstance(values, dict) and _RECORDER_KEYS.isdisjoint(map(normalize_key, values)):
        return None
    return load_recorder_config(config_path).data_directory


def _list_source_files(
    config_path: Path | None, data_directory: Path | None, config: "GatewayConfig | None"
) -> list[Path | None]:
    """The databases, logs, keys and settings files, which no output may overwrite."""
    from edgesound.config import input_files

    input_paths = [config_path]
    if data_directory:
        input_paths += input_files.list_data_files(data_directory)
        if config_path:
            input_paths += input_files.list_referenced_files(load_recorder_config(config_path))
    elif config:
        from edgesound_gateway.config.gateway import get_sqlite_path

        input_paths += [
            get_sqlite_path(config.database),
            *input_files.list_referenced_files(config),
        ]
        input_paths += config.keys_dir.glob("*.key") if config.keys_dir else ()
    return input_paths


def _load_source_config(
    config_path: Path | None, project_directory: Path | None
) -> "GatewayConfig":
    if config_path:
        return load_gateway_config(config_path)
    require_extra("gateway")
    from edgesound_gateway.app.project import load_project_config

    assert project_directory
    return load_project_config(project_directory)


def export_events(
    config_path: Annotated[
        Path | None,
        Option(
            "--config",
            "-c",
            metavar="FILE",
            help="Export from the gateway or recorder that has this settings file.",
        ),
    ] = None,
    data_directory: Annotated[
        Path | None,
        Option(
            "--data-dir",
            metavar="DIR",
            help="Export from this recorder data directory, as on an SD card, instead of using "
            "--config.",
        ),
    ] = None,
    project_directory: Annotated[
        Path | None,
        Option(
            "--project",
            metavar="DIR",
            help="Export from this project, which `analyze --project` wrote.",
        ),
    ] = None,
    export_format: Annotated[
        ExportFormatName | None,
        Option(
            "--format",
            case_sensitive=False,
            help="Write this format; dwc is Darwin Core. The default is jsonl, or csv if "
            "--output ends in .csv.",
        ),
    ] = None,
    output_path: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="Write to this file instead of standard output."
        ),
    ] = None,
    station_ids: Annotated[
        list[str] | None,
        Option(
            "--station", metavar="ID", help="Export only this station. This option may be repeated."
        ),
    ] = None,
    species: Annotated[
        list[str] | None,
        Option(
            "--species",
            metavar="NAME",
            help="Export only this species. This option may be repeated.",
        ),
    ] = None,
    since: Annotated[
        str | None,
        Option(
            "--from", metavar="TIME", help="Start at this ISO 8601 date or time, as in 2027-05-01."
        ),
    ] = None,
    until: Annotated[
        str | None,
        Option(
            "--to",
            metavar="TIME",
            help="End at this ISO 8601 date or time. A date includes that whole day.",
        ),
    ] = None,
    blur_km: Annotated[
        float,
        Option(
            "--blur-km",
            metavar="KM",
            help="Round positions to a grid with this spacing in km. With 0, positions are exact.",
        ),
    ] = 0,
    include_all: Annotated[
        bool,
        Option("--all", help="In tables, also include replays and rejected or unexpected species."),
    ] = False,
    confirmed_only: Annotated[
        bool, Option("--confirmed-only", help="Export only what a reviewer confirmed.")
    ] = False,
    precision: Annotated[
        float | None,
        Option(
            "--precision",
            metavar="P",
            help="Fit each species' threshold to its verdicts, for this precision, as in 0.9.",
        ),
    ] = None,
    thresholds_path: Annotated[
        Path | None,
        Option(
            "--thresholds",
            metavar="FILE",
            help="Apply the species thresholds of this settings file, such as `tune` writes.",
        ),
    ] = None,
    occasion_days: Annotated[
        int,
        Option(
            "--occasion-days",
            metavar="N",
            help="In histories, join this many days into one occasion.",
        ),
    ] = 1,
    min_effort_minutes: Annotated[
        float,
        Option(
            "--min-effort",
            metavar="MINUTES",
            help="In histories, an occasion with less effort than this is NA.",
        ),
    ] = 1,
    timezone: Annotated[
        str | None,
        Option(
            "--timezone",
            metavar="ZONE",
            help="Use this time zone for sites that have none. The default is that of the "
            "settings or project, or else the system's.",
        ),
    ] = None,
    media_url: Annotated[
        str | None,
        Option(
            "--media-url",
            metavar="URL",
            help="In Darwin Core, link to clips under this URL, where you publish the files of "
            "--format clips.",
        ),
    ] = None,
    methods_path: Annotated[
        Path | None,
        Option(
            "--methods",
            metavar="FILE",
            help="Also write a methods paragraph that describes the export.",
        ),
    ] = None,
    correct_times: Annotated[
        bool,
        Option(
            "--correct-times",
            help="In JSONL, correct timestamps with `clock` events, as tables always do.",
        ),
    ] = False,
    candidates: Annotated[
        bool,
        Option(
            "--candidates",
            help="Export a recorder's candidates (species scores from 0.1) instead of its events.",
        ),
    ] = False,
) -> None:
    """Export stored events, or tables derived from them."""
    from edgesound.config.input_files import reject_recording_outputs
    from edgesound.store.jsonl_export import export_log_lines

    if sum(map(bool, (config_path, data_directory, project_directory))) != 1:
        raise ConfigError("Give one of --config FILE, --data-dir DIR and --project DIR.")
    if config_path:
        data_directory = _find_data_directory(config_path)
    config = None if data_directory else _load_source_config(config_path, project_directory)
    if output_paths := [path for path in (output_path, methods_path) if path]:
        source_paths = _list_source_files(config_path, data_directory, config)
        check_outputs(output_paths, [*source_paths, thresholds_path])
        reject_recording_outputs(output_paths)
    default_format = "csv" if output_path and output_path.suffix == ".csv" else "jsonl"
    format_name = export_format.value if export_format else default_format
    if format_name == "clips" and not output_path:
        raise ConfigError("--format clips writes a ZIP archive. Give --output FILE.")
    values: dict[str, Any] = {
        "stations": station_ids or [],
        "species": species or [],
        "since": since,
        "until": until,
        "timezone": timezone,
        "blur_km": blur_km,
        "confirmed_only": confirmed_only,
        "precision": precision,
        "media_url": media_url,
    }
    has_options = any((*values.values(), thresholds_path, methods_path))
    has_options = has_options or (occasion_days, min_effort_minutes) != (1, 1)
    if data_directory and format_name == "jsonl" and not has_options:
        lines = export_log_lines(data_directory, candidates=candidates, correct_times=correct_times)
        first_line = next(lines, "")  # A missing log raises here, before the output is opened.
        with open_output(output_path) as stream:
            stream.writelines(chain([first_line], lines))
        return
    if candidates:
        raise ConfigError("--candidates needs a recorder's own log, --format jsonl and no filter.")
    require_extra("gateway")
    from edgesound_gateway.app.commands import open_database
    from edgesound_gateway.app.export_command import import_temporarily
    from edgesound_gateway.exports.formats import Export
    from edgesound_gateway.exports.options import ExportOptions
    from edgesound_gateway.exports.thresholds import read_tuned_settings

    options = ExportOptions(
        include_all=include_all,
        correct_times=correct_times,
        occasion_days=occasion_days,
        min_effort_minutes=min_effort_minutes,
        **values,
    )
    tuned_settings = read_tuned_settings(thresholds_path) if thresholds_path else None
    with ExitStack() as stack:
        if data_directory:
            zone = load_recorder_config(config_path).station.timezone if config_path else None
            config = stack.enter_context(import_temporarily(data_directory, zone))
        assert config
        database = stack.enter_context(open_database(config))
        export = Export(
            database, format_name, options, config.timezone, config.clips_directory, tuned_settings
        )
        if methods_path:
            stack.enter_context(open_output(methods_path)).write(export.build_methods_text())
        chunks = export.generate_chunks()
        first_chunk = next(chunks, b"")  # Errors raise here, before the output is opened.
        with open_output(output_path) as stream:
            stream.buffer.writelines(chain([first_chunk], chunks))
