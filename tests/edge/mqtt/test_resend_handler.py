import json

from edgesound.mqtt import status_publisher
from edgesound.store.event_log import EventLog
from edgesound.store.records import StoredRecord
from support.broker import Subscriber
from support.samples import build_detection_events, number_events
from support.stations import UplinkHarness
from support.tools import wait_until


def test_resend_serves_only_valid_requests(tmp_path, broker):
    with (
        Subscriber(broker.start()) as subscriber,
        UplinkHarness(tmp_path, broker.url).connect() as sender,
    ):
        logged = sender.append_events(build_detection_events(10))
        wait_until(lambda: len(subscriber.events) == 10)
        sender.wait_until_sent()
        log_id = logged[0].log
        requests = [{"log": "other", "ranges": [[1, 9]]}, {"log": log_id, "ranges": [[-1, 2**70]]}]
        for payload in (b"\xff", b"[" * 50_000, *map(json.dumps, requests)):
            subscriber.client.publish("edgesound/oak-07/down/resend", payload)
        valid_request = {"log": log_id, "ranges": [[2, 3], [9, 500]]}
        subscriber.client.publish("edgesound/oak-07/down/resend", json.dumps(valid_request))
        wait_until(lambda: len(subscriber.events) == 14)
        assert [event["seq"] for event in subscriber.events[10:]] == [2, 3, 9, 10]


def test_resend_moves_first_past_a_gap_only_when_it_is_requested(tmp_path, broker, monkeypatch):
    monkeypatch.setattr(status_publisher, "MIN_STATUS_INTERVAL_S", 0)
    recovered = [
        StoredRecord.from_event(event)
        for event in number_events(build_detection_events(10), "old")
        if event.seq not in (1, 5, 6)
    ]
    with Subscriber(broker.start()) as subscriber, UplinkHarness(tmp_path, broker.url) as sender:
        sender.event_log.run_with_log(
            lambda log: log.import_records((record, False) for record in recovered)
        )
        sender.event_log.run_with_log(EventLog.skip_leading_gaps)
        sender.connect()
        assert wait_until(lambda: subscriber.list_messages("status"))[0]["earlier"][0]["first"] == 2
        request = {"log": "old", "ranges": [[5, 6]]}
        subscriber.client.publish("edgesound/oak-07/down/resend", json.dumps(request))
        wait_until(lambda: subscriber.list_messages("status")[-1]["earlier"][0]["first"] == 7)
