import pytest

from edgesound.store.event_log import EventLog
from support.broker import Subscriber
from support.event_logs import (
    convert_to_json,
    get_ids,
)
from support.samples import build_alert, build_detection_events, build_events
from support.stations import UplinkHarness
from support.strict_broker import StrictBroker
from support.tools import wait_until


def test_send_uses_each_events_topic_and_sends_alerts_first(tmp_path, broker):
    with Subscriber(broker.start()) as subscriber:
        with UplinkHarness(tmp_path, broker.url) as sender:
            drafts = build_detection_events(100) + build_events(build_alert())
            logged = convert_to_json(sender.append_events(drafts))
            sender.connect().wait_until_sent()
        wait_until(
            lambda: subscriber.list_messages("online") == [{"online": True}, {"online": False}]
        )
    assert subscriber.events == [logged[-1], *logged[:-1]]
    assert ("edgesound/oak-07/alert", logged[-1]) in subscriber.messages
    with Subscriber(broker) as late_subscriber:
        (status,) = wait_until(lambda: late_subscriber.list_messages("status"))
    assert (status["first"], status["sent"], status["last"]) == (1, 101, 101)


def test_send_keeps_a_refused_event_pending_without_blocking_others(tmp_path, broker):
    acl_setting = broker.write_acl_file(
        "topic readwrite edgesound/#", "topic deny edgesound/+/alert"
    )
    broker.start("allow_anonymous true", acl_setting)
    with Subscriber(broker) as subscriber, UplinkHarness(tmp_path, broker.url).connect() as sender:
        sender.append_events(build_events(build_alert()) + build_detection_events(50))
        wait_until(lambda: len(subscriber.events) == 50 and sender.backlog_count == 1)
        assert sender.event_log.run_with_log(EventLog.has_refused)
        assert sender.event_log.run_with_log(lambda log: log.list_extents(1))[0].sent == 51
        broker.stop()
        broker.start()
        sender.wait_until_sent()


@pytest.mark.parametrize("receive_maximum", [1, 10])
def test_send_honours_receive_maximum(tmp_path, receive_maximum):
    with StrictBroker(receive_maximum) as broker, UplinkHarness(tmp_path, broker.url) as sender:
        logged = sender.append_events(build_detection_events(25))
        sender.connect()
        wait_until(lambda: broker.violation_count or not sender.backlog_count)
    assert (broker.violation_count, broker.event_ids) == (0, set(get_ids(logged)))


def test_reconnect_honours_a_lower_receive_maximum(tmp_path):
    with StrictBroker(20) as broker, UplinkHarness(tmp_path, broker.url) as sender:
        broker.is_acknowledging = False
        logged = sender.append_events(build_detection_events(30))
        sender.connect()
        wait_until(lambda: broker.unacknowledged_count >= 20)
        broker.receive_maximum = 5
        broker.disconnect_client()
        broker.is_acknowledging = True
        wait_until(lambda: broker.violation_count or not sender.backlog_count)
    assert (broker.violation_count, broker.event_ids) == (0, set(get_ids(logged)))
