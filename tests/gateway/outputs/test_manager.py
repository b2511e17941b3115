"""The delivery status of outputs."""

import requests

from support.gateways import get_json, run_gateway
from support.outputs import ALERT_TITLES, build_alert_events, ingest_events, wait_until_drained


def test_deliver_stores_and_shows_a_permanent_failure(tmp_path, database, broker, endpoint):
    endpoint.get_status_code = lambda payload: 400 if payload["type"] == "alert_open" else 200
    settings = {"notify": {"webhook": endpoint.url}}
    with run_gateway(database, broker.start(), **settings) as gateway:
        ingest_events(gateway.database, gateway.outputs, *build_alert_events())
        wait_until_drained(gateway.outputs)
    with run_gateway(database, broker, **settings) as gateway:
        status = get_json(gateway, "notifications")
        page, metrics = (requests.get(gateway.url + path).text for path in ("alerts", "metrics"))
    assert (len(endpoint.rejected), endpoint.titles) == (1, ALERT_TITLES[1:])
    assert (status["pending"], status["failed"]) == (0, 1)
    assert status["failures"][0]["title"] == ALERT_TITLES[0]
    assert "notify.0: HTTP status 400" in page
    assert "edgesound_failed_notifications 1.0" in metrics
    assert "edgesound_waiting_notifications 0.0" in metrics
    assert "hunter2" not in page + str(status)
