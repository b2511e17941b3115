"""Deployments, names and coordinates in the table of sites."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesound.analyze.context import AnalysisContext, index_sites
from edgesound.common.errors import ConfigError
from edgesound.config.recorder import StationSettings
from edgesound.config.sites import derive_station_id, read_site_table, read_sites
from edgesound.protocol.timestamps import format_time

SITES = """station,latitude,longitude,timezone,start,end,habitat
Río-1,42.6,-76.4,America/New_York,2026-03-08 12:00,2026-03-09,fen
Río-1,42.5,-76.4,America/New_York,2026-03-01,,oak
Plot 4,42.5,-76.4,+02:00,,,
"""


def write_table(directory, text):
    (directory / "sites.csv").write_text(text, "utf-8")
    return directory / "sites.csv"


def test_read_site_table_orders_deployments_in_local_time(tmp_path):
    first, second, plot = read_site_table(write_table(tmp_path, SITES))
    assert [format_time(t)[:16] for t in (first.start_s, first.end_s, second.end_s)] == [
        "2026-03-01T05:00",
        "2026-03-08T16:00",
        "2026-03-10T04:00",
    ]
    assert (first.station.id, first.name, first.covariates) == (
        "Rio-1",
        "Río-1",
        {"habitat": "oak"},
    )
    assert (plot.station.id, plot.start_s, plot.end_s) == ("Plot-4", None, None)
    assert read_sites(tmp_path / "sites.csv")["Rio-1"]["station"]["latitude"] == 42.6


@pytest.mark.parametrize(
    "cells",
    [
        "42.5 N,76.25 W",
        "N42.5,W 76.25",
        "42.5°n,-76.25°",
        '"42,5 N","76,25 W"',
        "42°30'N,76° 15' 00'' W",
        "42 30 N,76°15.0\N{PRIME}W",
    ],
)
def test_read_site_table_parses_coordinates(tmp_path, cells):
    (site,) = read_site_table(write_table(tmp_path, f"site,lat,lon\na,{cells}\n"))
    assert site.station.position == (42.5, -76.25)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("42.6,", "42.6 W,", "line 2: latitude is '42.6 W'"),
        ("-76.4", "-76.4 W", "line 2: longitude is '-76.4 W'"),
        ("42.6,", "42°66'N,", "line 2: latitude is"),
        ("2026-03-01", "03/01/2026", "line 3: start is '03/01/2026', but should have its year"),
        ("2026-03-09", "2026-03-07", "line 2: start is not before end"),
        ("2026-03-01,", "2026-03-01,2026-03-08", "line 2: Río-1 starts before its deployment"),
        ("2026-03-08 12:00", "2026-03-01", "line 3: Río-1 is also on line 2"),
        ("Plot 4", "Rio 1", "is also on line 4, as Rio 1"),
        ("longitude", "Longitude (°W)", "has the heading 'Longitude"),
        ("Plot 4,42.5,-76.4,+02:00", "Checked in May", "line 4: 'Checked in May' has no position"),
        ("America/New_York", "", "line 2: start has no time zone"),
    ],
)
def test_read_site_table_names_the_invalid_line(tmp_path, old, new, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        read_site_table(write_table(tmp_path, SITES.replace(old, new, 1)))


@given(st.text(min_size=1, max_size=100))
def test_derive_station_id_returns_a_valid_id(name):
    station_id = derive_station_id(name)
    assert derive_station_id(StationSettings(id=station_id).id) == station_id


@pytest.mark.parametrize(
    ("path", "expected_id"),
    [
        ("/cards/rio 1/a.wav", "Rio-1"),
        ("/cards/Ri\N{COMBINING ACUTE ACCENT}o-1/DATA/a.wav", "Rio-1"),
        ("/cards/Río-1/PLOT_4_20260520_100000.wav", "Plot-4"),
        ("/cards/Plot 44/a.wav", None),
    ],
)
def test_find_sites_ignores_case_accents_and_separators(tmp_path, path, expected_id):
    sites = index_sites(read_site_table(write_table(tmp_path, SITES)))
    context = AnalysisContext(settings=None, models_dir=tmp_path, station=None, sites=sites)
    assert next((site.station.id for site in context.find_sites(Path(path))), None) == expected_id
