"""Each training method trains a tiny model, and the recorder runs with it."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import edgesound as package
from edgesound_convert.conversion.cnn10_source import (
    build_slaney_filterbank,
    compute_log_mel,
    read_cnn10,
)
from edgesound_convert.labelled.recordings import Annotation, Recording
from edgesound_convert.train import augment, bundle_output, example_generator, head, soundscape
from edgesound_convert.train.corpus import Corpus, Example
from edgesound_convert.train.dataset import Dataset, DatasetOptions
from edgesound_convert.train.teachers import Teacher, load_teacher
from support.samples import read_audio
from support.synthetic_datasets import RATE_HZ, generate_sound, write_audio, write_class_directories
from support.tools import BackgroundCommand, export_events, filter_events, run_edgesound

TINY_RUN = "--batch", "8", "--learning-rate", "0.005", "--mixer", "0.2"
ONE_CORE = {"OPENBLAS_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def class_directories(tmp_path_factory):
    return write_class_directories(tmp_path_factory.mktemp("classes"))


@pytest.fixture
def record_events(recorder_file, tmp_path):
    """Return the recorder's events for a sound that is not in the training set."""

    def run_recorder(label, models, **settings):
        config = recorder_file(models_dir=models, clips="off", **settings)
        scene = [generate_sound(part, 100, 8) for part in ("background", label, "background")]
        run_edgesound(
            "run",
            "--config",
            config,
            "--input",
            write_audio(tmp_path / "scene.wav", np.concatenate(scene)),
        )
        return export_events(config)

    return run_recorder


def parse_row(stdout, label):
    (line,) = (line for line in stdout.splitlines() if line.startswith(f"| {label} "))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_train_head_on_birdnet_adds_species_that_passes_range_filter(
    class_directories, birdnet_dir, record_events, tmp_path
):
    command = "train", "head", class_directories, "--models", birdnet_dir, "--out", tmp_path / "new"
    completed = run_edgesound(*command, env=ONE_CORE)
    assert parse_row(completed.stdout, "frog")[1:4] == ["", "1.000", "1.000"]
    before, after = (package.load_model(m / "birdnet") for m in (birdnet_dir, tmp_path / "new"))
    samples = generate_sound("frog", 50)
    assert np.array_equal(after.score(samples, RATE_HZ)[:, :-2], before.score(samples, RATE_HZ))
    station = {"id": "a", "latitude": 43.6, "longitude": 3.9}
    (frog,) = filter_events(
        record_events("frog", tmp_path / "new", station=station), "detection", label="frog"
    )
    assert frog["range"] == "expected"
    assert "already contains a bundle" in run_edgesound(*command, status=1).stderr
    cached = sorted((tmp_path / "cache").rglob("output.pkl"))
    assert run_edgesound(*command, "--overwrite", env=ONE_CORE).stdout == completed.stdout
    assert sorted((tmp_path / "cache").rglob("output.pkl")) == cached != []


def test_train_head_on_cnn10_replaces_class_and_serves_rule(
    class_directories, record_events, tmp_path
):
    options = "--model", "cnn10", "--rename", "frog=geophony", "--out", tmp_path / "new"
    run_edgesound("train", "head", class_directories, *options, env=ONE_CORE)
    before, after = package.load_model("cnn10"), package.load_model(tmp_path / "new" / "cnn10")
    assert after.labels == [*before.labels, "quarry"]
    old, new = (
        m.score(generate_sound("frog", 50), RATE_HZ)[0, m.labels.index("geophony")]
        for m in (before, after)
    )
    assert old < 0.5 < new
    events = record_events("quarry", tmp_path / "new", alerts={"quarry": {"gap_s": 3}})
    assert [e["state"] for e in filter_events(events, "alert", label="quarry")] == [
        "open",
        "closed",
    ]


