"""`train gunshot` on real shots, from the command to the bundle."""

import csv

import pytest

import edgesound
from support.tools import run_edgesound

pytestmark = pytest.mark.slow


def test_train_gunshot_separates_shots_from_forest_sound(data, tmp_path):
    directory = data / "field" / "vietnam"
    with (directory / "labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    lines = ["file,label", *(f"{directory / row['file']},{row['label']}" for row in rows)]
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    options = "--steps", 150, "--batch", 32, "--out", tmp_path / "new"
    stdout = run_edgesound("train", "gunshot", tmp_path / "labels.csv", *options).stdout
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in stdout.splitlines()]
    ((detected_count, false_count),) = (r[3:] for r in rows if r[:2] == ["trained", "possible"])
    assert "9 with a shot and 30 without" in stdout
    assert int(detected_count) >= 4
    assert int(false_count) <= 3  # a tenth, after only 150 steps
    assert edgesound.load_model(tmp_path / "new" / "gunshot").labels == ["gunshot"]
    assert not list((tmp_path / "new").glob("checkpoint*"))
