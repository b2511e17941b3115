"""`edgesound notify-test`: send a test notification to every target, bypassing the queue."""

import secrets
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from edgesound.common.errors import ConfigError
from edgesound.protocol.timestamps import format_time
from edgesound_gateway.config.gateway import GatewayConfig, build_sqlite_url
from edgesound_gateway.outputs.base import DeliveryResult, Output
from edgesound_gateway.outputs.notifications import Notification
from edgesound_gateway.outputs.registry import create_context, create_outputs
from edgesound_gateway.outputs.subscriptions import NotificationOutput
from edgesound_gateway.store import Database


def send_test_notifications(config: GatewayConfig) -> bool:
    """Prints each target's result. Returns False if one failed."""
    # A temporary database: the gateway's may be absent, or belong to the service's user.
    with (
        tempfile.TemporaryDirectory() as directory,
        Database(build_sqlite_url(Path(directory, "gateway.db"))) as database,
        ThreadPoolExecutor() as executor,
    ):
        if not (outputs := create_outputs(config, create_context(config, database))):
            raise ConfigError("There is no target to test. Add an entry to `notify`.")
        is_successful = True
        for name, result in zip(outputs, executor.map(_send_test, outputs.values()), strict=True):
            if result is None:
                print(f"{name}: skipped, because this type of output sends no notifications.")
            elif result.status == "delivered":
                print(f"{name}: delivered.")
            else:
                print(f"{name}: failed: {result.error_message}.")
                is_successful = False
    return is_successful


def _send_test(output: Output) -> DeliveryResult | None:
    if not isinstance(output, NotificationOutput):
        return None
    notification = Notification(
        type="test", station=None, name="test", time=format_time(time.time()), clock="synced"
    )
    key = f"test-{secrets.token_hex(16)}"
    try:
        return output.send_message(notification.build_message(key), key)
    except Exception as error:  # An exception's text can contain the URL.
        return DeliveryResult("permanent_failure", type(error).__name__)
