"""The notifications of incidents."""

import itertools

import pytest

from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.outputs.delivery_check import send_test_notifications
from edgesound_gateway.outputs.manager import OutputManager
from support.incidents import build_episode, list_incidents, store_positions
from support.outputs import build_config, ingest_events


@pytest.fixture
def notify_events(sqlite_store, endpoint):
    """Delivers each event through a new manager, as after a restart. Returns the new payloads."""
    store_positions(sqlite_store)

    def deliver_events(events, **subscription):
        config = GatewayConfig(
            notify=[{"webhook": endpoint.url} | subscription],
            timezone="America/Belize",
            http={"public_url": "https://forest.example.org/"},
        )
        endpoint.accepted.clear()
        for event in events:
            manager = OutputManager(config, sqlite_store)
            ingest_events(sqlite_store, manager, event)
            manager.workers[0].deliver_pending_messages()
        return list(endpoint.accepted)

    return deliver_events


def _list_types(payloads):
    return [payload["type"] for payload in payloads]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_notify_sends_a_rise_once_in_any_order(notify_events, order):
    opening, rise, closing = build_episode("oak-07", count=1)
    events = opening, rise, closing.model_copy(update={"confidence": "likely", "count": 3})
    payloads = notify_events([events[index] for index in order])
    assert _list_types(payloads) == ["alert_open", "alert_closed"]
    assert [payload["confidence"] for payload in payloads] == ["likely"] * 2
    assert (payloads[1]["count"], "3 shots" in payloads[1]["body"]) == (3, True)


def test_notify_sends_possible_alerts_only_on_request(notify_events):
    assert notify_events(build_episode("oak-07")[::2]) == []
    payloads = notify_events(build_episode("oak-07", 100), confidence="possible")
    assert [payload["title"] for payload in payloads] == [
        "Possible alert at oak-07: gunshot",
        "Alert now likely at oak-07: gunshot",
        "Alert over at oak-07: gunshot",
    ]
    payloads = notify_events(build_episode("oak-07", 200)[1:], confidence="possible")
    assert _list_types(payloads) == ["alert_open", "alert_closed"]


@pytest.mark.parametrize("confidence", ["possible", "likely"])
def test_notify_sends_one_incident_for_two_stations_in_any_order(notify_events, confidence):
    for index, order in enumerate(list(itertools.permutations(range(4)))[::3]):
        events = [
            event
            for station in ("oak-07", "ash-02")
            for event in build_episode(station, 100 * index, confidence=confidence)[::2]
        ]
        opening, closing = notify_events([events[position] for position in order])
        assert (opening["type"], closing["type"]) == ("alert_open", "alert_closed")
        assert opening["event"]["episode"] == closing["event"]["episode"]


def test_notify_gives_local_time_a_link_and_no_position(notify_events, sqlite_store):
    (payload,) = notify_events([build_episode("oak-07")[0], build_episode("ash-02", 2)[0]])
    url = f"https://forest.example.org/incidents/{list_incidents(sqlite_store)[0].id}"
    assert payload["body"].startswith("It began at 02:00:00 CST on 2027-01-15")
    assert "Detected at oak-07, ash-02." in payload["body"]
    assert payload["body"].endswith(f"\n{url}")
    assert (payload["url"], payload["stations"]) == (url, ["oak-07", "ash-02"])
    assert not {"position", "map_url"} & payload.keys()
    assert "43.6" not in payload["body"]
    (payload,) = notify_events([build_episode("oak-07", 500)[1]], coordinates="on")
    assert payload["position"] == [43.6, 3.9]
    assert "mlat=43.60000&mlon=3.90000" in payload["map_url"]
    assert payload["map_url"] in payload["body"]


def test_notify_closes_after_the_last_station_and_keeps_its_interruption(notify_events):
    oak = build_episode("oak-07", label="chainsaw")
    ash = build_episode("ash-02", 2, 598, reason="battery", label="chainsaw")
    assert _list_types(notify_events([oak[1], ash[0], oak[2]])) == ["alert_open"]
    (payload,) = notify_events([ash[2]])
    assert (payload["interrupted"], payload["duration_s"]) == (True, 600)
    assert payload["body"].startswith("It may not be over: at ash-02, the recorder paused")


def test_notify_repeats_nothing_when_two_notified_incidents_merge(notify_events):
    oak, ash, yew = (build_episode(station) for station in ("oak-07", "ash-02", "yew-9"))
    payloads = notify_events([oak[1], yew[1], ash[1], ash[2], oak[2], yew[2]])
    assert _list_types(payloads) == ["alert_open"] * 2 + ["alert_closed"] * 2


@pytest.mark.parametrize(
    ("label", "subscription", "is_expected"),
    [
        ("aircraft", {}, False),
        ("vehicle", {}, False),
        ("anthropophony", {}, False),
        ("my rule", {}, True),
        ("aircraft", {"rules": "All"}, True),
        ("aircraft", {"rules": "siren, Aircraft"}, True),
        ("gunshot", {"rules": ["chainsaw"]}, False),
        ("gunshot", {"stations": "ash-02"}, False),
        ("gunshot", {"stations": ["OAK-07"]}, True),
        ("gunshot", {"hours": "22:00 to 06:00"}, True),  # 02:00 in Belize
        ("gunshot", {"hours": "06:00 to 22:00"}, False),
        ("gunshot", {"hours": "sunrise to sunset"}, True),  # 09:00 at the station
        ("gunshot", {"about": "stations"}, False),
    ],
)
def test_notify_selects_by_rule_station_and_hours(notify_events, label, subscription, is_expected):
    payloads = notify_events(build_episode("oak-07", label=label)[1:], **subscription)
    assert len(payloads) == 2 * is_expected


def test_send_test_notifications_tries_every_target(endpoint, capsys):
    endpoint.get_status_code = lambda payload: 404 if "id" in payload else 200
    config = build_config({"webhook": endpoint.url}, {"apprise": f"json://{endpoint.address}/"})
    assert not send_test_notifications(config)
    assert capsys.readouterr().out == "notify.0: failed: HTTP status 404.\nnotify.1: delivered.\n"
    assert endpoint.titles == ["Test from edgesound"]


def test_create_output_warns_of_a_misspelled_rule(notify_events, caplog):
    notify_events(build_episode("oak-07")[:1], rules=["Chainsaw", "frog chorus", "gunshots"])
    (message,) = caplog.messages
    assert ("'gunshots'" in message, "gunshot" in message.partition(".")[2]) == (True, True)
