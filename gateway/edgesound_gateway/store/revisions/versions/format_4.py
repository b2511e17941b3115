"""Format 4: incidents and their timelines. The gateway groups the stored alerts afterwards."""

import sqlalchemy as sql
from alembic import op
from sqlalchemy import Boolean, Column, Double, Text

revision = "4"
down_revision = "3"

Integer = sql.BigInteger().with_variant(sql.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "alerts",
        Column("id", Text, primary_key=True),
        *(Column(name, Text) for name in ("station", "episode", "incident_id", "label")),
        *(Column(name, Double) for name in ("start_s", "end_s", "latitude", "longitude")),
        *(Column(name, Boolean) for name in ("is_groupable", "is_live", "is_likely")),
        Column("sound_count", Integer),
        Column("verdict", Text),
    )
    op.create_index("alerts_by_episode", "alerts", ["station", "episode"], unique=True)
    op.create_index("alerts_by_incident", "alerts", ["incident_id"])
    op.create_index("alerts_by_time", "alerts", ["label", "start_s"])
    op.create_index("alerts_by_station", "alerts", ["station", "is_groupable"])
    op.create_table(
        "incidents",
        Column("id", Text, primary_key=True),
        Column("number", Integer),
        Column("label", Text),
        Column("is_likely", Boolean),
        Column("acknowledged_s", Double),
    )
    op.create_index("incidents_by_arrival", "incidents", ["number"])
    op.create_table(
        "timeline",
        Column("number", Integer, primary_key=True),
        *(Column(name, Text) for name in ("alert_id", "scope", "kind", "verdict")),
        *(Column(name, Text) for name in ("note", "author")),
        Column("time_s", Double),
    )
    op.create_index("timeline_by_alert", "timeline", ["alert_id"])
    op.create_table("incident_settings", Column("radius_m", Double), Column("window_s", Double))
