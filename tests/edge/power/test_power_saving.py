"""A recorder's behaviour at low or unknown battery charge."""

from dataclasses import replace

import pytest

from edgesound.power.battery import BatteryMonitor, BatteryReading
from support.fake_models import replace_species_classifier
from support.samples import generate_hiss
from support.stations import NOON, FakeClock, SimulatedRecorder
from support.tools import wait_until


def test_recorder_records_each_power_stage_in_effort(tmp_path, built_in_classifiers, monkeypatch):
    monkeypatch.setattr(BatteryMonitor, "_poll_battery", lambda _: None)
    classifiers = replace_species_classifier(built_in_classifiers, keep_soundscape=True)
    power = {"stop_command": ["touch", f"{tmp_path}/off"]}
    with SimulatedRecorder(tmp_path, classifiers, power=power) as simulation:
        for percent, minutes in ((35, 2), (20, 2), (5, 3)):
            for _ in range(6 * minutes):
                simulation.resources.battery.reading = BatteryReading(percent)
                simulation.run_schedule(10, generate_hiss(1, 8000))
        wide, alerts, stopped = (
            minute["effort"] for minute in simulation.list_events("summary")[1::2][:3]
        )
        assert simulation.list_faults() == [("battery_low", "open"), ("battery_empty", "open")]
        wait_until((tmp_path / "off").exists)
    assert (wide["savings"], wide["hop_s"], wide["usable_s"]) == ({"wide_hop": 60}, 3, 60)
    assert (alerts["savings"], alerts["by_model"]) == (
        {"alerts_only": 60},
        {"birdnet": 0, "cnn10": 60},
    )
    assert (stopped["gaps"], stopped["captured_s"]) == ({"battery": 60}, 0)
    next_day_clock = FakeClock(NOON + 86_400, synced=False, boot="next")
    with SimulatedRecorder(tmp_path, classifiers, next_day_clock) as simulation:
        next_day_clock.has_synced = True
        simulation.play_hiss(1)
        efforts = [minute["effort"] for minute in simulation.list_events("summary")]
    total_s = sum(effort["usable_s"] + sum(effort["gaps"].values()) for effort in efforts)
    assert (total_s, list(efforts[-1]["gaps"])) == (pytest.approx(86_400, abs=0.1), ["battery"])


@pytest.mark.parametrize("has_rule", [False, True])
def test_recorder_halves_streamed_species_time_unless_a_rule_needs_it(
    tmp_path, built_in_classifiers, monkeypatch, has_rule
):
    monkeypatch.setattr(BatteryMonitor, "_poll_battery", lambda _: None)
    rule = replace(built_in_classifiers.rules[0], classifier_id="birdnet", indices=[0])
    classifiers = replace_species_classifier(built_in_classifiers, rules=[rule] * has_rule)
    classifiers.species_classifier.mode = "streamed"
    with SimulatedRecorder(tmp_path, classifiers, power="on") as simulation:
        for _ in range(13):
            simulation.resources.battery.reading = BatteryReading(35)
            simulation.run_schedule(10, generate_hiss(1, 8000))
        effort = simulation.list_events("summary")[1]["effort"]
    paused_s = 0 if has_rule else 30
    assert (effort["species_s"], effort["hop_s"]) == (60 - paused_s, 3)
    assert effort["savings"].get("species_duty", 0) == effort["gaps"].get("battery", 0) == paused_s


def test_recorder_raises_a_fault_and_continues_if_the_battery_is_unreadable(
    tmp_path, built_in_classifiers
):
    with SimulatedRecorder(
        tmp_path, replace_species_classifier(built_in_classifiers), power={"command": "echo ?"}
    ) as simulation:
        wait_until(lambda: simulation.resources.battery.reading.error_message)
        simulation.run_schedule(65, generate_hiss(1, 8000))
        assert simulation.list_faults() == [("battery_unreadable", "open")]
        assert simulation.list_events("summary")[0]["effort"]["usable_s"] == 60
