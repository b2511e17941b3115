"""Format 3: station life cycle, restored logs, delivery failures, and more search columns."""

import json
from typing import Any

import sqlalchemy as sql
from alembic import op
from sqlalchemy import Boolean, Column, Double, Text

revision = "3"
down_revision = "2"

Integer = sql.BigInteger().with_variant(sql.Integer, "sqlite")
_PAGE_SIZE = 5_000
_MAX_NAME_LENGTH = 200
_NEW_COLUMNS: dict[str, dict[str, Any]] = {
    "about": {"broker_outage_s": Double},
    "episodes": {"abandoned_s": Double, "interrupted_duration_s": Double},
    "events": {"score": Double, "model": Text, "source": Text},
    "logs": dict.fromkeys(("reused_id_count", "reported_last", "sent", "request_count"), Integer),
    "notices": {"sequence_key": Text, "error_message": Text, "failed_s": Double},
    "species": {"confirmed_only": Boolean},
    "stations": {
        **dict.fromkeys(("provisioned_s", "retired_s", "duplicate_s"), Double),
        **dict.fromkeys(("reversal_times", "instances"), Text),
    },
}
# By close reason, for the notifications that are queued during the upgrade.
_INTERRUPTIONS = {
    None: None,
    "quiet": None,
    "cleared": None,
    "stopped": "the recorder was stopped",
    "restart": "the recorder lost power or was restarted",
    "no_audio": "the recorder received no audio",
    "schedule": "the recorder's schedule paused listening",
    "battery": "the recorder paused listening to save its battery",
}


def upgrade() -> None:
    for table, columns in _NEW_COLUMNS.items():
        for name, column_type in columns.items():
            op.add_column(table, Column(name, column_type))
    op.create_table(
        "rewinds",
        *(Column(name, Text, primary_key=True) for name in ("station", "log")),
        *(Column(name, Integer) for name in ("fork_seq", "overwritten_to", "overwritten_count")),
        Column("unverified", Text),
    )
    op.execute("UPDATE logs SET reused_id_count = 0, reported_last = last, request_count = 0")
    _backfill_events(op.get_bind())
    _backfill_notices(op.get_bind())
    for name in _NEW_COLUMNS["events"]:
        condition = sql.text(f"{name} IS NOT NULL")
        op.create_index(
            f"events_by_{name}",
            "events",
            [name],
            sqlite_where=condition,
            postgresql_where=condition,
        )


def _parse_name(value: object) -> str | None:
    """None for an invalid value, as in ingestion. PostgreSQL rejects NUL."""
    if isinstance(value, str) and 0 < len(value) <= _MAX_NAME_LENGTH:
        return value.replace("\0", "\ufffd")
    return None


def _backfill_events(connection: sql.Connection) -> None:
    """In Python, because PostgreSQL's JSON operators raise on a payload that contains NUL."""
    query = sql.text(
        "SELECT number, kind, payload FROM events WHERE number > :last_number"
        """ AND (kind IN ('detection', 'alert') OR payload LIKE '%"source"%')"""
        f" ORDER BY number LIMIT {_PAGE_SIZE}"
    )
    update = sql.text(
        "UPDATE events SET label = :label, score = :score, model = :model, source = :source"
        " WHERE number = :number"
    )
    last_number = 0
    while page := connection.execute(query, {"last_number": last_number}).all():
        rows = []
        for number, kind, payload in page:
            fields = json.loads(payload)
            scored_fields = fields if kind in ("detection", "alert") else {}
            rows.append(
                {"number": number, "source": _parse_name(fields.get("source"))}
                | {"score": scored_fields.get("score")}
                | {key: _parse_name(scored_fields.get(key)) for key in ("label", "model")}
            )
        connection.execute(update, rows)
        last_number = page[-1].number


def _backfill_notices(connection: sql.Connection) -> None:
    """Give each undelivered notification an idempotency key, a sequence key and a close reason."""
    gateway_id = connection.scalar(sql.text("SELECT gateway FROM about"))
    query = sql.text("SELECT number, facts FROM notices WHERE facts IS NOT NULL")
    event_query = sql.text(
        "SELECT payload FROM events WHERE station = :station AND log = :log AND seq = :seq"
    )
    update = sql.text(
        "UPDATE notices SET facts = :facts, sequence_key = :key WHERE number = :number"
    )
    for number, text in connection.execute(query).all():
        payload = json.loads(text) | {"edgesound:id": f"{gateway_id}-{number}"}  # as in format 2
        event = payload.get("event", {})
        if event and payload["type"].endswith("closed"):
            event_key = {key: event[key] for key in ("station", "log", "seq")}
            reason = json.loads(connection.scalar(event_query, event_key) or "{}").get("reason")
            interruption = _INTERRUPTIONS.get(
                _parse_name(reason), "the recorder stopped listening for it"
            )
            payload |= {"interrupted": bool(interruption), "interruption": interruption}
        key = f"{payload['station']} {event.get('episode') or payload['name']}"
        connection.execute(update, {"facts": json.dumps(payload), "key": key, "number": number})
