"""The entries of the `notify` and `outputs` settings."""

import hashlib
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import requests
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from edgesound.common.yaml_settings import Section, normalize_key
from edgesound.config.detection import CaseInsensitive, Names
from edgesound.config.plugins import PluginSettings
from edgesound.protocol.events import Confidence
from edgesound.schedule.hours import Hours

Subject = Annotated[Literal["alerts", "stations", "new_species"], CaseInsensitive]
# Frequent and rarely actionable. Aircraft and vehicles also raise `anthropophony`.
_UNNOTIFIED_RULES = ("aircraft", "vehicle", "anthropophony")


def _wrap_in_list(raw_value: Any) -> Any:
    return raw_value if isinstance(raw_value, list) else [raw_value]


def _validate_webhook_url(secret_url: SecretStr) -> SecretStr:
    """Makes no request or DNS lookup. No error quotes the URL, which can contain a token."""
    url = secret_url.get_secret_value().strip()
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("a webhook should start with https:// or http://.")
    try:
        parts = urlsplit(requests.Request("POST", url).prepare().url or "")
        hostname = (parts.hostname or "").encode("idna")  # rejects empty and overlong labels
        is_valid = bool(hostname) and b"%" not in hostname.partition(b":")[0]
        is_valid = is_valid and urlsplit(url).port != 0
    except (ValueError, requests.RequestException):
        is_valid = False
    if not is_valid:
        raise ValueError(
            "the webhook's host, port or credentials are invalid. Check for a doubled dot, a "
            "space or a port outside 1 to 65535."
        )
    return secret_url


def _split_names(raw_value: Any) -> Any:
    if isinstance(raw_value, str):
        return [name.strip() for name in raw_value.split(",") if name.strip()]
    return raw_value


NameList = Annotated[list[str], BeforeValidator(_split_names), Field(max_length=10_000)]
WebhookUrl = Annotated[SecretStr, AfterValidator(_validate_webhook_url)]


class Subscription(Section):
    #: The subjects to notify.
    about: Annotated[list[Subject], BeforeValidator(_wrap_in_list)] = ["alerts", "stations"]
    species: Names = []  #: Species to notify, at most once an hour for each station.
    #: Alert rules to notify, or `all`. By default all but aircraft, vehicle and anthropophony.
    rules: NameList = []
    #: The lowest confidence of an incident that is notified.
    confidence: Annotated[Confidence, CaseInsensitive] = "likely"
    stations: NameList = []  #: The stations to notify about. By default, all.
    hours: Hours = ()  #: Notify only alerts that start in these hours. By default, all day.
    coordinates: bool = False  #: Add the station's coordinates and a map link to an alert.

    def has_rule(self, rule: str) -> bool:
        if not (names := set(map(normalize_key, self.rules))):
            return normalize_key(rule) not in _UNNOTIFIED_RULES
        return "all" in names or normalize_key(rule) in names

    def has_station(self, station: str | None) -> bool:
        """`station` is None for a condition that affects every station."""
        names = {name.casefold() for name in self.stations}
        return station is None or not names or station.casefold() in names


class NotifyEntry(Subscription):
    """Shorthand for an output of type `apprise` or `webhook`."""

    apprise: SecretStr | None = None  #: An Apprise address.
    webhook: WebhookUrl | None = None  #: Or an address to post JSON to.

    @model_validator(mode="after")
    def _require_one_address(self) -> "NotifyEntry":
        if bool(self.apprise) == bool(self.webhook):
            raise ValueError("give each entry one of apprise and webhook.")
        return self

    def expand_entry(self) -> PluginSettings:
        options = {name: getattr(self, name) for name in Subscription.model_fields}
        options["url"] = self.apprise or self.webhook
        return PluginSettings(type="apprise" if self.apprise else "webhook", options=options)


def compute_output_id(url: SecretStr) -> str:
    """The URL is a secret, so the database stores only this hash."""
    return hashlib.sha256(url.get_secret_value().encode()).hexdigest()[:16]


NotifyEntries = Annotated[list[NotifyEntry], BeforeValidator(_wrap_in_list), Field(max_length=20)]
OutputEntries = Annotated[
    list[PluginSettings], BeforeValidator(_wrap_in_list), Field(max_length=20)
]
