"""An output to any service that Apprise supports. One URL can have several recipients."""

import hashlib
import logging
import re
import time
from typing import Any

import apprise
from pydantic import SecretStr

from edgesound.common.errors import ConfigError
from edgesound_gateway.config.outputs import Subscription, compute_output_id
from edgesound_gateway.outputs.base import (
    DeliveryResult,
    Output,
    OutputContext,
    OutputMessage,
    is_permanent_http_failure,
)
from edgesound_gateway.outputs.formatting import format_body, format_title
from edgesound_gateway.outputs.notifications import load_notification
from edgesound_gateway.outputs.subscriptions import NotificationOutput

# Apprise's services report an HTTP status only in their log text.
_STATUS_CODE_PATTERN = re.compile(r"\berror=(\d{3})\b")


class Settings(Subscription):
    url: SecretStr  #: An Apprise address.


class AppriseOutput(NotificationOutput):
    def __init__(self, settings: Settings, context: OutputContext) -> None:
        super().__init__(settings, context)
        self.id = compute_output_id(settings.url)
        # With a service timeout, an abandoned call could deliver after its retry has begun.
        asset = apprise.AppriseAsset(service_timeout=0, async_mode=False)
        self._client = apprise.Apprise(asset=asset)
        if not self._client.add(settings.url.get_secret_value()):
            raise ConfigError("is not an address that Apprise supports.")

    def send_message(self, message: OutputMessage, idempotency_key: str) -> DeliveryResult:
        notification = load_notification(message, self._context)
        recipient_ids = set(message.delivered_recipients)
        for service_index, service in enumerate(self._client):
            _track_recipients(service, service_index, recipient_ids)
        with self._client.notify(
            format_body(notification, time.time(), self._context.zone),
            format_title(notification),
            body_format=apprise.NotifyFormat.TEXT,
            log_level=logging.WARNING,
        ) as result:
            if result:
                return DeliveryResult("delivered")
            matches = [_STATUS_CODE_PATTERN.search(entry.message) for entry in result.logs()]
        status_codes = sorted({int(match[1]) for match in matches if match})
        is_permanent = (
            bool(matches) and all(matches) and all(map(is_permanent_http_failure, status_codes))
        )
        error_message = "Apprise reports a failure"
        if status_codes:
            error_message = f"HTTP status {', '.join(map(str, status_codes))}"
        if recipient_ids:
            error_message += " for some of the recipients"
        return DeliveryResult(
            "permanent_failure" if is_permanent else "transient_failure",
            error_message,
            delivered_recipients=frozenset(recipient_ids),
        )


def _track_recipients(service: Any, service_index: int, recipient_ids: set[str]) -> None:
    """Make `service` skip the recipients in `recipient_ids`, and add those that it reaches.

    Apprise's own tracking lasts for one call, and a retry can come after a restart.
    """

    def compute_recipient_id(key: Any, per_message: bool) -> str:
        # The slot distinguishes the pieces of a split message. A recipient can be a token.
        part_index, _ = service._slot(key, per_message)
        name = "whole service" if type(key) is object else repr(key)  # a sentinel, for a piece
        return hashlib.sha256(f"{service_index} {part_index} {name}".encode()).hexdigest()[:16]

    def is_delivered(key: Any, per_message: bool = False) -> bool:
        return compute_recipient_id(key, per_message) in recipient_ids

    def mark_delivered(key: Any, per_message: bool = False) -> None:
        recipient_ids.add(compute_recipient_id(key, per_message))

    service.is_delivered, service.mark_delivered = is_delivered, mark_delivered


def create_output(settings: Settings, context: OutputContext) -> Output:
    """Raises ConfigError if Apprise does not support `settings.url`."""
    # The records of both libraries can contain the URL. Apprise's must still reach its result.
    logging.getLogger("urllib3").setLevel(logging.CRITICAL)
    logging.getLogger("apprise").setLevel(logging.WARNING)
    logging.getLogger("apprise").propagate = False
    return AppriseOutput(settings, context)
