"""Compares bundles with their sources on real audio. benchmarks/scoring.py uses more audio."""

import csv

import numpy as np
import pytest

import edgesound
from edgesound.models.base import WindowSpec, iterate_windows, sigmoid
from edgesound_convert.conversion.birdnet_source import read_birdnet
from edgesound_convert.conversion.cnn10_source import build_slaney_filterbank, read_cnn10
from edgesound_convert.conversion.parity import compute_agreement, compute_score_error
from support.samples import read_audio


def _score_windows(source, samples, length, hop):
    starts = range(0, len(samples) - length + 1, hop)
    return sigmoid([source.compute_logits(samples[start : start + length]) for start in starts])


def _read_csv_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_compute_agreement_and_score_error_match_worked_example():
    expected, actual = np.array([0.9, 0.3, 0.05, 0.0]), np.array([0.8, 0.2, 0.3, 0.09])
    assert compute_agreement(expected, actual, 0.25) == 0.5
    assert compute_score_error(expected, actual) == pytest.approx(0.15)


def test_score_int8_birdnet_agrees_with_official_model(birdnet_dir, official, data, soundscape):
    focal = sorted((data / "focal").glob("XC*"))
    clips = [read_audio(path, 48_000)[:144_000] for path in focal]
    samples = np.concatenate([read_audio(soundscape, 48_000), *clips])
    expected = _score_windows(read_birdnet(official), samples, 144_000, 96_000)
    actual = edgesound.load_model(birdnet_dir / "birdnet").score(samples, 48_000, hop_s=2)
    assert (expected >= 0.5).sum() > 100
    assert compute_agreement(expected, actual, 0.25) >= 0.98
    assert compute_agreement(expected, actual, 0.5) >= 0.98
    assert compute_score_error(expected, actual) <= 0.01


def test_score_float_birdnet_matches_official_model_and_analyzer(
    float_birdnet_dir, official, soundscape
):
    model, samples = (
        edgesound.load_model(float_birdnet_dir / "birdnet"),
        read_audio(soundscape, 48_000),
    )
    actual = model.score(samples, 48_000)
    expected = _score_windows(read_birdnet(official), samples, 144_000, 48_000)
    assert np.abs(actual - expected).max() <= 0.005
    rows = _read_csv_rows(soundscape.with_name("analyzer-2.4.0.csv"))
    stream = model.open_stream(48_000, [WindowSpec(1)])
    actual = sigmoid([window.logits for window in iterate_windows(stream, [samples])])
    assert len(actual) == 120  # with Analyzer's padded tail
    actual_scores = [
        actual[int(float(r["Start (s)"])), model.labels.index(r["Scientific name"])] for r in rows
    ]
    assert len(rows) > 50
    assert actual_scores == pytest.approx([float(row["Confidence"]) for row in rows], abs=0.01)


def test_score_float_cnn10_matches_panns_implementation(float_cnn10_dir, standin, data):
    model, source = edgesound.load_model(float_cnn10_dir / "cnn10"), read_cnn10(standin)
    rows = _read_csv_rows(data / "cnn10" / "expected.csv")
    for name in {row["file"] for row in rows}:
        samples = read_audio(data / name, 32_000)
        bundle_scores, reference_scores = (
            model.score(samples, 32_000)[0],
            sigmoid(source.compute_logits(samples)),
        )
        for row in (row for row in rows if row["file"] == name):
            assert model.labels[int(row["index"])] == row["label"]
            assert bundle_scores[int(row["index"])] == pytest.approx(float(row["score"]), abs=0.001)
            assert reference_scores[int(row["index"])] == pytest.approx(
                float(row["score"]), abs=0.001
            )


@pytest.mark.parametrize("length", [300, 4800, 5119, 10_239, 40_319, 40_320, 40_961, 81_000])
def test_compute_logits_cnn10_pads_both_ends_like_panns(float_cnn10_dir, standin, data, length):
    samples = read_audio(data / "events" / "esc-chainsaw-4-149294-A.ogg", 32_000)[:length]
    actual = edgesound.load_model(float_cnn10_dir / "cnn10").compute_logits(samples, 32_000)[0]
    assert actual == pytest.approx(read_cnn10(standin).compute_logits(samples), abs=0.002)


def test_score_int8_cnn10_agrees_with_float_bundle(cnn10_dir, float_cnn10_dir, data, soundscape):
    """Measure quantization error only. The slow tests compare with windowed PyTorch."""
    events = sorted((data / "events").glob("*.ogg"))[::30]
    samples = np.concatenate([read_audio(path, 32_000) for path in (soundscape, *events)])
    expected, actual = (
        edgesound.load_model(directory / "cnn10").score(samples, 32_000)
        for directory in (float_cnn10_dir, cnn10_dir)
    )
    assert compute_agreement(expected, actual, 0.25) >= 0.99
    assert compute_agreement(expected, actual, 0.5) >= 0.99
    assert compute_score_error(expected, actual) <= 0.004


def test_build_slaney_filterbank_matches_checkpoint(standin):
    assert build_slaney_filterbank() == pytest.approx(read_cnn10(standin).mel_filterbank, abs=1e-7)
