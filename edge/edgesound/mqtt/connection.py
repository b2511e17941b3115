"""An MQTT connection that reconnects, and logs each cause of failure once."""

import logging
import socket
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edgesound.config.mqtt import MqttSettings
from edgesound.mqtt.tls import create_tls_context, describe_tls_error

logger = logging.getLogger(__name__)
_paho_module_logger = logging.getLogger("paho")
# MqttConnection reports all other errors itself.
_paho_module_logger.addFilter(lambda record: "Caught exception" in str(record.msg))

_KEEPALIVE_S = 60
_SESSION_EXPIRY_S = 30 * 86_400
_SESSION_TAKEN_OVER = 142  # an MQTT 5 reason code
_MAX_LOG_LINES_PER_HOUR = 10  # A flapping link must not fill the system's journal.


class _PahoLogger(logging.Logger):
    """paho reports a TLS error after the handshake only to its logger."""

    tls_error: ssl.SSLError | None = None

    def log(self, level: int, msg: object, *args: object, **_: Any) -> None:
        if args and isinstance(args[0], ssl.SSLError):
            self.tls_error = args[0]
        _paho_module_logger.log(level, msg, *args)


class MqttConnection:
    """Set the client's other callbacks and its will, then `start`."""

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        on_connect: Callable[[], None],
        *,
        max_retry_s: int,
        keep_session: bool = False,
        receive_maximum: int = 20,
    ) -> None:
        self._settings = settings
        self._after_connect = on_connect
        self._keep_session = keep_session
        self._client_receive_maximum = receive_maximum
        self._is_mqtt5 = settings.protocol == "5"
        self.error_message: str | None = None
        self.receive_maximum = 0  # the broker's; 0 until it has accepted this connection
        client = self.client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self._is_mqtt5 else not keep_session,
            protocol=MQTTv5 if self._is_mqtt5 else MQTTv311,
        )
        client.username_pw_set(*settings.read_credentials())
        if settings.tls:
            client.tls_set_context(create_tls_context(settings))
        client.connect_timeout = 20
        client.reconnect_delay_set(1, max_retry_s)
        client.suppress_exceptions = True  # or one bad message would end the network thread
        self._paho_logger = _PahoLogger(_paho_module_logger.name)
        client.enable_logger(self._paho_logger)
        client.on_socket_open = _disable_nagle
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self.report_failure(_describe_error(sys.exc_info()[1]))
        client.on_disconnect = self._on_disconnect
        self._has_connack = False
        self._logged_at_s: deque[float] = deque(maxlen=_MAX_LOG_LINES_PER_HOUR)

    def start(self) -> None:
        options: dict[str, Any] = {}
        if self._is_mqtt5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = _SESSION_EXPIRY_S if self._keep_session else 0
            properties.ReceiveMaximum = self._client_receive_maximum
            options = {"clean_start": not self._keep_session, "properties": properties}
        self.client.connect_async(self._settings.host, self._settings.port, _KEEPALIVE_S, **options)
        self.client.loop_start()

    def stop(self) -> None:
        self.client.disconnect()
        # loop_stop would block during a connection attempt, and the thread ends by itself.
        stop_thread = threading.Thread(target=self.client.loop_stop, daemon=True)
        stop_thread.start()
        stop_thread.join(1.5)

    def _on_connect(
        self, _client: Client, _userdata: Any, _flags: Any, reason: ReasonCode, properties: Any
    ) -> None:
        self._has_connack = True
        if reason.is_failure:
            is_protocol_error = "protocol" in str(reason).casefold()
            advice = (
                "Set mqtt.protocol to 3.1.1"
                if is_protocol_error
                else "Check mqtt.username and the password"
            )
            self.report_failure(f"it refused the connection: {reason}. {advice}")
            return
        self._log_with_rate_limit(
            logging.INFO, f"Connected to the broker at {self._settings.address}."
        )
        self.error_message = None
        self.receive_maximum = getattr(properties, "ReceiveMaximum", 65_535)
        self._after_connect()

    def _on_disconnect(
        self, _client: Client, _userdata: Any, _flags: Any, reason: ReasonCode, _properties: Any
    ) -> None:
        self.receive_maximum = 0
        tls_error, self._paho_logger.tls_error = self._paho_logger.tls_error, None
        if reason.value == _SESSION_TAKEN_OVER:
            self.report_failure(
                "another client connected with the same id. Give each recorder its own id"
            )
        elif reason.is_failure and not self._has_connack and tls_error:
            self.report_failure(describe_tls_error(tls_error))
        elif reason.is_failure and not self._has_connack and self._settings.tls:
            self.report_failure(
                "it closed the connection after the TLS handshake. "
                "Check mqtt.cert_file and mqtt.protocol"
            )
        elif reason.is_failure and not self._has_connack:
            self.report_failure(
                "it closed the connection without a CONNACK. "
                "Check mqtt:// or mqtts://, and mqtt.protocol"
            )
        elif reason.is_failure and not self.error_message:
            self.report_failure("the connection was lost")
        self._has_connack = False

    def report_failure(self, cause: str) -> None:
        error_message = f"No link to the broker at {self._settings.address}: {cause}."
        if error_message != self.error_message:
            self._log_with_rate_limit(logging.WARNING, error_message)
        self.error_message = error_message

    def _log_with_rate_limit(self, level: int, line: str) -> None:
        if (
            len(self._logged_at_s) < _MAX_LOG_LINES_PER_HOUR
            or time.monotonic() - self._logged_at_s[0] > 3600
        ):
            self._logged_at_s.append(time.monotonic())
            logger.log(level, "%s", line)


def _disable_nagle(_client: Client, _userdata: Any, connection_socket: Any) -> None:
    connection_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _describe_error(error: BaseException | None) -> str:
    if isinstance(error, ssl.SSLError):
        return describe_tls_error(error)
    cause = getattr(error, "strerror", None) or error
    if isinstance(error, ConnectionResetError):  # The port is open, so this was in a handshake.
        return f"{cause}. Check that this port serves TLS"
    return f"{cause}. Check mqtt.url, and that the broker is running"
