"""A provisioned fleet on a real Mosquitto."""

import getpass
import json
import queue
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager

import pytest
import requests
import soundfile
import yaml
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion

from edgesound.common.yaml_settings import load_settings
from edgesound.config.overlay import compute_settings_version
from edgesound.config.recorder import RecorderConfig
from edgesound.mqtt.home_assistant import build_discovery
from edgesound.protocol.events import encode_event
from edgesound_gateway.app.server import start_gateway
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.provision.command import provision_fleet
from support.gateways import get_json, list_stored_events
from support.samples import build_detection, build_events, read_audio
from support.stations import UplinkHarness
from support.tools import (
    BackgroundCommand,
    find_program,
    run_edgesound,
    wait_until,
    write_yaml,
)

SITES = "station,latitude,longitude\noak-07,43.6,3.9\nelm-2,-1,0\n"


@pytest.fixture
def sites_path(tmp_path):
    (tmp_path / "sites.csv").write_text(SITES)
    return tmp_path / "sites.csv"


def update_yaml(path, **settings):
    return write_yaml(path, **yaml.safe_load(path.read_text()) | settings)


@pytest.fixture
def fleet(tmp_path, broker):
    (tmp_path / "sites.csv").write_text(SITES)
    run_edgesound("provision", "sites.csv", "--broker", f"127.0.0.1:{broker.port}", cwd=tmp_path)
    broker.start_with_config(tmp_path / "fleet" / "mosquitto" / "mosquitto.conf")
    return tmp_path / "fleet"


def connect_station(fleet, station):
    mqtt = load_settings(fleet / "stations" / station / "recorder.yaml", RecorderConfig).mqtt
    return UplinkHarness(
        fleet.parent, station=station, **mqtt.model_dump(exclude_unset=True)
    ).connect()


def start_fleet_gateway(fleet):
    config = update_yaml(fleet / "gateway" / "gateway.yaml", http={"port": 0})
    return start_gateway(load_settings(config, GatewayConfig))


def test_broker_rejects_another_stations_topic_and_a_revoked_station(fleet, broker):
    password = (fleet / "stations" / "oak-07" / "mqtt-password").read_text()
    assert all(path.stat().st_mode & 0o077 == 0 for path in fleet.rglob("*") if path.is_file())
    with start_fleet_gateway(fleet) as gateway, connect_station(fleet, "elm-2") as elm:
        assert gateway.receiver.subscribed.wait(30)
        _, authorized_event = elm.append_events(
            build_events(build_detection(), station="oak-07")
            + build_events(build_detection(), station="elm-2")
        )
        wait_until(
            lambda: (
                elm.event_log.run_with_log(lambda log: log.has_refused())
                and list_stored_events(gateway.database)
            )
        )
        assert list_stored_events(gateway.database) == [json.loads(encode_event(authorized_event))]
        run_edgesound("provision", "--out", fleet, "--revoke", "elm-2")
        assert (
            "elm-2 is revoked" in run_edgesound("provision", "sites.csv", cwd=fleet.parent).stderr
        )
        broker.reload_config()
        wait_until(lambda: "Not authorized" in (elm.uplink.error_message or ""))
        with connect_station(fleet, "oak-07") as oak:
            oak.append_events(build_events(build_detection()))
            oak.wait_until_sent()
    assert (fleet / "stations" / "oak-07" / "mqtt-password").read_text() == password


def test_broker_certificate_verifies_with_a_negative_clock_offset_of_years(fleet, broker):
    authority = fleet / "stations" / "oak-07" / "ca.pem"
    for unix_s in ("86400", "1500000000"):
        check = [
            find_program("openssl"),
            "verify",
            "-x509_strict",
            "-attime",
            unix_s,
            "-CAfile",
            authority,
        ]
        subprocess.run([*check, fleet / "mosquitto" / "broker.pem"], check=True)
    context = ssl.create_default_context(cafile=authority)
    with (
        socket.create_connection(("127.0.0.1", broker.port)) as connection,
        pytest.raises(ssl.SSLError),
    ):
        context.wrap_socket(connection, server_hostname="other.example")


