"""Gaps, lag and the faults of a live source."""

import numpy as np

from edgesound.protocol.timestamps import parse_time
from support.fake_models import replace_species_classifier
from support.samples import read_audio
from support.stations import NOON, FakeClock, SimulatedRecorder


def get_start_times(events):
    return [parse_time(event["start"]) for event in events]


def test_process_audio_reports_a_late_microphone_as_a_fault_and_a_gap(tmp_path, classifiers):
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.unplug_microphone(40)
        assert simulation.get_status().faults == ["no_microphone"]
        simulation.play_hiss(25)
        assert simulation.list_faults() == [("no_microphone", "open"), ("no_microphone", "closed")]
        assert simulation.list_events("fault")[1]["duration_s"] == 40
        (summary,) = simulation.list_events("summary")
        assert (summary["effort"]["usable_s"], summary["effort"]["gaps"]) == (
            20,
            {"no_microphone": 40},
        )


def test_process_audio_summarizes_each_minute_without_a_microphone(tmp_path, classifiers):
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.unplug_microphone(185)
        summaries = simulation.list_events("summary")
    assert [(m["effort"]["gaps"], m["silence"]) for m in summaries] == [
        ({"no_microphone": 60}, None)
    ] * 3


def test_process_audio_widens_the_hop_on_a_slow_board_and_drops_nothing(
    tmp_path, built_in_classifiers
):
    classifiers = replace_species_classifier(built_in_classifiers, [(3, -9), *[(-9, -9)] * 9])
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.play_hiss(185, get_cost_s=lambda: 2.5 / simulation.get_status().hop_s)
        status = simulation.get_status()
        assert (status.hop_s, status.faults) == (3, ["behind"])
        summaries = simulation.list_events("summary")
        assert get_start_times(summaries) == [NOON, NOON + 60, NOON + 120]  # capture times
        assert [(m["effort"]["hop_s"], m["effort"]["usable_s"]) for m in summaries] == [(3, 60)] * 3
        assert simulation.list_events("detection")[-1]["hop_s"] == 3
        simulation.play_hiss(1400)
        assert simulation.get_status().hop_s == 1
        assert simulation.list_faults() == [("behind", "open"), ("behind", "closed")]


def test_process_audio_pauses_species_if_the_widest_hop_is_too_slow(tmp_path, built_in_classifiers):
    classifiers = replace_species_classifier(built_in_classifiers)
    classifier = classifiers.species_classifier
    classifier.mode = "streamed"
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        pending_costs_s = []  # Each window takes 3.6 s, which is 1.2 s for each second of audio.
        classifier.classify_window = lambda _: (pending_costs_s.append(3.6) or np.full(2, -9), None)
        simulation.play_hiss(
            300, get_cost_s=lambda: pending_costs_s.pop() if pending_costs_s else 0
        )
        effort = simulation.list_events("summary")[-1]["effort"]
        assert simulation.get_status().lag_s < 12
    assert (effort["species_s"], effort["hop_s"], effort["gaps"]) == (30, 3, {"behind": 30})
    assert effort["savings"] == {"slow_board": 60, "species_duty": 30}


def test_process_audio_counts_dropped_audio_as_a_gap(tmp_path, classifiers):
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.play_hiss(10)
        simulation.drop_audio(45, "behind")
        simulation.play_hiss(10)
        assert simulation.list_events("summary")[0]["effort"]["gaps"] == {"behind": 45}
        assert simulation.list_faults() == [("behind", "open")]


def test_build_status_reports_a_stalled_recorder(tmp_path, classifiers):
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.play_hiss(2)
        simulation.clock.now_s += 100
        assert simulation.get_status().faults == ["stalled"]


def test_restart_closes_open_episodes(tmp_path, built_in_classifiers, scene):
    with SimulatedRecorder(tmp_path, built_in_classifiers) as simulation:
        simulation.play_samples(read_audio(scene, 32_000)[: 18 * 32_000], 32_000)
        simulation.unplug_microphone(1)
        opened = simulation.list_events()
    with SimulatedRecorder(tmp_path, built_in_classifiers, FakeClock(boot="next")) as simulation:
        closed = [e for e in simulation.list_events()[len(opened) :] if e["kind"] != "summary"]
    assert {(e["kind"], e["state"]) for e in opened} == {("alert", "open"), ("fault", "open")}
    assert {e["episode"] for e in closed} == {e["episode"] for e in opened}
    assert {(e["state"], e["reason"]) for e in closed} == {("closed", "restart")}
