"""`evaluate` and `tune`, against manually computed cases and against scikit-learn."""

import csv
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from edgesound.config.detection import PRESETS
from edgesound.detect import precision
from edgesound.models.base import logit, sigmoid
from edgesound.protocol.events import SOUND_CLASSES
from edgesound_convert.evaluate import metrics, soundscape_metrics, species_metrics
from edgesound_convert.evaluate.inference import HIT_DTYPE, InferenceResult
from edgesound_convert.evaluate.metrics import Counts
from edgesound_convert.labelled.recordings import Annotation, Recording
from support.samples import build_alert
from support.synthetic_datasets import generate_sound, write_audio
from support.tools import export_events, filter_events, parse_json_lines, run_edgesound, write_yaml

LABEL_INDICES = {"owl": 0, "crow": 1, "wren": 2, "parrot": 3}
ALL_WINDOWS = species_metrics.select_every_nth_window(1)


def make_result(annotations, *hits, duration_s=12, **fields):
    """The parrot is outside the range filter."""
    rows = [
        (start, start, start + 3, LABEL_INDICES[name], logit(score)) for start, name, score in hits
    ]
    recording, in_range = Recording(Path("a.wav"), set(annotations)), np.array([1, 1, 1, 0], bool)
    return InferenceResult(recording, in_range, duration_s, np.array(rows, HIT_DTYPE), **fields)


@pytest.fixture
def dawn_result():
    """Two owl calls, the first in two notes; a crow; a parrot. The wren is a false positive."""
    calls = [
        ("owl", 2.2, 2.4),
        ("owl", 2.6, 2.9),
        ("owl", 10, 11),
        ("crow", 0, 1),
        ("parrot", 4, 5),
    ]
    owls = [(0, "owl", 0.9), (1, "owl", 0.6), (2, "owl", 0.6), (9, "owl", 0.3)]
    false_hits = [(5, "crow", 0.7), (6, "crow", 0.7), (7, "crow", 0.7), (3, "wren", 0.2)]
    return make_result([Annotation(*call) for call in calls], *owls, *false_hits)


def test_build_vocalisation_units_matches_manual_counts(dawn_result):
    units = species_metrics.build_vocalisation_units([dawn_result], LABEL_INDICES, ALL_WINDOWS)
    # Three species in range and four segments, of which three hold a call: nine negatives.
    assert units.count_outcomes(logit(0.5)) == Counts(1, 1, 3, 8)
    assert units.count_outcomes(logit(0.15)) == Counts(2, 2, 2, 7)
    counts = units.count_outcomes(logit(0.5))
    assert (counts.precision, counts.recall, counts.false_positive_rate) == (1 / 2, 1 / 4, 1 / 9)
    assert species_metrics.build_vocalisation_units(
        [dawn_result], LABEL_INDICES, species_metrics.select_every_nth_window(2)
    ).count_outcomes(-9) == Counts(1, 1, 3, 8)


def test_build_species_list_units_matches_manual_counts(dawn_result):
    units = species_metrics.build_species_list_units([dawn_result], LABEL_INDICES, ALL_WINDOWS)
    # The crow's hits overlap none of its calls, so it is a false negative.
    assert units.count_outcomes(logit(0.5)) == Counts(1, 0, 2, 1)
    assert units.count_outcomes(logit(0.15)) == Counts(1, 1, 2, 0)


def test_compute_curve_areas_matches_manual_values():
    curve = [Counts(8, 8, 2, 12), Counts(4, 0, 6, 20), Counts(0, 0, 10, 20)]
    # PR: from (0.4, 1) to (0.8, 0.5). ROC: from (0, 0.4) to (0.4, 0.8).
    assert species_metrics.compute_curve_areas(curve) == pytest.approx((0.3, 0.75, 0.24, 0.6))


