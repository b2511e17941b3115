import time

import psutil
import pytest

from edgesound.mqtt import uplink
from support.broker import Subscriber
from support.event_logs import (
    get_ids,
)
from support.samples import build_detection_events
from support.stations import UplinkHarness
from support.tcp_proxy import TcpProxy
from support.tools import wait_until


def test_send_delivers_the_backlog_to_a_broker_that_starts_late(tmp_path, broker):
    with UplinkHarness(tmp_path, broker.url).connect() as sender:
        sender.append_events(build_detection_events(30))
        assert "Connection refused" in wait_until(lambda: sender.uplink.error_message)
        assert sender.backlog_count == 30
        broker.start()
        sender.wait_until_sent()
        assert sender.uplink.error_message is None


def test_reconnect_after_an_ack_timeout_keeps_events_pending(tmp_path, broker, monkeypatch):
    monkeypatch.setattr(uplink, "ACK_TIMEOUT_S", 0.3)
    with Subscriber(broker.start()) as subscriber, TcpProxy(broker) as proxy:
        proxy.is_discarding = True
        with UplinkHarness(tmp_path, proxy.url).connect() as sender:
            logged = sender.append_events(build_detection_events(200))
            wait_until(lambda: sender.uplink.wake_sender() or proxy.connection_count > 1)
            assert sender.backlog_count == 200
            proxy.is_discarding = False
            wait_until(lambda: sender.uplink.wake_sender() or not sender.backlog_count)
        wait_until(lambda: {e["id"] for e in subscriber.events} == set(get_ids(logged)))


@pytest.mark.parametrize("flap_count", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_reconnect_leaks_no_resources_and_loses_no_events(tmp_path, broker, caplog, flap_count):
    def count_resources():
        time.sleep(0.3)
        return psutil.Process().num_threads(), psutil.Process().num_fds()

    caplog.set_level("INFO")
    with Subscriber(broker.start()) as subscriber, TcpProxy(broker) as proxy:
        with UplinkHarness(tmp_path, proxy.url).connect() as sender:
            sender.uplink._connection.client.reconnect_delay_set(0.001, 0.001)
            logged = sender.append_events(build_detection_events(1))
            sender.wait_until_sent()
            before = count_resources()
            for _ in range(flap_count):
                logged += sender.append_events(build_detection_events(3))
                previous_count = proxy.connection_count
                proxy.drop_connections()
                wait_until(
                    lambda previous_count=previous_count: (
                        proxy.connection_count > previous_count and sender.uplink.is_connected
                    )
                )
            sender.wait_until_sent()
            assert all(
                current <= initial
                for current, initial in zip(count_resources(), before, strict=True)
            )
        wait_until(lambda: {e["id"] for e in subscriber.events} == set(get_ids(logged)))
    assert len(caplog.records) <= 12
