"""Commands replace their outputs atomically, and never overwrite an input."""

import os
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from edgesound.analyze import analyzer_tables
from edgesound.analyze.writers import InputFile
from edgesound.cli import app
from edgesound.common.errors import ConfigError
from edgesound.setup import calibrate
from edgesound.store import jsonl_export
from edgesound.store.failover_log import FailoverEventLog
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.store import Database
from support.tools import run_edgesound, write_yaml


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def working_directory(tmp_path, monkeypatch, scene):
    """One of each kind of input file."""
    directory = tmp_path / "work"
    for name in ("keys", "labelled", "models/birdnet"):
        (directory / name).mkdir(parents=True)
    monkeypatch.chdir(directory)
    with (
        Database(GatewayConfig(database="sqlite:///gateway.db").database, create=True),
        FailoverEventLog(directory / "data", "oak-07"),
    ):
        pass
    write_yaml(directory / "gateway.yaml", database="sqlite:///gateway.db", keys_dir="keys")
    write_yaml(
        directory / "recorder.yaml",
        station={"id": "oak-07"},
        data_dir="data",
        mqtt={"url": "mqtt://127.0.0.1:1", "username": "oak-07", "password_file": "password"},
    )
    shutil.copy(scene, "scene.wav")
    for name, text in {
        "password": "secret\n",
        "keys/oak-07.key": "k" * 32,
        "sites.csv": "station,latitude,longitude\noak-07,43.6,3.9\n",
        "species.txt": "Strix aluco_Tawny Owl\n",
        "scene.BirdNET.results.txt": "Strix aluco_Tawny Owl\n",
        "labels.csv": "file,label\nscene.wav,chainsaw\n",
        "labelled/labels.csv": "file,label\n../scene.wav,chainsaw\n",
        "renames.csv": "from,to\nsaw,chainsaw\n",
        "models/birdnet/bundle.json": "{}",
    }.items():
        Path(name).write_text(text)
    Path("symlink.csv").symlink_to("gateway.db")
    os.link("scene.wav", "hardlink.csv")
    return directory


@pytest.mark.parametrize(
    "command",
    [
        "export -c gateway.yaml -o gateway.db",
        "export -c gateway.yaml -o keys/../gateway.db-wal",
        "export -c gateway.yaml -o symlink.csv",
        "export -c gateway.yaml -o gateway.yaml",
        "export -c gateway.yaml -o keys/oak-07.key",
        "export -c recorder.yaml -o data/events.db",
        "export -c recorder.yaml -o password",
        "export --data-dir data -o data/events.db-shm",
        "export --data-dir data -o scene.wav",
        "analyze scene.wav -o hardlink.csv",
        "analyze scene.wav -c recorder.yaml -o recorder.yaml",
        "analyze scene.wav -c recorder.yaml -o data/events.db",
        "analyze scene.wav --sites sites.csv -o sites.csv",
        "analyze scene.wav --slist species.txt --report species.txt",
        "analyze scene.wav --slist scene.BirdNET.results.txt --rtype audacity",
        "analyze scene.wav --models models -o models/birdnet/bundle.json",
        "evaluate labels.csv -o labels.csv",
        "evaluate labels.csv --events scene.wav",
        "evaluate labelled --report labelled/labels.csv",
        "evaluate labels.csv --rename renames.csv -o renames.csv",
        "tune labels.csv -c recorder.yaml -o recorder.yaml --overwrite",
        "tune labels.csv --report labels.csv",
    ],
)
def test_command_refuses_to_overwrite_an_input(working_directory, command):
    expected_files = read_tree(working_directory)
    error = CliRunner().invoke(app, command.split()).exception
    assert isinstance(error, ConfigError)
    assert "would overwrite" in str(error)
    assert read_tree(working_directory) == expected_files


def test_export_keeps_the_previous_output_when_interrupted(working_directory, monkeypatch):
    def generate_lines(*_, **__):
        yield "partial\n"
        raise KeyboardInterrupt

    monkeypatch.setattr(jsonl_export, "export_log_lines", generate_lines)
    Path("out.jsonl").write_text("complete\n")
    expected_files = read_tree(working_directory)
    assert CliRunner().invoke(app, "export --data-dir data -o out.jsonl").exit_code == 130
    assert read_tree(working_directory) == expected_files


def test_analyze_keeps_previous_outputs_when_interrupted(working_directory, monkeypatch):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("edgesound.analyze.executor.analyze_file", raise_interrupt)
    for name in ("out.csv", "out.html"):
        Path(name).write_text("complete\n")
    expected_files = read_tree(working_directory)
    assert (
        CliRunner().invoke(app, "analyze scene.wav -o out.csv --report out.html").exit_code == 130
    )
    assert read_tree(working_directory) == expected_files


def test_analyzer_table_writer_discards_an_incomplete_result_file(tmp_path):
    input_file = InputFile(tmp_path / "a.wav", 48_000, 3, 0)
    (tmp_path / "a.BirdNET.results.csv").write_text("complete\n")
    expected_files = read_tree(tmp_path)
    writer = analyzer_tables.AnalyzerTableWriter(
        "csv", {input_file.path: tmp_path / "a"}, analyzer_tables.TableSettings()
    )
    writer.begin_file(input_file)
    with pytest.raises(KeyboardInterrupt), writer:
        raise KeyboardInterrupt
    assert read_tree(tmp_path) == expected_files


def test_calibrate_keeps_the_config_when_the_disk_fails(working_directory, monkeypatch):
    def raise_disk_full(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    expected_files = read_tree(working_directory)
    with pytest.raises(ConfigError, match="No space left"):
        calibrate.save_calibration(Path("recorder.yaml"), 120, "test")
    assert read_tree(working_directory) == expected_files


def test_analyze_writes_to_dev_stdout(scene):
    assert "chainsaw" in run_edgesound("analyze", scene, "-o", "/dev/stdout").stdout
