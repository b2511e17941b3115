"""The station and species pages in a browser, on the demo's simulated fleet."""

import math
from collections import Counter
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from edgesound_gateway.demo.simulated_fleet import (
    TIMEZONE,
    populate_simulated_fleet,
    write_station_keys,
)
from support.browser import MARKUP, PHONE_WIDTH, assert_layout_intact, serve_pages
from support.charts import (
    build_hour_rows,
    list_clipped_labels,
    list_counted_detections,
    list_local_events,
    read_traces,
    sum_by_cell,
    visit_chart_page,
)
from support.gateways import build_summary_event, execute_sql, store_events
from support.samples import build_detection, build_events

ZONE = ZoneInfo(TIMEZONE)
ROBIN = "Erithacus rubecula"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleet")
    write_station_keys(directory)
    url = f"sqlite:///{directory}/gateway.db"
    with serve_pages(url, timezone=TIMEZONE, keys_dir=directory) as gateway:
        populate_simulated_fleet(gateway.database, gateway.config.clips_directory, day_count=7)
        yield gateway


def select_events(events, **fields):
    return [(start, event) for start, event in events if fields.items() <= event.items()]


def sum_model_effort(summaries, model="birdnet"):
    return sum_by_cell(summaries, lambda event: event["effort"]["by_model"][model])


def list_days(events):
    return sorted({start.date().isoformat() for start, _ in events})


def get_last_sent_text(gateway):
    return execute_sql(gateway.database, "SELECT text FROM requests ORDER BY number DESC")[0][0]


def test_station_charts_equal_the_events_on_a_phone(gateway, open_page):
    database, station = gateway.database, "sim-oak"
    summaries = select_events(list_local_events(database, "summary", ZONE), station=station)
    detections = select_events(list_counted_detections(database, ZONE), station=station)
    days, efforts = list_days(summaries), sum_model_effort(summaries)
    page = open_page(gateway.url, width=PHONE_WIDTH, timezone_id="Asia/Tokyo", has_touch=True)
    visit_chart_page(page, f"/stations/{station}?from={days[0]}&to={days[-1]}")

    heat_map, hatching, sunrise, sunset = read_traces(page, "activity-chart")
    assert heat_map["z"] == build_hour_rows(days, sum_by_cell(detections), efforts)
    assert hatching["x"]
    assert all(5 < hour < 9 for hour in sunrise["y"])
    assert all(16 < hour < 23 for hour in sunset["y"])

    totals = Counter(event["label"] for _, event in detections)
    labels = sorted(totals, key=lambda label: (-totals[label], label))
    day_rows, hour_rows = (read_traces(page, f"species-{k}-chart")[0]["z"] for k in ("day", "hour"))
    for label, by_day, by_hour in zip(labels, day_rows, hour_rows, strict=True):
        counts = sum_by_cell(select_events(detections, label=label))
        assert [n or 0 for n in by_day] == [sum(counts[d, h] for h in range(24)) for d in days]
        assert by_hour == [sum(counts[d, h] for d in days) for h in range(24)]

    effort_rows = [read_traces(page, f"effort-chart-{index}")[0]["z"] for index in range(2)]
    assert effort_rows[0] != effort_rows[1]  # Only birdnet was idle during the fault `behind`.
    for rows, model in zip(effort_rows, ("birdnet", "cnn10"), strict=True):
        minutes = Counter({k: s / 60 for k, s in sum_model_effort(summaries, model).items()})
        assert rows == build_hour_rows(days, minutes, minutes)

    is_hourly = len(days) <= 7
    steps = [(day, hour) for day in days for hour in (range(24) if is_hourly else [None])]
    groups = [
        [e for start, e in summaries if str(start.date()) == day and hour in (None, start.hour)]
        for day, hour in steps
    ]
    for leq_db, group in zip(read_traces(page, "level-chart")[0]["y"], groups, strict=True):
        energies = [10 ** (event["levels"]["leq_db"] / 10) / len(group) for event in group]
        assert leq_db == (
            pytest.approx(10 * math.log10(sum(energies)), abs=0.06) if group else None
        )
    for trace in read_traces(page, "class-chart"):
        flags = [[event["classes"][trace["name"]]["active"] for event in group] for group in groups]
        assert trace["y"] == [round(sum(f) / len(f), 3) if f else None for f in flags]

    query = f"SELECT slot, percent FROM battery_slots WHERE station = '{station}'"
    readings = [
        (datetime.fromtimestamp(s * 1800, ZONE), p) for s, p in execute_sql(database, query)
    ]
    sums, counts = sum_by_cell(readings, float), sum_by_cell(readings)
    cells = [(day, hour) for day in days for hour in range(24)]
    expected_percents = [sums[cell] / counts[cell] if counts[cell] else None for cell in cells]
    assert read_traces(page, "battery-chart")[0]["y"] == expected_percents

    faults = select_events(list_local_events(database, "fault", ZONE), station=station)
    ((start, fault),) = select_events(faults, state="closed")
    (bars,) = read_traces(page, "fault-chart")
    assert (bars["y"], bars["x"]) == (["behind"], [fault["duration_s"] * 1000])
    assert bars["base"] == [start.strftime("%Y-%m-%dT%H:%M:%S")]

    page.locator("#activity-chart .nsewdrag").tap()
    expect(page.locator("#activity-chart .hovertext")).to_contain_text("Detections: ")
    assert_layout_intact(page)
    assert list_clipped_labels(page) == []


