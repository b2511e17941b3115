"""The webhook output."""

from support.outputs import create_webhook_manager, ingest_events
from support.samples import build_alert, build_events, number_events


def test_send_message_returns_retry_after(sqlite_store, endpoint):
    endpoint.get_status_code, endpoint.response_headers = lambda _: 429, {"Retry-After": "30"}
    manager = create_webhook_manager(sqlite_store, endpoint)
    ingest_events(
        sqlite_store,
        manager,
        *number_events(build_events(build_alert(), build_alert(label="shot")), "aa"),
    )
    failure = manager.workers[0].deliver_pending_messages()
    assert (failure.status, failure.retry_after_s) == ("transient_failure", 30)
    assert len(endpoint.rejected) == 1
