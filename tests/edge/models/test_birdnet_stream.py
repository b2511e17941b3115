"""Streamed BirdNET. benchmarks/streamed_accuracy.py measures its accuracy on all annotated sets."""

import csv
import shutil
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import edgesound
from edgesound.audio import synthetic
from edgesound.common.errors import ConfigError, ModelError
from edgesound.models.base import WindowSpec, iterate_windows
from edgesound.models.bundle import Bundle
from edgesound.models.bundle_classifier import BundleClassifier, compute_top_logit_error
from edgesound.models.registry import load_classifier
from edgesound_convert.conversion.bundle_builder import write_manifest
from support.samples import read_audio

RATE_HZ = 48_000


@pytest.fixture(scope="module")
def birdnet(birdnet_dir):
    return load_classifier(birdnet_dir / "birdnet", mode="streamed")


@pytest.fixture(scope="module")
def clip():
    return next(synthetic.generate_clips(1, 11, RATE_HZ, seed=3))


@pytest.fixture
def bundle_directory(birdnet_dir, tmp_path):
    return shutil.copytree(birdnet_dir / "birdnet", tmp_path / "birdnet")


def collect_windows(classifier, blocks, hop_s=1.0, rate_hz=RATE_HZ):
    return list(iterate_windows(classifier.open_stream(rate_hz, [WindowSpec(hop_s)]), blocks))


@pytest.mark.parametrize(
    ("duration_s", "hop_s", "rate_hz"),
    [
        (0, 1, 48_000),
        (0.2, 1, 8000),
        (3, 1, 44_100),
        (5, 0.7, 22_050),
        (3.5, 0.02, 48_000),
        (11, 7, 48_000),
    ],
)
def test_score_streamed_has_the_windowed_shape(birdnet, clip, duration_s, hop_s, rate_hz):
    samples = clip[: round(duration_s * rate_hz)]
    scores = birdnet.score(samples, rate_hz, hop_s, mode="streamed")
    assert scores.shape == (max(1, int((duration_s - 3) / hop_s + 1e-9) + 1), 6522)
    assert ((scores >= 0) & (scores <= 1)).all()


def test_score_rejects_an_unknown_mode(birdnet):
    with pytest.raises(ConfigError, match="mode is 'fast'"):
        birdnet.score(np.zeros(9), RATE_HZ, mode="fast")


@settings(max_examples=6)
@given(st.lists(st.integers(0, 11 * RATE_HZ), min_size=1, max_size=40))
def test_push_samples_gives_identical_logits_for_any_block_sizes(birdnet, clip, split_indices):
    expected = collect_windows(birdnet, [clip])
    actual = collect_windows(birdnet, np.split(clip, sorted(split_indices)))
    assert np.array_equal([w.logits for w in actual], [w.logits for w in expected])


def test_push_samples_keeps_interleaved_streams_independent(birdnet, clip):
    def iterate_blocks():
        for block in np.split(clip, 4):
            birdnet.score(clip[::-1][:RATE_HZ], RATE_HZ, mode="streamed")
            yield block

    expected, actual = collect_windows(birdnet, [clip]), collect_windows(birdnet, iterate_blocks())
    assert np.array_equal([w.logits for w in actual], [w.logits for w in expected])


@pytest.mark.parametrize(("duration_s", "hop_s"), [(0.9, 1), (1.5, 1), (3.9, 1), (4, 3), (7.5, 2)])
def test_flush_windows_gives_the_windowed_times(birdnet, birdnet_dir, clip, duration_s, hop_s):
    blocks = [clip[: round(duration_s * RATE_HZ)]]
    expected = collect_windows(load_classifier(birdnet_dir / "birdnet"), blocks, hop_s)
    actual = collect_windows(birdnet, blocks, hop_s)
    assert [(w.start_s, w.end_s) for w in actual] == [(w.start_s, w.end_s) for w in expected]


def test_set_hop_selects_windows_without_changing_their_logits(birdnet, clip):
    expected = collect_windows(birdnet, [clip])
    stream = birdnet.open_stream(RATE_HZ, [WindowSpec(1.0)], origin_s=100)
    windows = [window for _, window in stream.push_samples(clip[: 8 * RATE_HZ])]
    assert stream.get_next_start_s(0) == 100 + len(windows)
    stream.set_hop(0, 3.0)
    windows += iterate_windows(stream, [clip[8 * RATE_HZ :]])
    assert [window.start_s - 100 for window in windows] == [0, 1, 2, 5, 8]
    for window in windows:
        assert np.array_equal(window.logits, expected[round(window.start_s) - 100].logits)


