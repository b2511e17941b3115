"""Alembic's script directory. Revisions import no application code."""
