from edgesound.mqtt import status_publisher, uplink
from edgesound.store.event_log import EventLog
from support.broker import Subscriber
from support.samples import build_detection_events
from support.stations import UplinkHarness
from support.tcp_proxy import TcpProxy
from support.tools import wait_until


def test_disconnect_publishes_the_last_will(tmp_path, broker):
    with (
        Subscriber(broker.start()) as subscriber,
        TcpProxy(broker) as proxy,
        UplinkHarness(tmp_path, proxy.url) as sender,
    ):
        sender.connect()
        wait_until(lambda: subscriber.list_messages("online"))
        proxy.is_up = False
        wait_until(
            lambda: subscriber.list_messages("online") == [{"online": True}, {"online": False}]
        )


def test_publish_status_lists_every_log_soon_after_connecting(tmp_path, broker, monkeypatch):
    monkeypatch.setattr(uplink, "EXTENTS_INTERVAL_S", 0.01)
    monkeypatch.setattr(status_publisher, "EXTENTS_INTERVAL_S", 0.01)
    with Subscriber(broker.start()) as subscriber, UplinkHarness(tmp_path, broker.url) as sender:
        expected = set()
        for _ in range(60):
            expected.add(sender.append_events(build_detection_events(1))[0].log)
            sender.event_log.run_with_log(EventLog.start_log)
        sender.connect()

        def get_sent_logs():
            return {
                e["log"]
                for s in subscriber.list_messages("status")
                for e in s["earlier"]
                if e["sent"]
            }

        wait_until(lambda: get_sent_logs() == expected)
    assert max(len(status["earlier"]) for status in subscriber.list_messages("status")) <= 16
    assert len({status["instance"] for status in subscriber.list_messages("status")}) == 1
