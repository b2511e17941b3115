"""Copies records between the log on disk and its replacement in memory."""

from collections.abc import Iterable
from itertools import islice

from edgesound.store.event_log import EventLog
from edgesound.store.outbox import MAX_CACHED_EVENTS
from edgesound.store.records import StoredRecord

_BATCH_SIZE = 200


def copy_cached_events(source: EventLog, target: EventLog) -> None:
    """Does not read the source's file."""
    _import_unsent(target, source.outbox.cache.values())


def copy_unsent_events(source: EventLog, target: EventLog) -> None:
    _import_unsent(target, (item.payload for item in source.outbox.list_pending(MAX_CACHED_EVENTS)))


def _import_unsent(target: EventLog, payloads: Iterable[str]) -> None:
    target.import_records((StoredRecord.from_payload(payload), True) for payload in payloads)


def copy_all_records(source: EventLog, target: EventLog) -> None:
    unsent_ids = source.outbox.get_unsent_ids()
    for table in ("events", "candidates"):
        records = map(StoredRecord.from_payload, source.iterate_payloads(table))
        while batch := list(islice(records, _BATCH_SIZE)):
            target.import_records((record, record.event_id in unsent_ids) for record in batch)
