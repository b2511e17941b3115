"""Operations on a FailoverEventLog, and the released wire fixture."""

import json

from edgesound.protocol.events import encode_event
from edgesound.store.failover_log import FailoverEventLog
from edgesound.store.log_reader import read_log
from support.tools import ROOT

RELEASED_DIRECTORY = ROOT / "tests" / "fixtures" / "released"


def read_released_messages():
    """Each (topic, payload) of wire format 1."""
    lines = (RELEASED_DIRECTORY / "wire-1.tsv").read_text().splitlines()
    return [tuple(line.split("\t")) for line in lines]


def convert_to_json(events):
    return [json.loads(encode_event(event)) for event in events]


def get_ids(events):
    return sorted(event.id for event in events)


def append_events(event_log, drafts):
    return event_log.run_with_log(lambda log: log.append_records(drafts))


def write_events(directory, drafts):
    """Open the log, append `drafts` and close it."""
    with FailoverEventLog(directory, "oak-07") as event_log:
        return append_events(event_log, drafts)


def acknowledge_events(event_log, count=10_000):
    items = event_log.run_with_log(lambda log: log.outbox.list_pending(count))
    keys = [item.key for item in items]
    event_log.run_with_log(lambda log: log.outbox.record_acknowledgements(keys, []))


def list_pending_json(event_log):
    items = event_log.run_with_log(lambda log: log.outbox.list_pending(10_000))
    return [json.loads(item.payload) for item in items]


def list_pending_ids(event_log):
    return sorted(event["id"] for event in list_pending_json(event_log))


def read_stored_json(directory, table="events"):
    return [json.loads(payload) for payload in read_log(directory, table)]


def read_stored_ids(directory):
    return sorted(event["id"] for event in read_stored_json(directory))


def set_read_only(event_log, is_read_only=True):
    event_log.run_with_log(lambda log: log.database.execute(f"PRAGMA query_only = {is_read_only}"))


def finish_recovery(event_log):
    while not event_log.is_complete:
        assert not event_log.write_error
        event_log.run_recovery_step()
