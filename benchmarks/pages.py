"""Page response times: `python benchmarks/pages.py [--events N] [--postgresql] [--browser]`.

One station's events are ingested and partly reviewed, and SQL copies them to further stations.
A new gateway then answers each address over HTTP. `first` is its first request for that address,
and `best` the fastest of `--repeats` more. The operating system's file cache is not dropped.
"""

import argparse
import itertools
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import requests
import sqlalchemy as sql

from edgesound.protocol.timestamps import format_time
from edgesound_gateway.store import Database, DetectionFilter, ReviewChange
from edgesound_gateway.store.schema import metadata
from simulated_fleet import SPECIES, build_status, generate_events
from support.browser import launch_browser, open_checked_page, serve_pages
from support.detections import encode_clip
from support.gateways import get_json, store_messages
from support.postgres import Postgres

MAX_STATION_EVENT_COUNT = 100_000
STATION_EVENTS_PER_DAY = 2_800
MIN_STATION_COUNT = 4
LIMIT_MS = 300
REVIEWED_CLIP_COUNT = 20
COPIED_TABLES = (
    "stations", "events", "episodes", "clips", "detections", "detection_counts", "effort_slots",
    "species_slots", "model_slots", "effort_totals", "species_totals", "battery_slots",
)  # fmt: skip
# Resolves to the milliseconds from a verdict's key to the frame after the next clip is ready.
MEASURE_NEXT_CLIP = """async () => {
  const image = document.querySelector("#plot img"), startMs = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "y", bubbles: true }));
  do await new Promise(requestAnimationFrame);
  while ([null, image].includes(document.querySelector("#plot img")));
  return performance.now() - startMs;
}"""


def ingest_first_station(url: str, event_count: int, start_s: float) -> None:
    """1% of its detections get a verdict, and every second clip is marked as stored."""
    events, rng = itertools.islice(generate_events("s0", 0, start_s), event_count), random.Random(0)
    changes = [ReviewChange(verdict) for verdict in ("confirmed", "rejected", "unsure")]
    changes.append(ReviewChange("corrected", corrected_label=SPECIES[1][0]))
    with Database(url) as database:
        while batch := [(e.station, e.kind, e) for e in itertools.islice(events, 5000)]:
            stored_events = store_messages(database, *batch).events
            detections = [event for event in stored_events if event.body.kind == "detection"]
            with database.begin_write() as repositories:
                for index, change in enumerate(changes):
                    repositories.reviews.apply_change(detections[index::400], change)
                for event in detections:
                    if event.body.clip and rng.random() < 0.5:
                        repositories.clips.mark_stored("s0", event.body.clip)
        store_messages(database, ("s0", "status", build_status(0, event_count)))


def copy_first_station(url: str, station_count: int) -> None:
    engine = sql.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        execute, is_sqlite = connection.exec_driver_sql, engine.name == "sqlite"
        if is_sqlite:
            execute("PRAGMA synchronous = OFF")
            execute("PRAGMA cache_size = -500000")
        max_number = execute("SELECT max(number) FROM events").scalar_one()
        for index in range(1, station_count):
            expressions = {
                "station": f"'s{index}'",
                "number": f"number + {index * max_number}",
                "payload": f"""replace(payload, '"station":"s0"', '"station":"s{index}"')""",
            }
            for table in (*COPIED_TABLES, "reviews", "review_history"):
                names = [column.name for column in metadata.tables[table].c]
                targets = ", ".join(f'"{name}"' for name in names)
                values = ", ".join(expressions.get(name, f'"{name}"') for name in names)
                condition = "station = 's0'" if "station" in names else f"number <= {max_number}"
                query = f"SELECT {values} FROM {table} WHERE {condition}"
                execute(f"INSERT INTO {table} ({targets}) {query}")
        for table in ("fleet_effort_slots", "fleet_species_slots"):
            execute(f"UPDATE {table} SET total = total * {station_count}")
        execute(
            f"UPDATE detection_counts SET detection_count = detection_count * {station_count} "
            "WHERE station = ''"
        )
        if not is_sqlite:
            execute("VACUUM ANALYZE")  # as autovacuum does for a database that grew over time
    engine.dispose()


