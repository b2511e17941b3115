"""Settings for the broker connection, shared with the gateway, and for features that use it."""

from typing import Annotated, Literal
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import Field, SecretStr, model_validator

from edgesound.common.errors import ConfigError
from edgesound.common.yaml_settings import FilePath, Section
from edgesound.config.detection import Switchable
from edgesound.schedule.hours import Hours

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


class MqttSettings(Section):
    url: SecretStr  #: The broker's URL: mqtt://HOST:1883, or mqtts://HOST:8883 for TLS.
    username: str | None = None  #: User name for the broker.
    password: SecretStr | None = None  #: Password for the broker.
    #: File that contains the password, instead of `password`.
    password_file: FilePath | None = None
    #: Certificate authority (CA) file for verifying the broker. By default the system's CAs.
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None  #: Client certificate file.
    key_file: FilePath | None = None  #: Private key file of the client certificate.
    #: MQTT version. With 3.1.1, a message that the broker rejects is still acknowledged.
    protocol: Literal["5", "3.1.1"] = "5"

    @model_validator(mode="after")
    def _validate_connection(self) -> "MqttSettings":
        try:
            parts = self._url_parts
            is_valid = parts.scheme in _DEFAULT_PORTS and self.host.encode("idna") and self.port
        except ValueError:
            is_valid = False
        if not is_valid or parts.path.strip("/") or parts.query or parts.fragment:
            raise ValueError("url should look like mqtt://HOST:1883, or mqtts://HOST:8883 for TLS.")
        if not self.tls and (self.ca_file or self.cert_file):
            raise ValueError(
                "ca_file or cert_file is set, but url starts mqtt://. Use mqtts:// for TLS."
            )
        if self.key_file and not self.cert_file:
            raise ValueError("key_file is set without cert_file. Set both.")
        if (self.password or self.password_file) and not (self.username or parts.username):
            raise ValueError("a password is set without username. Set both.")
        return self

    @property
    def _url_parts(self) -> SplitResult:
        return urlsplit(self.url.get_secret_value())

    @property
    def tls(self) -> bool:
        return self._url_parts.scheme == "mqtts"

    @property
    def host(self) -> str:
        return self._url_parts.hostname or ""

    @property
    def port(self) -> int:
        return self._url_parts.port or _DEFAULT_PORTS[self._url_parts.scheme]

    @property
    def address(self) -> str:
        """HOST:PORT without credentials, for messages."""
        return f"{self.host}:{self.port}"

    def read_credentials(self) -> tuple[str | None, str | None]:
        username = self.username or unquote(self._url_parts.username or "") or None
        if self.password_file:
            try:
                return username, self.password_file.read_text("utf-8-sig").strip()
            except (OSError, UnicodeError) as error:
                cause = getattr(error, "strerror", "not UTF-8 text")
                raise ConfigError(
                    f"Cannot read mqtt.password_file {self.password_file}: {cause}."
                ) from None
        if self.password:
            return username, self.password.get_secret_value()
        return username, unquote(self._url_parts.password or "") or None


class UploadSettings(Section):
    #: Data cap in MB per UTC day. By default, unlimited.
    daily_mb: Annotated[float, Field(gt=0)] | None = None
    hours: Hours = ()  #: Hours in which events are uploaded. By default, all day.


class HomeAssistantSettings(Switchable):
    #: Home Assistant's discovery prefix.
    prefix: Annotated[str, Field(pattern=r"^[\w-]+(/[\w-]+)*$", max_length=100)] = "homeassistant"


class RemoteSettings(Section):
    key_file: FilePath  #: File with this station's signing key, of at least 32 characters.
    clips: bool = False  #: Allow the gateway to request any clip.
    #: Upload each alert's clip without a person's request. With both off, no audio is uploaded.
    alert_clips: bool = False
