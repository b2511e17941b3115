"""Augmentation for field conditions, gunshot examples and example reuse."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesound.common.errors import ConfigError
from edgesound.models import gunshot_features
from edgesound_convert.labelled.label_names import LabelResolver
from edgesound_convert.labelled.loader import LabelSources, load_recordings
from edgesound_convert.labelled.recordings import TRAIN, Annotation, Recording
from edgesound_convert.train import gunshot, gunshot_examples, prefetch
from edgesound_convert.train.corpus import Corpus
from edgesound_convert.train.dataset import DatasetOptions, prepare_dataset
from edgesound_convert.train.example_generator import Augmentation, ExampleGenerator
from edgesound_convert.train.propagation import DistanceSimulator
from support.synthetic_datasets import RATE_HZ, generate_sound, write_audio, write_class_directories


def get_band_fraction(samples, low_hz, high_hz):
    power = np.abs(np.fft.rfft(samples)) ** 2
    frequencies_hz = np.fft.rfftfreq(len(samples), 1 / RATE_HZ)
    return power[(low_hz <= frequencies_hz) & (frequencies_hz < high_hz)].sum() / power.sum()


def test_apply_distance_removes_treble_and_adds_tail_after_sound():
    simulator, rng = DistanceSimulator(RATE_HZ, RATE_HZ), np.random.default_rng(0)
    burst = np.zeros(RATE_HZ, np.float32)
    burst[16_000:17_000] = rng.normal(size=1000)
    for _ in range(10):
        distant = simulator.apply_distance(rng, burst, reverberation_probability=1)
        assert get_band_fraction(distant, 8000, 16_000) < 0.05
        assert distant[18_000:22_000].std() > 100 * distant[:15_000].std()


def test_generate_example_mixes_into_ambience_and_emphasizes_labels(tmp_path):
    labels = ["quarry", *(f"kind{index}" for index in range(20))]
    quarry = write_audio(tmp_path / "quarry.wav", generate_sound("quarry", 0))
    frogs = write_audio(tmp_path / "frogs.wav", generate_sound("frog", 0))
    recordings = [Recording(quarry, {Annotation(label)}) for label in labels]
    recordings.append(Recording(frogs, is_ambience=True))
    augmentation, rng = (
        Augmentation(mixer=0, emphasized_labels=["quarry"]),
        np.random.default_rng(0),
    )
    with Corpus(recordings, RATE_HZ, 0.5, tmp_path) as corpus:
        generator = ExampleGenerator(corpus, recordings, labels, augmentation)
        examples = [generator.generate_example(rng)[0] for _ in range(200)]
    quarries = [example.samples for example in examples if example.truth[0] == 1]
    assert len(quarries) / len(examples) == pytest.approx(0.43, abs=0.1)
    assert np.mean([get_band_fraction(x, 2800, 3200) > 0.002 for x in quarries]) > 0.6


def test_prepare_dataset_never_holds_out_unlabelled_audio_or_its_labelled_copies(tmp_path):
    calls, resolver = write_class_directories(tmp_path / "calls"), LabelResolver()
    for seed in range(8):
        write_audio(tmp_path / "card" / f"{seed}.wav", generate_sound("background", 100 + seed))
    (tmp_path / "card" / "copy.wav").write_bytes((calls / "frog" / "frog0.wav").read_bytes())
    options = DatasetOptions(sources=LabelSources([calls]), unlabelled=[tmp_path / "card"])
    dataset = prepare_dataset(load_recordings(options.sources, resolver), options, resolver)
    assert [r.split for r in dataset.recordings if r.path.parent.name == "card"] == [TRAIN] * 8
    with pytest.raises(ConfigError, match="--ambience: no recordings at"):
        prepare_dataset([], DatasetOptions(sources=None, ambience=[tmp_path / "gone"]), resolver)


@given(st.floats(0, 3.5))
def test_locate_onset_s_finds_thud_in_noise(onset_s):
    rng, rate_hz = np.random.default_rng(0), gunshot_features.RATE_HZ
    times_s = np.arange(4 * rate_hz) / rate_hz - onset_s
    envelope = 1 + 6 * (times_s >= 0) * np.exp(-np.abs(times_s) / 0.2)
    samples = (rng.normal(size=len(times_s)) * envelope).astype(np.float32)
    assert gunshot_examples.locate_onset_s(samples) == pytest.approx(onset_s, abs=0.08)


def test_fit_alert_logits_puts_likely_above_every_negative():
    assert gunshot.fit_alert_logits(np.full(1000, -9.0)) == (0, 1.5)
    assert gunshot.fit_alert_logits(np.r_[np.full(999, 2.0), 7]) == (2, 7)


def test_replay_batches_fills_batches_with_earlier_examples_and_their_targets():
    new_batches = ((np.full((3, 2), step), np.full((3, 1), -step)) for step in range(50))
    batches = list(prefetch.replay_batches(new_batches, 8, np.random.default_rng(0)))
    for step, (inputs, targets) in enumerate(batches):
        assert inputs.shape == (8, 2)
        assert inputs[:3].min() == inputs.max() == step
        assert np.array_equal(inputs[:, 0], -targets[:, 0])
    assert batches[-1][0].min() < 49
