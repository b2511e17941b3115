"""`edgesound run`: pass an audio source's blocks to the daemon until the source ends."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from edgesound.common.errors import EdgesoundError
from edgesound.common.systemd import Watchdog, notify_systemd
from edgesound.config.recorder import RecorderConfig
from edgesound.mqtt.uplink import Uplink
from edgesound.recorder.clock import SystemClock
from edgesound.recorder.daemon import Daemon
from edgesound.recorder.display import Display
from edgesound.recorder.resources import open_resources
from edgesound.recorder.status_socket import serve_status
from edgesound.sources.base import AudioGap, AudioSource
from edgesound.sources.registry import create_configured_source

log = logging.getLogger(__name__)

_STOP_TIMEOUT_S = 3.0
_REPLAY_TIMEOUT_S = 5.0
_UNWRITABLE_TIMEOUT_S = 30.0  # Events that are only in memory are lost at exit. systemd allows 60.
_LINGER_S = 1.0  # lets the gateway request the events that the broker dropped


def run_recorder(
    config: RecorderConfig,
    inputs: Sequence[Path],
    is_stop_requested: Callable[[], bool],
    *,
    real_time: bool = False,
) -> int:
    """Process the configured source, or replay `inputs`. Returns the count of unreadable inputs."""
    source = create_configured_source(config, inputs, real_time=real_time)
    with (
        open_resources(config, SystemClock(is_trusted=config.station.trust_clock)) as resources,
        Display() as display,
        Daemon(config, resources, display.print_events, is_replay=not source.is_live) as daemon,
        serve_status(config.data_directory, daemon.get_local_status),
    ):
        event_log = resources.event_log
        daemon.recorder.start()
        notify_systemd("READY=1")
        try:
            error_count = _process_source(source, daemon, display, is_stop_requested)
        finally:
            notify_systemd("STOPPING=1")
        daemon.recorder.finish()
        if daemon.uplink:
            timeout_s = _UNWRITABLE_TIMEOUT_S if event_log.write_error else _STOP_TIMEOUT_S
            _flush_uplink(daemon.uplink, is_stop_requested, timeout_s)
    if daemon.uplink and event_log.unsent_count:
        log.warning(
            "%d events are not delivered yet. They are sent on the next run.",
            event_log.unsent_count,
        )
    if event_log.lost_count:
        raise EdgesoundError(
            f"{event_log.lost_count} events are lost: they were not sent, and "
            f"{config.data_directory} cannot be written ({event_log.write_error})."
        )
    return error_count


def _process_source(
    source: AudioSource, daemon: Daemon, display: Display, is_stop_requested: Callable[[], bool]
) -> int:
    """Returns the number of errors from a source that is not live."""
    watchdog, error_count = Watchdog(), 0
    # New settings replace daemon.recorder, so the lambda looks it up on each call.
    items = source.read_blocks(is_stop_requested, lambda: daemon.recorder.needs_audio())
    with closing(items):
        for item in items:
            if source.is_live or not isinstance(item, AudioGap):
                daemon.recorder.process_audio(item)
            elif item.error_message:
                log.error("%s", item.error_message)
                error_count += 1
            daemon.poll_uplink()
            watchdog.send_keepalive()
            display.update_meter(daemon.recorder.pipeline)
    return error_count


def _flush_uplink(
    uplink: Uplink, is_stop_requested: Callable[[], bool], stop_timeout_s: float
) -> None:
    if not is_stop_requested():
        uplink.wait_until_idle(_REPLAY_TIMEOUT_S, is_stop_requested)
        if uplink.is_connected:
            time.sleep(_LINGER_S)
            uplink.wait_until_idle(_REPLAY_TIMEOUT_S, is_stop_requested)
    elif uplink.is_connected:
        deadline_s = time.monotonic() + stop_timeout_s
        uplink.wait_until_idle(stop_timeout_s, lambda: time.monotonic() > deadline_s)
