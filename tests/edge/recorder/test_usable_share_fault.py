"""The `mostly_unusable` fault."""

import numpy as np
import pytest

from edgesound.detect.findings import Summary
from edgesound.detect.usable_share import UsableShareMonitor
from edgesound.protocol.events import Effort
from support.samples import generate_hiss
from support.stations import SimulatedRecorder

RATE_HZ = 8000


def play_zeros_with_spikes(simulation):
    samples = np.zeros(125 * RATE_HZ)
    samples[100 :: 20 * RATE_HZ] = 3 / 32_768
    simulation.play_samples(samples, RATE_HZ)


def play_with_overflows(simulation):
    for _ in range(125):
        simulation.drop_audio(0.75, "overflow")
        simulation.play_samples(generate_hiss(0.25, RATE_HZ), RATE_HZ)


def play_mixed_failures(simulation):
    for _ in range(3):
        simulation.play_samples(np.zeros(15 * RATE_HZ), RATE_HZ)
        simulation.drop_audio(15, "overflow")
        simulation.play_hiss(15)


@pytest.mark.parametrize("play", [play_zeros_with_spikes, play_with_overflows, play_mixed_failures])
def test_low_usable_share_opens_a_fault(tmp_path, classifiers, play):
    with SimulatedRecorder(tmp_path, classifiers, privacy="no_audio") as simulation:
        play(simulation)
        assert simulation.get_status().faults == ["mostly_unusable"]
        simulation.recorder.finish()
        assert simulation.list_events("fault", state="closed")[0]["reason"] == "stopped"


def test_low_usable_share_does_not_repeat_a_specific_fault(tmp_path, classifiers):
    with SimulatedRecorder(tmp_path, classifiers, privacy="no_audio") as simulation:
        simulation.play_hiss(10)
        simulation.unplug_microphone(400)
        simulation.play_hiss(135)
        assert simulation.list_faults() == [("no_microphone", "open"), ("no_microphone", "closed")]


def get_transitions(efforts):
    monitor = UsableShareMonitor()
    return [
        (index, fault.state)
        for index, effort in enumerate(efforts)
        for fault in monitor.process_findings(
            60 * index, [Summary(start_s=60 * index, effort=effort)]
        )
    ]


GOOD, BAD = Effort(usable_s=60, gaps={}), Effort(usable_s=6, gaps={"overflow": 54})


def test_usable_fraction_fault_opens_after_three_low_minutes_and_clears_after_four_normal():
    assert get_transitions([GOOD] * 9 + [BAD] * 2 + [GOOD] * 9) == []
    assert get_transitions([GOOD] * 9 + [BAD] * 9 + [GOOD] * 9) == [(11, "open"), (21, "closed")]


@pytest.mark.parametrize("reason", ["schedule", "battery", "suspended"])
def test_usable_share_ignores_deliberate_pauses(reason):
    pause = [Effort(gaps={reason: 60})] * 29
    assert get_transitions([Effort(usable_s=10, gaps={reason: 50}), *pause] * 40) == []
    assert get_transitions([BAD, *pause] * 3) == [(30, "open")]
