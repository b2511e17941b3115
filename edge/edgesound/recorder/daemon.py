"""Connects a recorder to its uplink: events and status go out, and requests come in."""

import time
from collections.abc import Callable
from contextlib import ExitStack

from edgesound.common.errors import EdgesoundError
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.levels import LevelScale
from edgesound.mqtt.home_assistant import HomeAssistantPublisher, build_discovery
from edgesound.mqtt.uplink import Uplink
from edgesound.protocol.events import Event
from edgesound.protocol.status import StationStatus
from edgesound.recorder.recorder import Recorder
from edgesound.recorder.request_handler import RequestHandler, Setup, load_setup
from edgesound.recorder.resources import SharedResources
from edgesound.recorder.status_builder import build_status, get_versions
from edgesound.recorder.status_socket import LocalStatus

# After a reply, the request for a clip's next chunk is awaited until the next block is nearly due.
_SERVE_DURATION_S = 0.7


class Daemon(ExitStack):
    def __init__(
        self,
        config: RecorderConfig,
        resources: SharedResources,
        print_events: Callable[[list[Event]], None],
        *,
        is_replay: bool,
    ) -> None:
        super().__init__()
        self._resources, self._print_events = resources, print_events
        handler = RequestHandler(config, config.remote, resources) if config.remote else None
        self._request_handler = handler
        self.uplink: Uplink | None = None
        setup = handler.load_stored_setup() if handler else load_setup(config)
        self.recorder = Recorder(*setup, resources, self._publish_events, is_replay=is_replay)
        if config.mqtt:
            self.uplink = Uplink(
                config.mqtt,
                config.station.id,
                resources.event_log,
                self.get_status,
                resources.data_budget,
                handler.receive_request if handler and not is_replay else None,
            )
            self._configure_home_assistant()
            self.enter_context(self.uplink)

    def get_status(self) -> StationStatus:
        handler = self._request_handler
        return build_status(self.recorder, handler.get_status() if handler else None)

    def get_local_status(self) -> LocalStatus:
        status = self.get_status()
        fields = {name: getattr(status, name) for name in status.model_fields_set}
        return LocalStatus.model_construct(**fields, link=self._describe_link())

    def poll_uplink(self) -> None:
        """Check the uplink's thread and serve pending requests. Call between blocks."""
        if not self.uplink:
            return
        if not self.uplink.is_alive:
            raise EdgesoundError("The uplink failed. Start the recorder again.")
        handler, timeout_s = self._request_handler, 0.0
        deadline_s = time.monotonic() + _SERVE_DURATION_S
        while handler and (
            reply := handler.serve_request(self.recorder.classifiers, self._apply_setup, timeout_s)
        ):
            self.uplink.publish_message(*reply)
            if (timeout_s := deadline_s - time.monotonic()) <= 0:
                return

    def _describe_link(self) -> str:
        if not self.uplink:
            return "no broker is set"
        if self.uplink.is_connected:
            return "connected"
        return self.uplink.error_message or "connecting"

    def _apply_setup(self, setup: Setup) -> None:
        """Replace the recorder. The source stays open, and no sample is skipped."""
        previous = self.recorder
        replacement = Recorder(*setup, self._resources, self._publish_events)
        previous.finish()
        replacement.processor.stream_clock.timeline.origin_mono_s = (
            previous.processor.stream_clock.timeline.origin_mono_s + previous.pipeline.position_s
        )
        self.recorder = replacement
        self._configure_home_assistant()

    def _configure_home_assistant(self) -> None:
        config, publisher = self.recorder.config, None
        if config.home_assistant.enabled:
            discovery = build_discovery(
                config.station.id,
                [rule.name for rule in self.recorder.classifiers.rules],
                LevelScale(config.calibration_db).unit if config.levels else None,
                get_versions()["edgesound"],
                battery=config.power.enabled,
            )
            publisher = HomeAssistantPublisher(
                config.home_assistant, discovery, self._resources.clock.get_monotonic_s
            )
        if self.uplink:
            self.uplink.set_home_assistant(publisher)

    def _publish_events(self, events: list[Event]) -> None:
        if self.uplink:
            if self.uplink.home_assistant and not self.recorder.is_replay:
                self.uplink.home_assistant.record_events(events)
            self.uplink.wake_sender()
        self._print_events(events)