def test_send_applies_settings_and_fetch_returns_a_clip(fleet, microphone, scene, tmp_path):
    soundfile.write(
        tmp_path / "saw.wav", read_audio(scene, 32_000)[8 * 32_000 : 15 * 32_000], 32_000
    )
    config = update_yaml(
        fleet / "stations" / "oak-07" / "recorder.yaml",
        audio={"device": "fieldmic"},
        remote={"key_file": "station.key", "clips": True},
        data_dir=tmp_path / "data",
        models_dir=tmp_path / "models",
    )
    valid_path, invalid_path = tmp_path / "new.yaml", tmp_path / "wrong.yaml"
    valid_path.write_text("default_alerts: off\nalerts: {logging: {labels: chainsaw}}\n")
    invalid_path.write_text("alerts: {logging: {labels: chainsow}}\n")
    send = "send", "--config", fleet / "gateway" / "gateway.yaml"
    with (
        start_fleet_gateway(fleet) as gateway,
        BackgroundCommand(
            tmp_path, "run", "--config", config, env=microphone.plug_in().env
        ) as recorder,
    ):
        recorder.wait_for_output("Listening")
        version = compute_settings_version(valid_path.read_text())
        assert (
            f"settings {version} are in force" in run_edgesound(*send, valid_path, "oak-07").stdout
        )
        assert "Did you mean" in run_edgesound(*send, invalid_path, "oak-07", status=1).stdout
        wait_until(lambda: get_json(gateway, "stations/oak-07")["remote"]["settings"] == version)
        microphone.play_file(tmp_path / "saw.wav")
        (alert,) = wait_until(lambda: get_json(gateway, "alerts")["open"])
        assert (alert["label"], alert["clip_state"]) == ("logging", "on_station")
        event_url = f"{gateway.url}api/stations/oak-07/events/{alert['id']}"
        assert requests.post(f"{event_url}/fetch", json={}).status_code == 202
        fetched = wait_until(lambda: requests.get(f"{event_url}/clip.flac")).content
        assert fetched == (tmp_path / "data" / "clips" / alert["clip"]).read_bytes()
        recorder.stop()
        wait_until(
            lambda: sum(e["kind"] == "summary" for e in list_stored_events(gateway.database)) > 1
        )
        before, after = (
            event for event in list_stored_events(gateway.database) if event["kind"] == "summary"
        )
    assert before["mono_s"] + before["duration_s"] == pytest.approx(after["mono_s"], abs=0.1)
    assert recorder.output.count("Listening") == 1


def test_mosquitto_loads_a_fleet_from_a_subdirectory_of_conf_d(sites_path, tmp_path, broker):
    fleet, conf_d = tmp_path / "fleet", tmp_path / "conf.d"
    provision_fleet(fleet, sites_path, f"127.0.0.1:{broker.port}", conf_d / "edgesound", [])
    shutil.copytree(fleet / "mosquitto", conf_d / "edgesound")
    (conf_d / "edgesound.conf").symlink_to("edgesound/mosquitto.conf")
    (tmp_path / "main.conf").write_text(f"user {getpass.getuser()}\ninclude_dir {conf_d}\n")
    broker.start_with_config(tmp_path / "main.conf")
    with connect_client(broker, "oak-07", fleet / "stations" / "oak-07") as (publish, _):
        assert publish("edgesound/oak-07/status")


@contextmanager
def connect_client(broker, username, credentials_directory):
    """Yields a function that returns whether a publish is accepted, and the received topics."""
    reason_codes, received_topics = queue.SimpleQueue(), []
    client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
    client.username_pw_set(username, (credentials_directory / "mqtt-password").read_text().strip())
    client.tls_set(credentials_directory / "ca.pem")
    client.on_publish = lambda _client, _data, _mid, reason, _properties: reason_codes.put(reason)
    client.on_message = lambda _client, _data, message: received_topics.append(message.topic)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#")
    client.loop_start()

    def publish(topic):
        client.publish(topic, "{}", qos=1, retain=True)
        return not reason_codes.get(timeout=30).is_failure

    try:
        yield publish, received_topics
    finally:
        client.disconnect()
        client.loop_stop()


def test_provision_adds_a_home_assistant_account_to_an_existing_fleet(sites_path, tmp_path, broker):
    fleet = tmp_path / "fleet"
    provision_fleet(fleet, sites_path, f"127.0.0.1:{broker.port}", None, [])
    shutil.rmtree(fleet / "home-assistant")  # A fleet from version 0.1.0 has none.
    provision_fleet(fleet, None, None, None, [])
    broker.start_with_config(fleet / "mosquitto" / "mosquitto.conf")
    device = build_discovery("oak-07", ["chainsaw"], "dBFS", "1", battery=True)
    entity_topics = set(re.findall(r'"(edgesound/[^"]+)"', json.dumps(device)))
    assert len(entity_topics) >= 4
    expected_topics = entity_topics | {"homeassistant/device/edgesound_oak-07/config"}
    with connect_client(broker, "oak-07", fleet / "stations" / "oak-07") as (publish, _):
        assert all(map(publish, ["edgesound/oak-07/status", *expected_topics]))
    account = "edgesound.homeassistant", fleet / "home-assistant"
    with connect_client(broker, *account) as (publish, received_topics):
        assert not publish("edgesound/oak-07/down/resend")
        assert not publish("edgesound/oak-07/ha/state")
        assert publish("homeassistant/status")
        wait_until(lambda: "homeassistant/status" in received_topics)
    assert set(received_topics) == expected_topics | {"homeassistant/status"}
