"""Extraction, tags and withholding of clips and samples."""

import numpy as np
import pytest
import soundfile
from guano import GuanoFile

from edgesound.audio.ring_buffer import AudioRingBuffer, AudioSegment
from edgesound.clips.speech_filter import SpeechFilter
from edgesound.protocol.timestamps import parse_time
from support.fake_models import replace_species_classifier
from support.samples import generate_hiss, generate_sine, read_audio
from support.stations import NOON, SimulatedRecorder
from support.tools import export_events, filter_events, run_edgesound

RATE_HZ = 48_000


@pytest.fixture
def owl_classifiers(built_in_classifiers):
    """Detects an owl in any window that starts with a loud tone."""
    classifiers = replace_species_classifier(built_in_classifiers)
    classifiers.species_classifier.classify_window = lambda x: (
        np.array([3 if np.abs(x[:200]).max() > 0.3 else -9, -9]),
        None,
    )
    return classifiers


def generate_marked_audio(duration_s, at_s, rate_hz=RATE_HZ):
    samples = generate_hiss(duration_s, rate_hz)
    samples[at_s * rate_hz :][: rate_hz // 10] = 0.5 * np.cos(np.arange(rate_hz // 10) * 0.4)
    return samples


def list_audio_files(directory):
    return [path for path in directory.rglob("*") if path.suffix in (".flac", ".partial")]


@pytest.mark.parametrize("rate_hz", [44_100, RATE_HZ])
def test_extract_clip_gives_a_sample_accurate_offset_across_a_gap(
    tmp_path, owl_classifiers, rate_hz
):
    station = {"id": "oak-07", "latitude": -1.5, "longitude": 0}
    with SimulatedRecorder(tmp_path, owl_classifiers, station=station, privacy="off") as simulation:
        simulation.play_samples(generate_marked_audio(9.25, 5, rate_hz), rate_hz)
        simulation.unplug_microphone(3)
        simulation.play_samples(generate_marked_audio(10, 1, rate_hz), rate_hz)
        detections = simulation.list_events("detection")
    assert [event["clip_offset_s"] for event in detections] == [2, 1]  # No lead-in spans the gap.
    for event, at_s in zip(detections, (5, 13.25), strict=True):
        with soundfile.SoundFile(tmp_path / "clips" / event["clip"]) as clip:
            tags, samples = GuanoFile.from_string(clip.comment), clip.read()
            assert (clip.format, clip.samplerate) == ("FLAC", rate_hz)
        assert np.argmax(samples > 0.3) == round(event["clip_offset_s"] * rate_hz)
        assert parse_time(event["start"]) == pytest.approx(NOON + at_s, abs=0.001, rel=0)
        marker_s = tags["Timestamp"].timestamp() + event["clip_offset_s"]
        assert marker_s == pytest.approx(NOON + at_s, abs=1 / rate_hz, rel=0)
        assert (tags["Species Auto ID"], tags["Loc Position"]) == ("Strix aluco", (-1.5, 0))
        assert (tags["Samplerate"], tags["Serial"]) == (rate_hz, "oak-07")


def test_read_segment_preserves_16_and_24_bit_samples():
    ring_buffer, rng = AudioRingBuffer(10), np.random.default_rng(0)
    seconds = [rng.integers(-full, full, 8000) / np.float32(full) for full in (2**15, 2**23)]
    seconds.append(np.resize([-1, 1 - 2**-23], 8000))
    for start_s, samples in enumerate(seconds):
        ring_buffer.append_segment(AudioSegment(start_s, samples.astype(np.float32), 8000))
    assert np.array_equal(ring_buffer.read_segment(0, 3, 0).samples, np.concatenate(seconds))


@pytest.mark.parametrize("hop_s", [1, 3])
def test_extract_clip_includes_the_lead_in_of_the_longest_detection(
    tmp_path, built_in_classifiers, hop_s
):
    rows = [(-9, -9)] * (9 // hop_s) + [(4, -9)] + [(1, -9)] * (57 // hop_s) + [(-9, -9)] * 99
    classifiers = replace_species_classifier(built_in_classifiers, rows)
    with SimulatedRecorder(
        tmp_path, classifiers, birds={"hop_s": hop_s}, privacy="off"
    ) as simulation:
        simulation.play_hiss(80)
        (event,) = simulation.list_events("detection")
    assert (event["duration_s"], event["clip_offset_s"]) == (60, 2)


def test_extract_clip_centers_a_long_detection_on_its_best_window(tmp_path, built_in_classifiers):
    rows = [(1, -9)] * 20 + [(4, -9)] + [(1, -9)] * 30 + [(-9, -9)] * 99
    with SimulatedRecorder(
        tmp_path, replace_species_classifier(built_in_classifiers, rows), privacy="off"
    ) as simulation:
        simulation.play_hiss(60)
        (event,) = simulation.list_events("detection")
    assert (event["duration_s"], event["best_s"], event["clip_offset_s"]) == (53, 20, -16.5)
    assert soundfile.info(tmp_path / "clips" / event["clip"]).duration == 9


def test_run_writes_clips_of_detections_and_alerts_by_default(
    recorder_file, birdnet_dir, soundscape, scene
):
    config = recorder_file(models_dir=birdnet_dir)
    run_edgesound("run", "--config", config, "--input", soundscape, scene)
    events, clips = export_events(config), config.parent / "data" / "clips"
    chickadee = filter_events(events, "detection", label="Poecile atricapillus")[0]
    stored, rate_hz = soundfile.read(clips / chickadee["clip"], dtype="float32")
    assert np.array_equal(stored, read_audio(soundscape, rate_hz)[: len(stored)])
    opened, closed = filter_events(events, "alert")
    assert opened["clip"] == closed["clip"]
    assert soundfile.info(clips / opened["clip"]).duration > 5
    assert not [event for event in events if event.get("no_clip") == "speech"]


@pytest.fixture(scope="module")
def speech_samples(data):
    return read_audio(data / "events" / "speech-3436-172162-0000.hq.ogg", RATE_HZ)[RATE_HZ:]


@pytest.mark.parametrize(("from_s", "length_s"), [(7, 3), (3.5, 2), (9.3, 1.5)], ids=str)
def test_extract_clip_withholds_speech_in_the_clip_or_its_padding_and_keeps_the_event(
    tmp_path, owl_classifiers, speech_samples, from_s, length_s
):
    """The marker is at 6 s. The soundscape model is off, and the hop is at its widest."""
    samples = generate_marked_audio(18, 6)
    samples[int(from_s * RATE_HZ) :][: int(length_s * RATE_HZ)] += (
        0.3 * speech_samples[: int(length_s * RATE_HZ)]
    )
    with SimulatedRecorder(
        tmp_path, owl_classifiers, birds={"hop_s": 3}, soundscape="off"
    ) as simulation:
        simulation.play_samples(samples, RATE_HZ)
        assert not list_audio_files(tmp_path)
        simulation.play_samples(generate_marked_audio(15, 6), RATE_HZ)
        withheld, stored = simulation.list_events("detection")
    assert (withheld["no_clip"], "clip" in withheld) == ("speech", False)
    assert list_audio_files(tmp_path) == [tmp_path / "clips" / stored["clip"]]


def test_extract_clip_writes_nothing_if_the_speech_check_fails(
    tmp_path, owl_classifiers, monkeypatch
):
    monkeypatch.setattr(SpeechFilter, "contains_speech", lambda *_: 1 / 0)
    with SimulatedRecorder(tmp_path, owl_classifiers) as simulation:
        simulation.play_samples(generate_marked_audio(12, 3), RATE_HZ)
        assert simulation.list_events("detection")[0]["no_clip"] == "unchecked"
    assert not list_audio_files(tmp_path)


@pytest.mark.parametrize("settings", [{"privacy": "no_audio"}, {"clips": "off"}])
def test_recorder_writes_no_audio_if_clips_are_disabled(tmp_path, owl_classifiers, settings):
    with SimulatedRecorder(tmp_path, owl_classifiers, **settings) as simulation:
        simulation.play_samples(generate_marked_audio(12, 3), RATE_HZ)
        assert "clip" not in simulation.list_events("detection")[0]
    assert not (tmp_path / "clips").exists()


def test_recorder_takes_samples_while_classifiers_are_paused(tmp_path, owl_classifiers):
    settings = {"samples": {"length_s": 20, "every_s": 120}, "birds": {"hours": "01:00 to 01:01"}}
    station = {"id": "oak-07", "timezone": "UTC"}
    with SimulatedRecorder(tmp_path, owl_classifiers, station=station, **settings) as simulation:
        simulation.run_schedule(200, generate_hiss(1, 8000))
        samples = simulation.list_events("sample")
    assert [parse_time(sample["start"]) - NOON for sample in samples] == [0, 120]
    assert [soundfile.info(tmp_path / "clips" / s["clip"]).duration for s in samples] == [20, 20]


def test_recorder_samples_continuously_and_withholds_speech(
    tmp_path, owl_classifiers, speech_samples
):
    audio = np.concatenate([generate_hiss(130, 8000), generate_sine(60, -60, 500, 8000)]).round(4)
    audio[150 * 8000 :][: 3 * 8000] += 0.2 * speech_samples[: 3 * RATE_HZ : 6]
    with SimulatedRecorder(
        tmp_path, owl_classifiers, samples={"length_s": 60, "every_s": 60}
    ) as simulation:
        simulation.play_samples(audio, 8000)
        simulation.recorder.finish()
        samples = simulation.list_events("sample")
    assert [(s["duration_s"], s.get("no_clip")) for s in samples] == [
        (60, None),
        (60, None),
        (60, "speech"),
        (10, None),
    ]
    stored = [soundfile.read(tmp_path / "clips" / sample["clip"])[0] for sample in samples[:2]]
    assert np.abs(np.concatenate(stored) - audio[: 120 * 8000]).max() < 1e-6
