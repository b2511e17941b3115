"""The files in a fleet directory: certificates, credentials and settings."""

import ipaddress
import logging
from pathlib import Path
from typing import Any

from edgesound_gateway.provision import mosquitto
from edgesound_gateway.provision.certificates import create_certificate, generate_private_key
from edgesound_gateway.provision.private_files import (
    read_or_create_file,
    read_or_create_secret,
    write_private_file,
    write_settings_file,
)
from edgesound_gateway.provision.template import merge_sections

log = logging.getLogger(__name__)

_SERVICE_DATA_DIRECTORY = "/var/lib/edgesound"


def list_stations(fleet_directory: Path) -> list[str]:
    return sorted(path.parent.name for path in fleet_directory.glob("stations/*/mqtt-password"))


def write_fleet_files(
    fleet_directory: Path, manifest: dict[str, Any], sites: dict[str, dict[str, Any]]
) -> None:
    """`manifest` is the content of fleet.json. `sites` has recorder settings by station."""
    authority_pem = _write_certificates(fleet_directory, manifest["host"])
    for station, site in sites.items():
        if (fleet_directory / "revoked" / station).exists():
            log.warning("%s is revoked. For new credentials, delete revoked/%s.", station, station)
        else:
            _write_station_files(fleet_directory, manifest, station, site, authority_pem)
    _write_gateway_settings(fleet_directory, manifest)
    read_or_create_file(fleet_directory / "home-assistant" / "ca.pem", lambda: authority_pem)
    _write_broker_files(fleet_directory, manifest)


def _write_certificates(fleet_directory: Path, host: str) -> str:
    """Returns the authority's certificate."""
    authority_key = read_or_create_file(fleet_directory / "ca.key", generate_private_key)
    authority_pem = read_or_create_file(
        fleet_directory / "gateway" / "ca.pem",
        lambda: create_certificate(authority_key, authority_key, []),
    )
    broker_directory = fleet_directory / "mosquitto"
    broker_key = read_or_create_file(broker_directory / "broker.key", generate_private_key)
    read_or_create_file(
        broker_directory / "broker.pem",
        lambda: create_certificate(authority_key, broker_key, [host, "localhost"]),
    )
    return authority_pem


def _build_mqtt_settings(url: str, username: str) -> dict[str, str]:
    return {"url": url, "username": username, "password_file": "mqtt-password", "ca_file": "ca.pem"}


def _write_station_files(
    fleet_directory: Path,
    manifest: dict[str, Any],
    station: str,
    site: dict[str, Any],
    authority_pem: str,
) -> None:
    directory = fleet_directory / "stations" / station
    read_or_create_file(directory / "ca.pem", lambda: authority_pem)
    signing_key = read_or_create_secret(directory / "station.key")
    write_private_file(fleet_directory / "gateway" / "keys" / f"{station}.key", signing_key)
    read_or_create_secret(directory / "mqtt-password")
    generated = site | {
        "mqtt": _build_mqtt_settings(manifest["url"], station),
        "remote": {"key_file": "station.key"},
    }
    service_paths = {
        "models_dir": f"{_SERVICE_DATA_DIRECTORY}/models",
        "data_dir": _SERVICE_DATA_DIRECTORY,
    }
    candidates = []  # by template, without and then with `service_paths`
    templates: list[dict[str, Any]] = [{}, *manifest.get("templates", ())]
    for template in templates:
        # `generated` comes first for the order of keys, and last because it takes precedence.
        layers = generated, {"remote": {"clips": False}}, template, generated
        settings = merge_sections(*layers)
        candidates += [settings, merge_sections(settings, service_paths, settings)]
    path = directory / "recorder.yaml"
    if not write_settings_file(
        path, candidates[-1 if "broker_dir" in manifest else -2], candidates
    ):
        log.warning(
            "%s differs from the table or the options and is kept. Delete it for a new one.", path
        )


def _write_gateway_settings(fleet_directory: Path, manifest: dict[str, Any]) -> None:
    local_settings = {
        "mqtt": _build_mqtt_settings(manifest["url"], mosquitto.GATEWAY_USER),
        "keys_dir": "keys",
        "http": {"port": 8080},
        "database": "sqlite:///gateway.db",
    }
    if "timezone" in manifest:
        local_settings["timezone"] = manifest["timezone"]
    settings = local_settings
    if "broker_dir" in manifest:
        settings = settings | {"database": f"sqlite:///{_SERVICE_DATA_DIRECTORY}/gateway.db"}
    write_settings_file(fleet_directory / "gateway" / "gateway.yaml", settings, [local_settings])


def _write_broker_files(fleet_directory: Path, manifest: dict[str, Any]) -> None:
    directory, stations = fleet_directory / "mosquitto", list_stations(fleet_directory)
    user_directories = {
        mosquitto.GATEWAY_USER: fleet_directory / "gateway",
        mosquitto.HOME_ASSISTANT_USER: fleet_directory / "home-assistant",
    } | {station: fleet_directory / "stations" / station for station in stations}
    passwords = {
        username: read_or_create_secret(user_directory / "mqtt-password").strip()
        for username, user_directory in user_directories.items()
    }
    write_private_file(directory / "passwords", mosquitto.format_password_file(passwords))
    write_private_file(directory / "rights", mosquitto.format_acl_file(stations))
    host, port = manifest["host"], manifest["port"]
    config_text = mosquitto.format_config_file(
        Path(manifest.get("broker_dir") or directory.absolute()),
        f"{port} {host}" if _is_loopback(host) else str(port),
        as_service="broker_dir" in manifest,
    )
    write_private_file(directory / "mosquitto.conf", config_text)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
