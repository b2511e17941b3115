"""The built-in gunshot network, on real shots and on forest sound."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesound.models.base import iterate_windows, sigmoid
from edgesound.models.gunshot_features import RATE_HZ, WINDOW_SAMPLES, compute_features
from edgesound.models.registry import find_architectures, load_installed_classifier
from support.samples import read_audio


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return load_installed_classifier(tmp_path_factory.mktemp("models"), "gunshot")


def score_windows(classifier, samples, rate_hz=RATE_HZ, block_count=1):
    stream = classifier.open_stream(rate_hz, [classifier.alert_window])
    windows = iterate_windows(stream, np.array_split(samples, block_count))
    return sigmoid([window.logits[0] for window in windows])


def test_find_architectures_returns_gunshot_for_alert_role(classifier):
    calibration = classifier.alerts["gunshot"]
    assert find_architectures("alert") == ["gunshot"]
    assert classifier.thresholds["gunshot"] == calibration.possible < calibration.likely


def test_open_stream_detects_held_out_forest_shots(classifier, data):
    directory = data / "field" / "belize"
    with (directory / "labels.csv").open() as file:
        paths = [directory / row["file"] for row in csv.DictReader(file) if row["split"] == "test"]
    scores = np.array([score_windows(classifier, read_audio(p, RATE_HZ)).max() for p in paths])
    assert np.mean(scores >= classifier.alerts["gunshot"].possible) >= 0.8
    assert np.mean(scores >= classifier.alerts["gunshot"].likely) >= 0.6


def test_open_stream_ignores_birdsong_at_any_block_size(classifier, soundscape):
    samples = read_audio(soundscape, 48_000)
    scores = score_windows(classifier, samples, 48_000)
    assert scores.max() < classifier.alerts["gunshot"].possible
    assert score_windows(classifier, samples, 48_000, 997) == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize("sample_count", [1, RATE_HZ, 10 * RATE_HZ])
@pytest.mark.parametrize("offset", [0, 0.01])
def test_open_stream_gives_no_alert_for_digital_silence(classifier, sample_count, offset):
    scores = score_windows(classifier, np.full(sample_count, offset, np.float32))
    assert scores.max() < classifier.alerts["gunshot"].possible


@given(st.floats(-80, 0), st.integers(1, WINDOW_SAMPLES))
def test_compute_features_is_independent_of_gain(gain_db, length):
    window = np.random.default_rng(0).normal(0, 0.2, WINDOW_SAMPLES).astype(np.float32)
    window[max(length, 400) :] = 0
    quiet_features = compute_features(window * np.float32(10 ** (gain_db / 20)))
    assert np.abs(quiet_features - compute_features(window)).max() < 0.01
