"""Enqueueing messages in the ingest transaction."""

import sqlite3
from contextlib import closing

from edgesound_gateway.config.gateway import build_sqlite_url
from edgesound_gateway.store import Database
from support.outputs import (
    build_alert_events,
    create_webhook_manager,
    ingest_events,
    wait_until_drained,
)
from support.samples import build_detection, build_events, number_events


def test_enqueue_uses_new_idempotency_keys_after_a_restore(tmp_path, endpoint):
    with Database(build_sqlite_url(tmp_path / "aa.db")):
        pass
    with (
        closing(sqlite3.connect(tmp_path / "aa.db")) as source,
        closing(sqlite3.connect(tmp_path / "bb.db")) as backup,
    ):
        source.backup(backup)
    for name in ("aa", "bb"):
        with (
            Database(build_sqlite_url(tmp_path / f"{name}.db")) as store,
            create_webhook_manager(store, endpoint) as manager,
        ):
            ingest_events(store, manager, *build_alert_events(name))
            wait_until_drained(manager)
    assert len({payload["idempotency_key"] for payload in endpoint.accepted}) == 4


def test_review_does_not_suppress_a_new_species(store, endpoint):
    unexpected, first, second = number_events(
        build_events(build_detection(range="unexpected"), build_detection(9), build_detection(20)),
        "aa",
    )
    with create_webhook_manager(store, endpoint, about="new_species") as manager:
        ingest_events(store, manager, unexpected)
        with store.begin_write() as repositories:
            assert repositories.reviews.set_verdict("oak-07", unexpected.id, "confirmed", "")
        ingest_events(store, manager, first)
        ingest_events(store, manager, second)
        wait_until_drained(manager)
    assert endpoint.titles == ["New species at oak-07: Tawny Owl"]
