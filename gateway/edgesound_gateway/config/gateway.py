"""The schema of a gateway's settings file."""

import ipaddress
import re
import socket
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from edgesound.common import paths
from edgesound.common.yaml_settings import FilePath, Section
from edgesound.config.mqtt import MqttSettings
from edgesound.schedule.timezones import Timezone
from edgesound_gateway.config.incidents import IncidentSettings
from edgesound_gateway.config.outputs import NotifyEntries, OutputEntries

_SQLITE_PREFIX = "sqlite:///"


def _normalize_public_url(url: str) -> str:
    parts = urlsplit(url := url.strip())
    is_valid = (
        parts.scheme in ("http", "https") and parts.hostname and _has_valid_port(parts.netloc)
    )
    if not is_valid or parts.path.strip("/") or re.search(r"[\s@?#]", url):
        raise ValueError(
            "should look like https://HOST or http://HOST:PORT, with no path or password."
        )
    return url.rstrip("/")


def _validate_tile_url(url: str) -> str:
    has_placeholders = all(placeholder in url for placeholder in ("{z}", "{x}", "{y}"))
    if not (re.fullmatch(r"https?://[\w.-]+(:\d+)?/\S+", url, re.ASCII) and has_placeholders):
        raise ValueError("should look like https://HOST/{z}/{x}/{y}.png.")
    return url


class HttpSettings(Section):
    host: str = "127.0.0.1"  #: The address to listen on. Any but loopback needs a password.
    port: Annotated[int, Field(ge=0, le=65_535)] = 8080  #: The TCP port of the pages and the API.
    #: For HTTP Basic authentication as an administrator, with any user name.
    password: Annotated[SecretStr, Field(min_length=8)] | None = None
    #: The pages' address, for links in notifications. By default from `host` and `port`.
    public_url: Annotated[str, AfterValidator(_normalize_public_url)] | None = None
    #: The [map's](web.md#the-map) tile URL. Its server learns where the stations are.
    map_tiles: Annotated[str, AfterValidator(_validate_tile_url)] | None = None
    map_attribution: str | None = None  #: The credit that the tiles' licence requires, as text.

    @model_validator(mode="after")
    def _validate_password(self) -> "HttpSettings":
        is_loopback = self.host == "localhost" or ipaddress.ip_address(self.host).is_loopback
        if not is_loopback and not self.password:
            raise ValueError(f"host {self.host} is not a loopback address, so set a password.")
        if self.password and re.search(r"[\x00-\x1f\x7f]", self.password.get_secret_value()):
            raise ValueError("password has a line break or control character. Remove it.")
        return self

    @property
    def map_tiles_origin(self) -> str:
        """Empty without `map_tiles`."""
        return "/".join((self.map_tiles or "").split("/")[:3])

    @property
    def base_url(self) -> str:
        """With no trailing slash."""
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return self.public_url or f"http://{f'[{host}]' if ':' in host else host}:{self.port}"


def build_sqlite_url(path: Path) -> str:
    """The path follows the prefix unescaped, so it can contain `?` and `%`."""
    return f"{_SQLITE_PREFIX}{path}"


def get_sqlite_path(database_url: str) -> Path | None:
    """None for a PostgreSQL URL."""
    is_sqlite = database_url.startswith(_SQLITE_PREFIX)
    return Path(database_url.removeprefix(_SQLITE_PREFIX)) if is_sqlite else None


def _normalize_database_url(raw_value: object, info: ValidationInfo) -> str:
    """The error does not quote `raw_value`, which can contain a password."""
    scheme, _, location = str(raw_value).partition("://")
    if scheme == "sqlite" and location.startswith("/") and location[1:] not in ("", ":memory:"):
        return build_sqlite_url((info.context or Path()) / Path(location[1:]).expanduser())
    if scheme.partition("+")[0] in ("postgres", "postgresql") and _has_valid_port(location):
        return f"postgresql+psycopg://{location}"
    raise ValueError(
        "should look like sqlite:////var/lib/edgesound/gateway.db or postgresql://USER@HOST/NAME."
    )


def _has_valid_port(location: str) -> bool:
    try:
        return urlsplit(f"//{location.rpartition('@')[2]}").port != 0
    except ValueError:
        return False


class GatewayConfig(Section):
    mqtt: MqttSettings | None = None  #: The broker. `export`, `import` and `retire` need none.
    #: sqlite:////PATH or postgresql://USER@HOST/NAME. By default
    #: ~/.local/share/edgesound/gateway.db.
    database: Annotated[str, PlainValidator(_normalize_database_url)] = Field(
        default_factory=lambda: build_sqlite_url(paths.get_data_directory() / "gateway.db"),
        repr=False,
    )
    http: HttpSettings = HttpSettings()  #: The web server.
    #: For pages, notifications and days in exports. By default the system's.
    timezone: Timezone | None = None
    clips_dir: FilePath | None = None  #: By default gateway-clips, beside an SQLite database.
    keys_dir: FilePath | None = None  #: Contains STATION.key for each station that takes requests.
    #: Seconds without a message before a station counts as silent.
    silent_after_s: Annotated[float, Field(ge=1)] = 900
    #: Seconds from a key's appearance in keys_dir to a `never_connected` notification.
    never_connected_after_s: Annotated[float, Field(ge=1)] = 86_400
    #: How alerts are grouped into [incidents](notifications.md#incidents).
    incidents: IncidentSettings = IncidentSettings()
    notify: NotifyEntries = []  #: Up to 20 Apprise or webhook addresses.
    #: Up to 20 [outputs](notifications.md#outputs), each with a `type` and that type's options.
    outputs: OutputEntries = []

    @property
    def clips_directory(self) -> Path:
        sqlite_path = get_sqlite_path(self.database)
        parent_directory = sqlite_path.parent if sqlite_path else paths.get_data_directory()
        return self.clips_dir or parent_directory / "gateway-clips"
