from support.samples import build_detection_events
from support.stations import UplinkHarness
from support.tools import wait_until


def test_connect_uses_the_password_and_reports_a_wrong_one(tmp_path, broker, caplog):
    broker.start(broker.write_password_file("oak-07", "hunter2"))
    with UplinkHarness(
        tmp_path, broker.url, username="oak-07", password="hunter3"
    ).connect() as sender:
        sender.append_events(build_detection_events(1))
        assert "Check mqtt.username" in wait_until(lambda: sender.uplink.error_message)
    with UplinkHarness(
        tmp_path, broker.url, username="oak-07", password="hunter2"
    ).connect() as sender:
        sender.wait_until_sent()
    assert "hunter" not in caplog.text
