"""Format 5: sites, analyses of recordings that supersede each other, and candidates."""

from typing import Any

import sqlalchemy as sql
from alembic import op
from sqlalchemy import Boolean, Column, Double, Text

revision = "5"
down_revision = "4"

Integer = sql.BigInteger().with_variant(sql.Integer, "sqlite")


def _create_table(name: str, key_columns: dict[str, Any], /, **other_columns: Any) -> None:
    op.create_table(
        name,
        *(Column(key, type_, primary_key=True) for key, type_ in key_columns.items()),
        *(Column(key, type_) for key, type_ in other_columns.items()),
    )


def upgrade() -> None:
    op.add_column("events", Column("analysis", Integer))
    op.add_column("events", Column("is_superseded", Boolean))
    condition = sql.text("analysis IS NOT NULL")
    op.create_index(
        "events_by_analysis",
        "events",
        ["analysis"],
        sqlite_where=condition,
        postgresql_where=condition,
    )
    _create_table(
        "sites", {"station": Text, "deployment": Integer},
        name=Text, latitude=Double, longitude=Double, timezone=Text, start_s=Double, end_s=Double,
        covariates=Text,
    )  # fmt: skip
    _create_table(
        "analyses", {"number": Integer},
        station=Text, start_s=Double, content=Text, path=Text, log=Text, duration_s=Double,
        input_digest=Text, method=Text, superseded_by=Integer, is_sampled=Boolean,
    )  # fmt: skip
    op.create_index("analyses_by_start", "analyses", ["station", "start_s"])
    op.create_index("analyses_by_content", "analyses", ["content"])
    op.create_index("analyses_by_path", "analyses", ["path"])
    op.create_index("analyses_by_successor", "analyses", ["superseded_by"])
    _create_table("methods", {"method": Text}, description=Text)
    _create_table("file_digests", {"path": Text}, state=Text, content=Text)
    _create_table(
        "candidates",
        {"station": Text, "analysis": Integer, "boot": Text, "mono_s": Double, "label": Text},
        model=Text, start_s=Double, clock=Text, hits=Text,
    )  # fmt: skip
