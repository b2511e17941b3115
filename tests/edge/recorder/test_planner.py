"""When an alert rule keeps its model running, and why an alert closes."""

from dataclasses import replace

import numpy as np
import pytest

from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import load_classifier_set
from edgesound.detect.rules import AlertRule
from edgesound.power.policy import PowerStage
from edgesound.protocol.timestamps import parse_time
from edgesound.recorder.planner import Planner
from edgesound.schedule.hours import parse_hours
from support.fake_models import replace_species_classifier
from support.samples import generate_hiss, read_audio, run_pipeline
from support.stations import NOON, SimulatedRecorder

STATION = {"id": "oak-07", "timezone": "UTC"}


def simulate_birdnet_rule(directory, built_in_classifiers, rule_hours, birds_hours):
    """Three minutes from 12:00, in which every window has the species and the rule's label."""
    rule = AlertRule(
        name="voices",
        classifier_id="birdnet",
        model="recorded",
        indices=np.array([1]),
        labels=["Human vocal"],
        open_score=0.5,
        close_score=0.25,
        min_duration_s=0,
        gap_s=5,
        cooldown_s=0,
        hours=parse_hours(rule_hours),
    )
    classifiers = replace_species_classifier(built_in_classifiers, [(3, 3)], rules=[rule])
    options = {"station": STATION, "birds": {"hours": birds_hours}, "privacy": "no_audio"}
    with SimulatedRecorder(directory, classifiers, **options) as simulation:
        simulation.run_schedule(180, generate_hiss(1, 8000))
        simulation.recorder.finish()
        return (
            simulation.list_events("alert", state="closed"),
            simulation.list_events("detection"),
            [summary["effort"] for summary in simulation.list_events("summary")],
        )


def get_span(events):
    return parse_time(events[0]["start"]) - NOON, parse_time(events[-1]["end"]) - NOON


def test_birdnet_rule_runs_outside_birds_hours_but_species_do_not(tmp_path, built_in_classifiers):
    alerts, detections, efforts = simulate_birdnet_rule(
        tmp_path, built_in_classifiers, [], "12:01-12:02"
    )
    assert (len(alerts), get_span(alerts)) == (1, (0, 180))
    assert get_span(detections) == (60, 120)
    assert [effort["by_model"]["birdnet"] for effort in efforts] == [0, 60, 0]
    assert [effort["usable_s"] for effort in efforts] == [60, 60, 60]


def test_birdnet_pauses_outside_the_rules_own_hours(tmp_path, built_in_classifiers):
    alerts, detections, efforts = simulate_birdnet_rule(
        tmp_path, built_in_classifiers, "12:01-12:02", "05:00-06:00"
    )
    assert (get_span(alerts), alerts[0]["reason"], detections) == ((60, 120), "schedule", [])
    assert [effort["gaps"] for effort in efforts] == [{"schedule": 60}, {}, {"schedule": 60}]


def test_alert_closes_with_reason_schedule_when_its_hours_end(tmp_path, built_in_classifiers):
    alerts, _, _ = simulate_birdnet_rule(tmp_path, built_in_classifiers, "12:00-12:01", [])
    assert [alert["reason"] for alert in alerts] == ["schedule"]


@pytest.mark.parametrize(
    ("alerts", "stage", "is_running"),
    [
        ({}, PowerStage.normal, False),
        ({"chainsaw": {"open_score": 0.6}}, PowerStage.normal, False),
        ({"chainsaw": {"hours": "02:00 to 03:00"}}, PowerStage.normal, False),
        ({"chainsaw": {"hours": "00:00 to 24:00"}}, PowerStage.normal, True),
        ({"saws": {"labels": "chainsaw"}}, PowerStage.alerts_only, True),
        ({"saws": {"labels": "chainsaw"}}, PowerStage.stopped, False),
    ],
)
def test_plan_keeps_the_soundscape_model_on_only_for_rules_that_ask(
    tmp_path, built_in_classifiers, alerts, stage, is_running
):
    config = RecorderConfig(station=STATION, alerts=alerts, soundscape={"duty": {"length_s": 60}})
    planner = Planner(config, load_classifier_set(config, tmp_path, loaded=built_in_classifiers))
    plan = planner.build_plan(NOON + 120, stage, synced=True)
    assert (plan.needs_microphone, "cnn10" not in plan.paused) == (is_running, is_running)


def test_soundscape_rule_alerts_off_duty_but_classes_do_not(tmp_path, built_in_classifiers, scene):
    hours = parse_hours("00:00 to 24:00")
    rules = [
        replace(rule, hours=hours, follows_model_schedule=False)
        for rule in built_in_classifiers.rules
    ]
    classifiers = replace(built_in_classifiers, rules=rules)
    options = {"station": STATION, "soundscape": {"hours": "02:00-03:00"}, "privacy": "no_audio"}
    with SimulatedRecorder(tmp_path, classifiers, **options) as simulation:
        simulation.play_samples(read_audio(scene, 32_000)[: 18 * 32_000], 32_000)
        simulation.recorder.finish()
        assert simulation.list_events("alert", state="open")
        (summary,) = simulation.list_events("summary")
    assert (summary["classes"], summary["effort"]["by_model"]) == ({}, {"cnn10": 0, "gunshot": 18})


def test_alert_closes_with_reason_no_audio_when_the_microphone_dies(built_in_classifiers, scene):
    samples = np.pad(read_audio(scene, 32_000)[: 18 * 32_000], (0, 20 * 32_000))
    _, closed = run_pipeline(built_in_classifiers, samples, 32_000, "alert")
    assert closed.reason == "no_audio"
