"""`import`, `send` and `retire`. Each works whether or not the gateway is running."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from edgesound.common.errors import ConfigError, EdgesoundError, format_suggestion
from edgesound.common.tabular import read_text
from edgesound.config.overlay import compute_settings_version, extract_remote_settings
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.ingest.importer import ImportResult, import_events
from edgesound_gateway.services.downlink import Downlink
from edgesound_gateway.store import ClipFiles, Database, StoreError

log = logging.getLogger(__name__)

_POLL_INTERVAL_S = 0.2
_MAX_LISTED_ITEMS = 20


@contextmanager
def open_database(config: GatewayConfig, *, create: bool = False) -> Iterator[Database]:
    try:
        with Database(config.database, create=create) as database:
            yield database
    except StoreError as error:
        raise EdgesoundError(f"The database fails: {error}.") from None


def import_sources(config: GatewayConfig, paths: Sequence[Path]) -> bool:
    """Continues after a source that fails. Returns True if there was no error."""
    is_successful = True
    with open_database(config, create=True) as database:
        for path in paths:
            try:
                result = import_events(path, database, ClipFiles(config.clips_directory, database))
            except EdgesoundError as error:
                log.error("%s", error)
                is_successful = False
                continue
            _print_import_result(path, result)
            is_successful &= not result.error_count
    return is_successful


def _print_import_result(path: Path, result: ImportResult) -> None:
    optional_counts = {
        "new candidate records": result.candidate_count,
        "earlier analyses superseded": result.superseded_count,
        "clips missing": len(result.missing_clips),
        "unreadable": result.error_count,
    }
    # A recorder deletes clips over its quota, so a missing clip is no error.
    for clip_path in result.missing_clips[:_MAX_LISTED_ITEMS]:
        log.warning("%s is missing.", clip_path)
    print(
        f"{path}: {result.new_event_count} new events, {result.duplicate_count} already stored, "
        f"{result.clip_count} new clips"
        + "".join(f", {count} {name}" for name, count in optional_counts.items() if count)
    )


def _warn_of_dropped_settings(station: str, keys: Sequence[str]) -> None:
    if keys:
        more_count = len(keys) - _MAX_LISTED_ITEMS
        log.warning(
            "%s: this replaces the settings sent earlier, and drops %s%s. To keep them, add "
            "them to the file and send it again.",
            station,
            ", ".join(keys[:_MAX_LISTED_ITEMS]),
            f" and {more_count} more" if more_count > 0 else "",
        )


def send_settings(
    config: GatewayConfig, settings_path: Path, stations: Sequence[str], timeout_s: float
) -> bool:
    """Waits up to `timeout_s` for the replies. Returns False if a station refused."""
    text, local_keys = extract_remote_settings(read_text(settings_path))
    if local_keys:
        log.info("Not sent, because they cannot change over the link: %s.", ", ".join(local_keys))
    with open_database(config) as database:
        downlink = Downlink(config, database)
        dropped_keys = {station: downlink.list_dropped_keys(station, text) for station in stations}
        numbers = downlink.enqueue_requests(stations, "settings", text)
        for station, keys in dropped_keys.items():
            _warn_of_dropped_settings(station, keys)
        deadline_s = time.monotonic() + timeout_s
        while True:
            with database.begin_read() as repositories:
                requests = repositories.requests.get_requests(numbers)
            is_waiting = any(request.state == "waiting" for request in requests)
            if not is_waiting or time.monotonic() >= deadline_s:
                break
            time.sleep(_POLL_INTERVAL_S)
    for request in requests:
        outcome = {
            "done": f"settings {compute_settings_version(text)} are in force.",
            "waiting": "no answer yet. The gateway retries while it runs.",
            "refused": f"refused. {request.error_message}",
        }[request.state]
        print(f"{request.station}: {outcome}")
    return all(request.state != "refused" for request in requests)


def retire_stations(config: GatewayConfig, stations: Sequence[str], *, undo: bool) -> None:
    """Changes all of `stations`, or none if one is unknown."""
    with open_database(config) as database, database.begin_write() as repositories:
        for station in stations:
            if not repositories.stations.set_retired(station, is_retired=not undo):
                suggestion = format_suggestion(station, repositories.stations.list_station_names())
                raise ConfigError(f"There is no station {station[:80]!r}.{suggestion}")
    outcome = "is monitored again." if undo else "is retired. Its history is kept."
    for station in stations:
        print(station, outcome)
