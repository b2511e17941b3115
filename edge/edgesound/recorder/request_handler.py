"""Serves a gateway's signed requests for new settings and for clips."""

import base64
import logging
import queue
from collections.abc import Callable
from contextlib import suppress

from edgesound.common.atomic_output import open_atomically
from edgesound.common.errors import EdgesoundError
from edgesound.config.mqtt import RemoteSettings
from edgesound.config.overlay import LOCAL_VERSION, apply_overlay, compute_settings_version
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import ClassifierSet, load_classifier_set
from edgesound.protocol.clip_names import CLIP_NAME_PATTERN, is_valid_clip_name
from edgesound.protocol.signing import (
    CHUNK_BYTES,
    Reply,
    Request,
    read_key,
    sign_message,
    verify_message,
)
from edgesound.protocol.status import RemoteStatus
from edgesound.protocol.topics import build_topic
from edgesound.recorder.resources import SharedResources
from edgesound.store.event_log import EventLog

log = logging.getLogger(__name__)

REMOTE_SETTINGS_FILE = "remote-settings.yaml"
_MAX_PENDING_REQUESTS = 8
_MAX_ERROR_LENGTH = 1000

Setup = tuple[RecorderConfig, ClassifierSet]


def load_setup(config: RecorderConfig, loaded: ClassifierSet | None = None) -> Setup:
    position = config.station.position
    return config, load_classifier_set(config, config.models_dir, position, config.threads, loaded)


class RequestHandler:
    """`receive_request` runs on the uplink's thread, and `serve_request` on the main thread."""

    def __init__(
        self, config: RecorderConfig, settings: RemoteSettings, resources: SharedResources
    ) -> None:
        self._config = config
        self._settings = settings
        self._resources = resources
        self._key = read_key(settings.key_file)
        self._overlay_path = config.data_directory / REMOTE_SETTINGS_FILE
        self._requests: queue.Queue[tuple[str, Request]] = queue.Queue(_MAX_PENDING_REQUESTS)
        self.version = LOCAL_VERSION

    def get_status(self) -> RemoteStatus:
        counter = self._resources.event_log.run_with_log(lambda log: log.request_counter)
        return RemoteStatus.model_construct(
            settings=self.version,
            counter=counter,
            clips=self._settings.clips,
            alert_clips=self._settings.alert_clips,
        )

    def load_stored_setup(self) -> Setup:
        """Apply the last overlay received, unless the config or the models now reject it."""
        try:
            overlay_text = self._overlay_path.read_text("utf-8")
            setup = load_setup(apply_overlay(self._config, overlay_text))
        except (EdgesoundError, OSError, UnicodeError) as error:
            if self._overlay_path.exists():
                log.warning("%s is not used. %s", self._overlay_path, error)
            return load_setup(self._config)
        self.version = compute_settings_version(overlay_text)
        return setup

    def receive_request(self, topic: str, payload: bytes) -> None:
        with suppress(ValueError, queue.Full):  # An error reply would use the data budget.
            request = verify_message(self._key, topic, payload, Request)
            self._requests.put_nowait((topic.rpartition("/")[2], request))

    def serve_request(
        self, classifiers: ClassifierSet, apply_setup: Callable[[Setup], None], timeout_s: float = 0
    ) -> tuple[str, str] | None:
        """Serve the oldest request within `timeout_s`. Returns the reply's topic and payload."""
        try:
            kind, request = self._requests.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if not self._resources.event_log.run_with_log(lambda log: _claim_counter(log, request)):
            return None
        try:
            if kind == "clip":
                reply = self._read_clip_chunk(request)
            else:
                self._apply_settings(request.text, classifiers, apply_setup)
                reply = Reply(id=request.id, counter=request.counter)
        except EdgesoundError as error:
            reply = _build_error_reply(request, str(error))
        except OSError as error:
            reply = _build_error_reply(request, f"Disk error on the recorder: {error.strerror}.")
        topic = build_topic(self._config.station.id, "reply")
        return topic, sign_message(self._key, topic, reply)

    def _apply_settings(
        self, overlay_text: str, classifiers: ClassifierSet, apply_setup: Callable[[Setup], None]
    ) -> None:
        version = compute_settings_version(overlay_text)
        if version == self.version != LOCAL_VERSION:
            return
        setup = load_setup(apply_overlay(self._config, overlay_text), classifiers)
        with open_atomically(self._overlay_path, "wb") as file:
            file.write(overlay_text.encode())
        apply_setup(setup)
        self.version = version
        log.info("Settings %s from the gateway are in force.", version)

    def _read_clip_chunk(self, request: Request) -> Reply:
        if not self._settings.clips:
            if not self._settings.alert_clips:
                raise EdgesoundError("This station sends no audio: remote.clips is off.")
            if not (match := CLIP_NAME_PATTERN.fullmatch(request.text)) or match["role"] != "alert":
                raise EdgesoundError("This station sends only alert clips: remote.clips is off.")
        if hold_reason := self._resources.data_budget.get_hold_reason():
            message = f"Waiting for its {hold_reason.replace('_', ' ')}."
            return Reply(id=request.id, counter=request.counter, problem=message, later=True)
        path = self._resources.clip_store.directory / request.text
        if not is_valid_clip_name(request.text) or not path.is_file():
            raise EdgesoundError("The station no longer has that clip.")
        with path.open("rb") as file:
            file.seek(request.offset)
            chunk = base64.b64encode(file.read(CHUNK_BYTES)).decode()
        return Reply(id=request.id, counter=request.counter, size=path.stat().st_size, chunk=chunk)


def _claim_counter(event_log: EventLog, request: Request) -> bool:
    """Store the request's counter. Returns False for a replayed request or another log's."""
    is_new = request.log == event_log.id and request.counter > event_log.request_counter
    if is_new:
        event_log.set_request_counter(request.counter)
    return is_new


def _build_error_reply(request: Request, message: str) -> Reply:
    return Reply(id=request.id, counter=request.counter, problem=message[:_MAX_ERROR_LENGTH])