def list_paths(gateway, start_s: float) -> list[str]:
    common, rare = (quote(SPECIES[index][0]) for index in (0, -1))
    first_day, last_day = (format_time(start_s + day * 86_400)[:10] for day in (2, 14))
    filters = [
        "", f"species={common}", f"species={rare}", "station=s1", f"species={common}&station=s1",
        f"from={first_day}&to={last_day}", f"from={first_day}&to={first_day}", "min_score=0.99",
        "min_score=0.6&below_score=0.9", "verdict=unreviewed", "verdict=unsure", "clip=stored",
        "range=unexpected", f"species={common}&from={first_day}&min_score=0.7&verdict=unreviewed",
    ]  # fmt: skip
    paths = ["", "alerts", "species", "species?sort=first", f"species/{common}", f"species/{rare}"]
    paths += ["stations/s1", "stations/s1?days=366", "export", "people", "review"]
    paths += [f"incidents/{item['id']}" for item in get_json(gateway, "incidents", limit=1)]
    for query, sort in itertools.product(filters, ("newest", "oldest", "highest", "lowest")):
        paths.append(f"detections?{query}&sort={sort}")
    with gateway.database.begin_read() as repositories:
        (event,) = repositories.detections.list_detections(DetectionFilter(), "oldest", 1).items
    paths.append(f"detections/{event.body.station}/{event.body.id}")
    paths.append(f"detections?cursor=after_{start_s + 5 * 86_400}_1")
    paths.append("detections?sort=highest&cursor=after_0.7_1")
    paths += [
        f"api/detections/search?verdict=unreviewed&clip={c}" for c in ("stored", "on_station")
    ]
    return [*paths, "api/detections", "api/detections?station=s1", "api/review", "metrics"]


def measure_request_ms(session: requests.Session, url: str) -> float:
    start_s = time.perf_counter()
    session.get(url).raise_for_status()
    return (time.perf_counter() - start_s) * 1000


def measure_next_clip_ms(gateway) -> list[float]:
    """A verdict every second, in Chromium."""
    query = {"station": "s0", "clip": "stored", "verdict": "unreviewed"}
    for item in get_json(gateway, "detections/search", **query)["items"]:
        gateway.clip_files.store_clip("s0", item["clip"], encode_clip())
    with launch_browser() as browser, open_checked_page(browser, gateway.url) as page:
        page.goto("/review?station=s0")
        page.wait_for_selector("#plot img")
        durations_ms = []
        for _ in range(REVIEWED_CLIP_COUNT):
            page.wait_for_timeout(1000)
            durations_ms.append(page.evaluate(MEASURE_NEXT_CLIP))
    return durations_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--postgresql", action="store_true", help="Use a temporary server.")
    parser.add_argument("--browser", action="store_true", help="Also time Review's next clip.")
    args = parser.parse_args()
    station_count = max(MIN_STATION_COUNT, args.events // MAX_STATION_EVENT_COUNT)
    station_event_count = args.events // station_count
    start_s = time.time() - station_event_count / STATION_EVENTS_PER_DAY * 86_400
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = f"sqlite:///{directory}/gateway.db"
        if args.postgresql:
            url = stack.enter_context(Postgres()).create_database()
        ingest_first_station(url, station_event_count, start_s)
        copy_first_station(url, station_count)
        print(f"{args.events:,} events of {station_count} stations\n first   best", flush=True)
        # With this zone, a local day splits two UTC days.
        settings = {"timezone": "Asia/Kathmandu", "clips_dir": directory / "clips"}
        gateway = stack.enter_context(serve_pages(url, **settings))
        session, first_times_ms = stack.enter_context(requests.Session()), []
        for path in list_paths(gateway, start_s):
            first_ms, *later_ms = (
                measure_request_ms(session, gateway.url + path) for _ in range(args.repeats + 1)
            )
            first_times_ms.append(first_ms)
            print(f"{first_ms:6.0f} {min(later_ms):6.0f} ms  /{path}", flush=True)
        slow_count = sum(time_ms >= LIMIT_MS for time_ms in first_times_ms)
        print(
            f"First requests: median {statistics.median(first_times_ms):.0f} ms, slowest "
            f"{max(first_times_ms):.0f} ms; {slow_count} of {len(first_times_ms)} took "
            f"{LIMIT_MS} ms or more"
        )
        if args.browser:
            times_ms = measure_next_clip_ms(gateway)
            median_ms = statistics.median(times_ms)
            print(f"Next clip: median {median_ms:.0f} ms, slowest {max(times_ms):.0f} ms")


if __name__ == "__main__":
    main()
