"""Conditions that no event reports."""

import time
from types import SimpleNamespace

import pytest

from edgesound.detect.findings import Fault
from edgesound_gateway.outputs import manager as manager_module
from edgesound_gateway.outputs import station_monitor
from edgesound_gateway.outputs.manager import OutputManager
from support.gateways import execute_sql, run_gateway
from support.outputs import STATUS_FIELDS, build_config, ingest_events, ingest_messages
from support.samples import build_events, number_events
from support.tools import wait_until


class SimulatedFleet:
    """An output manager on a fake clock, with stations that send a status every minute."""

    def __init__(self, store, endpoint, monkeypatch):
        self.store, self.endpoint, self.now_s = store, endpoint, time.time()
        monkeypatch.setattr(manager_module, "time", SimpleNamespace(time=lambda: self.now_s))
        self.restart_manager()

    def restart_manager(self):
        config = build_config({"webhook": self.endpoint.url}, never_connected_after_s=3600)
        self.manager = OutputManager(config, self.store)

    def update_station(self, station, **values):
        ((column, value),) = values.items()
        execute_sql(
            self.store,
            f"INSERT INTO stations (station, {column}) VALUES ('{station}', {value}) "
            f"ON CONFLICT (station) DO UPDATE SET {column} = {value}",
        )

    def run_minutes(self, minute_count, *station_ids, broker_error_message=None, **status):
        """Returns the titles that are delivered."""
        for _ in range(minute_count):
            self.now_s += 60
            if station_ids:
                messages = [(station, "status", STATUS_FIELDS | status) for station in station_ids]
                ingest_messages(self.store, self.manager, messages, self.now_s)
            self.manager.check_stations(broker_error_message)
        self.endpoint.accepted.clear()
        assert self.manager.workers[0].deliver_pending_messages() is None
        return self.endpoint.titles


@pytest.fixture
def fleet(store, endpoint, monkeypatch):
    return SimulatedFleet(store, endpoint, monkeypatch)


def test_monitor_reports_silence_and_a_stall_once(fleet):
    assert fleet.run_minutes(2, "oak-07", faults=["stalled"]) == ["oak-07 cannot hear: stalled"]
    assert fleet.run_minutes(14) == []
    assert fleet.run_minutes(2) == ["oak-07 has gone silent"]
    fleet.restart_manager()
    assert fleet.run_minutes(20) == []
    assert fleet.run_minutes(2, "oak-07") == ["oak-07 is back", "Fault over at oak-07: stalled"]


def test_monitor_reports_a_broker_outage_once(fleet):
    fleet.run_minutes(1, "oak-07", "ash-02")
    assert fleet.run_minutes(1, broker_error_message="No link.") + fleet.run_minutes(1) == []
    titles = fleet.run_minutes(30, broker_error_message="No link.")
    assert titles == ["The gateway cannot reach the broker"]
    fleet.restart_manager()
    assert fleet.run_minutes(30, broker_error_message="No link.") == []
    assert fleet.run_minutes(10) == ["The gateway is connected to the broker again"]
    assert fleet.run_minutes(10, "oak-07") == ["ash-02 has gone silent"]


def test_monitor_ignores_a_suspend_but_not_silence_on_an_unstable_link(fleet):
    fleet.run_minutes(1, "oak-07")
    fleet.now_s += 7200
    assert fleet.run_minutes(2) == []
    titles = []
    for _ in range(5):
        titles += fleet.run_minutes(1, broker_error_message="No link.") + fleet.run_minutes(4)
    assert titles == ["oak-07 has gone silent"]


def test_monitor_reports_a_station_that_never_connected_unless_retired(fleet):
    fleet.run_minutes(1, "yew-09")
    for station in ("oak-07", "ash-02"):
        fleet.update_station(station, provisioned_s=fleet.now_s)
    for station in ("ash-02", "yew-09"):
        fleet.update_station(station, retired_s=fleet.now_s)
    fault = Fault(start_s=0, code="no_microphone", state="open", detail="Unplugged.")
    ingest_events(
        fleet.store, fleet.manager, *number_events(build_events(fault, station="yew-09"), "aa")
    )
    assert fleet.run_minutes(59) == []
    assert fleet.run_minutes(5) == ["oak-07 has never connected"]
    assert fleet.run_minutes(2, "oak-07") == ["oak-07 has connected"]


def test_monitor_reports_a_duplicate_station_id(fleet):
    fleet.run_minutes(1, "oak-07")
    fleet.update_station("oak-07", duplicate_s=fleet.now_s)
    assert fleet.run_minutes(2, "oak-07") == ["Two units use the id oak-07"]
    fleet.now_s += 7 * 86_400
    assert fleet.run_minutes(2, "oak-07") == ["Only one unit uses the id oak-07 now"]


def test_gateway_reports_a_stopped_broker_and_no_silent_station(
    tmp_path, broker, endpoint, monkeypatch
):
    monkeypatch.setattr(station_monitor, "CHECK_INTERVAL_S", 0.1)
    settings = {"notify": {"webhook": endpoint.url}, "silent_after_s": 1.5}
    with run_gateway(f"sqlite:///{tmp_path}/gateway.db", broker.start(), **settings) as gateway:
        ingest_messages(gateway.database, gateway.outputs, [("oak-07", "status", STATUS_FIELDS)])
        broker.stop()
        wait_until(lambda: endpoint.accepted)
        broker.start()
        wait_until(lambda: len(endpoint.accepted) == 3)
    types = [payload["type"] for payload in endpoint.accepted]
    assert types == ["broker_open", "broker_closed", "silent_open"]
