"""`edgesound analyze`."""

import csv
import io
import os
import shutil

import numpy as np
import pytest
import soundfile

from support.samples import generate_hiss, read_audio
from support.tools import filter_events, parse_json_lines, run_edgesound, write_yaml


@pytest.fixture
def dawn_recording(soundscape, tmp_path):
    path = tmp_path / "recordings" / "SITE_20270520_053000.WAV"
    path.parent.mkdir()
    soundfile.write(path, read_audio(soundscape, 48_000)[: 12 * 48_000], 48_000)
    return path


def test_analyze_writes_the_detection_in_each_format(
    dawn_recording, birdnet_dir, recorder_file, tmp_path
):
    def run_analyze(*options):
        return run_edgesound(
            "analyze", dawn_recording.parent, "--models", birdnet_dir, *options
        ).stdout

    row = next(csv.DictReader(io.StringIO(run_analyze())))
    assert (row["common_name"], row["offset_s"]) == ("Black-capped Chickadee", "0.0")
    assert (row["start"], row["range"]) == ("", "unfiltered")
    windowed = "--config", recorder_file(birds={"mode": "windowed"})
    table = run_analyze("--format", "Raven", *windowed)
    row = next(csv.DictReader(io.StringIO(table), delimiter="\t"))
    assert (row["Begin Path"], row["Label"]) == (str(dawn_recording), "Poecile atricapillus")
    assert float(row["Confidence"]) == pytest.approx(0.81, abs=0.02)
    assert (
        run_analyze("--format", "audacity").split("\t")[2].startswith("Poecile atricapillus, Black")
    )
    run_analyze("-o", tmp_path / "out.jsonl", "--timezone", "America/New_York")
    events = parse_json_lines((tmp_path / "out.jsonl").read_text())
    assert (events[0]["start"], events[0]["file"]) == (
        "2027-05-20T09:30:00.000Z",
        str(dawn_recording),
    )
    assert filter_events(events, "summary")[0]["effort"]["usable_s"] == 12


def test_analyze_writes_out_of_range_species_only_to_jsonl(dawn_recording, birdnet_dir):
    options = dawn_recording, "--models", birdnet_dir, "--lat", "-1", "--lon", "0"
    result = run_edgesound("analyze", *options)
    assert "Chickadee" not in result.stdout
    assert "out of range" in result.stderr
    events = parse_json_lines(run_edgesound("analyze", *options, "--format", "jsonl").stdout)
    assert filter_events(events, "detection", label="Poecile atricapillus", range="unexpected")


def test_analyze_reports_an_unknown_species_in_one_line(dawn_recording, birdnet_dir, tmp_path):
    birds = {"thresholds": {"Black-capped Chikadee": 0.9}}
    config = write_yaml(tmp_path / "c.yaml", station={"id": "a"}, birds=birds)
    result = run_edgesound(
        "analyze", dawn_recording, "--models", birdnet_dir, "--config", config, status=1
    )
    assert result.stderr.count("\n") == 1
    assert "Did you mean 'Black-capped Chickadee'" in result.stderr


def test_analyze_continues_after_bad_files_and_escapes_names(scene, tmp_path):
    (tmp_path / "1-empty.wav").touch()
    (tmp_path / "2-text.flac").write_text("not audio" * 100)
    (tmp_path / "3-cut.wav").write_bytes(scene.read_bytes()[:50_000])
    soundfile.write(tmp_path / "4-second.wav", np.tile(generate_hiss(1)[:, None], 6), 32_000)
    (tmp_path / "._5.wav").write_text("left by macOS")
    shutil.copy(scene, tmp_path / "=forêt, l'été.wav")
    env = {"LC_ALL": "C"}
    result = run_edgesound("analyze", ".", "gone.wav", cwd=tmp_path, env=env, status=1)
    for message in (
        "1-empty.wav: The file is empty",
        "2-text.flac",
        "is cut off",
        "gone.wav: No such",
    ):
        assert message in result.stderr
    assert "Analysed 3 of 6 files." in result.stderr
    (row,) = csv.DictReader(io.StringIO(result.stdout))
    assert (row["file"], row["label"]) == ("'=forêt, l'été.wav", "chainsaw")


def test_analyze_refuses_to_overwrite_a_recording(scene):
    assert "would overwrite" in run_edgesound("analyze", scene, "-o", scene, status=1).stderr


def test_analyze_accepts_a_file_name_that_is_not_utf_8(scene, tmp_path):
    name = os.fsdecode(b"for\xeat.wav")
    shutil.copy(scene, tmp_path / name)
    result = run_edgesound("analyze", ".", "--format", "jsonl", cwd=tmp_path)
    events = parse_json_lines(result.stdout)
    assert {event["file"] for event in events} == {name}
    assert filter_events(events, "alert", label="chainsaw")
