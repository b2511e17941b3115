"""Summaries account for every second, across kills, reboots and suspends."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgesound.models.range_filter import YEAR_ROUND
from edgesound.protocol.timestamps import parse_time
from edgesound.recorder import effort_tracker
from edgesound.store.event_log import EventLog
from support.fake_models import replace_species_classifier
from support.samples import generate_hiss, read_audio
from support.stations import NOON, FakeClock, SimulatedRecorder, correct_event_times

RATE_HZ = 8000
HOUR_S = 3600


def get_corrected_summaries(simulation):
    offsets = {
        e["boot"]: e["mono_to_utc_s"] for e in simulation.list_events("clock", clock="synced")
    }
    summaries = [
        correct_event_times(e, offsets.get(e["boot"])) for e in simulation.list_events("summary")
    ]
    return sorted(summaries, key=lambda summary: summary["start"])


def sum_effort(summaries):
    totals = Counter()
    for summary in summaries:
        totals.update(summary["effort"]["gaps"] | {"usable": summary["effort"]["usable_s"]})
    return dict(+totals)


def assert_contiguous(summaries, start_s, end_s):
    assert parse_time(summaries[0]["start"]) == start_s
    assert all(earlier["end"] == later["start"] for earlier, later in pairwise(summaries))
    assert parse_time(summaries[-1]["end"]) == end_s


def sync_clock(clock, utc_s):
    clock.offset_s, clock.has_synced = utc_s - clock.now_s, True


def suspend_clock(clock, duration_s):
    clock.suspended_s += duration_s
    clock.offset_s += duration_s


def run_recorder(directory, classifiers, clock, *, sync_to_s=None):
    """Listens for 20 s. With `sync_to_s`, the clock is then set and it listens for 5 s more."""
    with SimulatedRecorder(directory, classifiers, clock, privacy="no_audio") as simulation:
        simulation.play_hiss(20)
        if sync_to_s:
            sync_clock(clock, sync_to_s)
            simulation.play_hiss(5)
        simulation.recorder.finish()
        return get_corrected_summaries(simulation)


def test_downtime_survives_a_restart_before_the_clock_syncs(tmp_path, classifiers):
    run_recorder(tmp_path, classifiers, FakeClock(boot="a"))
    run_recorder(tmp_path, classifiers, FakeClock(NOON + 20, boot="b", synced=False))
    clock = FakeClock(NOON + 50, boot="b", synced=False, mono_s=1030)
    summaries = run_recorder(tmp_path, classifiers, clock, sync_to_s=NOON + 10 * HOUR_S)
    assert_contiguous(summaries, NOON, NOON + 10 * HOUR_S + 5)
    assert sum_effort(summaries) == {"usable": 65, "not_running": 10 * HOUR_S - 60}


def test_downtime_spans_a_boot_that_never_syncs(tmp_path, classifiers):
    run_recorder(tmp_path, classifiers, FakeClock(boot="a"))
    run_recorder(tmp_path, classifiers, FakeClock(NOON + 20, boot="b", synced=False))
    clock = FakeClock(NOON + 40, boot="c", synced=False)
    summaries = run_recorder(tmp_path, classifiers, clock, sync_to_s=NOON + 20 * HOUR_S)
    assert sum_effort(summaries) == {"usable": 65, "not_running": 20 * HOUR_S - 60}


def test_downtime_follows_a_log_that_has_no_checkpoint(tmp_path, classifiers, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(effort_tracker, "save_checkpoint", lambda *_, **__: None)
        run_recorder(tmp_path, classifiers, FakeClock(boot="a"))
    summaries = run_recorder(tmp_path, classifiers, FakeClock(NOON + HOUR_S, boot="b"))
    assert_contiguous(summaries, NOON, NOON + HOUR_S + 20)


def test_restart_counts_nothing_twice_if_the_checkpoint_is_stale(
    tmp_path, classifiers, monkeypatch
):
    with monkeypatch.context() as patch, SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.play_hiss(55)
        patch.setattr(effort_tracker, "save_checkpoint", lambda *_, **__: None)
        simulation.play_hiss(10)
    summaries = run_recorder(tmp_path, classifiers, FakeClock(NOON + HOUR_S, boot="b"))
    assert_contiguous(summaries, NOON, NOON + HOUR_S + 20)


def test_suspend_is_a_gap_and_does_not_shift_corrected_times(tmp_path, classifiers):
    clock = FakeClock(NOON - 86_400, synced=False)
    with SimulatedRecorder(tmp_path, classifiers, clock) as simulation:
        simulation.play_hiss(70)
        suspend_clock(clock, HOUR_S)
        simulation.play_hiss(10)
        sync_clock(clock, NOON + HOUR_S + 80)
        simulation.play_hiss(10)
        suspend_clock(clock, 8 * HOUR_S)
        simulation.play_hiss(30)
        simulation.recorder.finish()
        summaries = get_corrected_summaries(simulation)
        assert simulation.list_faults() == []
    assert_contiguous(summaries, NOON, NOON + 9 * HOUR_S + 120)
    assert sum_effort(summaries) == {"usable": 120, "suspended": 9 * HOUR_S}


def test_forward_step_of_a_synced_clock_is_a_gap(tmp_path, classifiers):
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.play_hiss(70)
        simulation.clock.offset_s += 300
        simulation.play_hiss(10)
        simulation.recorder.finish()
        summaries = get_corrected_summaries(simulation)
    assert_contiguous(summaries, NOON, NOON + 380)
    assert sum_effort(summaries) == {"usable": 80, "clock_step": 300}


@pytest.mark.parametrize(("boot", "interrupted_s"), [("boot", 10), ("next", 45)])
def test_kill_in_mid_minute_keeps_the_listening_time(tmp_path, classifiers, boot, interrupted_s):
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.play_hiss(110)
    summaries = run_recorder(tmp_path, classifiers, FakeClock(NOON + 300, boot=boot, mono_s=1300))
    assert_contiguous(summaries, NOON, NOON + 320)
    totals = sum_effort(summaries)
    assert 120 <= totals["usable"] <= 130
    assert totals["interrupted"] == pytest.approx(interrupted_s, abs=1)
    assert totals["not_running"] <= 190


def test_checkpoints_are_written_once_in_10_s_and_not_while_paused(
    tmp_path, classifiers, monkeypatch
):
    writes = []
    monkeypatch.setattr(
        effort_tracker, "save_checkpoint", lambda *_, durable: writes.append(durable)
    )
    with SimulatedRecorder(
        tmp_path, classifiers, birds={"duty": {"length_s": 60, "every_s": 600}}
    ) as simulation:
        simulation.run_schedule(60, generate_hiss(1, RATE_HZ))
        listening_count = len(writes)
        simulation.run_schedule(300, generate_hiss(1, RATE_HZ))
    assert (listening_count, any(writes)) == (7, False)  # one at the start
    assert len(writes) - listening_count <= 6  # one with each summary


RUNS = st.fixed_dictionaries(
    {
        "downtime_s": st.sampled_from([0, 3, 50, 5000]),
        "is_new_boot": st.booleans(),
        "duration_s": st.integers(0, 70),
        "suspend_s": st.sampled_from([0, 0, 200]),
        "syncs": st.booleans(),
        "is_killed": st.booleans(),
    }
)


@settings(max_examples=12)
@given(runs=st.lists(RUNS, min_size=1, max_size=5))
def test_summaries_add_up_to_the_elapsed_time(tmp_path_factory, classifiers, runs):
    directory, clock = tmp_path_factory.mktemp("data"), FakeClock(boot="first")
    run_recorder(directory, classifiers, clock)
    utc_s = NOON + 20
    for index, run in enumerate(runs):
        utc_s += run["downtime_s"]
        clock.now_s += run["downtime_s"]
        if run["is_new_boot"]:
            clock = FakeClock(NOON, boot=f"boot-{index}", synced=False)
        with SimulatedRecorder(directory, classifiers, clock, privacy="no_audio") as simulation:
            simulation.unplug_microphone(run["duration_s"])
            suspend_clock(clock, run["suspend_s"])
            utc_s += run["duration_s"] + run["suspend_s"]
            if run["syncs"]:
                sync_clock(clock, utc_s)
            simulation.unplug_microphone(2)
            utc_s += 2
            if not run["is_killed"]:
                simulation.recorder.finish()
    summaries = run_recorder(directory, classifiers, FakeClock(utc_s + 60, boot="last"))
    assert sum(sum_effort(summaries).values()) == pytest.approx(utc_s + 80 - NOON, abs=0.05)


def test_restart_closes_episodes_with_the_duration_known_so_far(
    tmp_path, built_in_classifiers, scene
):
    with SimulatedRecorder(tmp_path, built_in_classifiers, privacy="no_audio") as simulation:
        simulation.play_samples(read_audio(scene, 32_000)[: 18 * 32_000], 32_000)
        simulation.unplug_microphone(12)
        assert len(simulation.event_log.run_with_log(EventLog.list_open_episodes)) == 2
    with SimulatedRecorder(
        tmp_path, built_in_classifiers, FakeClock(NOON + 900, boot="next")
    ) as simulation:
        (alert,), (fault,) = (simulation.list_events(k, state="closed") for k in ("alert", "fault"))
    assert (alert["reason"], fault["reason"]) == ("restart", "restart")
    assert parse_time(alert["end"]) == pytest.approx(NOON + 18, abs=0.1)
    assert fault["duration_s"] == pytest.approx(10, abs=1)


def test_location_filter_is_year_round_until_the_clock_syncs(tmp_path, built_in_classifiers):
    in_range, out_of_range = np.array([True, True]), np.array([False, False])
    masks = dict.fromkeys(range(1, 49), out_of_range) | {YEAR_ROUND: in_range}
    classifiers = replace_species_classifier(built_in_classifiers, [(3, -9), *[(-9, -9)] * 9])
    clock = FakeClock(synced=False)
    with SimulatedRecorder(
        tmp_path, replace(classifiers, weekly_masks=masks), clock, privacy="no_audio"
    ) as simulation:
        simulation.play_hiss(10)
        clock.has_synced = True
        simulation.play_hiss(10)
        assert [event["range"] for event in simulation.list_events("detection")] == [
            "expected",
            "unexpected",
        ]
