"""Create the schema, or upgrade it with Alembic, in one transaction.

`about.format` is the only stored version, because released gateways read it to refuse a newer
database. Revision N produces format N, and the database is stamped from the column.
"""

import logging
import secrets
from pathlib import Path

import sqlalchemy as sql

from edgesound.common.errors import EdgesoundError
from edgesound_gateway.store.analyses import register_imported_analyses
from edgesound_gateway.store.detection_index import populate_detection_index
from edgesound_gateway.store.incident_grouping import populate_incidents
from edgesound_gateway.store.ingestion import populate_derived_tables
from edgesound_gateway.store.schema import FORMAT_VERSION, gateway_info, metadata
from edgesound_gateway.store.totals import populate_totals

log = logging.getLogger(__name__)

_REVISIONS_DIRECTORY = Path(__file__).with_name("revisions")
_FIRST_FORMAT_WITH_DERIVED_TABLES = 2
_FIRST_FORMAT_WITH_INCIDENTS = 4
_FIRST_FORMAT_WITH_ANALYSES = 5
_FIRST_FORMAT_WITH_DETECTION_INDEX = 6
_FIRST_FORMAT_WITH_TOTALS = 6


def migrate_database(connection: sql.Connection, display_name: str) -> str:
    """Returns the gateway's id. The caller commits."""
    if _read_format_version(connection, display_name) != FORMAT_VERSION:
        _lock_schema(connection)
        # Another process may have finished the migration while this one waited for the lock.
        format_version = _read_format_version(connection, display_name)
        if format_version is None:
            metadata.create_all(connection)
            values = {"format_version": FORMAT_VERSION, "gateway_id": secrets.token_hex(4)}
            connection.execute(gateway_info.insert().values(values))
        elif format_version < FORMAT_VERSION:
            log.info("Upgrading %s from format %d...", display_name, format_version)
            _upgrade_schema(connection, format_version)
    return str(connection.scalar(sql.select(gateway_info.c.gateway_id)))


def _read_format_version(connection: sql.Connection, display_name: str) -> int | None:
    """None for an empty database."""
    if not (table_names := sql.inspect(connection).get_table_names()):
        return None
    format_version = 0
    if gateway_info.name in table_names:
        format_version = connection.scalar(sql.select(gateway_info.c.format_version)) or 0
    if format_version < 1:
        raise EdgesoundError(f"{display_name} is not a gateway's database. Check `database`.")
    if format_version > FORMAT_VERSION:
        raise EdgesoundError(
            f"{display_name} has format {format_version}, and this edgesound reads up to "
            f"{FORMAT_VERSION}. Upgrade edgesound."
        )
    return format_version


def _lock_schema(connection: sql.Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # sqlite3 would autocommit each DDL statement
    else:
        connection.execute(
            sql.select(sql.func.pg_advisory_xact_lock(sql.func.hashtext("edgesound")))
        )


def _upgrade_schema(connection: sql.Connection, format_version: int) -> None:
    from alembic import command  # Slow to import, and rarely needed.
    from alembic.config import Config

    logging.getLogger("alembic").setLevel(logging.WARNING)
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_REVISIONS_DIRECTORY).replace("%", "%%"))
    command.stamp(config, str(format_version))
    command.upgrade(config, str(FORMAT_VERSION))
    connection.exec_driver_sql("DROP TABLE alembic_version")
    connection.execute(gateway_info.update().values(format_version=FORMAT_VERSION))
    if format_version < _FIRST_FORMAT_WITH_DERIVED_TABLES:
        populate_derived_tables(connection)  # Application code needs the current schema.
    elif format_version < _FIRST_FORMAT_WITH_DETECTION_INDEX:
        populate_detection_index(connection)
    if format_version < _FIRST_FORMAT_WITH_INCIDENTS:
        populate_incidents(connection)
    if format_version < _FIRST_FORMAT_WITH_ANALYSES:
        register_imported_analyses(connection)
    if format_version < _FIRST_FORMAT_WITH_TOTALS:
        populate_totals(connection)
