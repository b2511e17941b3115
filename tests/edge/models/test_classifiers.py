import json
import shutil
import sys
from datetime import date, timedelta

import numpy as np
import pytest

import edgesound
from edgesound.audio import synthetic
from edgesound.common.errors import AudioError, ConfigError, ModelError
from edgesound.models import architectures, registry
from edgesound.models.base import (
    SupportsCommonNames,
    SupportsEmbedding,
    SupportsRangeFilter,
    WindowSpec,
    iterate_windows,
    sigmoid,
)
from edgesound.models.bundle import BUILT_IN_DIRECTORY, Bundle
from edgesound.models.range_filter import get_week_number
from edgesound_convert.conversion.atomic_directory import replace_directory_atomically
from edgesound_convert.conversion.bundle_builder import write_manifest
from support.samples import generate_hiss


@pytest.fixture(scope="module")
def cnn10():
    return edgesound.load_model("cnn10")


@pytest.fixture(scope="module")
def birdnet(birdnet_dir):
    return edgesound.load_model(birdnet_dir / "birdnet")


@pytest.mark.parametrize(
    ("duration_s", "hop_s", "row_count"),
    [(0, 1, 1), (0.01, 1, 1), (9.9, 1, 1), (10, 1, 1), (10.99, 1, 1), (13, 1, 4), (10.5, 0.1, 6)],
)
def test_score_cnn10_returns_whole_windows_or_one_short_window(cnn10, duration_s, hop_s, row_count):
    scores = cnn10.score(
        generate_hiss(14, 44_100)[: round(duration_s * 44_100)], 44_100, hop_s=hop_s
    )
    assert scores.shape == (row_count, len(cnn10.labels))
    assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize(("duration_s", "row_count"), [(0, 1), (1, 1), (3, 1), (4.9, 2), (5, 3)])
@pytest.mark.parametrize("rate_hz", [22_050, 48_000])
def test_score_birdnet_returns_whole_windows_or_one_padded_window(
    birdnet, duration_s, row_count, rate_hz
):
    samples = generate_hiss(5, rate_hz)[: round(duration_s * rate_hz)]
    assert birdnet.score(samples, rate_hz).shape == (row_count, 6522)


def test_score_birdnet_starts_windows_at_multiples_of_hop(birdnet):
    (clip,) = synthetic.generate_clips(1, 6, 48_000, seed=5)
    single_window = birdnet.score(clip[round(2 * 0.7 * 48_000) :][:144_000], 48_000)
    assert np.array_equal(birdnet.score(clip, 48_000, hop_s=0.7)[2], single_window[0])


@pytest.mark.parametrize(
    ("duration_s", "hop_s", "expected_starts_s"),
    [
        (0.9, 1, []),
        (1.5, 1, [0]),
        (4, 1, [0, 1, 2, 3]),
        (3.9, 1, [0, 1, 2]),
        (3.9, 3, [0]),
        (4, 3, [0, 3]),
    ],
)
def test_flush_windows_pads_the_tail_like_birdnet_analyzer(
    birdnet, duration_s, hop_s, expected_starts_s
):
    stream = birdnet.open_stream(48_000, [WindowSpec(hop_s)])
    windows = list(iterate_windows(stream, [generate_hiss(duration_s, 48_000)]))
    assert [window.start_s for window in windows] == expected_starts_s
    assert all(window.end_s <= duration_s + 1e-9 for window in windows)


def test_score_treats_integer_and_stereo_samples_as_mono_floats(cnn10):
    integers = (generate_hiss(2, level=0.1) * 32_768).astype(np.int16)
    expected = cnn10.score(integers / 32_768, 32_000)
    assert np.array_equal(cnn10.score(np.stack([integers, integers], axis=1), 32_000), expected)


@pytest.mark.parametrize(
    ("samples", "rate_hz", "hop_s", "cause"),
    [
        (np.zeros((2, 9000)), 32_000, 1, "samples, channels"),
        (np.full(9, np.nan), 32_000, 1, "NaN"),
        (np.zeros(9), 32, 1, "sample rate"),
        (np.zeros(9), 32_000, 0, "hop_s"),
        (["a"], 32_000, 1, "pass floats"),
    ],
)
def test_score_names_the_invalid_argument(cnn10, samples, rate_hz, hop_s, cause):
    with pytest.raises(AudioError, match=cause):
        cnn10.score(samples, rate_hz, hop_s)


