"""BirdNET-Analyzer's flags, and notices for options without effect. BirdNET is a fake."""

import csv
from pathlib import Path

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from edgesound.analyze.analyzer_hits import merge_hits
from edgesound.analyze.context import AnalysisContext
from edgesound.analyze.records import AnalyzerHit
from edgesound.analyze.writers import InputFile
from edgesound.audio.files import AudioFile
from edgesound.cli import app
from edgesound.common.errors import AudioError, ConfigError
from support.fake_models import FakeSpeciesClassifier, replace_species_classifier
from support.samples import generate_hiss, generate_sine


@pytest.fixture(autouse=True)
def _create_cards(tmp_path, monkeypatch, built_in_classifiers):
    """An owl scores 0.88 on loud sound, but is out of range in the south."""

    def classify_window(_self, samples):
        return np.array([2 if samples.std() > 0.02 else -4, -2], np.float32), None

    def compute_weekly_masks(_self, latitude, *_):
        return dict.fromkeys(range(-1, 49), np.array([latitude > 0, True]))

    def load_classifiers(context):
        return replace_species_classifier(built_in_classifiers, settings=context.settings)

    fake = FakeSpeciesClassifier
    monkeypatch.setattr(fake, "classify_window", classify_window)
    monkeypatch.setattr(fake, "compute_weekly_masks", compute_weekly_masks, raising=False)
    monkeypatch.setattr(AnalysisContext, "load_classifiers", load_classifiers)
    monkeypatch.chdir(tmp_path)
    for site in ("ash", "oak"):
        Path("cards", site).mkdir(parents=True)
        samples = np.concatenate([generate_hiss(3), generate_sine(9, -20)])
        soundfile.write(f"cards/{site}/a.wav", samples, 32_000)
    Path("sites.csv").write_text("station,latitude,longitude\nash,-33,151\noak,50,8\n")
    Path("list.txt").write_text("Strix aluco\n")


def run_analyze(options, status=0):
    result = CliRunner().invoke(app, ["analyze", "cards", *options.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output


def read_rows(path):
    lines = Path(path).read_text().splitlines()
    return list(csv.DictReader(lines, delimiter="\t" if path.endswith(".txt") else ","))


def read_hits(site="oak"):
    rows = read_rows(f"out/{site}/a.BirdNET.results.csv")
    return [(float(row["Start (s)"]), float(row["End (s)"]), row["Common name"]) for row in rows]


OWLS = [(3, 6, "Tawny Owl"), (6, 9, "Tawny Owl"), (9, 12, "Tawny Owl")]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--fmin 0 --fmax 15000 --split_tables --batch_size 4", OWLS),
        ("--fmin 3000", []),
        ("--fmax 300", []),
        ("--fmin 500 --fmax 2000", OWLS),
        ("--top_n 1", [(0, 3, "Human"), *OWLS]),
        ("--top_n 1 --min_conf 0.1", [(0, 3, "Human"), *OWLS]),
        ("--top_n 2 --min_conf 0.5", OWLS),
        ("--merge_consecutive 2", [(3, 9, "Tawny Owl"), OWLS[2]]),
    ],
)
def test_analyze_applies_an_analyzer_flag(options, expected):
    run_analyze(f"--rtype csv -o out {options}")
    assert read_hits() == expected


def test_merge_hits_averages_the_best_three_scores():
    scores = {0: 0.9, 1: 0.3, 2: 0.6, 3: 0.6, 7: 0.4}
    hits = [AnalyzerHit(start_s, start_s + 3, "a", "A", score) for start_s, score in scores.items()]
    merged = [(hit.start_s, hit.end_s, hit.score) for hit in merge_hits(hits, 9)]
    assert merged == [(0, 6, pytest.approx(0.7)), (7, 10, 0.4)]


