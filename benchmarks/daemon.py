"""A recorder's costs, on a virtual microphone: `python benchmarks/daemon.py MODELS RECORDING`.

The recording should last two minutes. It is played live, and then replayed for an hour.
With `--compare CHECKOUT`, each scenario runs in that source tree and then in this one.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from edgesound.mqtt.data_budget import OVERHEAD_BYTES
from edgesound.recorder.status_socket import request_status
from support.broker import Mosquitto, Subscriber
from support.pulse import VirtualMicrophone
from support.tools import EDGESOUND, ROOT, BackgroundCommand, run_edgesound, wait_until, write_yaml

STATION = {"id": "bench", "latitude": 42.5, "longitude": -76.45, "timezone": "UTC"}


class ProcessMonitor:
    """Measures a daemon together with its capture process."""

    def __init__(self, daemon: BackgroundCommand) -> None:
        self._daemon = daemon
        self._process = psutil.Process(daemon.process.pid)
        self.peak_mb = 0.0

    def _list_processes(self) -> list[psutil.Process]:
        return [self._process, *self._process.children()]

    def read_counters(self) -> np.ndarray:
        """CPU seconds, and bytes written to the disk."""
        cpu_ns = sum(
            int(path.read_text().split()[0])
            for process in self._list_processes()
            for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")
        )
        return np.array([cpu_ns / 1e9, self._process.io_counters().write_bytes])

    def sample_memory(self, duration_s: float) -> None:
        end_s = time.monotonic() + duration_s
        while time.monotonic() < end_s and self._daemon.process.poll() is None:
            try:
                pss_bytes = sum(p.memory_full_info().pss for p in self._list_processes())
            except psutil.Error:
                continue
            self.peak_mb = max(self.peak_mb, pss_bytes / 1e6)
            time.sleep(0.1)


@dataclass(frozen=True)
class Benchmark:
    """One scenario's run in one checkout."""

    options: argparse.Namespace
    checkout: Path
    directory: Path

    @property
    def data_directory(self) -> Path:
        return self.directory / "data"

    @property
    def env(self) -> dict[str, str]:
        roots = (self.checkout.absolute() / name for name in ("edge", "convert", "gateway"))
        return {"PYTHONPATH": ":".join(map(str, roots))}

    def write_config(self, **settings: object) -> Path:
        defaults = {
            "station": STATION,
            "audio": {"device": "fieldmic"},
            "models_dir": self.options.models.absolute(),
            "data_dir": self.data_directory,
        }
        return write_yaml(self.directory / "recorder.yaml", **defaults | settings)

    def measure_help(self) -> None:
        durations_s = []
        for _ in range(5):
            started_s = time.monotonic()
            run_edgesound("--help", env=self.env)
            durations_s.append(time.monotonic() - started_s)
        print(f"--help: {min(durations_s):.2f} s, the fastest of {len(durations_s)} runs")

    def measure_live(self) -> None:
        broker, duration_s = Mosquitto(self.directory).start(), self.options.seconds
        config = self.write_config(mqtt={"url": broker.url})
        with (
            tempfile.NamedTemporaryFile(dir="/dev/shm") as counter_file,
            VirtualMicrophone().plug_in() as microphone,
            Subscriber(broker) as subscriber,
        ):
            cpu_times_s = np.memmap(counter_file.name, float, "w+", shape=2)
            # timed_daemon.py patches this tree's classes, so a comparison runs without it.
            timed = [sys.executable, Path(__file__).with_name("timed_daemon.py"), counter_file.name]
            command = EDGESOUND if self.options.compare else timed
            env, started_s = self.env | microphone.env, time.monotonic()
            with BackgroundCommand(
                self.directory, "run", "-c", config, env=env, command=command
            ) as daemon:
                daemon.wait_for_output("Listening")
                print(f"Listening after {time.monotonic() - started_s:.1f} s")
                monitor = ProcessMonitor(daemon)
                microphone.start_playback(self.options.recording)
                initial_counters, initial_times_s = monitor.read_counters(), np.array(cpu_times_s)
                initial_message_count = len(subscriber.messages)
                monitor.sample_memory(duration_s)
                cpu_s, written_bytes = monitor.read_counters() - initial_counters
                scoring_s, clips_s = cpu_times_s - initial_times_s
                bodies = [body for _, body in subscriber.messages[initial_message_count:]]
        broker.stop()
        clip_sizes = [clip.stat().st_size for clip in self.data_directory.rglob("*.flac")]
        sent_bytes = sum(len(str(body).replace(" ", "")) + OVERHEAD_BYTES for body in bodies)
        print(f"Live: {cpu_s / duration_s:.2%} of a core, peak {monitor.peak_mb:.1f} MB")
        if scoring_s:
            print(
                f"  {1 - scoring_s / cpu_s:.0%} of the CPU time is outside scoring, "
                f"or {1 - scoring_s / (cpu_s - clips_s):.0%} without the clips"
            )
        print(
            f"  in {duration_s} s: {sum('seq' in body for body in bodies)} events, "
            f"{sent_bytes / 1e3:.0f} kB sent, "
            f"{len(clip_sizes)} clips of {sum(clip_sizes) / 1e6:.1f} MB, "
            f"{(written_bytes - sum(clip_sizes)) / 1e3:.0f} kB of other writes"
        )

    def measure_paused(self) -> None:
        hour, broker = datetime.now(timezone.utc).hour, Mosquitto(self.directory).start()
        schedule = {"hours": f"{(hour + 6) % 24}:00 to {(hour + 7) % 24}:00"}
        config = self.write_config(
            station=STATION | {"trust_clock": True},
            mqtt={"url": broker.url},
            birds=schedule,
            soundscape=schedule,
        )
        duration_s = self.options.seconds
        with (
            VirtualMicrophone().plug_in() as microphone,
            BackgroundCommand(
                self.directory, "run", "-c", config, env=self.env | microphone.env
            ) as daemon,
        ):
            wait_until(lambda: (status := request_status(self.data_directory)) and status.resting)
            time.sleep(5)
            monitor = ProcessMonitor(daemon)
            initial_counters = monitor.read_counters()
            time.sleep(duration_s)
            cpu_s, written_bytes = monitor.read_counters() - initial_counters
        broker.stop()
        print(
            f"Paused: {cpu_s / duration_s:.3%} of a core; "
            f"{written_bytes / 1e3:.0f} kB written in {duration_s} s"
        )

    def measure_replay(self) -> None:
        arguments = "run", "-c", self.write_config(), "--input", *[self.options.recording] * 30
        with BackgroundCommand(self.directory, *arguments, env=self.env) as daemon:
            started_s, monitor = time.monotonic(), ProcessMonitor(daemon)
            monitor.sample_memory(3600)
            assert daemon.process.poll() == 0, daemon.output
        elapsed_s = time.monotonic() - started_s
        print(f"An hour's replay: {elapsed_s:.0f} s, peak {monitor.peak_mb:.1f} MB")


SCENARIOS = {
    "help": Benchmark.measure_help,
    "live": Benchmark.measure_live,
    "paused": Benchmark.measure_paused,
    "replay": Benchmark.measure_replay,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--only", choices=SCENARIOS, nargs="+", default=list(SCENARIOS))
    parser.add_argument("--compare", type=Path, nargs="+", default=[], metavar="CHECKOUT")
    parser.add_argument("--seconds", type=int, default=120, help="duration of live and paused")
    options = parser.parse_args()
    for checkout in options.compare:
        if not (checkout / "edge" / "edgesound").is_dir():
            parser.error(f"--compare: {checkout} has no edge/edgesound directory")
    for scenario in options.only:
        for checkout in [*options.compare, ROOT]:
            if options.compare:
                print(f"[{checkout}]")
            with tempfile.TemporaryDirectory() as directory:
                SCENARIOS[scenario](Benchmark(options, checkout, Path(directory)))


if __name__ == "__main__":
    main()
