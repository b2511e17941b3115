"""Requests for alert clips, made as the alerts are stored."""

from unittest.mock import Mock

import pytest
from paho.mqtt.client import MQTTMessage

from edgesound.protocol.clip_names import build_clip_name
from edgesound.protocol.events import encode_event
from edgesound_gateway.ingest.batch_writer import BatchWriter
from edgesound_gateway.services.events import list_alerts
from support.gateways import store_status
from support.incidents import build_episode
from support.stations import NOON


@pytest.mark.parametrize("has_alert_clips", [True, False])
def test_write_batch_requests_an_alert_clip_once_if_the_station_opts_in(store, has_alert_clips):
    remote = {"settings": "file", "counter": 0, "clips": True, "alert_clips": has_alert_clips}
    store_status(store, remote=remote)
    name = build_clip_name("oak-07", "alert gunshot", NOON, "alert", 0.9)
    for event in build_episode("oak-07", clip=name):
        message = MQTTMessage(topic=b"edgesound/oak-07/alert")
        message.payload = encode_event(event).encode()
        assert BatchWriter(store, Mock(), Mock(), Mock()).write_batch([message])
        with store.begin_write() as repositories:
            requests = repositories.requests.list_requests("oak-07", "clip", 9)
            for request in requests if event.seq == 2 else ():
                repositories.clips.mark_stored("oak-07", name)
                repositories.requests.set_state(request.number, "done", None)
        assert [request.text for request in requests] == [name] * has_alert_clips
    (alert,) = list_alerts(store, is_open=False, limit=9)
    assert alert.clip_state == ("held" if has_alert_clips else "on_station")
