"""Selection of the power-saving stage."""

import random
from itertools import groupby

from edgesound.config.power import PowerSettings
from edgesound.power.battery import BatteryReading
from edgesound.power.policy import PowerPolicy
from support.battery_profile import simulate_battery_percent


def test_update_stage_does_not_oscillate_over_a_cloudy_week():
    policy, rng, stages = PowerPolicy(PowerSettings()), random.Random(0), []
    for time_s in range(0, 7 * 86_400, 60):
        policy.update_stage(time_s, BatteryReading(simulate_battery_percent(time_s, rng)))
        stages.append(policy.stage)
    assert [stage for stage, _ in groupby(stages)] == [0, 1, 2, 3, 2, 1, 0]


def test_update_stage_returns_to_normal_after_the_sensor_fails():
    policy = PowerPolicy(PowerSettings())
    for minute in range(30):
        policy.update_stage(
            60 * minute, BatteryReading(2) if minute < 5 else BatteryReading(error_message="broken")
        )
        assert policy.stage == (3 if 2 <= minute < 15 else 0)
