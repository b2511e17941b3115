"""The `edgesound` command. Commands import their dependencies lazily, so that `--help` is fast."""

import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer
from typer import Option

from edgesound.cli import analysis, evaluation, export, gateway, models, project, recorder, training
from edgesound.common.console import configure_logging
from edgesound.common.errors import EdgesoundError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # They would show local variables, including passwords.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": gateway.run_demo,
    "convert": models.convert_models,
    "analyze": analysis.analyze_recordings,
    "evaluate": evaluation.evaluate_settings,
    "tune": evaluation.tune_thresholds,
    "init": recorder.create_config,
    "doctor": recorder.check_recorder,
    "bench": recorder.benchmark_board,
    "calibrate": recorder.calibrate_levels,
    "run": recorder.run_recorder,
    "status": recorder.print_status,
    "provision": gateway.provision_fleet,
    "gateway": gateway.run_gateway,
    "serve": project.serve_project,
    "notify-test": gateway.send_test_notifications,
    "send": gateway.send_settings,
    "retire": gateway.retire_stations,
    "export": export.export_events,
    "import": gateway.import_events,
}
for name, function in _COMMANDS.items():
    app.command(name)(function)
app.add_typer(training.app, name="train")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"edgesound {version('edgesound')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    _version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Detect species and raise noise alerts on acoustic recorders in the field."""


def main() -> None:
    configure_logging()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="edgesound")
    except EdgesoundError as error:
        logging.getLogger("edgesound").error("%s", error)
        sys.exit(1)
