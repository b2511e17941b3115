"""Gunshot alerts through a recorder: confidence, onset, clips, restarts and schedules."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from edgesound.config.detection import GateSettings
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import load_classifier_set
from edgesound.detect.rules import resolve_rules
from edgesound.models.base import WindowSpec
from edgesound.models.base_classifier import BaseClassifier
from edgesound.models.bundle import AlertCalibration
from edgesound.models.windowed_stream import WindowedStream
from edgesound.power.policy import PowerStage
from edgesound.protocol.timestamps import parse_time
from edgesound.recorder.planner import Planner
from edgesound.store.event_log import EventLog
from support.fake_models import replace_species_classifier
from support.samples import read_audio
from support.stations import NOON, SimulatedRecorder

RATE_HZ = 8000
FAINT, LOUD = 0.2, 0.8
STATION = {"id": "oak-07", "timezone": "UTC"}


class PeakClassifier(BaseClassifier):
    """Has the gunshot classifier's windows, and scores their peak amplitude."""

    name = architecture = "gunshot"
    roles = frozenset({"alert"})
    rate_hz, window_s, min_window_s = RATE_HZ, 3.0, 1.5
    labels = ["gunshot"]
    alerts = {"gunshot": AlertCalibration(possible=0.5, likely=0.9)}
    alert_window = WindowSpec(1.5, require_window=True)

    def classify_window(self, samples):
        peak = np.abs(samples).max()
        return np.array([4.0 if peak > 0.5 else 1.0 if peak > 0.1 else -9.0]), None

    def open_stream(self, rate_hz, specs, origin_s=0):
        return WindowedStream(self, self.classify_window, rate_hz, specs, origin_s)


@pytest.fixture
def classifiers(built_in_classifiers):
    fake = replace_species_classifier(built_in_classifiers)
    by_id = fake.by_id | {"gunshot": PeakClassifier()}
    return replace(fake, by_id=by_id, rules=resolve_rules(GateSettings(), by_id)[0])


def generate_shots(duration_s, amplitudes_by_onset_s):
    generator = np.random.default_rng(0)
    samples = generator.normal(0, 0.003, duration_s * RATE_HZ)
    for onset_s, amplitude in amplitudes_by_onset_s.items():
        shot = amplitude * generator.uniform(-1, 1, RATE_HZ) * np.exp(-np.arange(RATE_HZ) / 800)
        samples[round(onset_s * RATE_HZ) :][:RATE_HZ] += shot
    return samples


@pytest.mark.parametrize("onset_s", [6.1, 6.7, 7.3, 7.9, 8.5])
def test_process_audio_starts_a_gunshot_at_its_onset_with_a_whole_clip(
    tmp_path, classifiers, onset_s
):
    samples = generate_shots(18, {onset_s: LOUD})
    opened_index = int(onset_s + 3.5) * RATE_HZ
    with SimulatedRecorder(tmp_path, classifiers, privacy="off") as simulation:
        simulation.play_samples(samples[:opened_index], RATE_HZ)
        (opened,) = simulation.list_events("alert")
        simulation.play_samples(samples[opened_index:], RATE_HZ)
        _, closed = simulation.list_events("alert")
    assert parse_time(opened["start"]) - NOON == pytest.approx(onset_s, abs=0.05)
    assert opened["clip_offset_s"] >= 2
    clip_s = soundfile.info(tmp_path / "clips" / closed["clip"]).duration
    assert clip_s - closed["clip_offset_s"] >= 2
    assert (closed["confidence"], closed["count"]) == ("likely", 1)


def test_process_audio_gives_two_alerts_for_shots_20_s_apart(tmp_path, classifiers):
    with SimulatedRecorder(tmp_path, classifiers, privacy="no_audio") as simulation:
        simulation.play_samples(generate_shots(36, {5: FAINT, 25: LOUD}), RATE_HZ)
        closings = simulation.list_events("alert", state="closed")
    assert [event["confidence"] for event in closings] == ["possible", "likely"]


def test_process_audio_raises_an_episode_that_stays_likely_in_the_log(tmp_path, classifiers):
    with SimulatedRecorder(tmp_path, classifiers, privacy="off") as simulation:
        simulation.play_samples(generate_shots(13, {5: FAINT, 10: LOUD}), RATE_HZ)
        possible, likely = simulation.list_events("alert", state="open")
        (stored,) = simulation.event_log.run_with_log(EventLog.list_open_episodes)
        simulation.recorder.finish()
        (closed,) = simulation.list_events("alert", state="closed")
    events = possible, likely, closed
    assert [event["confidence"] for event in events] == ["possible", "likely", "likely"]
    assert len({(event["episode"], event["start"]) for event in events}) == 1
    assert possible["clip"] != likely["clip"]
    assert (stored.id, closed["count"]) == (likely["id"], 2)


@pytest.mark.parametrize(
    ("gunshot", "offset_s", "stage", "is_running"),
    [
        ({}, 0, PowerStage.normal, True),
        ({}, 0, PowerStage.alerts_only, True),
        ({}, 0, PowerStage.stopped, False),
        ({}, 120, PowerStage.normal, False),
        ({"hours": "00:00 to 24:00"}, 120, PowerStage.normal, True),
        ({"hours": "02:00 to 03:00"}, 0, PowerStage.normal, False),
    ],
)
def test_build_plan_runs_the_gunshot_classifier_while_its_rule_applies(
    tmp_path, built_in_classifiers, gunshot, offset_s, stage, is_running
):
    soundscape = {"duty": {"length_s": 60}}
    config = RecorderConfig(station=STATION, alerts={"gunshot": gunshot}, soundscape=soundscape)
    planner = Planner(config, load_classifier_set(config, tmp_path, loaded=built_in_classifiers))
    plan = planner.build_plan(NOON + offset_s, stage, synced=True)
    assert ("gunshot" not in plan.paused) == is_running
    assert plan.needs_microphone or not is_running


def test_load_classifier_set_omits_a_classifier_that_no_rule_uses(tmp_path, built_in_classifiers):
    settings = GateSettings(alerts={"gunshot": "off"})
    assert list(load_classifier_set(settings, tmp_path, loaded=built_in_classifiers).by_id) == [
        "cnn10"
    ]


def test_process_audio_alerts_from_the_built_in_model_beside_a_published_one(
    tmp_path, cnn10_dir, scene
):
    classifiers = load_classifier_set(GateSettings(), cnn10_dir)
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.play_samples(read_audio(scene, 32_000)[: 14 * 32_000], 32_000)
        simulation.recorder.finish()
        (alert,) = simulation.list_events("alert", state="closed", label="chainsaw")
        (summary,) = simulation.list_events("summary")
    assert alert["model"] == classifiers.by_id["cnn10_builtin"].name
    expected_s = {"cnn10": 14, "gunshot": 14, "cnn10_builtin": 14}
    assert summary["effort"]["by_model"] == pytest.approx(expected_s, abs=0.16)
