"""Open the source of `edgesound export`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from pathlib import Path

from edgesound_gateway.app.commands import open_database
from edgesound_gateway.config.gateway import GatewayConfig, build_sqlite_url
from edgesound_gateway.ingest.importer import import_events


@contextmanager
def import_temporarily(data_directory: Path, zone: tzinfo | None) -> Iterator[GatewayConfig]:
    """Imports a recorder's log into a temporary database, so that the tables are a gateway's."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        url = build_sqlite_url(Path(temporary_directory, "export.db"))
        config = GatewayConfig(database=url, timezone=zone)
        with open_database(config, create=True) as database:
            import_events(data_directory, database, None)
        yield config
