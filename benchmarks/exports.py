"""Export times against JSONL's: `python benchmarks/exports.py [--events N] [--repeats N]`.

One station's events are ingested, and SQL copies them to further stations. Each export runs in
its own process, with zone +05:45, whose midnight splits a stored slot. Its CPU time omits imports.
"""

import argparse
import itertools
import resource
import sqlite3
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from zoneinfo import ZoneInfo

from edgesound_gateway.exports.formats import Export
from edgesound_gateway.exports.options import ExportOptions
from edgesound_gateway.store import Database
from simulated_fleet import generate_events
from support.gateways import store_messages
from support.stations import NOON

MAX_STATION_EVENT_COUNT = 100_000  # about five weeks
MIN_STATION_COUNT = 4
COPIED_TABLES = "stations", "events", "episodes", "effort_slots", "species_slots"


def fill_database(path: Path, event_count: int) -> None:
    station_count = max(MIN_STATION_COUNT, event_count // MAX_STATION_EVENT_COUNT)
    station_event_count = event_count // station_count
    events = itertools.islice(generate_events("s0", 0, NOON), station_event_count)
    with Database(f"sqlite:///{path}") as database:
        while batch := [(e.station, e.kind, e) for e in itertools.islice(events, 5000)]:
            store_messages(database, *batch)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA cache_size = -500000")
        for index, table in itertools.product(range(1, station_count), COPIED_TABLES):
            expressions = {
                "station": f"'s{index}'",
                "number": f"number + {index * station_event_count}",
                "payload": f"""replace(payload, '"station":"s0"', '"station":"s{index}"')""",
            }
            names = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
            columns = ", ".join(expressions.get(name, f'"{name}"') for name in names)
            connection.execute(
                f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE station = 's0'"
            )
            connection.commit()


def measure_export(path: Path, format_name: str) -> tuple[float, int, int]:
    """CPU seconds, bytes written, and the peak resident memory in kB."""
    with Database(f"sqlite:///{path}") as database:
        start_s = time.process_time()
        export = Export(
            database, format_name, ExportOptions(), ZoneInfo("Asia/Kathmandu"), path.parent
        )
        byte_count = sum(map(len, export.generate_chunks()))
        cpu_s = time.process_time() - start_s
    return cpu_s, byte_count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=1, help="Report the fastest of this many.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "gateway.db")
        # Filled in a worker, so that the exports do not inherit its memory.
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            pool.submit(fill_database, path, args.events).result()
        print(f"{args.events:,} events, {path.stat().st_size / 1e6:,.0f} MB", flush=True)
        results: dict[str, list] = {"jsonl": [], "csv": [], "history": []}
        for _, name in itertools.product(range(args.repeats), results):
            with ProcessPoolExecutor(1, get_context("fork")) as pool:
                results[name].append(pool.submit(measure_export, path, name).result())
        for name, measurements in results.items():
            cpu_s, byte_count, peak_kb = min(measurements)
            print(
                f"{name}: {cpu_s:.2f} s, {cpu_s / min(results['jsonl'])[0]:.2f}x JSONL, "
                f"{byte_count / 1e6:.1f} MB written, {peak_kb / 1000:.0f} MB resident"
            )


if __name__ == "__main__":
    main()
