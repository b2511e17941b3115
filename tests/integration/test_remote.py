"""Signed requests from the gateway to a recorder."""

from contextlib import contextmanager

import pytest

from edgesound.common.errors import ConfigError
from edgesound.config.overlay import apply_overlay, compute_settings_version
from edgesound.config.recorder import RecorderConfig
from edgesound.protocol.clip_names import build_clip_name
from edgesound.protocol.signing import Reply, Request, sign_message, verify_message
from edgesound.recorder.request_handler import RequestHandler
from edgesound.recorder.resources import open_resources
from support.stations import NOON, FakeClock

KEY = b"k" * 64
LONGER_DURATION = "alerts: {Chainsaw: {min_duration_s: 9}}"


@pytest.fixture
def open_station(tmp_path, built_in_classifiers):
    """A context manager that opens a station and yields a function to send it requests."""
    (tmp_path / "key").write_bytes(KEY + b"\n")

    @contextmanager
    def open_handler(clips=False, **remote):
        config = RecorderConfig(
            station={"id": "oak-07"},
            data_dir=tmp_path / "data",
            mqtt={"url": "mqtt://127.0.0.1"},
            remote={"key_file": tmp_path / "key", "clips": clips} | remote,
        )
        with open_resources(config, FakeClock()) as resources:
            handler = RequestHandler(config, config.remote, resources)

            def send_request(
                text, counter, kind="settings", key=KEY, station="oak-07", log=None, payload=None
            ):
                request = Request(
                    id=1, log=log or resources.event_log.id, counter=counter, text=text
                )
                signed_payload = payload or sign_message(
                    key, f"edgesound/{station}/down/{kind}", request
                )
                handler.receive_request(f"edgesound/oak-07/down/{kind}", signed_payload.encode())
                reply = handler.serve_request(
                    built_in_classifiers, send_request.applied_setups.append
                )
                return reply and verify_message(KEY, reply[0], reply[1].encode(), Reply)

            send_request.applied_setups, send_request.handler, send_request.resources = (
                [],
                handler,
                resources,
            )
            yield send_request

    return open_handler


def get_chainsaw_duration_s(setup):
    return next(rule.min_duration_s for rule in setup[1].rules if rule.name == "chainsaw")


def test_settings_request_is_applied_reported_and_stored(open_station):
    with open_station() as send_request:
        assert send_request(LONGER_DURATION, 1).problem is None
        assert [get_chainsaw_duration_s(setup) for setup in send_request.applied_setups] == [9]
    with open_station() as send_request:
        assert get_chainsaw_duration_s(send_request.handler.load_stored_setup()) == 9
        assert send_request.handler.get_status().model_dump() == {
            "settings": compute_settings_version(LONGER_DURATION),
            "counter": 1,
            "clips": False,
            "alert_clips": False,
        }
        send_request("", 2)
        assert (
            get_chainsaw_duration_s(send_request.applied_setups[0]),
            send_request.handler.version,
        ) == (4, "file")


def test_receive_ignores_unsigned_misdirected_and_replayed_requests(open_station, tmp_path):
    with open_station() as send_request:
        assert not send_request(LONGER_DURATION, 1, key=b"x" * 64)
        assert not send_request(LONGER_DURATION, 1, station="elm-2")
        assert not send_request(LONGER_DURATION, 1, payload=LONGER_DURATION)
        assert send_request("soundscape: {count_rule: on}", 5)
        assert not send_request(LONGER_DURATION, 5)
        log = send_request.resources.event_log.id
    with open_station() as send_request:
        assert not send_request(LONGER_DURATION, 4)
    (tmp_path / "data" / "events.db").unlink()  # and with it the counter
    with open_station() as send_request:
        assert not send_request(LONGER_DURATION, 5, log=log)
        assert not send_request.applied_setups


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mqtt: {url: 'mqtt://127.0.0.1:2'}", "'mqtt' cannot be changed"),
        ("Remote: {clips: true}", "cannot be changed"),
        ("privacy: off", "cannot be changed"),
        ("power: {command: reboot}", "cannot be changed"),
        (LONGER_DURATION + "\nsoundscape: {hours: dawn}", "line 2: soundscape.hours"),
        ("alerts: {saw: {labels: chainsow}}", "Did you mean"),
        ("soundscape: off", "no model to run"),
    ],
)
def test_settings_request_with_an_error_changes_nothing(open_station, text, expected):
    with open_station() as send_request:
        assert expected in send_request(text, 1).problem
        assert (
            send_request.applied_setups,
            get_chainsaw_duration_s(send_request.handler.load_stored_setup()),
        ) == ([], 4)


def test_apply_overlay_merges_with_the_local_settings():
    birds = {"threshold": 0.6, "hours": "4:00 to 9:00", "thresholds": {"Raven": 0.9, "Owl": 0.3}}
    config = RecorderConfig(station={"id": "a", "timezone": "+02:00"}, birds=birds)
    merged = apply_overlay(config, "Birds: {thresholds: {raven: 0.7}, hours: }")
    assert (merged.birds.threshold, merged.birds.thresholds) == (0.6, {"raven": 0.7, "Owl": 0.3})
    assert (merged.birds.hours, merged.station) == ((), config.station)
    with pytest.raises(ConfigError, match="over 10,000 bytes"):
        apply_overlay(config, "#" * 10_001)


def test_clip_request_needs_remote_clips_and_serves_only_clips(open_station):
    name = build_clip_name("oak-07", "owl", NOON, "clip", 0.9)
    with open_station() as send_request:
        send_request.resources.clip_store.write_clip(name, b"audio")
        assert "remote.clips is off" in send_request(name, 1, "clip").problem
    with open_station(clips=True) as send_request:
        assert send_request(name, 2, "clip").size == 5
        for counter, other in enumerate(("../events.db", "../../key"), start=3):
            assert send_request(other, counter, "clip").chunk == ""


def test_clip_request_with_alert_clips_gets_no_other_clip(open_station):
    with open_station(alert_clips=True) as send_request:
        errors = []
        for counter, role in enumerate(("alert", "clip", "sample"), start=1):
            name = build_clip_name("oak-07", "alert gunshot", NOON, role, 0.9)
            send_request.resources.clip_store.write_clip(name, b"audio")
            errors.append(send_request(name, counter, kind="clip").problem)
    assert errors == [None, *["This station sends only alert clips: remote.clips is off."] * 2]
