"""The gateway's tables. `events` holds the received payloads; most others are derived from it.

A change here needs a revision in `revisions/` and a higher `FORMAT_VERSION`. Stored names are
fixed by released formats, so a column with another name in Python has a `key`.
"""

from typing import Any

import sqlalchemy as sql
from sqlalchemy import Boolean, Column, Double, Index, Table, Text

FORMAT_VERSION = 6
SLOT_S = 1800  # Aggregates are per half hour, which aligns with nearly every time zone.
Integer = sql.BigInteger().with_variant(sql.Integer, "sqlite")  # SQLite autoincrements only INTEGER
metadata = sql.MetaData()


def _create_partial_index(name: str, not_null_column: Column[Any], *columns: Column[Any]) -> None:
    condition = not_null_column.is_not(None)
    Index(name, *columns, sqlite_where=condition, postgresql_where=condition)


gateway_info = Table(
    "about",
    metadata,
    Column("format", Integer, key="format_version"),
    Column("gateway", Text, key="gateway_id"),  # part of the MQTT client id
    Column("broker_outage_s", Double),  # the start of an outage that has been notified
)

events = Table(
    "events",
    metadata,
    Column("number", Integer, primary_key=True),  # in order of arrival
    Column("station", Text),
    Column("log", Text),  # LOG~DIGEST if another event has its id: see reused_ids.py
    Column("seq", Integer),
    Column("kind", Text),
    Column("received_s", Double),
    Column("payload", Text),
    Column("start_s", Double),  # corrected, if the boot's clock offset is known
    Column("label", Text),
    Column("unsynced_boot", Text),  # null for a synced event
    Column("corrected", Boolean, key="is_corrected"),
    Column("score", Double),
    Column("model", Text),
    Column("source", Text),
    Column("analysis", Integer),  # null unless it came from `analyze`: see project_schema.py
    Column("is_superseded", Boolean),  # true or null
    sql.UniqueConstraint("station", "log", "seq"),
    Index("events_by_time", "station", "kind", "start_s"),
)
_create_partial_index(
    "events_unsynced", events.c.unsynced_boot, events.c.station, events.c.unsynced_boot
)
_create_partial_index("events_by_analysis", events.c.analysis, events.c.analysis)
_create_partial_index("events_by_score", events.c.score, events.c.score)
_create_partial_index("events_by_model", events.c.model, events.c.model)
_create_partial_index("events_by_source", events.c.source, events.c.source)

clocks = Table(
    "clocks",
    metadata,
    Column("station", Text, primary_key=True),
    Column("boot", Text, primary_key=True),
    Column("mono_s", Double),
    Column("mono_to_utc_s", Double),
)

stations = Table(
    "stations",
    metadata,
    Column("station", Text, primary_key=True),
    Column("online", Boolean),
    Column("heard_s", Double, key="last_received_s"),
    Column("status", Text),
    Column("trouble", Text, key="open_conditions"),  # separated by spaces
    Column("provisioned_s", Double),  # when its key first appeared in keys_dir
    Column("retired_s", Double),
    Column("duplicate_s", Double),  # when two recorders were last detected with its id
    Column("reversal_times", Text),  # JSON; `duplicate_s` is derived from this and `instances`
    Column("instances", Text),  # JSON; the latest values of the status field `instance`
)

logs = Table(
    "logs",
    metadata,
    Column("station", Text, primary_key=True),
    Column("log", Text, primary_key=True),
    Column("stored", Integer, key="stored_count"),
    Column("highest", Integer, key="max_stored_seq"),
    Column("last", Integer, key="max_reported_seq"),  # the highest `last` of any status
    Column("first", Integer, key="first_seq"),  # of the latest status
    Column("stored_below_first", Integer),
    Column("reused_id_count", Integer),  # stored under LOG~DIGEST, and not in `stored_count`
    Column("reported_last", Integer, key="last_seq"),  # of the latest status
    Column("sent", Integer, key="sent_seq"),  # null if no status has listed the log
    Column("request_count", Integer),  # resend requests since the last status or event
)

