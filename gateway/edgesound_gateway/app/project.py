"""A project: a directory with a gateway's database and clips. It holds no path to itself."""

from collections import Counter
from pathlib import Path

from edgesound.common.errors import ConfigError
from edgesound_gateway.app.commands import open_database
from edgesound_gateway.config.gateway import GatewayConfig, build_sqlite_url

DATABASE_FILE = "project.db"


def build_project_config(directory: Path) -> GatewayConfig:
    directory = directory.absolute()
    database_url = build_sqlite_url(directory / DATABASE_FILE)
    return GatewayConfig(database=database_url, clips_dir=directory / "clips")


def load_project_config(directory: Path) -> GatewayConfig:
    """Its time zone is that of most sites."""
    if not (directory / DATABASE_FILE).is_file():
        raise ConfigError(
            f"{directory} is not a project: it has no {DATABASE_FILE}. Create one with "
            "`edgesound analyze CARDS --project DIR`."
        )
    config = build_project_config(directory)
    with open_database(config) as database, database.begin_read() as repositories:
        zones = Counter(site.station.timezone for site in repositories.sites.list_sites())
    zone = next((zone for zone, _ in zones.most_common() if zone), None)
    return config.model_copy(update={"timezone": zone})