def test_push_samples_has_bounded_latency_and_constant_memory(birdnet):
    block = np.random.default_rng(0).normal(0, 0.1, 4410).astype(np.float32)
    stream = birdnet.open_stream(44_100, [WindowSpec(0.9)])
    latencies_s, traced_bytes = [], []
    tracemalloc.start()
    try:
        for block_count in range(1, 601):
            latencies_s += [block_count / 10 - w.end_s for _, w in stream.push_samples(block)]
            if block_count % 200 == 0:
                traced_bytes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert len(latencies_s) > 50
    assert max(latencies_s) <= birdnet.latency_s + 0.1 < 8  # The block adds up to 0.1 s.
    assert max(traced_bytes) - min(traced_bytes) < 200_000


@pytest.mark.parametrize("value", [0, 0.3, -1])
def test_score_streamed_finds_nothing_in_digital_silence(birdnet, value):
    assert birdnet.score(np.full(7 * RATE_HZ, float(value)), RATE_HZ, mode="streamed").max() < 0.05


@pytest.mark.parametrize(("gain", "dc_offset"), [(0.02, 0), (1, 0.4), (0.02, -0.2)])
def test_score_streamed_ignores_gain_and_dc_offset(birdnet, clip, gain, dc_offset):
    """Include the first and last windows, where the stream is padded."""
    expected = [window.logits for window in collect_windows(birdnet, [clip])]
    actual = [window.logits for window in collect_windows(birdnet, [clip * gain + dc_offset])]
    assert compute_top_logit_error(np.array(expected), np.array(actual)).max() < 0.2


def test_score_streamed_aligns_windows_with_the_audio(birdnet, soundscape):
    samples, _ = soundfile.read(soundscape, 60 * RATE_HZ, dtype="float32")
    windowed, streamed = (birdnet.score(samples, RATE_HZ, 0.5, m) for m in ("windowed", "streamed"))
    errors = [np.abs(np.roll(streamed, lag, axis=0) - windowed).sum() for lag in (-1, 0, 1)]
    assert np.argmin(errors) == 1


def test_score_streamed_identifies_focal_species_like_windowed(birdnet, data):
    with (data / "focal" / "labels.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["scientific_name"] in birdnet.labels][
            ::5
        ]
    hit_counts = dict.fromkeys(("windowed", "streamed"), 0)
    for row in rows:
        samples = read_audio(data / "focal" / row["file"], RATE_HZ)
        label_index = birdnet.labels.index(row["scientific_name"])
        for mode in hit_counts:
            hit_counts[mode] += (
                birdnet.score(samples, RATE_HZ, mode=mode)[:, label_index] > 0.5
            ).sum()
    assert hit_counts["windowed"] > 80
    assert hit_counts["streamed"] == pytest.approx(hit_counts["windowed"], rel=0.1)


def test_load_classifier_loads_only_the_graphs_of_its_mode(birdnet_dir, monkeypatch):
    file_names, load_graph = [], BundleClassifier._load_graph
    monkeypatch.setattr(
        BundleClassifier,
        "_load_graph",
        lambda self, name: file_names.append(name) or load_graph(self, name),
    )
    load_classifier(birdnet_dir / "birdnet", mode="streamed")
    assert {name.partition("/")[0] for name in file_names} == {"streamed"}
    file_names.clear()
    edgesound.load_model(birdnet_dir / "birdnet")
    assert sorted(file_names) == ["lowpass.tflite", "model.tflite"]


def test_load_classifier_keeps_a_bundle_without_streamed_graphs_windowed(bundle_directory, clip):
    manifest = Bundle(bundle_directory).manifest
    shutil.rmtree(bundle_directory / "streamed")
    write_manifest(manifest, bundle_directory)
    classifier = load_classifier(bundle_directory, mode="streamed")
    assert (classifier.mode, classifier.latency_s) == ("windowed", 0)
    with pytest.raises(ModelError, match="Convert BirdNET again"):
        classifier.score(clip, RATE_HZ, mode="streamed")


def test_load_classifier_checks_the_streamed_known_answer(bundle_directory):
    manifest = Bundle(bundle_directory).manifest
    known_answer = dict(np.load(bundle_directory / "known_answer.npz"))
    known_answer["streamed_logits"] += 0.5
    np.savez(bundle_directory / "known_answer.npz", **known_answer)
    write_manifest(manifest, bundle_directory)
    with pytest.raises(ModelError, match="fails its known-answer check"):
        load_classifier(bundle_directory, mode="streamed")