def test_sigmoid_is_unscaled_and_does_not_overflow():
    assert sigmoid([-1, 0, 2, -1e9]) == pytest.approx([0.268941, 0.5, 0.880797, 0], abs=1e-6)


def test_get_week_number_maps_every_day_to_1_through_48():
    weeks = [get_week_number(date(2028, 1, 1) + timedelta(days)) for days in range(366)]
    assert weeks == sorted(weeks)
    assert set(weeks) == set(range(1, 49))
    assert (get_week_number(date(2027, 5, 21)), get_week_number(date(2027, 5, 31))) == (19, 20)


def test_compute_weekly_masks_depends_on_position_and_week(birdnet):
    masks = birdnet.compute_weekly_masks(42.5, -76.45, 0.03)
    oriole, blackbird = map(birdnet.labels.index, ("Icterus galbula", "Turdus merula"))
    assert masks[20].sum() == 132
    assert masks[20][oriole] and not masks[1][oriole]
    assert not masks[-1][blackbird]


def test_get_common_names_names_a_missing_language(birdnet):
    with pytest.raises(ConfigError, match="'de', only in en_us"):
        birdnet.get_common_names("de")


def test_load_model_built_in_manifest_states_licence_and_labels(cnn10):
    manifest = cnn10.bundle.manifest
    assert "builtin" in manifest.name
    assert "CC BY-NC-SA 4.0" in manifest.licence
    assert cnn10.labels[:4] == ["anthropophony", "biophony", "geophony", "silence"]
    assert set(manifest.evidence) <= set(manifest.thresholds) == set(cnn10.labels)
    assert "not the published" in (BUILT_IN_DIRECTORY / "README.md").read_text()


