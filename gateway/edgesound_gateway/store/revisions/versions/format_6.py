"""Format 6: verdict histories, accounts, and search tables and totals."""

import sqlalchemy as sql
from alembic import op
from sqlalchemy import Column, Double, Text

revision = "6"
down_revision = "5"

Integer = sql.BigInteger().with_variant(sql.Integer, "sqlite")


def upgrade() -> None:
    _create_search_tables()
    _create_review_history()
    _create_account_tables()
    _create_total_tables()


def _create_total_tables() -> None:
    for name, keys in {
        "model_slots": ("station", "model", "slot"),
        "fleet_effort_slots": ("slot",),
        "fleet_species_slots": ("label", "slot"),
        "effort_totals": ("station",),
        "species_totals": ("label", "station"),
        "battery_slots": ("station", "slot"),
    }.items():
        op.create_table(
            name,
            *(Column(key, Integer if key == "slot" else Text, primary_key=True) for key in keys),
            Column("percent", Double) if name == "battery_slots" else Column("total", Integer),
        )
    op.create_index(
        "species_slots_by_label", "species_slots", ["label", "station", "slot", "detections"]
    )


def _create_account_tables() -> None:
    op.create_table(
        "accounts",
        Column("key", Text, primary_key=True),
        *(Column(name, Text) for name in ("name", "role", "password_hash")),
    )
    op.create_table(
        "sessions",
        Column("token_hash", Text, primary_key=True),
        Column("account_key", Text),
        Column("expires_s", Double),
    )


def _create_search_tables() -> None:
    op.create_table(
        "detections",
        Column("number", Integer, primary_key=True, autoincrement=False),
        *(Column(name, Text) for name in ("station", "label")),
        *(Column(name, Integer) for name in ("state", "score_percent")),
        *(Column(name, Double) for name in ("start_s", "score")),
    )
    keys = ["state", "score_percent", "start_s", "score", "number"]
    op.create_index("detections_by_state", "detections", keys)
    op.create_index("detections_by_station", "detections", ["station", *keys, "label"])
    op.create_index("detections_by_label", "detections", ["label", *keys])
    op.create_table(
        "detection_counts",
        *(Column(name, Text, primary_key=True) for name in ("station", "label")),
        *(Column(name, Integer, primary_key=True) for name in ("day", "state", "score_percent")),
        Column("detection_count", Integer),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "detection_labels", Column("label", Text, primary_key=True), Column("common_name", Text)
    )


def _create_review_history() -> None:
    op.add_column("reviews", Column("corrected_label", Text))
    op.create_index("reviews_by_corrected_label", "reviews", ["corrected_label"])
    op.create_table(
        "review_history",
        *(Column(name, Integer, primary_key=True) for name in ("number", "revision")),
        *(Column(name, Text) for name in ("verdict", "corrected_label", "note", "author")),
        Column("reviewed_s", Double),
        Column("request_id", Text),
    )
    op.execute(
        "INSERT INTO review_history (number, revision, verdict, note, reviewed_s, request_id) "
        "SELECT reviews.number, 1, verdict, note, at_s, 'format-5' FROM reviews "
        "JOIN events ON events.number = reviews.number WHERE kind = 'detection'"
    )