@pytest.mark.slow
def test_train_soundscape_resumes_distillation_after_kill_then_fine_tunes(
    class_directories, record_events, tmp_path
):
    write_audio(tmp_path / "unlabelled" / "one.wav", generate_sound("quarry", 77, 5))
    first, second = tmp_path / "first", tmp_path / "second"
    command = (
        "train",
        "soundscape",
        class_directories,
        *TINY_RUN,
        "--steps",
        "100",
        "--width",
        "0.125",
    )
    command += "--out", first
    command += "--teacher", "cnn10", "--unlabelled", tmp_path / "unlabelled"
    with BackgroundCommand(tmp_path, *command) as training:
        training.wait_for_output("step 20 of")
    completed = run_edgesound(*command)
    assert "Resuming run 1 at step" in completed.stderr
    assert "step 10 of" not in completed.stderr
    assert parse_row(completed.stdout, "quarry")[2:4] == ["1.000", "1.000"]
    assert not list(first.glob("checkpoint*"))
    noop_options = (
        "--steps",
        "6",
        "--learning-rate",
        "1e-7",
        "--rename",
        "quarry=pit",
        "-o",
        tmp_path / "idle",
    )
    completed = run_edgesound(
        "train", "soundscape", class_directories, "--from", first / "cnn10.npz", *noop_options
    )
    assert parse_row(completed.stdout, "pit")[1:5] == [
        "",
        "",
        "1.000",
        "1.000",
    ]  # before any real step
    tuning = "--from", first / "cnn10.npz", *TINY_RUN, "--steps", "60", "--runs", "2"
    completed = run_edgesound("train", "soundscape", class_directories, *tuning, "--out", second)
    assert "the runs' average" in completed.stderr
    assert parse_row(completed.stdout, "quarry")[1:5] == ["1.000"] * 4
    manifest = package.load_model(second / "cnn10").bundle.manifest
    assert package.load_model(first / "cnn10").bundle.manifest.precision == "int8"
    assert list(manifest.thresholds) == manifest.labels == ["biophony", "silence", "frog", "quarry"]
    events = record_events("quarry", second, alerts={"quarry": {"gap_s": 3}})
    opened, _ = filter_events(events, "alert", label="quarry")
    assert opened["threshold"] == manifest.thresholds["quarry"]


_KERAS_SCRIPT = """
import sys, numpy as np
from pathlib import Path
from edgesound_convert.conversion.cnn10_source import read_cnn10
from edgesound_convert.train import network, trainer
tensors = read_cnn10(Path(sys.argv[1])).tensors
model = network.build_cnn10(*network.get_dimensions(tensors), 527)
network.set_tensors(model, tensors)
assert all(np.array_equal(value, tensors[key]) for key, value in network.get_tensors(model).items())
np.save(sys.argv[2], network.tf.sigmoid(model(np.load(sys.argv[2]))))
targets, logits = np.array([[1, np.nan, 0.5]], "f4"), np.array([[0, 9, 0]], "f4")
print(float(trainer.compute_distillation_loss(targets, logits, 2)))
"""


def test_build_cnn10_matches_float_bundle(standin, float_cnn10_dir, data, tmp_path):
    clips = [read_audio(path, RATE_HZ) for path in sorted(data.glob("events/esc-*"))[::120]]
    np.save(
        tmp_path / "x.npy",
        [compute_log_mel(clip, read_cnn10(standin).mel_filterbank) for clip in clips],
    )
    loss = subprocess.check_output(
        [sys.executable, "-c", _KERAS_SCRIPT, standin, tmp_path / "x.npy"]
    )
    model = package.load_model(float_cnn10_dir / "cnn10")
    bundle_scores = np.concatenate([model.score(clip, RATE_HZ) for clip in clips])
    assert np.abs(bundle_scores - np.load(tmp_path / "x.npy")).max() < 0.001
    assert float(loss) == pytest.approx(np.log(2))  # half of a label's, half of a teacher's


def test_install_cnn10_falls_back_to_float32_on_parity_error(standin, tmp_path, caplog):
    source = read_cnn10(standin)
    amplified = source.tensors | {"out.weight": source.tensors["out.weight"] * 30}
    bundle_output.install_cnn10(replace(source, tensors=amplified), tmp_path / "cnn10")
    assert package.load_model(tmp_path / "cnn10").bundle.manifest.precision == "float32"
    assert "fail the int8 parity check" in caplog.text


