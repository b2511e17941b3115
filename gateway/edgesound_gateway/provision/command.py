"""`edgesound provision`. Running it again adds stations, and changes no credential."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgesound.common.atomic_output import check_outputs
from edgesound.common.errors import ConfigError, format_suggestion
from edgesound.common.yaml_settings import validate_settings
from edgesound.config.mqtt import MqttSettings
from edgesound.config.sites import read_sites
from edgesound_gateway.provision.fleet_files import list_stations, write_fleet_files
from edgesound_gateway.provision.mosquitto import APPARMOR_DIRECTORY
from edgesound_gateway.provision.private_files import write_private_file
from edgesound_gateway.provision.template import merge_sections, read_template

log = logging.getLogger(__name__)

_MANIFEST_FILE = "fleet.json"
_URL_SCHEME = "mqtts://"


def provision_fleet(
    fleet_directory: Path,
    sites_path: Path | None,
    broker: str | None,
    broker_directory: Path | None,
    revoked_stations: Sequence[str],
    template_path: Path | None = None,
) -> None:
    try:
        check_outputs(_list_replaced_files(fleet_directory), [sites_path, template_path])
        manifest = _read_manifest(fleet_directory)
        is_new_fleet = not manifest
        if not manifest and not (sites_path and broker):
            raise ConfigError(
                f"{fleet_directory} holds no fleet. Give a table of sites and --broker HOST."
            )
        if broker:
            manifest |= _parse_broker_address(broker, manifest.get("url"))
        if broker_directory:
            manifest["broker_dir"] = str(broker_directory)
        sites = read_sites(sites_path) if sites_path else {}
        template = {}
        if template_path:
            if not sites:
                raise ConfigError(
                    "--template applies to the stations of a table. Give the table too."
                )
            template = read_template(template_path)
            # The last one applies. The others identify the files that the user has not edited.
            earlier = [entry for entry in manifest.get("templates", ()) if entry != template]
            manifest["templates"] = [*earlier, template]
        zones = {
            merge_sections(template, site)["station"].get("timezone") for site in sites.values()
        }
        if is_new_fleet and len(zones) == 1 and None not in zones:
            manifest["timezone"] = zones.pop()  # for the gateway's pages and notifications
        _revoke_stations(fleet_directory, revoked_stations)
        write_private_file(fleet_directory / _MANIFEST_FILE, json.dumps(manifest))
        write_fleet_files(fleet_directory, manifest, sites)
        station_count = len(list_stations(fleet_directory))
    except OSError as error:
        raise ConfigError(f"Cannot use {error.filename}: {error.strerror}.") from error
    print(f"{fleet_directory} has files for Mosquitto, the gateway and {station_count} stations.")
    if broker_directory and not broker_directory.is_relative_to(APPARMOR_DIRECTORY):
        log.warning(
            "Ubuntu's AppArmor profile does not let Mosquitto read %s. There, use "
            "--broker-dir %s/edgesound.",
            broker_directory,
            APPARMOR_DIRECTORY,
        )


def _list_replaced_files(fleet_directory: Path) -> list[Path]:
    """The files that every run rewrites."""
    broker_files = ("passwords", "rights", "mosquitto.conf")
    return [
        fleet_directory / _MANIFEST_FILE,
        *(fleet_directory / "mosquitto" / name for name in broker_files),
        *fleet_directory.glob("gateway/keys/*.key"),
    ]


def _read_manifest(fleet_directory: Path) -> dict[str, Any]:
    """Empty for a new fleet."""
    path = fleet_directory / _MANIFEST_FILE
    manifest = json.loads(path.read_bytes()) if path.exists() else {}
    if not manifest and fleet_directory.exists() and any(fleet_directory.iterdir()):
        raise ConfigError(f"{fleet_directory} holds other files. Choose an empty --out.")
    return manifest


def _parse_broker_address(broker: str, existing_url: str | None) -> dict[str, Any]:
    """Returns the manifest's `url`, `host` and `port`."""
    address = broker.removeprefix(_URL_SCHEME)
    url = _URL_SCHEME + address
    settings = validate_settings({"url": url}, MqttSettings, "--broker", {})
    if "/" in address.rstrip("/") or "@" in address or existing_url not in (None, url):
        raise ConfigError(
            f"--broker should be {existing_url or 'HOST or HOST:PORT'}. "
            "For another address, start a new fleet with another --out."
        )
    return {"url": url, "host": settings.host, "port": settings.port}


def _revoke_stations(fleet_directory: Path, stations: Sequence[str]) -> None:
    known = list_stations(fleet_directory)
    if unknown := [station for station in stations if station not in known]:
        raise ConfigError(
            f"There is no station {unknown[0]!r}.{format_suggestion(unknown[0], known)}"
        )
    for station in set(stations):
        (fleet_directory / "revoked").mkdir(mode=0o700, exist_ok=True)
        (fleet_directory / "stations" / station).rename(fleet_directory / "revoked" / station)
        (fleet_directory / "gateway" / "keys" / f"{station}.key").unlink(missing_ok=True)
        print(
            f"{station} is revoked, once Mosquitto has the new files and is reloaded. To stop "
            f"showing it as silent: edgesound retire {station} --config gateway.yaml"
        )
