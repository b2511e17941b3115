"""The tables of incidents. `timeline` is append-only, and the others are derived from events."""

import hashlib

from sqlalchemy import Boolean, Column, Double, Index, Table, Text

from edgesound_gateway.store.schema import Integer, metadata

alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),  # see compute_alert_id
    Column("station", Text),
    Column("episode", Text),
    Column("incident_id", Text),
    Column("label", Text),
    Column("start_s", Double),
    Column("end_s", Double),  # null until its closing event arrives
    Column("latitude", Double),
    Column("longitude", Double),
    Column("is_groupable", Boolean),  # it has a synced or corrected time and a position
    Column("is_live", Boolean),  # its first event did not wait in a backlog
    Column("is_likely", Boolean),  # by any of its events
    Column("sound_count", Integer),
    Column("verdict", Text),  # copied to the `reviews` row of the episode's event
    Index("alerts_by_episode", "station", "episode", unique=True),
    Index("alerts_by_incident", "incident_id"),
    Index("alerts_by_time", "label", "start_s"),
    Index("alerts_by_station", "station", "is_groupable"),
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", Text, primary_key=True),  # of its first alert to arrive
    Column("number", Integer),  # of that alert's first event
    Column("label", Text),
    Column("is_likely", Boolean),
    Column("acknowledged_s", Double),
    Index("incidents_by_arrival", "number"),
)

timeline = Table(
    "timeline",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("alert_id", Text),  # An alert's id survives a merge of incidents.
    Column("scope", Text),  # alert or incident
    Column("kind", Text),  # acknowledgement, note or verdict
    Column("verdict", Text),
    Column("note", Text),
    Column("author", Text),
    Column("time_s", Double),
    Index("timeline_by_alert", "alert_id"),
)

# The running gateway's settings, in at most one row, so that `import` groups alerts alike.
incident_settings = Table(
    "incident_settings", metadata, Column("radius_m", Double), Column("window_s", Double)
)


def compute_alert_id(station: str, episode: str) -> str:
    """Derived from the episode, so that a link stays valid after a database is rebuilt."""
    return hashlib.sha256(f"{station} {episode}".encode()).hexdigest()[:16]
