"""Options that `analyze`, `evaluate` and `tune` share, and the AnalysisContext built from them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgesound.cli.options import load_recorder_config
from edgesound.common.errors import ConfigError

if TYPE_CHECKING:
    from edgesound.analyze.context import AnalysisContext

Week = Annotated[
    int | None,
    Option(
        "--week",
        min=-1,
        max=48,
        help="Set the week for the species range filter, from 1 to 48 (four per month), or "
        "-1 for the whole year. The default is each recording's date.",
    ),
]
TimezoneName = Annotated[
    str | None,
    Option(
        "--timezone",
        metavar="ZONE",
        help="Assume this time zone for recordings that state none, as in Europe/Paris or +02:00.",
    ),
]
SitesPath = Annotated[
    Path | None,
    Option(
        "--sites",
        metavar="FILE",
        help="Read stations' positions, time zones and deployments from this table. A "
        "recording matches a station by its directory name or the start of its file name.",
    ),
]
ReportPath = Annotated[
    Path | None, Option("--report", metavar="FILE", help="Also write an HTML report to this file.")
]


def build_analysis_context(
    config_path: Path | None,
    models_directory: Path | None,
    position: tuple[float, float] | None,
    week: int | None,
    timezone_name: str | None,
    sites_path: Path | None,
) -> "AnalysisContext":
    from edgesound.analyze.context import AnalysisContext, index_sites
    from edgesound.config.detection import GateSettings
    from edgesound.config.sites import read_site_table
    from edgesound.schedule.timezones import parse_timezone

    if week == 0:
        raise ConfigError("--week is 0, but should be from 1 to 48, or -1 for the whole year.")
    config = load_recorder_config(config_path)
    gate_values = {name: getattr(config, name) for name in GateSettings.model_fields}
    zone = parse_timezone(timezone_name) if timezone_name else None
    sites = read_site_table(sites_path, zone or config.station.timezone) if sites_path else []
    return AnalysisContext(
        settings=GateSettings.model_construct(**gate_values),
        models_dir=(models_directory or config.models_dir).absolute(),
        station=config.station,
        position=position,
        zone=zone,
        week=week,
        channel=config.audio.channel,
        sites=index_sites(sites),
    )


def list_context_inputs(
    context: "AnalysisContext", config_path: Path | None, sites_path: Path | None
) -> list[Path]:
    """List the settings, data and model files that no output may overwrite."""
    from edgesound.config.input_files import list_data_files, list_referenced_files
    from edgesound.models.bundle import MANIFEST_FILE

    config = load_recorder_config(config_path)
    manifests = context.models_dir.glob(f"*/{MANIFEST_FILE}")
    return [
        *filter(None, (config_path, sites_path)),
        *list_referenced_files(config),
        *list_data_files(config.data_directory),
        *(path for manifest in manifests for path in manifest.parent.rglob("*")),
    ]
