"""Times MQTT delivery and microphone reconnection: `python benchmarks/delivery.py`."""

import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.broker import Mosquitto, Subscriber
from support.pulse import VirtualMicrophone
from support.samples import build_alert, build_detection_events, build_events
from support.stations import UplinkHarness
from support.tools import BackgroundCommand, wait_until, write_yaml

BACKLOG_COUNT = 100_000


def measure_backlog(directory: Path) -> None:
    broker = Mosquitto(directory).start()
    with (
        Subscriber(broker, topic="edgesound/+/alert") as subscriber,
        UplinkHarness(directory, broker.url) as sender,
    ):
        sender.append_events(build_detection_events(BACKLOG_COUNT))
        started_s = time.monotonic()
        sender.connect()
        time.sleep(2)
        alert_s = time.monotonic()
        sender.append_events(build_events(build_alert()))
        wait_until(lambda: subscriber.events, every_s=0.001)
        latency_s = time.monotonic() - alert_s
        print(f"An alert overtook {sender.backlog_count:,} events in {latency_s:.3f} s.")
        wait_until(lambda: not sender.backlog_count, 600, every_s=0.25)
        events_per_s = BACKLOG_COUNT / (time.monotonic() - started_s)
        print(f"The backlog drained at {events_per_s:,.0f} a second.")
    broker.stop()


def measure_microphone_recovery(directory: Path) -> None:
    settings = {"station": {"id": "a"}, "audio": {"device": "fieldmic"}, "data_dir": directory}
    config = write_yaml(directory / "recorder.yaml", **settings)
    with (
        VirtualMicrophone() as microphone,
        BackgroundCommand(
            directory, "run", "--config", config, env=microphone.plug_in().env
        ) as recorder,
    ):
        recorder.wait_for_output("Listening")
        for count, unplugged_s in enumerate((1, 8, 20, 23), start=2):
            microphone.unplug()
            time.sleep(unplugged_s)
            plugged_in_s = time.monotonic()
            microphone.plug_in()
            recorder.wait_for_output("Listening", count)
            delay_s = time.monotonic() - plugged_in_s
            print(f"After {unplugged_s} s unplugged, capture resumed in {delay_s:.1f} s.")


if __name__ == "__main__":
    for measure in (measure_backlog, measure_microphone_recovery):
        with tempfile.TemporaryDirectory() as temporary_directory:
            measure(Path(temporary_directory))
