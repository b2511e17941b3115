"""An output that posts JSON to a URL."""

import logging
import time

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from edgesound_gateway.config.outputs import Subscription, WebhookUrl, compute_output_id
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

_TIMEOUT_S = 10


class Settings(Subscription):
    url: WebhookUrl  #: The address to post JSON to.


class WebhookOutput(NotificationOutput):
    def __init__(self, settings: Settings, context: OutputContext) -> None:
        super().__init__(settings, context)
        self.id = compute_output_id(settings.url)
        self._url = settings.url

    def send_message(self, message: OutputMessage, idempotency_key: str) -> DeliveryResult:
        notification = load_notification(message, self._context)
        body = format_body(notification, time.time(), self._context.zone)
        try:
            with requests.post(
                self._url.get_secret_value().strip(),
                json={"id": idempotency_key, "title": format_title(notification), "body": body}
                | notification.encode_payload(),
                headers={"Idempotency-Key": idempotency_key},
                timeout=_TIMEOUT_S,
                allow_redirects=False,
                stream=True,  # The response body is not read.
            ) as response:
                return _classify_response(response)
        except requests.RequestException as error:
            return DeliveryResult("transient_failure", type(error).__name__)


def _classify_response(response: requests.Response) -> DeliveryResult:
    if response.status_code < 300:
        return DeliveryResult("delivered")
    error_message = f"HTTP status {response.status_code}"
    if is_permanent_http_failure(response.status_code):
        return DeliveryResult("permanent_failure", error_message)
    try:
        retry_after_s = Retry().parse_retry_after(response.headers["Retry-After"])
    except (KeyError, ValueError, InvalidHeader):
        retry_after_s = None
    return DeliveryResult("transient_failure", error_message, retry_after_s)


def create_output(settings: Settings, context: OutputContext) -> Output:
    logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # Its records can contain the URL.
    return WebhookOutput(settings, context)
