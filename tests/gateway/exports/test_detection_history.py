"""Occupancy tables, against cells that were worked out from the events' local times."""

import random
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from edgesound.common.errors import ConfigError
from edgesound.config.recorder import StationSettings
from edgesound.config.sites import Site
from edgesound.protocol.timestamps import parse_time
from support.gateways import build_summary_event, store_events
from support.samples import ANCHOR, build_detection, build_events

OWL = "Strix aluco"


def to_offset_s(text):
    return parse_time(text) - ANCHOR.utc_s


def build_minute(time, station="oak-07", usable_s=60.0, anchor=ANCHOR, **detection_fields):
    """A summary at `time`, with a detection if `detection_fields` is not empty."""
    start_s = to_offset_s(time)
    events = [build_summary_event(start_s, usable_s, station=station, anchor=anchor)]
    if detection_fields:
        detection = build_detection(start_s + 1, **detection_fields)
        events += build_events(detection, station=station, anchor=anchor)
    return events


def build_site(station, zone, **fields):
    settings = StationSettings(id=station, latitude=43.6, longitude=-3.9, timezone=zone)
    return Site(station=settings, **{"name": station} | fields)


def store_sites(store, *sites):
    with store.begin_write() as repositories:
        repositories.sites.replace_sites(sites)


@pytest.fixture
def read_cells(read_table):
    def read(species=OWL, **options):
        rows = read_table("history", species=[species], **options)
        return {r["site"]: " ".join(list(r.values())[5:]) for r in rows if r["species"] == species}

    return read


def test_export_history_follows_each_sites_zone_across_summer_time(store, read_cells, read_table):
    store_sites(
        store,
        build_site("nepal", "Asia/Kathmandu", covariates={"slope": "-2.5", "habitat": "=oak"}),
        build_site("paris", "Europe/Paris", name="Río 1", covariates={"slope": ""}),
        build_site("silent", "Europe/Paris"),
        build_site("ended", "Europe/Paris", end_s=parse_time("2027-03-01T00:00Z")),
    )
    events = [
        *build_minute("2027-03-26T23:59+05:45", "nepal", score=0.9),  # before `from`
        *build_minute("2027-03-27T00:00+05:45", "nepal"),
        *build_minute("2027-03-28T23:59+05:45", "nepal"),
        *build_minute("2027-03-29T00:00+05:45", "nepal", score=0.9),  # in the same stored slot
        *build_minute("2027-03-27T23:30+01:00", "paris", score=0.9),
        *build_minute("2027-03-28T23:30+02:00", "paris"),
        *build_minute("2027-03-29T00:30+02:00", "paris", score=0.9),  # 23:30 in winter time
        *build_minute("2027-03-30T00:00+02:00", "paris", score=0.9),  # after `to`
    ]
    store_events(store, events)
    period = {"since": "2027-03-27", "until": "2027-03-29"}
    expected = {"nepal.1": "0 0 1", "paris.1": "1 0 1", "silent.1": "NA NA NA"}
    assert read_cells(**period) == expected
    assert [list(row.values()) for row in read_table("effort", occasion_days=2, **period)] == [
        ["nepal.1", "2.0", "1.0"],
        ["paris.1", "2.0", "1.0"],
        ["silent.1", "0.0", "0.0"],
    ]
    sites = read_table("sites", **period)
    assert [(s["site"], s["name"], s["slope"], s["habitat"]) for s in sites] == [
        ("nepal.1", "nepal", "-2.5", "'=oak"),
        ("paris.1", "Río 1", "NA", "NA"),
        ("silent.1", "silent", "NA", "NA"),
    ]
    assert [row["local_start"] for row in read_table("csv", **period)] == [
        "2027-03-29T00:00:01.000+05:45",
        "2027-03-27T23:30:01.000+01:00",
        "2027-03-29T00:30:01.000+02:00",
    ]


def test_export_history_applies_effort_verdict_range_and_clock_rules(store, read_cells, caplog):
    events = store_events(
        store,
        [
            *build_minute("2027-05-01T05:00Z", usable_s=59.0, score=0.9),
            *build_minute("2027-05-02T05:00Z", score=0.9),
            *build_minute("2027-05-03T05:00Z", range="unexpected"),
            *build_minute("2027-05-04T05:00Z", range="unexpected"),  # confirmed
            *build_minute("2027-05-05T05:00Z", score=0.9),  # rejected
            *build_minute("2027-05-06T05:00Z", anchor=replace(ANCHOR, is_synced=False), score=0.9),
            *build_minute("2027-05-07T05:00Z"),
            *(
                e.model_copy(update={"replay": True})
                for e in build_minute("2027-05-07T06:00Z", score=1)
            ),
        ],
    )
    with store.begin_write() as repositories:
        repositories.reviews.set_verdict("oak-07", events[7].id, "confirmed", "")
        repositories.reviews.set_verdict("oak-07", events[9].id, "rejected", "")
    assert read_cells() == {"oak-07.1": "NA 1 NA 1 0 NA 0"}
    assert "clock was never set" in caplog.text
    assert "1 cells are NA until you review" in caplog.text
    assert read_cells(min_effort_minutes=0) == {"oak-07.1": "1 1 NA 1 0 NA 0"}
    assert read_cells(confirmed_only=True) == {"oak-07.1": "NA 0 0 1 0 NA 0"}
    assert read_cells(include_all=True) == {"oak-07.1": "NA 1 1 1 1 1 1"}
    assert read_cells(occasion_days=3, min_effort_minutes=2) == {"oak-07.1": "1 1 NA"}
    assert read_cells("Tyto alba") == {"oak-07.1": "NA 0 0 0 0 NA 0"}
    for options in {"species": "Strix aluko"}, {"occasion_days": 0}, {"media_url": "https://a"}:
        with pytest.raises(ConfigError, match=r"Did you mean|from 1 to|does not take media_url"):
            read_cells(**options)


@pytest.mark.parametrize("zone_name", ["Asia/Kathmandu", "Pacific/Chatham", "America/Santiago"])
def test_export_effort_equals_the_sum_of_summaries(store, read_table, zone_name):
    rng, zone, origin_s = (
        random.Random(zone_name),
        ZoneInfo(zone_name),
        parse_time("2027-04-02T00:00Z"),
    )
    move_s, from_s = origin_s + 100_000, parse_time("2027-04-02T07:07Z")
    store_sites(
        store, build_site("oak-07", zone, end_s=move_s), build_site("oak-07", zone, start_s=move_s)
    )
    times_s = [origin_s + 60 * minute for minute in rng.sample(range(4 * 1440), 800)]
    store_events(store, [build_summary_event(time_s - ANCHOR.utc_s) for time_s in times_s])
    expected = defaultdict(float)
    for time_s in (time_s for time_s in times_s if time_s >= from_s):
        day = datetime.fromtimestamp(time_s, zone).date()
        expected[f"oak-07.{1 + (time_s >= move_s)}", str(day)] += 1
    rows = read_table("effort", since="2027-04-02T07:07Z")
    cells = {(r["site"], day): float(text) for r in rows for day, text in list(r.items())[1:]}
    assert {key: minutes for key, minutes in cells.items() if minutes} == expected
