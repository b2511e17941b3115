"""The daily data cap and upload hours."""

from support.broker import Subscriber
from support.fake_models import replace_species_classifier
from support.samples import build_alert, build_detection_events, build_events
from support.stations import FakeClock, SimulatedRecorder, UplinkHarness
from support.tools import wait_until


def test_uplink_sends_only_alerts_over_the_daily_cap_even_after_a_restart(tmp_path, broker):
    clock = FakeClock()
    with Subscriber(broker.start()) as subscriber:
        with UplinkHarness(tmp_path, broker.url).connect(clock, daily_mb=0.05) as harness:
            harness.append_events(build_detection_events(100))
            wait_until(harness.data_budget.get_hold_reason)
            harness.uplink.wait_until_idle(30, lambda: False)
            backlog_count = harness.backlog_count
            assert 5 < backlog_count < 40
            assert 50_000 <= harness.data_budget.today_bytes < 53_000
        with UplinkHarness(tmp_path, broker.url).connect(clock, daily_mb=0.05) as harness:
            harness.append_events(build_detection_events(50) + build_events(build_alert()))
            wait_until(
                lambda: (
                    subscriber.list_messages("alert")
                    and harness.backlog_count == backlog_count + 50
                )
            )
            assert harness.data_budget.get_hold_reason() == "data_cap"
            clock.now_s += 86_400
            harness.uplink.wake_sender()
            harness.wait_until_sent()


def test_uplink_sends_only_alerts_outside_upload_hours(tmp_path, broker):
    clock = FakeClock()
    with Subscriber(broker.start()) as subscriber, UplinkHarness(tmp_path, broker.url) as harness:
        harness.connect(clock, hours="02:00 to 03:00").append_events(
            build_detection_events(5) + build_events(build_alert())
        )
        wait_until(lambda: subscriber.list_messages("alert") and harness.backlog_count == 5)
        assert subscriber.list_messages("status")[0]["heartbeat_s"] == 900
        clock.now_s += 14.5 * 3600
        harness.uplink.wake_sender()
        harness.wait_until_sent()


def test_summary_records_paused_uploads_in_effort(tmp_path, built_in_classifiers):
    settings = {
        "station": {"id": "oak-07", "timezone": "UTC"},
        "mqtt": {"url": "mqtt://127.0.0.1"},
        "upload": {"hours": "02:00 to 03:00"},
    }
    with SimulatedRecorder(
        tmp_path, replace_species_classifier(built_in_classifiers), **settings
    ) as simulation:
        simulation.play_hiss(65)
        assert simulation.list_events("summary")[0]["effort"]["savings"] == {"upload_hours": 60}