def test_convert_threshold_uses_published_slope():
    assert sigmoid(species_metrics.convert_threshold(0.3, 1.5)) == pytest.approx(
        PRESETS["calls"], abs=5e-4
    )


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 99)), min_size=2, max_size=30))
def test_counts_and_find_best_threshold_match_scikit_learn(pairs):
    truth, percents = np.array([(1, 50), (0, 50), *pairs]).T
    scores = percents / 100
    counts = Counts.from_predictions(truth, scores >= 0.5)
    expected = sklearn.precision_recall_fscore_support(truth, scores >= 0.5, average="binary")
    assert (counts.precision, counts.recall, counts.f1) == pytest.approx(expected[:3])
    best = max(sklearn.f1_score(truth, scores >= threshold) for threshold in set(scores))
    assert Counts.from_predictions(
        truth, scores >= metrics.find_best_threshold(truth, scores)
    ).f1 == pytest.approx(best)


def test_compute_ranking_metrics_ignore_unknown_truth():
    truth, scores = np.array([1, 0, 1, 0, np.nan]), np.array([0.9, 0.8, 0.7, 0.1, 1])
    assert metrics.compute_average_precision(truth, scores) == pytest.approx((1 + 2 / 3) / 2)
    assert metrics.compute_auroc(truth, scores) == 3 / 4


def test_minute_scores_match_manual_values():
    annotations = (
        Annotation("anthropophony", 10, 14),
        Annotation("biophony", 0, 1),
        Annotation("geophony", 60, 120),
    )
    windows = {0: [[0.9, 0.9, 0.1], *[[0.1, 0.9, 0.1]] * 50], 1: [[0.1, 0.6, 0.9]] * 51}
    result = make_result(annotations, duration_s=120, minutes=windows)
    minutes = soundscape_metrics.MinuteScores.from_results([result], list(SOUND_CLASSES), 0)
    assert minutes.truth.tolist() == [[1, 1, 0], [0, 0, 1]]
    assert soundscape_metrics.MinuteScores.from_results([result], list(SOUND_CLASSES), 6).truth[
        0
    ].tolist() == [0, 1, 0]
    assert not minutes.mask_active([0.5] * 3, [2, 5, 10])[0, 0]
    active = minutes.mask_active([0.5] * 3, [1] * 3)
    assert dict(soundscape_metrics.count_errors_by_cooccurrence(minutes, active, 1)) == {
        "anthropophony": Counts(true_positives=1),
        "geophony": Counts(false_positives=1),
    }
    intervals = soundscape_metrics.bootstrap_f1_intervals(minutes, active, [0, 1, 2])
    assert intervals[:, 0] == pytest.approx([1, 2 / 3, 1, 8 / 9])


def test_score_alerts_matches_manual_values():
    rule = SimpleNamespace(name="chainsaw", labels=["Chainsaw"], gap_s=5)
    annotations = (
        Annotation("chainsaw", 4, 9),
        Annotation("Chainsaw", 12, 18),
        Annotation("chainsaw", 100, 110),
    )
    detected = make_result(annotations, duration_s=900, alerts=[(build_alert("closed"), 11)])
    false_alarm = make_result([], duration_s=900, alerts=[(build_alert("closed"), 11)])
    score = soundscape_metrics.score_alerts([detected, false_alarm], rule)
    assert score == soundscape_metrics.AlertScore(2, [7], ["a.wav at 5 s"], 0.5)


def test_fit_precision_threshold_finds_score_with_target_precision():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.3, 0.99, 4000)
    is_correct = rng.random(4000) < sigmoid(2 * logit(scores))  # nine in ten at 0.75
    assert precision.fit_precision_threshold(scores, is_correct, 0.9) == pytest.approx(
        0.75, abs=0.03
    )
    assert precision.fit_precision_threshold(scores, ~is_correct, 0.9) is None
    assert precision.fit_precision_threshold(scores[:20], np.ones(20, bool), 0.9) is None


def test_tune_fits_species_threshold_from_reviewed_clips(birdnet_dir, tmp_path):
    lines = ["file,label,review,score"]
    for number in range(60):
        write_audio(tmp_path / f"{number}.flac", generate_sound("frog", number, 0.05))
        verdict = "confirmed" if number > 30 else "rejected"
        lines.append(f"{number}.flac,Tawny Owl,{verdict},{0.35 + number / 100}")
    (tmp_path / "reviewed.csv").write_text("\n".join(lines))
    command = "tune", "reviewed.csv", "--models", birdnet_dir, "--report", "page.html"
    run_edgesound(*command, cwd=tmp_path)
    tuned = yaml.safe_load((tmp_path / "tuned.yaml").read_text())
    assert tuned["birds"] == {"thresholds": {"Strix aluco": pytest.approx(0.68, abs=0.04)}}
    assert "tuned.yaml exists" in run_edgesound(*command, cwd=tmp_path, status=1).stderr