rewinds = Table(
    "rewinds",
    metadata,
    Column("station", Text, primary_key=True),
    Column("log", Text, primary_key=True),
    Column("fork_seq", Integer),
    Column("overwritten_to", Integer),  # the old history's last seq, or 0 if it is unknown
    Column("overwritten_count", Integer),  # old events that never arrived, whose seq was reused
    Column("unverified", Text),  # JSON ranges
)

episodes = Table(
    "episodes",
    metadata,
    Column("station", Text, primary_key=True),
    Column("episode", Text, primary_key=True),
    Column("kind", Text),  # null while its analysis is superseded
    Column("is_open", Boolean),
    Column("number", Integer),  # of its closing event, or else of its opening event
    Column("acknowledged_s", Double),
    Column("note", Text),
    Column("abandoned_s", Double),  # since when statuses have shown that it is no longer open
    Column("interrupted_duration_s", Double),  # set if the gateway closed it
    Index("episodes_by_arrival", "kind", "is_open", "number"),
)

species = Table(
    "species",
    metadata,
    Column("label", Text, primary_key=True),
    Column("common_name", Text),
    Column("confirmed_only", Boolean),  # added by a review, and not yet notified as new
)

species_slots = Table(
    "species_slots",
    metadata,
    Column("station", Text, primary_key=True),
    Column("slot", Integer, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("detections", Integer, key="detection_count"),
)

_EFFORT_SUM_COLUMNS = (
    Column("usable_s", Double),
    Column("birds_s", Double, key="species_s"),
    Column("minutes", Double, key="summary_count"),
    Column("judged", Double, key="classified_count"),
    *(Column(name, Double) for name in ("anthropophony", "biophony", "geophony")),
    *(Column(name, Double) for name in ("dbfs_s", "dbfs_energy", "spl_s", "spl_energy")),
)
EFFORT_SUMS = tuple(column.key for column in _EFFORT_SUM_COLUMNS)
effort_slots = Table(
    "effort_slots",
    metadata,
    Column("station", Text, primary_key=True),
    Column("slot", Integer, primary_key=True),
    Column("place", Text, primary_key=True, key="position"),  # "LATITUDE LONGITUDE", or empty
    Column("first_s", Double),
    *_EFFORT_SUM_COLUMNS,
)

clips = Table(
    "clips",
    metadata,
    Column("number", Integer, primary_key=True),  # of the event
    Column("station", Text),
    Column("label", Text),  # null unless the event is a current detection
    Column("name", Text),
    Column("held", Boolean, key="is_stored"),
    Index("clips_by_name", "station", "name"),
    Index("clips_to_review", "is_stored", "number"),
    Index("clips_by_label", "label", "is_stored", "number"),
)

reviews = Table(
    "reviews",
    metadata,
    Column("number", Integer, primary_key=True),  # of the event
    Column("verdict", Text),  # confirmed, rejected, unsure or corrected
    Column("note", Text),
    Column("at_s", Double, key="reviewed_s"),
    Column("corrected_label", Text),  # set if the verdict is `corrected`
    Index("reviews_by_corrected_label", "corrected_label"),
)

rejected_messages = Table(
    "rejected",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("at_s", Double, key="rejected_s"),
    Column("topic", Text),
    Column("cause", Text),
    Column("sample", Text),
)

output_queue = Table(
    "notices",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("target", Text, key="output_id"),
    Column("key", Text, key="deduplication_key"),
    Column("facts", Text, key="payload"),  # null once delivered
    Column("tries", Integer, key="attempt_count"),
    Column("sequence_key", Text),
    Column("error_message", Text),
    Column("failed_s", Double),
    sql.UniqueConstraint("output_id", "deduplication_key"),
)
_create_partial_index("notices_waiting", output_queue.c.payload, output_queue.c.output_id)

requests = Table(
    "requests",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("station", Text),
    Column("kind", Text),
    Column("text", Text),
    Column("asked_s", Double, key="requested_s"),
    Column("state", Text),  # waiting, done or refused
    Column("problem", Text, key="error_message"),
    Index("requests_by_state", "state"),
    Index("requests_by_station", "station", "number"),
)
