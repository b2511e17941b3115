"""Stations that never connected, are retired, or share an id."""

import re

import pytest
import requests

from edgesound_gateway.services.fleet import list_stations
from support.gateways import (
    build_status_fields,
    build_summary_event,
    get_json,
    run_gateway,
    store_events,
    store_messages,
    store_status,
)
from support.samples import build_alert, build_events, number_events
from support.tools import run_edgesound, wait_until, write_yaml


def test_list_stations_includes_a_provisioned_station_until_it_is_retired(
    tmp_path, broker, database
):
    (tmp_path / "keys").mkdir()
    for name in ("oak-07", "ash-02", "elm-03"):
        (tmp_path / "keys" / f"{name}.key").write_text("k" * 32)

    def get_concerns():
        return {s["station"]: (s["state"], s["concerns"]) for s in get_json(gateway, "stations")}

    with run_gateway(database, broker.start(), keys_dir=tmp_path / "keys") as gateway:
        store_events(gateway.database, build_events(build_alert()))
        wait_until(lambda: len(get_concerns()) == 3, timeout_s=20)
        assert get_concerns()["oak-07"] == ("online", [])
        assert get_concerns()["ash-02"] == ("offline", ["never connected"])
        assert re.search(r"Stations to check</dt>\s*<dd[^>]*>2<", requests.get(gateway.url).text)
        assert requests.get(gateway.url + "stations/ash-02").ok
        metrics = requests.get(gateway.url + "metrics").text
        assert 'edgesound_station_never_connected{station="ash-02"} 1.0' in metrics
        assert requests.post(gateway.url + "api/stations/oak-07/retire", json={}).ok
        assert requests.post(gateway.url + "api/stations/oak-7/retire", json={}).status_code == 404
        assert get_concerns()["oak-07"] == ("retired", [])
        assert "oak-07" not in requests.get(gateway.url + "metrics").text
        assert [len(alerts) for alerts in get_json(gateway, "alerts").values()] == [0, 1]
        store_status(gateway.database, last=1)
        assert get_concerns()["oak-07"] == ("retired", ["still reporting"])
        assert requests.post(gateway.url + "api/stations/oak-07/reinstate", json={}).ok
    for name in ("oak-07", "elm-03"):
        (tmp_path / "keys" / f"{name}.key").unlink()
    with run_gateway(database, broker, keys_dir=tmp_path / "keys") as gateway:
        wait_until(lambda: sorted(get_concerns()) == ["ash-02", "oak-07"], timeout_s=20)
        assert get_concerns()["oak-07"] == ("online", [])


def test_retire_command_is_reversible_and_keeps_events(sqlite_store, tmp_path):
    store_messages(
        sqlite_store,
        ("oak-07", "summary", number_events([build_summary_event(0)])[0]),
        received_s=1e9,
    )
    config = write_yaml(tmp_path / "gateway.yaml", database="sqlite:///gateway.db")
    for options, expected in ((), ("retired", 0, 1)), (("--undo",), ("silent", 8, 1)):
        run_edgesound("retire", "oak-07", "--config", config, *options)
        assert [(s.state, s.urgency, s.stored) for s in list_stations(sqlite_store, 900)] == [
            expected
        ]


_A, _B = build_status_fields("a"), build_status_fields("b")


@pytest.mark.parametrize(
    ("statuses", "is_duplicate"),
    [
        pytest.param([_A, _B] * 3, True, id="two logs"),
        pytest.param(
            [build_status_fields("a", last) for last in (9, 5) * 3], True, id="cloned log"
        ),
        pytest.param([_A | {"instance": name} for name in "xyx"], True, id="two instances"),
        pytest.param([_A | {"instance": name} for name in "uvwxyz"], False, id="restarts"),
        pytest.param([build_status_fields(log) for log in "abcdef"], False, id="disk swaps"),
        pytest.param([_A, _B, _A, _B], False, id="disk swapped back"),
        pytest.param(
            [build_status_fields("a", last) for last in (9, 5, 6, 7)], False, id="restore"
        ),
        pytest.param(
            [
                s
                for log in "wxyz"
                for s in (build_status_fields(log), _A | {"earlier": [build_status_fields(log)]})
            ],
            False,
            id="storage faults",
        ),
    ],
)
def test_list_stations_reports_two_recorders_with_one_id(sqlite_store, statuses, is_duplicate):
    for status in statuses:
        store_status(sqlite_store, **status)
    assert ("duplicate id" in list_stations(sqlite_store, 900)[0].concerns) == is_duplicate
