"""A simulated week with too little solar power, second by second."""

import random
from collections import Counter
from itertools import groupby

import pytest

from edgesound.power.battery import BatteryMonitor, BatteryReading
from support.battery_profile import simulate_battery_percent
from support.fake_models import replace_species_classifier
from support.samples import generate_hiss
from support.stations import SimulatedRecorder

pytestmark = pytest.mark.slow

WEEK_S = 7 * 86_400


def test_effort_adds_up_to_a_week_through_all_power_stages(
    tmp_path, built_in_classifiers, monkeypatch
):
    monkeypatch.setattr(BatteryMonitor, "_poll_battery", lambda _: None)
    rng, one_second = random.Random(1), generate_hiss(1, 8000)
    with SimulatedRecorder(
        tmp_path, replace_species_classifier(built_in_classifiers), power="on"
    ) as simulation:
        for elapsed_s in range(0, WEEK_S, 60):
            simulation.resources.battery.reading = BatteryReading(
                simulate_battery_percent(elapsed_s, rng)
            )
            simulation.run_schedule(60, one_second)
        simulation.recorder.finish()
        efforts = [summary["effort"] for summary in simulation.list_events("summary")]
        faults = simulation.list_faults()
    stages = [max(e["savings"], key=e["savings"].get, default="normal") for e in efforts]
    falling_stages = ["normal", "wide_hop", "alerts_only"]
    assert [stage for stage, _ in groupby(stages)] == [
        *falling_stages,
        "stopped",
        *falling_stages[::-1],
    ]
    assert len(faults) == 4
    totals_s = sum((Counter(e["gaps"] | {"usable": e["usable_s"]}) for e in efforts), Counter())
    print(totals_s)
    assert totals_s.total() == pytest.approx(WEEK_S, abs=0.1)
