"""Event times under drift, clock sync and time zones."""

import time
from datetime import date, timedelta

import pytest

from edgesound.models.range_filter import get_week_number
from edgesound.protocol.timestamps import format_time, parse_time
from support.stations import NOON, FakeClock, SimulatedRecorder, correct_event_times
from support.tools import parse_json_lines, run_edgesound


def get_start_times(events):
    return [parse_time(event["start"]) for event in events]


DAY_S = 86_400


@pytest.mark.parametrize("ppm", [500, -500])
def test_track_arrival_corrects_device_drift(tmp_path, classifiers, ppm):
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.play_hiss(1805, device_second_s=1 + ppm / 1e6)
        last = simulation.list_events("summary")[-1]
    assert parse_time(last["end"]) == pytest.approx(NOON + 1800 * (1 + ppm / 1e6), abs=0.02)
    assert last["effort"]["gaps"] == {}


def test_track_arrival_records_unreported_loss_as_a_gap(tmp_path, classifiers):
    with SimulatedRecorder(tmp_path, classifiers) as simulation:
        simulation.play_hiss(15)
        simulation.drop_audio(7, None)
        simulation.play_hiss(50)
        assert simulation.list_events("summary")[0]["effort"]["gaps"] == {"overflow": 7}


def test_clock_sync_corrects_a_boot_that_was_three_days_behind(tmp_path, classifiers):
    with SimulatedRecorder(
        tmp_path, classifiers, FakeClock(NOON - 3 * DAY_S, synced=False)
    ) as simulation:
        simulation.play_hiss(70)
        simulation.clock.offset_s += 3 * DAY_S
        simulation.clock.has_synced = True
        simulation.play_hiss(60)
        early, clock, late = simulation.list_events()
    assert (early["clock"], get_start_times([early])) == ("unsynced", [NOON - 3 * DAY_S])
    assert (late["clock"], get_start_times([late])) == ("synced", [NOON + 60])
    assert get_start_times([correct_event_times(early, clock["mono_to_utc_s"])]) == [NOON]
    exported = parse_json_lines(
        run_edgesound("export", "--data-dir", tmp_path, "--correct-times").stdout
    )
    assert (exported[0]["clock"], exported[0]["end"]) == ("corrected", late["start"])


def test_clock_sync_during_downtime_is_logged_at_restart(tmp_path, classifiers):
    with SimulatedRecorder(
        tmp_path, classifiers, FakeClock(NOON - DAY_S, synced=False)
    ) as simulation:
        simulation.play_hiss(65)
    with SimulatedRecorder(tmp_path, classifiers, FakeClock(NOON + 100, mono_s=1100)) as simulation:
        early, _, clock, downtime = simulation.list_events()
    assert downtime["effort"]["gaps"] == {"interrupted": 10, "not_running": 29}
    assert get_start_times([correct_event_times(early, clock["mono_to_utc_s"])]) == [NOON]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "Pacific/Chatham"])
@pytest.mark.parametrize(
    "start_time", ["2027-03-28T00:59:00Z", "2027-10-31T00:59:00Z", "2027-12-31T23:59:00Z"]
)
def test_get_utc_s_ignores_timezone_daylight_saving_and_new_year(
    tmp_path, classifiers, zone, start_time
):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        with SimulatedRecorder(
            tmp_path, classifiers, FakeClock(parse_time(start_time))
        ) as simulation:
            simulation.play_hiss(125)
            starts = [event["start"] for event in simulation.list_events()]
    time.tzset()
    assert starts == [format_time(parse_time(start_time) + s) for s in (0, 60)]


def test_get_week_number_maps_every_date_to_one_of_48_weeks():
    weeks = [get_week_number(date(2028, 1, 1) + timedelta(days)) for days in range(366)]
    assert weeks == sorted(weeks)
    assert set(weeks) == set(range(1, 49))
