"""Format 2: search columns, derived tables, reviews, and the request and output queues.

The derived tables are left empty. `migration.py` populates them after the last revision.
"""

from typing import Any

import sqlalchemy as sql
from alembic import op
from sqlalchemy import Boolean, Column, Double, Text

revision = "2"
down_revision = "1"

Integer = sql.BigInteger().with_variant(sql.Integer, "sqlite")
_NUMBER_KEY = {"number": Integer}
_EFFORT_COLUMNS = (
    "first_s", "usable_s", "birds_s", "minutes", "judged", "anthropophony", "biophony", "geophony",
    "dbfs_s", "dbfs_energy", "spl_s", "spl_energy",
)  # fmt: skip


def _create_table(
    name: str, primary_key: dict[str, Any], /, *constraints: sql.Constraint, **columns: Any
) -> None:
    key_columns = [Column(*column, primary_key=True) for column in primary_key.items()]
    op.create_table(name, *key_columns, *(Column(*c) for c in columns.items()), *constraints)


def upgrade() -> None:
    op.add_column("events", Column("start_s", Double))
    op.add_column("events", Column("label", Text))
    op.add_column("events", Column("unsynced_boot", Text))
    op.add_column("events", Column("corrected", Boolean))
    op.add_column("stations", Column("trouble", Text))
    op.drop_index("ix_events_kind")
    op.drop_table("episodes")
    _create_derived_tables()
    _create_table("reviews", _NUMBER_KEY, verdict=Text, note=Text, at_s=Double)
    _create_table("rejected", _NUMBER_KEY, at_s=Double, topic=Text, cause=Text, sample=Text)
    _create_table(
        "notices", _NUMBER_KEY, sql.UniqueConstraint("target", "key"),
        target=Text, key=Text, facts=Text, tries=Integer,
    )  # fmt: skip
    _create_table(
        "requests", _NUMBER_KEY,
        station=Text, kind=Text, text=Text, asked_s=Double, state=Text, problem=Text,
    )  # fmt: skip
    for name, table, columns, not_null_column in (
        ("events_by_time", "events", ["station", "kind", "start_s"], None),
        ("events_unsynced", "events", ["station", "unsynced_boot"], "unsynced_boot"),
        ("episodes_by_arrival", "episodes", ["kind", "is_open", "number"], None),
        ("clips_by_name", "clips", ["station", "name"], None),
        ("clips_to_review", "clips", ["held", "number"], None),
        ("clips_by_label", "clips", ["label", "held", "number"], None),
        ("notices_waiting", "notices", ["target"], "facts"),
        ("requests_by_state", "requests", ["state"], None),
        ("requests_by_station", "requests", ["station", "number"], None),
    ):
        condition = sql.text(f"{not_null_column} IS NOT NULL") if not_null_column else None
        op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def _create_derived_tables() -> None:
    _create_table(
        "logs", {"station": Text, "log": Text},
        **dict.fromkeys(("stored", "highest", "last", "first", "stored_below_first"), Integer),
    )  # fmt: skip
    _create_table(
        "episodes", {"station": Text, "episode": Text},
        kind=Text, is_open=Boolean, number=Integer, acknowledged_s=Double, note=Text,
    )  # fmt: skip
    _create_table("species", {"label": Text}, common_name=Text)
    slot_key = {"station": Text, "slot": Integer}
    _create_table("species_slots", slot_key | {"label": Text}, detections=Integer)
    _create_table(
        "effort_slots", slot_key | {"place": Text}, **dict.fromkeys(_EFFORT_COLUMNS, Double)
    )
    _create_table("clips", _NUMBER_KEY, station=Text, label=Text, name=Text, held=Boolean)
