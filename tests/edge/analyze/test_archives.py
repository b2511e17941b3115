"""Directories of recordings: BirdNET-Analyzer's result files, sites and indices."""

import csv
import io

import numpy as np
import pytest
import soundfile

from edgesound.models.base import logit, sigmoid
from support.samples import read_audio
from support.tools import (
    parse_json_lines,
    run_edgesound,
)


def parse_rows(text, **options):
    return list(csv.DictReader(io.StringIO(text), **options))


def test_analyze_reads_or_rejects_every_recorder_file(data):
    result = run_edgesound("analyze", data / "recorders", "--format", "jsonl", status=1)
    analysed = {event["file"].rsplit("/")[-1] for event in parse_json_lines(result.stdout)}
    assert {path.name for path in (data / "recorders").iterdir()} - analysed == {"empty_2c.wav"}
    assert "empty_2c.wav holds no audio" in result.stderr
    assert "1 gave a time but no certain zone" in result.stderr


def test_analyze_rtype_matches_birdnet_analyzer_in_float32(soundscape, float_birdnet_dir, tmp_path):
    options = "--rtype", "csv", "--overlap", "2", "--models", float_birdnet_dir, "-o", tmp_path
    run_edgesound("analyze", soundscape.name, *options, cwd=soundscape.parent)
    texts = (
        (tmp_path / "soundscape.BirdNET.results.csv").read_text(),
        soundscape.with_name("analyzer-2.4.0.csv").read_text(),
    )
    assert texts[0].splitlines()[0] == texts[1].splitlines()[0]
    actual, reference = (
        {
            (*list(row.values())[:4], row["File"]): float(row["Confidence"])
            for row in parse_rows(text)
        }
        for text in texts
    )
    assert [key for key in actual if key in reference][:20] == [
        key for key in reference if key in actual
    ][:20]
    for key in actual.keys() | reference.keys():
        assert actual.get(key, 0.25) == pytest.approx(reference.get(key, 0.25), abs=0.01)


@pytest.fixture
def archive(soundscape, tmp_path):
    forest = read_audio(soundscape, 48_000)
    for index in range(4):
        path = tmp_path / "archive" / ("oak", "ash")[index % 2] / f"20270520_05{index}000.flac"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, forest[index * 9 * 48_000 :][: 9 * 48_000], 48_000)
    return tmp_path / "archive"


def test_analyze_rtype_writes_each_layout_and_applies_the_flags(archive, birdnet_dir, tmp_path):
    (tmp_path / "species_list.txt").write_text("Poecile atricapillus_Black-capped Chickadee\n")
    options = (
        archive,
        "--models",
        birdnet_dir,
        "--slist",
        tmp_path,
        "--min_conf",
        "0.9",
        "-o",
        tmp_path,
    )
    run_edgesound(
        "analyze", *options, "--sensitivity", "1.25", "--rtype", "table", "audacity", "kaleidoscope"
    )

    def read_result(name, ending):
        return (tmp_path / f"{name}.BirdNET.{ending}").read_text()

    first = parse_rows(read_result("oak/20270520_050000", "selection.table.txt"), delimiter="\t")[0]
    assert (first["Selection"], first["View"], first["High Freq (Hz)"]) == (
        "1",
        "Spectrogram 1",
        "15000",
    )
    assert float(first["Confidence"]) == pytest.approx(sigmoid(logit(0.814) + 2.5), abs=0.005)
    assert "\tnocall\tnocall\t" in read_result("ash/20270520_053000", "selection.table.txt")
    assert read_result("oak/20270520_050000", "results.txt").startswith(
        "0.0\t3.0\tPoecile atricapillus, Black"
    )
    row = parse_rows(read_result("oak/20270520_050000", "results.kaleidoscope.csv"))[0]
    assert (row["FOLDER"], row["DURATION"], row["week"], row["sensitivity"]) == (
        "oak",
        "3.0",
        "-1",
        "1.25",
    )
    gated = parse_rows(run_edgesound("analyze", *options[:-2], "--sensitivity", "1.25").stdout)
    assert {row["label"] for row in gated} == {"Poecile atricapillus"}
    assert float(gated[0]["threshold"]) == pytest.approx(sigmoid(logit(0.9) - 2.5))


def test_analyze_writes_sites_indices_and_the_report(archive, birdnet_dir, tmp_path):
    sites = (
        "station;latitude;longitude;timezone\nOAK;42,5;-76,45;America/New_York\nash;-33;151;UTC\n"
    )
    (tmp_path / "sites.csv").write_text(sites)
    options = (
        archive,
        "--models",
        birdnet_dir,
        "--sites",
        tmp_path / "sites.csv",
        "--format",
        "indices",
    )
    result = run_edgesound("analyze", *options, "--report", tmp_path / "page.html")
    rows = parse_rows(result.stdout)
    assert [(row["station"], row["start"][11:16]) for row in rows] == [
        ("ash", "05:10"), ("ash", "05:30"), ("OAK", "09:00"), ("OAK", "09:20"),
    ]  # fmt: skip
    richness, aci = ([float(row[name]) for row in rows] for name in ("richness", "aci"))
    assert richness[0] == 0 < richness[2]
    assert f"| 4       | {np.corrcoef(richness, aci)[0, 1]:.3f}" in result.stderr
    page = (tmp_path / "page.html").read_text()
    assert "Black-capped Chickadee" in page
    assert "birdnet-2.4-int8 (bundle SHA-256" in page
    biophony_count = sum(row["biophony"] == "1" for row in rows)
    assert (
        len(parse_rows(run_edgesound("analyze", *options, "--with", "biophony").stdout))
        == biophony_count
        > 0
    )
    assert (
        len(parse_rows(run_edgesound("analyze", *options, "--without", "biophony").stdout))
        == 4 - biophony_count
    )
