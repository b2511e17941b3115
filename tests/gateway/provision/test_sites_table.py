"""The table of sites, as spreadsheets save it."""

import pytest

from edgesound.common.errors import ConfigError
from edgesound.config.sites import read_sites

SITES = "station,latitude,longitude\noak-07,43.6,3.9\nelm-2,-1,0\n"


@pytest.mark.parametrize(
    "saved_text",
    [
        '\ufeffSites\r\n\r\nSite;Lat (°N);LONG;N\r\noak-07;43,6;3,9;"a;\nb"\r\n;;;\r\nelm-2;-1;0;',
        "lon\tname\tlat\n3.9\t oak-07 \t43.6°\n\n0\telm-2\t\N{MINUS SIGN}1\n",
        'sep=,\nstation, latitude, longitude,\noak-07, "43,6", "3,9",\nelm-2, -1, 0,\n',
    ],
)
def test_read_sites_accepts_spreadsheet_dialects(tmp_path, saved_text):
    (tmp_path / "clean.csv").write_text(SITES)
    (tmp_path / "saved.csv").write_bytes(saved_text.encode())
    assert read_sites(tmp_path / "saved.csv") == read_sites(tmp_path / "clean.csv")


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("43.6,3.9", "43,6,3,9", "line 2: there are more cells than headings"),
        ("43.6", "43°36'E", "line 2: latitude is"),
        ("43.6", "143.6", "line 2: station.latitude"),
        ("elm-2", "OAK-07", "line 3: OAK-07 is also on line 2"),
        ("elm-2", "", "line 3: the station has no name"),
        ("latitude", "northing", "no header line with the columns station, latitude, longitude"),
    ],
)
def test_read_sites_names_the_invalid_line(tmp_path, old, new, expected_message):
    (tmp_path / "sites.csv").write_text(SITES.replace(old, new))
    with pytest.raises(ConfigError, match=expected_message):
        read_sites(tmp_path / "sites.csv")
