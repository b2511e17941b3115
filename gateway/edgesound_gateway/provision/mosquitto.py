"""Mosquitto's files for a fleet."""

import base64
import getpass
import hashlib
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

GATEWAY_USER = "edgesound.gateway"  # No station's id has a dot.
HOME_ASSISTANT_USER = "edgesound.homeassistant"
# The only subtree of /etc/mosquitto that Ubuntu's AppArmor profile lets Mosquitto read.
APPARMOR_DIRECTORY = Path("/etc/mosquitto/conf.d")
_PBKDF2_ITERATIONS = 101  # Mosquitto's default; the passwords are long and random.


def format_password_file(passwords: Mapping[str, str]) -> str:
    def format_entry(user: str, password: str) -> str:
        salt = secrets.token_bytes(12)
        digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _PBKDF2_ITERATIONS)
        parts = "$".join(base64.b64encode(part).decode() for part in (salt, digest))
        return f"{user}:$7${_PBKDF2_ITERATIONS}${parts}\n"

    return "".join(format_entry(*pair) for pair in passwords.items())


def format_acl_file(stations: Iterable[str]) -> str:
    sections = [
        f"user {GATEWAY_USER}\ntopic read edgesound/#\ntopic write edgesound/+/down/+\n",
        f"user {HOME_ASSISTANT_USER}\ntopic read homeassistant/#\n"
        "topic write homeassistant/status\n"  # its birth and will messages
        "topic read edgesound/+/ha/#\ntopic read edgesound/+/online\n",
    ]
    sections += [
        f"user {station}\ntopic readwrite edgesound/{station}/#\n"
        f"topic write homeassistant/device/edgesound_{station}/config\n"
        for station in stations
    ]
    return "\n".join(sections)


def format_config_file(directory: Path, listener: str, *, as_service: bool) -> str:
    """A system service sets its own user and persistence. Otherwise both are set here."""
    lines = [
        f"listener {listener}",
        f"certfile {directory}/broker.pem",
        f"keyfile {directory}/broker.key",
        "# Prevents one station from disconnecting another by using its client id.",
        "use_username_as_clientid true",
        "allow_anonymous false",
        f"password_file {directory}/passwords",
        f"acl_file {directory}/rights",
        "max_packet_size 131072",
        "max_queued_messages 100000",
    ]
    standalone_lines = [
        f"user {getpass.getuser()}",
        "persistence true",
        f"persistence_location {directory}/",
    ]
    return "\n".join(lines if as_service else lines + standalone_lines) + "\n"
