"""Alembic runs this file, in the transaction that `migration.py` has opened."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
