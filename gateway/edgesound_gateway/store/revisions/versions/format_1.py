"""Format 1: events, stations, clocks and open episodes."""

revision = "1"
down_revision = None


def upgrade() -> None:
    """The baseline, which is only stamped. A new database is created from schema.py."""
