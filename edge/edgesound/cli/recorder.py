"""Commands that set up, run and inspect a recorder."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from edgesound.cli.options import (
    Latitude,
    Longitude,
    ModelsDirectory,
    OptionalConfigPath,
    load_recorder_config,
    validate_position,
)
from edgesound.common.errors import ConfigError, EdgesoundError
from edgesound.common.signals import handle_stop_signals

ConfigPath = Annotated[
    Path, Option("--config", "-c", metavar="FILE", help="Use this recorder's settings file.")
]


def run_recorder(
    config_path: ConfigPath,
    input_paths: Annotated[
        list[Path] | None,
        Option(
            "--input",
            metavar="PATH...",
            help="Replay these recordings at full speed instead of using the microphone, then "
            "exit.",
        ),
    ] = None,
    extra_input_paths: Annotated[list[Path] | None, Argument(hidden=True, metavar="")] = None,
) -> None:
    """Analyze live audio, log events and send them to the broker."""
    if extra_input_paths and not input_paths:
        raise ConfigError(f"To replay {extra_input_paths[0]}, put --input before it.")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle OpenBLAS threads busy-wait.
    with handle_stop_signals() as is_stop_requested:
        from edgesound.common.memory import release_memory
        from edgesound.recorder import main_loop

        config = load_recorder_config(config_path)
        release_memory("/")  # Safe only here, before any other thread starts.
        paths = [*(input_paths or ()), *(extra_input_paths or ())]
        if main_loop.run_recorder(config, paths, is_stop_requested):
            raise typer.Exit(1)


def create_config(
    config_path: Annotated[
        Path, Option("--config", "-c", metavar="FILE", help="Write the settings to this file.")
    ] = Path("recorder.yaml"),
    station_id: Annotated[
        str | None,
        Option(
            "--station",
            metavar="ID",
            help="Name the recorder, with 1 to 64 of A-Z, a-z, 0-9, _ and -.",
        ),
    ] = None,
    device: Annotated[
        str | None,
        Option(
            "--device", metavar="NAME", help="Use the microphone whose name contains this text."
        ),
    ] = None,
    latitude: Latitude = None,
    longitude: Longitude = None,
    broker_url: Annotated[
        str | None,
        Option(
            "--broker",
            metavar="URL",
            help="Send events to this MQTT broker, as in mqtt://HOST:1883.",
        ),
    ] = None,
    models_directory: ModelsDirectory = None,
    data_directory: Annotated[
        Path | None,
        Option(
            "--data-dir", metavar="DIR", help="Store the event log and clips in this directory."
        ),
    ] = None,
) -> None:
    """Choose a microphone and write a commented settings file."""
    from edgesound.setup.init import InitOptions, write_config

    position = validate_position(latitude, longitude)
    write_config(
        config_path,
        InitOptions(station_id, device, position, broker_url, models_directory, data_directory),
    )


def check_recorder(config_path: ConfigPath) -> None:
    """Check that a recorder is ready for deployment.

    The result is GO, or NO GO with exit status 1.
    """
    from edgesound.setup.doctor import run_checks

    if not run_checks(load_recorder_config(config_path)):
        raise typer.Exit(1)


def benchmark_board(
    config_path: OptionalConfigPath = None,
    models_directory: ModelsDirectory = None,
    duration_s: Annotated[
        int, Option("--seconds", min=10, max=600, help="Analyze this many seconds of audio.")
    ] = 60,
) -> None:
    """Measure how fast this board runs the models.

    The results are printed as Markdown tables.
    """
    from edgesound.setup.bench import run_benchmark

    overrides = {"models_dir": models_directory} if models_directory else {}
    run_benchmark(load_recorder_config(config_path).model_copy(update=overrides), duration_s)


def calibrate_levels(
    config_path: ConfigPath,
    tone_db: Annotated[
        float | None,
        Option(
            "--tone",
            metavar="DB",
            help="Measure an acoustic calibrator's tone, which has this level in dB SPL, as in 94.",
        ),
    ] = None,
    sensitivity_dbfs: Annotated[
        float | None,
        Option(
            "--sensitivity",
            metavar="DBFS",
            help="Use a digital microphone's data-sheet sensitivity instead of a tone. It is "
            "in dBFS at 94 dB SPL, as in -26.",
        ),
    ] = None,
    recording_path: Annotated[
        Path | None,
        Option(
            "--input",
            metavar="FILE",
            help="Measure the tone in this recording by the same recorder, instead of live.",
        ),
    ] = None,
) -> None:
    """Calibrate sound levels from dBFS to dB SPL.

    The result is saved as calibration_db in the settings file.
    """
    from edgesound.setup.calibrate import DATA_SHEET_DB, record_tone_level, save_calibration

    if tone_db is not None and sensitivity_dbfs is None:
        calibration_db = tone_db - record_tone_level(config_path, recording_path)
        save_calibration(config_path, calibration_db, f"from a tone of {tone_db:g} dB SPL")
    elif sensitivity_dbfs is not None and tone_db is None and not recording_path:
        method = f"from a sensitivity of {sensitivity_dbfs:g} dBFS"
        save_calibration(config_path, DATA_SHEET_DB - sensitivity_dbfs, method)
    else:
        raise ConfigError("Give --tone DB (with or without --input), or --sensitivity DBFS.")


def print_status(
    config_path: ConfigPath,
    as_json: Annotated[bool, Option("--json", help="Print the status as JSON.")] = False,
) -> None:
    """Show the status of the running recorder."""
    from edgesound.recorder.status_socket import format_status, request_status, request_status_json

    data_directory = load_recorder_config(config_path).data_directory
    if as_json:
        text = request_status_json(data_directory)
    else:
        text = format_status(status) if (status := request_status(data_directory)) else None
    if text is None:
        raise EdgesoundError(f"No recorder is running on {data_directory}. Start `edgesound run`.")
    print(text)