def _flip_bit(directory):
    content = bytearray((directory / "conv3.tflite").read_bytes())
    content[len(content) // 2] ^= 1
    (directory / "conv3.tflite").write_bytes(content)


def _edit_manifest(directory, **fields):
    path = directory / "bundle.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def _shift_known_answer(directory):
    """Simulate a runtime that misreads the graph: every checksum remains valid."""
    manifest = Bundle(directory).manifest
    known_answer = dict(np.load(directory / "known_answer.npz"))
    np.savez(
        directory / "known_answer.npz", **known_answer | {"logits": known_answer["logits"] + 0.5}
    )
    write_manifest(manifest, directory)


@pytest.mark.parametrize(
    ("damage_bundle", "cause"),
    [
        (_flip_bit, "conv3.tflite does not match its checksum"),
        (lambda directory: (directory / "head.tflite").unlink(), "head.tflite is missing"),
        (lambda directory: (directory / "bundle.json").write_text("{"), "cannot be read"),
        (lambda directory: (directory / "bundle.json").unlink(), "not a model bundle"),
        (lambda directory: _edit_manifest(directory, labels=["a"]), "bundle.json does not match"),
        (lambda directory: _edit_manifest(directory, format=2), "Upgrade edgesound"),
        (_shift_known_answer, "fails its known-answer check"),
    ],
)
def test_load_model_rejects_a_damaged_bundle_with_the_cause(tmp_path, damage_bundle, cause):
    directory = shutil.copytree(BUILT_IN_DIRECTORY, tmp_path / "cnn10")
    damage_bundle(directory)
    with pytest.raises(ModelError, match=cause):
        edgesound.load_model(directory)


@pytest.mark.parametrize("name", ["cnn10", "birdnet"])
def test_score_is_unchanged_under_a_profiler_that_retains_frames(request, name):
    model, frames = request.getfixturevalue(name), []
    (clip,) = synthetic.generate_clips(1, 3, model.rate_hz, seed=0)
    sys.setprofile(lambda frame, *_: frames.append(frame))
    try:
        scores = model.score(clip, model.rate_hz)
    finally:
        sys.setprofile(None)
    assert np.array_equal(scores, model.score(clip, model.rate_hz))


def test_open_stream_serves_several_specs_and_restarts_at_boundaries(cnn10):
    samples = generate_hiss(27, 32_000)
    specs = [WindowSpec(0.32, 1.92), WindowSpec(1.0, boundary_s=60)]
    stream = cnn10.open_stream(32_000, specs, origin_s=55.2)
    windows = [*stream.push_samples(samples), *stream.flush_windows()]
    short, long = ([window for i, window in windows if i == index] for index in range(2))
    expected = iterate_windows(cnn10.open_stream(32_000, specs[:1]), [samples])
    assert np.array_equal([w.logits for w in short], [w.logits for w in expected])
    assert np.allclose([(w.start_s, w.end_s) for w in long[:2]], [(55.2, 60), (60, 69.92)])
    assert stream.get_analyzed_end_s() == pytest.approx(55.2 + 27, abs=0.16)


def test_open_stream_rejects_another_window_length_for_birdnet(birdnet):
    with pytest.raises(ModelError, match=r"length_s=1\.5"):
        birdnet.open_stream(48_000, [WindowSpec(1, 1.5)])


def test_load_model_declares_roles_and_optional_protocols(birdnet, cnn10):
    assert (birdnet.roles, cnn10.roles) == ({"species", "speech"}, {"soundscape", "speech"})
    protocols = SupportsEmbedding, SupportsCommonNames, SupportsRangeFilter
    assert [isinstance(birdnet, protocol) for protocol in protocols] == [True, True, True]
    assert [isinstance(cnn10, protocol) for protocol in protocols] == [True, False, False]


_TOY_MODULE = """
import numpy as np
from pydantic import BaseModel

from edgesound.models.base_classifier import BaseClassifier
from edgesound.models.windowed_stream import WindowedStream

ROLES = frozenset({"species"})
REQUIRES_DIRECTORY = False


class Settings(BaseModel):
    gain: float = 1


class Toy(BaseClassifier):
    name = architecture = "toy"
    labels, roles, rate_hz, window_s = ["beep"], ROLES, 8000, 1.0

    def __init__(self, gain):
        self._gain = gain

    def open_stream(self, rate_hz, specs, origin_s=0):
        return WindowedStream(self, self._classify_window, rate_hz, specs, origin_s)

    def _classify_window(self, samples):
        return np.array([self._gain * samples.max()]), None


def create_classifier(settings, directory, threads):
    return Toy(settings.gain)
"""


def test_registry_finds_a_classifier_that_is_one_new_module(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(_TOY_MODULE)
    monkeypatch.setattr(architectures, "__path__", [*architectures.__path__, str(tmp_path)])
    try:
        assert registry.find_architectures("species") == ["birdnet", "toy"]
        toy = registry.load_installed_classifier(tmp_path, "toy", options={"gain": 4})
        assert toy.compute_logits(np.repeat([0, 0.5], 8000), 8000).tolist() == [[0], [2]]
        with pytest.raises(ConfigError, match=r"toy\.gain is 'high'"):
            registry.create_classifier(tmp_path, "toy", options={"gain": "high"})
    finally:
        sys.modules.pop(f"{architectures.__name__}.toy", None)


def test_create_classifier_names_an_unknown_or_misplaced_architecture(tmp_path):
    with pytest.raises(ConfigError, match="Did you mean 'birdnet'"):
        registry.create_classifier(tmp_path, "birdnt")
    shutil.copytree(BUILT_IN_DIRECTORY, tmp_path / "birdnet")
    with pytest.raises(ModelError, match="Move it to a directory named cnn10"):
        registry.create_classifier(tmp_path, "birdnet")


def test_replace_directory_atomically_replaces_all_files_or_none(tmp_path):
    target = tmp_path / "models" / "bundle"
    for file_name in ("first", "second"):
        with replace_directory_atomically(target) as directory:
            (directory / file_name).touch()
    with pytest.raises(KeyboardInterrupt), replace_directory_atomically(target) as directory:
        (directory / "third").touch()
        raise KeyboardInterrupt
    assert sorted(target.parent.rglob("*")) == [target, target / "second"]
