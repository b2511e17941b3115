"""`edgesound demo`."""

import logging
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from edgesound.common.errors import EdgesoundError
from edgesound.config.recorder import RecorderConfig
from edgesound.recorder.main_loop import run_recorder
from edgesound_gateway.app.server import start_gateway
from edgesound_gateway.config.gateway import GatewayConfig, build_sqlite_url
from edgesound_gateway.demo.broker import find_free_port, start_embedded_broker
from edgesound_gateway.demo.simulated_fleet import (
    NOTICE,
    TIMEZONE,
    populate_simulated_fleet,
    write_station_keys,
)
from edgesound_gateway.demo.synthetic_audio import write_scene
from edgesound_gateway.ingest.receiver import Receiver
from edgesound_gateway.store import Database

log = logging.getLogger(__name__)

_HTTP_PORT = 8080


def _count_events(database: Database) -> Counter[str]:
    with database.begin_read() as repositories:
        return Counter(repositories.events.count_events_by_kind())


def run_demo(
    files: Sequence[Path],
    models_dir: Path,
    is_stop_requested: Callable[[], bool],
    *,
    exit_after: bool,
) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="edgesound-") as temporary_directory,
        start_embedded_broker() as port,
    ):
        station = "demo" if files else "demo-synthetic"
        if not files:
            log.info(
                "This is a synthetic scene: no sound in it is real. Add FILE... to play yours."
            )
            files = [write_scene(Path(temporary_directory, "synthetic.wav"))]
        mqtt = {"url": f"mqtt://127.0.0.1:{port}", "protocol": "3.1.1"}
        gateway_config = GatewayConfig.model_validate(
            {
                "mqtt": mqtt,
                "database": build_sqlite_url(Path(temporary_directory, "gateway.db")),
                "http": {"port": find_free_port(_HTTP_PORT)},
                "timezone": TIMEZONE,
                "keys_dir": Path(temporary_directory, "keys"),
            }
        )
        recorder_config = RecorderConfig.model_validate(
            {
                "station": {"id": station},
                "mqtt": mqtt,
                "models_dir": models_dir,
                "data_dir": temporary_directory,
            }
        )
        Path(temporary_directory, "keys").mkdir()
        with Database(gateway_config.database) as database:
            if not exit_after:  # Otherwise the pages are gone before anyone opens them.
                log.info("Simulating a month of a fleet...")
                populate_simulated_fleet(database, gateway_config.clips_directory)
                write_station_keys(Path(temporary_directory, "keys"))
            simulated_counts = _count_events(database)
        with start_gateway(gateway_config, notice=None if exit_after else NOTICE) as gateway:
            assert isinstance(gateway.receiver, Receiver)
            if not gateway.receiver.subscribed.wait(20):
                raise EdgesoundError("The demo's broker did not start on 127.0.0.1.")
            log.info("The gateway's page is at %s", gateway.url)
            run_recorder(recorder_config, files, is_stop_requested, real_time=not exit_after)
            event_counts = _count_events(gateway.database) - simulated_counts
            if not event_counts and not is_stop_requested():
                raise EdgesoundError("The gateway stored no event. Give the demo readable audio.")
            kinds = ", ".join(f"{kind}: {count}" for kind, count in sorted(event_counts.items()))
            print(f"The gateway stored {event_counts.total()} events ({kinds}).", flush=True)
            if not exit_after and not is_stop_requested():
                log.info("The audio has ended. The page stays at %s until Ctrl-C.", gateway.url)
            while not exit_after and not is_stop_requested():
                time.sleep(0.25)
