"""`edgesound serve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgesound.cli.options import require_extra
from edgesound.common.signals import handle_stop_signals


def serve_project(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="A project that `analyze --project` has filled.")
    ],
    port: Annotated[
        int, Option("--port", min=0, max=65_535, help="Listen on this TCP port of localhost.")
    ] = 8080,
) -> None:
    """Open a project's pages, to listen to clips and review detections."""
    require_extra("gateway")
    with handle_stop_signals() as is_stop_requested:
        from edgesound_gateway.app.project import load_project_config
        from edgesound_gateway.app.server import serve_gateway
        from edgesound_gateway.config.gateway import HttpSettings

        config = load_project_config(directory).model_copy(update={"http": HttpSettings(port=port)})
        serve_gateway(config, is_stop_requested, has_broker=False)
