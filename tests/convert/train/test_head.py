"""Hard negatives, honest reports and alert verdicts in `train head`."""

import numpy as np
import pytest

from edgesound.models.registry import load_bundle_classifier
from edgesound_convert.labelled.loader import LabelSources
from edgesound_convert.train import false_detections, hard_negatives, head
from edgesound_convert.train.dataset import DatasetOptions
from support.synthetic_datasets import RATE_HZ, generate_sound, write_audio, write_class_directories
from support.tools import run_edgesound


def generate_impulse(seed, decay_s, frequency_hz=None):
    """Return 5 s of noise with one impulse: broadband, or ringing at `frequency_hz`."""
    rng = np.random.default_rng(seed)
    times_s = np.arange(5 * RATE_HZ) / RATE_HZ - rng.uniform(1, 3)
    carrier = np.convolve(rng.normal(size=len(times_s)), np.hanning(40) / 6, "same")
    if frequency_hz:
        carrier += 2 * np.sin(2 * np.pi * frequency_hz * times_s)
    impulse = 0.05 * carrier * (times_s > 0) * np.exp(-np.abs(times_s) / decay_s)
    return (generate_sound("background", seed, 5) + impulse).astype(np.float32)


def test_split_unlabelled_holds_out_last_quarter_of_duration():
    waveforms = [np.arange(5), np.arange(5, 10), np.arange(10, 12)]
    training, holdout = hard_negatives.split_unlabelled(waveforms)
    assert np.concatenate(training).tolist() == list(range(9))
    assert [part.tolist() for part in holdout] == [[9], [10, 11]]


def test_count_detections_counts_overlapping_windows_once(tmp_path):
    classifier = load_bundle_classifier(tmp_path, "gunshot")
    thresholds = np.array([-np.inf, np.inf])
    silence = np.zeros(30 * classifier.rate_hz, np.float32)
    counts = false_detections.count_detections(classifier, silence, [[0], [0]], thresholds)
    assert counts.tolist() == [10, 0]


def test_train_head_reports_false_detections_and_tune_omits_its_files(tmp_path, capsys, caplog):
    calls = write_class_directories(tmp_path / "calls", 6)
    # The unlabelled audio has the frog too, which must not be learnt as a negative.
    parts = [
        generate_sound("background", 50, 30),
        generate_sound("frog", 51),
        generate_sound("background", 52, 30),
    ]
    unlabelled = write_audio(tmp_path / "site.wav", np.concatenate(parts))
    options = DatasetOptions(sources=LabelSources([calls]), unlabelled=[unlabelled])
    head.train_head(options, "cnn10", tmp_path / "none", tmp_path / "new", overwrite=False)
    rows = [
        [c.strip() for c in line.split("|")[1:-1]] for line in capsys.readouterr().out.splitlines()
    ]
    assert ["frog, unlabelled", "0.3", "0", "0"] in rows
    assert any(row[:2] == ["frog, synthetic", "2.0"] for row in rows)
    assert "too small to trust" in caplog.text
    assert "too little to estimate" in caplog.text
    trained = load_bundle_classifier(tmp_path / "new", "cnn10")
    score = trained.score(generate_sound("frog", 60), RATE_HZ)[0, trained.labels.index("frog")]
    assert score > 0.5

    command = "--models", tmp_path / "new", "-o", tmp_path / "tuned.yaml"
    assert "Omitting 15 of 18" in run_edgesound("tune", calls, *command, status=1).stderr


def test_train_head_learns_rejected_alerts_and_keeps_two_levels(tmp_path):
    lines = ["file,label,review,score"]
    for seed in range(24):
        is_shot = seed % 2
        write_audio(
            tmp_path / f"{seed}.wav", generate_impulse(seed, 0.25, None if is_shot else 400)
        )
        lines.append(f"{seed}.wav,gunshot,{'confirmed' if is_shot else 'rejected'},0.9")
    (tmp_path / "reviewed.csv").write_text("\n".join(lines))
    options = DatasetOptions(sources=LabelSources([tmp_path / "reviewed.csv"]))
    head.train_head(options, "gunshot", tmp_path / "none", tmp_path / "new", overwrite=False)
    trained = load_bundle_classifier(tmp_path / "new", "gunshot")
    shot, ringing = (
        trained.score(generate_impulse(100, 0.25, frequency_hz), RATE_HZ).max()
        for frequency_hz in (None, 400)
    )
    calibration = trained.alerts["gunshot"]
    assert ringing < calibration.possible < shot
    assert calibration.likely > calibration.possible == pytest.approx(trained.thresholds["gunshot"])
    assert calibration.recall is None