def test_run_with_tuned_config_reproduces_events_of_evaluate(data, birdnet_dir, scene, tmp_path):
    with (data / "nips4b" / "annotations.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["file"] < "nips4b-060"]
    files = sorted({shutil.copy(data / "nips4b" / row["file"], tmp_path) for row in rows})
    files.append(shutil.copy(scene, tmp_path))
    lines = [f"{r['file']};{r['start_s']};{r['end_s']};{r['scientific_name']}" for r in rows]
    lines += ["scene.wav;8;22;Chainsaw", f"{rows[0]['file']};0;1;<b>owl"]
    (tmp_path / "labels.csv").write_text("\n".join(["file;start;end;label", *lines]))
    (tmp_path / "own").mkdir()
    settings = {
        "station": {"id": "a"},
        "data_dir": "data",
        "clips": "off",
        "models_dir": birdnet_dir,
    }
    config, tuned = write_yaml(tmp_path / "own" / "a.yaml", **settings), tmp_path / "tuned.yaml"
    completed = run_edgesound(
        "tune", "labels.csv", "-c", config, "--report", "tune.html", cwd=tmp_path
    )
    assert completed.stdout.count("| 2       | 1.5 ") == 2
    assert "Curruca melanocephala" in completed.stdout
    options = "--events", "counted.jsonl", "-o", "scores.json", "--report", "page.html"
    run_edgesound("evaluate", "labels.csv", "-c", tuned, *options, cwd=tmp_path)
    run_edgesound("run", "--config", tuned, "--input", *files)
    events, evaluated_events = (
        export_events(config),
        parse_json_lines((tmp_path / "counted.jsonl").read_text()),
    )
    replayed = filter_events(events, "detection") + filter_events(events, "alert", state="closed")
    assert len(evaluated_events) > 20
    assert sorted((e["label"], e["score"], e["duration_s"]) for e in replayed) == [
        (label, score, pytest.approx(length_s, abs=0.002))
        for label, score, length_s in sorted(
            (e["label"], e["score"], round(e["end_s"] - e["start_s"], 3)) for e in evaluated_events
        )
    ]
    tables = json.loads((tmp_path / "scores.json").read_text())
    assert len(tables["Vocalisations at each threshold"]) == 90
    (chainsaw_row,) = (row for row in tables["Alerts"] if row["rule"] == "chainsaw")
    assert (chainsaw_row["events"], chainsaw_row["caught"]) == (1, 1)
    assert 4 <= chainsaw_row["median delay, s"] < 10
    checksum = json.loads((birdnet_dir / "birdnet" / "bundle.json").read_text())["checksum"]
    for page in ((tmp_path / name).read_text() for name in ("page.html", "tune.html")):
        assert checksum in page
        assert "&lt;b&gt;owl" in page
        assert page.count("src=") == page.count('src="data:') > 0


def test_tune_fits_likely_score_from_alert_verdicts(tmp_path):
    lines = ["file,label,review,score"]
    for index in range(60):
        write_audio(tmp_path / f"{index}.flac", generate_sound("frog", index, 0.05))
        verdict = "confirmed" if index > 40 else "rejected"
        lines.append(f"{index}.flac,gunshot,{verdict},{0.5 + index / 125}")
    (tmp_path / "reviewed.csv").write_text("\n".join(lines))
    config = write_yaml(tmp_path / "a.yaml", station={"id": "a"}, alerts={"Gunshot": {"gap_s": 9}})
    run_edgesound("tune", "reviewed.csv", "--config", config, cwd=tmp_path)
    tuned = yaml.safe_load((tmp_path / "tuned.yaml").read_text())
    assert tuned["alerts"] == {
        "Gunshot": {"gap_s": "9", "likely_score": pytest.approx(0.85, abs=0.04)}
    }