def test_analyze_combines_tables_with_each_site_position():
    run_analyze("--rtype table kaleidoscope csv -o out --combine_results --sites sites.csv")
    assert (read_hits("ash"), read_hits("oak")) == ([], OWLS)
    no_call, first, *_ = read_rows("out/BirdNET_SelectionTable.txt")
    assert no_call["Species Code"] == "nocall"
    assert (first["Begin Time (s)"], first["File Offset (s)"]) == ("15.0", "3.0")
    assert first["Begin Path"] == str(Path("cards/oak/a.wav").absolute())
    assert read_rows("out/oak/a.BirdNET.selection.table.txt")[0]["Begin Time (s)"] == "3.0"
    row = read_rows("out/BirdNET_Kaleidoscope.csv")[0]
    assert (row["TOP1MATCH"], row["TOP1DIST"], row["lat"]) == ("Tawny Owl", "0.8808", "50.0")


def test_analyze_skips_existing_results_unless_a_read_error_ended_them(monkeypatch):
    read_segments = AudioFile.read_segments

    def fail_on_oak(audio):
        if "oak" in audio.path.parts:
            raise AudioError("I/O error")
        return read_segments(audio)

    with monkeypatch.context() as patch:
        patch.setattr(AudioFile, "read_segments", fail_on_oak)
        run_analyze("--rtype csv -o out", status=1)
    run_analyze("--rtype csv -o out --skip_existing_results --merge_consecutive 3")
    assert (read_hits("ash"), read_hits("oak")) == (OWLS, [(3, 12, "Tawny Owl")])
    assert not list(Path("out").rglob("*.incomplete"))


@pytest.mark.parametrize(
    ("options", "notice"),
    [
        ("--rtype csv --slist list.txt --lat -33 --lon 151", "--slist is ignored"),
        ("--rtype csv --week 20", "--week is ignored"),
        ("--rtype csv --timezone UTC", "--timezone is ignored"),
        ("--rtype csv -b 8", "--batch_size is ignored"),
        ("--slist list.txt --sf_thresh 0.1", "--sf_thresh is ignored"),
        ("--slist list.txt --sites sites.csv", "Positions do not filter"),
        ("--sites sites.csv --lat 1 --lon 2", "positions in --sites are ignored"),
        ("--rtype csv --lat 1 --lon 2 --week 20", None),
    ],
)
def test_analyze_reports_an_option_without_effect(options, notice, monkeypatch):
    notices = []
    monkeypatch.setattr("edgesound.analyze.command.log.warning", lambda _, t: notices.append(t))
    run_analyze(f"-o out {options}")
    assert [notice in text for text in notices] == [True] * bool(notice)


@pytest.mark.parametrize("options", ["--top_n 3", "--rtype csv --fmin 900 --fmax 800"])
def test_analyze_refuses_an_invalid_flag(options):
    with pytest.raises(ConfigError, match=r"--top_n|--fmin"):
        run_analyze(options)


def test_analyze_applies_the_species_list_beside_a_position():
    run_analyze("-o out.csv --slist list.txt --lat -33 --lon 151")
    assert [row["range"] for row in read_rows("out.csv")] == ["expected"] * 2


def test_analyze_uses_the_configured_channel():
    channels = np.stack([generate_hiss(6), generate_sine(6, -20)], axis=1)
    for path in Path("cards").rglob("*.wav"):
        soundfile.write(path, channels, 32_000)
    for channel, expected in ((1, []), (2, ["2", "2"])):
        Path("c.yaml").write_text(f"station: {{id: a}}\naudio: {{channel: {channel}}}")
        run_analyze("-c c.yaml --format raven -o out.txt")
        assert [row["Channel"] for row in read_rows("out.txt")] == expected


def test_locate_in_batch_omits_the_gaps_of_a_triggered_file():
    input_file = InputFile(Path("a"), 8000, 60, 100, stretches=[[10, 0], [40, 5]])
    assert input_file.locate_in_batch(12, 3) == [102, 105]
    assert input_file.locate_in_batch(40, 3) == [105, 108]