def test_build_batch_gives_teacher_and_student_identical_audio(class_directories, tmp_path):
    labelled = [
        Recording(path, {Annotation("frog")}) for path in sorted(class_directories.glob("frog/*"))
    ]
    recordings = [
        *labelled,
        Recording(class_directories / "quarry" / "quarry0.wav", label_scope=set()),
    ]
    teacher_inputs, labels, rng = [], ["silence", "frog"], np.random.default_rng(0)
    teacher = Teacher(
        ["Frog"], {}, lambda samples: teacher_inputs.append(samples) or np.array([0.25])
    )
    with Corpus(recordings, RATE_HZ, 2, tmp_path) as corpus:
        generator = example_generator.ExampleGenerator(
            corpus, recordings, labels, example_generator.Augmentation(mixer=0.5)
        )
        examples = [generator.generate_example(rng) for _ in range(40)]
    spectrograms, targets = example_generator.build_batch(
        examples, labels, build_slaney_filterbank(), [teacher]
    )
    assert np.array_equal(
        spectrograms,
        [compute_log_mel(samples, build_slaney_filterbank()) for samples in teacher_inputs],
    )
    assert set(targets[:, 1]) == {0, 0.25, 1}  # silence, unlabelled audio, and frogs
    assert not (targets[:, :2] == 1).all(axis=1).any()


def test_mix_examples_applies_snr_and_merges_labels():
    first = Example(generate_sound("frog", 0), np.array([1, 0, 0, np.nan], "f4"))
    second = Example(generate_sound("quarry", 0), np.array([np.nan, 1, 0, 0], "f4"))
    mixed = augment.mix_examples(first, second, 5)
    added = mixed.samples - first.samples
    assert 20 * np.log10(first.samples.std() / added.std()) == pytest.approx(5, abs=0.01)
    assert np.array_equal(mixed.truth, [1, 1, 0, np.nan], equal_nan=True)


def test_load_teacher_supports_yamnet_and_birdnet(data, birdnet_dir):
    birdsong = read_audio(data / "ambience" / "S4A03895_20190522_070000.ogg", RATE_HZ)
    for specification in (str(data / "audioset" / "yamnet.tflite"), "birdnet"):
        teacher = load_teacher(specification, birdnet_dir)
        assert teacher.score(birdsong)[teacher.get_label_indices(["biophony"])[0]].max() > 0.5


def test_train_soundscape_rejects_invalid_input_before_training(class_directories, tmp_path):
    def get_error(*options):
        return run_edgesound(
            "train", "soundscape", class_directories, "-o", tmp_path, *options, status=1
        ).stderr

    (tmp_path / "cut.wav").write_bytes(b"RIFF")
    assert "Cannot read" in get_error("--background", tmp_path / "cut.wav")
    assert "needs a --teacher" in get_error("--unlabelled", class_directories)
    assert "not YAMNet's" in get_error("--teacher", tmp_path / "cut.wav")
    assert "would overwrite the input" in get_error("--from", tmp_path / "cnn10.npz")
    assert not (tmp_path / "cnn10").exists()


def test_train_head_refuses_to_overwrite_its_base_model(tmp_path):
    shutil.copytree(package.load_model("cnn10").bundle.directory, tmp_path / "cnn10")
    options = DatasetOptions(sources=None)
    with pytest.raises(package.EdgesoundError, match="overwrite the base model"):
        head.train_head(options, "cnn10", tmp_path, tmp_path, overwrite=True)


def test_compute_fingerprint_matches_released_checkpoint_names():
    annotations = {Annotation("owl"), Annotation("it's", 1.5, 2.0, is_secondary=True)}
    dataset = Dataset(["owl"], [Recording(Path("a"), annotations, {"crow"}, split="train")])
    corpus = SimpleNamespace(get_samples=lambda _: np.arange(4, dtype="f4"))
    options = soundscape.TrainingOptions(
        start=Path("a.npz"), width=None, teachers=["cnn10"], steps=9, batch_size=8,
        learning_rate=1e-3, runs=1, mixer=0.25, silence=True, bfloat16=False, seed=0, workers=3,
    )  # fmt: skip
    assert soundscape._compute_fingerprint(corpus, dataset, options) == "03004bf3"