def test_species_charts_equal_the_events_and_threshold_is_sent(gateway, open_page):
    database = gateway.database
    summaries = list_local_events(database, "summary", ZONE)
    all_detections = list_counted_detections(database, ZONE)
    counts = sum_by_cell(select_events(all_detections, label=ROBIN))
    days, efforts = list_days(summaries), sum_model_effort(summaries)
    page = open_page(gateway.url, width=PHONE_WIDTH)
    visit_chart_page(page, "/species")
    (curve,) = read_traces(page, "accumulation-chart")
    assert curve["y"] == [
        len({event["label"] for start, event in all_detections if str(start.date()) <= x[:10]})
        for x in curve["x"]
    ]
    page.get_by_label("Find a species").fill("robin")
    expect(page.locator("tbody tr:visible")).to_contain_text([f"{counts.total():,}"])
    page.get_by_role("link", name="European Robin").click()

    assert read_traces(page, "activity-chart")[0]["z"] == build_hour_rows(days, counts, efforts)

    def sum_cells(sums, key):
        return sum(value for cell, value in sums.items() if key in cell)

    def compute_rates(keys):
        return pytest.approx([sum_cells(counts, k) * 3600 / sum_cells(efforts, k) for k in keys])

    day_rates, running_total = read_traces(page, "day-chart")
    assert day_rates["y"] == compute_rates(days)
    assert running_total["y"][-1] == counts.total()
    assert read_traces(page, "hour-chart")[0]["y"] == compute_rates(range(24))
    query = f"SELECT score, verdict FROM events JOIN reviews USING (number) WHERE label = '{ROBIN}'"
    bins = Counter((int(score * 20), verdict) for score, verdict in execute_sql(database, query))
    assert [trace["y"] for trace in read_traces(page, "verdict-chart")] == [
        [bins[index, verdict] for index in range(20)] for verdict in ("rejected", "confirmed")
    ]
    assert_layout_intact(page)
    assert list_clipped_labels(page) == []

    page.get_by_label("Threshold", exact=True).fill("0.66")
    page.get_by_role("combobox").select_option("sim-fir")
    page.get_by_role("button", name="Send threshold").click()
    expect(page.locator("#sent-thresholds")).to_contain_text("sim-fir 0.66 waiting")
    assert "open_score: 0.4" in get_last_sent_text(gateway)


def test_station_settings_form_keeps_input_and_shows_refusals(gateway, open_page):
    path = f"/stations/sim-fen?to={datetime.now().date() - timedelta(400)}&days=1"
    page = open_page(gateway.url)
    visit_chart_page(page, path)
    expect(page.locator("#species")).to_contain_text("was not listening")
    for index in range(2):
        assert read_traces(page, f"effort-chart-{index}")[0]["z"] == [[None]] * 24

    threshold = page.get_by_label("Species threshold")
    expect(threshold).to_have_value("0.5")
    threshold.fill("0.7")
    page.route("**/settings/values", lambda route: route.fulfill(status=502), times=1)
    page.get_by_role("button", name="Send changes").click()
    expect(page.locator("#settings-form .form-error")).to_be_visible()
    expect(threshold).to_have_value("0.7")
    page.get_by_role("button", name="Send changes").click()
    expect(page.locator("#settings-outcome .warning")).to_contain_text("not in force yet")
    expected_text = "alerts:\n  chainsaw:\n    open_score: 0.4\nbirds:\n  threshold: 0.7\n"
    assert get_last_sent_text(gateway) == expected_text

    with gateway.database.begin_write() as repositories:
        (request,) = repositories.requests.list_requests("sim-fen", "settings", 1)
        repositories.requests.set_state(request.number, "refused", MARKUP)
    gateway.record_change()
    expect(page.locator("#settings-outcome .danger")).to_contain_text(MARKUP)
    expect(threshold).to_have_value("0.5")


def test_station_page_shows_a_name_with_markup_as_text(tmp_path, open_page):
    label = f"<b>a/b</b> {MARKUP}"
    with serve_pages(f"sqlite:///{tmp_path}/gateway.db") as gateway:
        detection = build_detection(label=label, common_name=None)
        store_events(gateway.database, [*build_events(detection), build_summary_event(0)])
        page = open_page(gateway.url, width=PHONE_WIDTH)
        visit_chart_page(page, "/stations/oak-07")
        expect(page.locator("#species-hour-chart g.ytick")).to_contain_text("<b>a/b</b>")
        assert_layout_intact(page)
        page.locator("#detections").get_by_role("link", name=label).click()
        expect(page.locator("h1")).to_have_text(label)
