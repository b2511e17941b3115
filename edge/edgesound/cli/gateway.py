"""Commands that run a gateway and manage its fleet."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edgesound.cli.options import ModelsDirectory, require_extra
from edgesound.common.paths import get_default_models_directory
from edgesound.common.signals import handle_stop_signals

if TYPE_CHECKING:
    from edgesound_gateway.config.gateway import GatewayConfig

ConfigPath = Annotated[
    Path, Option("--config", "-c", metavar="FILE", help="Use this gateway's settings file.")
]
StationIds = Annotated[
    list[str], Argument(metavar="STATION...", help="Apply to these station ids.")
]


def load_gateway_config(path: Path) -> "GatewayConfig":
    require_extra("gateway")
    from edgesound.common.yaml_settings import load_settings
    from edgesound_gateway.config.gateway import GatewayConfig

    return load_settings(path, GatewayConfig)


def run_demo(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="FILE", help="Play these recordings. The default is synthetic audio."),
    ] = None,
    exit_after: Annotated[bool, Option("--exit", help="Play at full speed, then exit.")] = False,
    models_directory: ModelsDirectory = None,
) -> None:
    """Run a broker, a recorder and a gateway on this machine."""
    require_extra("gateway")
    from edgesound_gateway.demo import command

    with handle_stop_signals() as is_stop_requested:
        models_directory = models_directory or get_default_models_directory()
        command.run_demo(paths or [], models_directory, is_stop_requested, exit_after=exit_after)


def run_gateway(config_path: ConfigPath) -> None:
    """Store recorders' events, serve pages and send notifications."""
    with handle_stop_signals() as is_stop_requested:
        config = load_gateway_config(config_path)
        from edgesound_gateway.app.server import serve_gateway

        serve_gateway(config, is_stop_requested)


def send_test_notifications(config_path: ConfigPath) -> None:
    """Send a test notification to every target.

    The gateway need not be running.
    """
    config = load_gateway_config(config_path)
    from edgesound_gateway.outputs import delivery_check

    if not delivery_check.send_test_notifications(config):
        raise typer.Exit(1)


def import_events(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PATH...",
            help="Import these mounted SD cards, recorder data directories or JSONL exports.",
        ),
    ],
    config_path: ConfigPath,
) -> None:
    """Import recorders' event logs and clips into the gateway.

    Events that the gateway already has are skipped.
    """
    config = load_gateway_config(config_path)
    from edgesound_gateway.app import commands

    if not commands.import_sources(config, paths):
        raise typer.Exit(1)


def send_settings(
    settings_path: Annotated[
        Path,
        Argument(
            metavar="SETTINGS",
            help="Send this YAML file, which may set birds, soundscape, alerts and default_alerts.",
        ),
    ],
    station_ids: StationIds,
    config_path: ConfigPath,
    timeout_s: Annotated[
        float,
        Option(
            "--wait",
            metavar="SECONDS",
            help="Wait up to this many seconds for the stations' replies.",
        ),
    ] = 30,
) -> None:
    """Send settings to stations through the running gateway."""
    config = load_gateway_config(config_path)
    from edgesound_gateway.app import commands

    if not commands.send_settings(config, settings_path, station_ids, timeout_s):
        raise typer.Exit(1)


def retire_stations(
    station_ids: StationIds,
    config_path: ConfigPath,
    undo: Annotated[bool, Option("--undo", help="Resume monitoring these stations.")] = False,
) -> None:
    """Stop monitoring stations that are out of service.

    Their events are kept.
    """
    config = load_gateway_config(config_path)
    from edgesound_gateway.app import commands

    commands.retire_stations(config, station_ids, undo=undo)


def provision_fleet(
    sites_path: Annotated[
        Path | None,
        Argument(
            metavar="SITES",
            help="Add the stations in this table, which has the columns station, latitude and "
            "longitude.",
        ),
    ] = None,
    broker_address: Annotated[
        str | None,
        Option(
            "--broker",
            metavar="HOST[:PORT]",
            help="Set the address at which the stations reach the broker.",
        ),
    ] = None,
    fleet_directory: Annotated[
        Path,
        Option("--out", metavar="DIR", help="Write or update the fleet's files in this directory."),
    ] = Path("fleet"),
    broker_directory: Annotated[
        Path | None,
        Option(
            "--broker-dir",
            metavar="DIR",
            help="Set the directory from which the Mosquitto service will read its files.",
        ),
    ] = None,
    revoked_ids: Annotated[
        list[str] | None,
        Option(
            "--revoke",
            metavar="ID",
            help="Revoke this station's access to the broker. This option may be repeated.",
        ),
    ] = None,
    template_path: Annotated[
        Path | None,
        Option(
            "--template",
            metavar="FILE",
            help="Apply these recorder settings to all stations, now and in later runs.",
        ),
    ] = None,
) -> None:
    """Generate settings and credentials for stations and Mosquitto."""
    require_extra("gateway")
    from edgesound_gateway.provision import command

    command.provision_fleet(
        fleet_directory,
        sites_path,
        broker_address,
        broker_directory,
        revoked_ids or [],
        template_path,
    )
