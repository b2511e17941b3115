"""A station's history, and changes of single settings."""

from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import requests

from edgesound.config.overlay import apply_overlay
from edgesound.config.recorder import RecorderConfig
from edgesound.protocol.timestamps import format_time
from edgesound_gateway.services.day_grid import DayGrid
from edgesound_gateway.store import SLOT_S, Deployment
from edgesound_gateway.store.totals import populate_totals
from support.browser import serve_pages
from support.gateways import build_summary_event, execute_sql, get_json, store_events, store_status
from support.samples import ANCHOR, build_detection, build_events

REMOTE = {"settings": "file", "counter": 0, "clips": False}
TOTALS_TABLES = [
    "model_slots",
    "fleet_effort_slots",
    "fleet_species_slots",
    "effort_totals",
    "species_totals",
]


@pytest.fixture
def gateway(database, tmp_path):
    (tmp_path / "oak-07.key").write_text("k" * 64)
    with serve_pages(database, keys_dir=tmp_path) as gateway:
        store_status(gateway.database, remote=REMOTE)
        yield gateway


def post_json(gateway, path, body):
    return requests.post(f"{gateway.url}api/{path}", json=body)


def test_history_and_species_follow_verdicts_and_statuses(gateway):
    database, day = gateway.database, format_time(ANCHOR.utc_s)[:10]
    detections = build_events(build_detection(0), build_detection(-86_400))
    events = store_events(database, [*detections, build_summary_event(0, usable_s=30.0)])
    fields = {"time": format_time(ANCHOR.utc_s), "battery_percent": 71}
    store_status(database, received_s=ANCHOR.utc_s + 9e4, **fields)
    assert get_json(gateway, "species")[0]["first"][:10] < day
    with database.begin_write() as repositories:
        repositories.reviews.set_verdict("oak-07", events[1].id, "rejected")

    (owl,) = get_json(gateway, "species")
    assert (owl["detections"], owl["detections_per_hour"], owl["precision"]) == (1, 120, 0)
    (station,) = get_json(gateway, "species/Strix aluco")["stations"]
    assert station["first"][:10] == station["last"][:10] == owl["first"][:10] == day
    activity = get_json(gateway, "stations/oak-07/history", **{"from": day, "to": day})["activity"]
    expected_cells = {"detections": 1, "battery_percent": 71}
    for key, value in expected_cells.items():
        assert list(np.ravel(activity[key])) == [value if h == 8 else None for h in range(24)]
    assert activity["model_usable_s"] == {"birdnet": [[30 * (h == 8) for h in range(24)]]}

    def dump_totals():
        return [sorted(execute_sql(database, f"SELECT * FROM {name}")) for name in TOTALS_TABLES]

    incremental_totals = dump_totals()
    with database.begin_write() as repositories:
        populate_totals(repositories.totals._connection)
    assert dump_totals() == incremental_totals


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_station_and_species_pages_explain_bad_addresses(gateway):
    for path, text in {
        "stations/oak-07?from=2027-02-01&to=2027-01-01": "before it starts",
        "stations/oak-07?from=1980-01-01&to=2027-01-01": "The limit is 3,660",
        "stations/oak-07?from=soon": "date",
        "stations/none": "no such station",
        "species/none": "No station has detected",
    }.items():
        response = requests.get(gateway.url + path)
        assert response.status_code in (404, 422)
        assert response.headers["Content-Type"].startswith("text/html")
        assert text in response.text


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_update_settings_keeps_other_sent_settings(gateway):
    store_events(gateway.database, build_events(build_detection()))
    text = "Birds: {language: no, thresholds: {tawny owl: 0.2, Pica pica: 0.3}}\n"
    text += "alerts: {gunshot: off}"
    assert post_json(gateway, "stations/oak-07/settings", {"yaml": text}).ok
    values_path = "stations/oak-07/settings/values"
    assert post_json(gateway, values_path, {"alerts.gunshot.open_score": "0.8"}).ok
    assert post_json(gateway, "species-thresholds", {"label": "Strix aluco", "threshold": 0.7}).ok
    sent_text = get_json(gateway, "stations/oak-07")["settings_sent"][0]["text"]
    config = apply_overlay(RecorderConfig(station={"id": "oak-07"}), sent_text)
    assert config.birds.thresholds == {"Pica pica": 0.3, "Strix aluco": 0.7}
    assert config.birds.language == "no"
    assert (config.alerts["gunshot"].enabled, config.alerts["gunshot"].open_score) == (False, 0.8)

    for body in ({}, {"privacy": "off"}, {"birds.threshold": "nan"}, {"birds.min_hits": 1.5}):
        assert post_json(gateway, values_path, body).status_code == 400


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_update_settings_refuses_to_drop_settings_of_another_gateway(gateway):
    store_status(gateway.database, remote=REMOTE | {"settings": "0badc0de"})
    response = post_json(gateway, "stations/oak-07/settings/values", {"birds.threshold": 0.6})
    assert "would drop them" in response.text
    assert not get_json(gateway, "stations/oak-07")["settings_sent"]


@pytest.mark.parametrize("zone_name", ["Europe/Paris", "Asia/Kathmandu", "America/Santiago"])
def test_sum_slots_uses_the_local_hour_all_year(zone_name):
    zone = ZoneInfo(zone_name)
    grid = DayGrid(date(2026, 12, 31), 365, zone)
    slots, expected_sums = np.arange(grid.first_slot, grid.end_slot), np.zeros((365, 24))
    for slot in slots:
        midpoint = datetime.fromtimestamp((slot + 0.5) * SLOT_S, zone)
        expected_sums[(midpoint.date() - grid.days[0]).days, midpoint.hour] += slot
    assert (grid.sum_slots(slots, slots) == expected_sums).all()


def test_compute_sun_times_follows_clock_changes_and_omits_polar_night():
    grid = DayGrid(date(2026, 12, 31), 365, ZoneInfo("Europe/Paris"))
    paris = Deployment("a", None, (48.86, 2.35))
    sunrise = grid.compute_sun_times([paris]).sunrise
    assert sunrise[86:88] == pytest.approx([6.6, 7.57], abs=0.05)  # 28 and 29 March
    assert grid.compute_sun_times([replace(paris, position=(78.2, 15.6))]).sunrise[0] is None
