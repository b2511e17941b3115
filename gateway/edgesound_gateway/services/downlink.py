"""Signed requests to recorders. Each is queued in the database until its station replies."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from edgesound.common.errors import ConfigError, EdgesoundError
from edgesound.config.overlay import extract_remote_settings, list_dropped_keys, parse_overlay
from edgesound.protocol.signing import Reply, Request, read_key, sign_message, verify_message
from edgesound.protocol.status import StationStatus
from edgesound.protocol.topics import STATION_PATTERN, build_topic
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.store import MAX_CLIP_BYTES, ClipFiles, Database, StoredRequest

MIN_RETRY_DELAY_S = 20.0
_MAX_RETRY_DELAY_S = 600.0
_HISTORY_COUNT = 100
_POLL_INTERVAL_S = 1.0  # `edgesound send` enqueues from another process.


@dataclass
class _Transfer:
    request: StoredRequest
    content: bytearray = field(default_factory=bytearray)
    offsets_by_counter: dict[int, int] = field(default_factory=dict)  # of requests in flight
    due_s: float = 0
    retry_delay_s: float = MIN_RETRY_DELAY_S

    def reset_backoff(self) -> None:
        self.due_s, self.retry_delay_s = 0, MIN_RETRY_DELAY_S


class Downlink:
    """Any thread or process may call `enqueue_requests`. Only the receiver calls the rest."""

    def __init__(self, config: GatewayConfig, database: Database) -> None:
        self._keys_directory = config.keys_dir
        self._database = database
        self._clip_files = ClipFiles(config.clips_directory, database)
        self._transfers: dict[str, _Transfer] = {}  # at most one for each station
        self._counters: dict[str, int] = {}
        self._next_poll_s = 0.0
        self.on_state_change: Callable[[], None] = lambda: None

    def _read_key(self, station: str) -> bytes:
        if not self._keys_directory or not re.fullmatch(STATION_PATTERN, station):
            raise ConfigError(f"The gateway has no key for {station[:64]}. Set keys_dir.")
        return read_key(self._keys_directory / f"{station}.key")

    def enqueue_requests(self, stations: Sequence[str], kind: str, text: str) -> list[int]:
        """Enqueue for all of `stations`, or none if one has no key. Returns request numbers."""
        for station in stations:
            self._read_key(station)
        if kind == "settings":
            text, _ = extract_remote_settings(text)
            parse_overlay(text)
        with self._database.begin_write() as repositories:
            numbers = [repositories.requests.add_request(name, kind, text) for name in stations]
        self._next_poll_s = 0
        self.on_state_change()
        return numbers

    def list_dropped_keys(self, station: str, text: str) -> list[str]:
        """The keys of the station's active or waiting settings that `text` does not set."""
        with self._database.begin_read() as repositories:
            requests = repositories.requests.list_requests(station, "settings", _HISTORY_COUNT)
        earlier_texts = []
        for request in requests:
            if request.state != "refused":
                earlier_texts.append(request.text)
            if request.state == "done":
                break
        return sorted(
            {key for earlier in earlier_texts for key in list_dropped_keys(earlier, text)}
        )

    def build_due_messages(self, now_s: float) -> Iterator[tuple[str, str]]:
        """Yield the topics and payloads to publish now."""
        if now_s < self._next_poll_s:
            return
        self._next_poll_s = now_s + _POLL_INTERVAL_S
        with self._database.begin_read() as repositories:
            next_requests = repositories.requests.get_next_requests()
        for request, station in next_requests:
            transfer = self._transfers.get(request.station)
            if not transfer or transfer.request.number != request.number:
                transfer = self._transfers[request.station] = _Transfer(request)
            if not station.online:
                transfer.reset_backoff()
            elif now_s >= transfer.due_s and station.status:
                try:
                    yield self._build_message(transfer, station.status, now_s)
                except EdgesoundError as error:
                    self._record_state(transfer, "refused", str(error))

    def _build_message(
        self, transfer: _Transfer, status: StationStatus, now_s: float
    ) -> tuple[str, str]:
        stored, offset = transfer.request, len(transfer.content)
        if not status.remote:
            raise EdgesoundError("The station takes no requests. Set its remote.key_file.")
        counter = max(self._counters.get(stored.station, 0), status.remote.counter) + 1
        self._counters[stored.station], transfer.offsets_by_counter[counter] = counter, offset
        transfer.due_s = now_s + transfer.retry_delay_s
        transfer.retry_delay_s = min(_MAX_RETRY_DELAY_S, 2 * transfer.retry_delay_s)
        request = Request(
            id=stored.number, log=status.log, counter=counter, text=stored.text, offset=offset
        )
        topic = build_topic(stored.station, f"down/{stored.kind}")
        return topic, sign_message(self._read_key(stored.station), topic, request)

    def handle_reply(self, topic: str, payload: bytes) -> None:
        """Raises ValueError unless `payload` is signed with the key of the topic's station."""
        station = topic.split("/")[1]
        try:
            reply = verify_message(self._read_key(station), topic, payload, Reply)
        except EdgesoundError as error:
            raise ValueError(str(error)) from None
        transfer = self._transfers.get(station)
        if not transfer or reply.id != transfer.request.number:
            return
        if transfer.offsets_by_counter.pop(reply.counter, None) != len(transfer.content):
            return
        transfer.content += base64.b64decode(reply.chunk)
        if reply.problem:
            self._record_state(transfer, "waiting" if reply.later else "refused", reply.problem)
        elif reply.size > MAX_CLIP_BYTES:
            self._record_state(transfer, "refused", f"The clip is over {MAX_CLIP_BYTES:,} bytes.")
        elif reply.chunk and len(transfer.content) < reply.size:
            transfer.reset_backoff()
            self._next_poll_s = 0
        else:
            self._complete_transfer(transfer)

    def _complete_transfer(self, transfer: _Transfer) -> None:
        request = transfer.request
        try:
            if request.kind == "clip":
                self._clip_files.store_clip(request.station, request.text, bytes(transfer.content))
            self._record_state(transfer, "done", None)
        except EdgesoundError as error:
            self._record_state(transfer, "refused", str(error))

    def _record_state(self, transfer: _Transfer, state: str, error_message: str | None) -> None:
        with self._database.begin_write() as repositories:
            repositories.requests.set_state(transfer.request.number, state, error_message)
        self.on_state_change()
        if state != "waiting":
            del self._transfers[transfer.request.station]
            self._next_poll_s = 0
