"""The state of each station, and the concerns that make it need attention."""

import time

from edgesound.protocol.status import HEARTBEAT_S, StationStatus
from edgesound.protocol.timestamps import format_time
from edgesound_gateway.services.responses import StationOverview, StationState
from edgesound_gateway.store import Database, EventCounts, Station

LOW_BATTERY_PERCENT = 25
LARGE_BACKLOG_COUNT = 5_000
_MISSED_HEARTBEAT_COUNT = 2.5
_EMPTY_STATUS = StationStatus(log="none", first=0, last=0, sent=0)


def is_silent(status: StationStatus | None, silence_s: float, silent_after_s: float) -> bool:
    """A station that reports a longer heartbeat interval to save data gets a longer timeout."""
    heartbeat_s = status.heartbeat_s if status and status.heartbeat_s > HEARTBEAT_S else 0
    return silence_s > max(silent_after_s, _MISSED_HEARTBEAT_COUNT * heartbeat_s)


def list_stations(
    database: Database, silent_after_s: float, station: str | None = None
) -> list[StationOverview]:
    """The most urgent first, and retired stations last. `station` selects only that one."""
    with database.begin_read() as repositories:
        rows = repositories.stations.list_stations(station)
        fault_codes = repositories.episodes.get_open_fault_codes(station)
        event_counts = repositories.logs.get_event_counts(station)
        archive_stations = repositories.sites.list_archive_stations()
        sites = repositories.sites.list_sites(station) if archive_stations else []
    overviews = [
        _build_overview(
            row,
            fault_codes.get(row.station, set()),
            event_counts.get(row.station, EventCounts()),
            silent_after_s,
        )
        for row in rows
    ]
    last_sites = {site.station.id: site for site in sites}
    for row, overview in zip(rows, overviews, strict=True):
        if site := last_sites.get(row.station):
            overview.name = site.name
            overview.position = overview.position or site.station.position
        is_archive = row.station in archive_stations and not row.retired_s
        if is_archive and row.online is None and row.last_received_s is None:
            overview.state, overview.completeness = "recordings", None
            overview.urgency, overview.concerns, overview.faults = 0, [], []
    return sorted(overviews, key=lambda s: (-s.urgency, s.state == "retired", s.station))


def _build_overview(
    row: Station, fault_codes: set[str], counts: EventCounts, silent_after_s: float
) -> StationOverview:
    now_s, status, received_s = time.time(), row.status or _EMPTY_STATUS, row.last_received_s
    state: StationState = "online"
    if received_s and is_silent(status, now_s - received_s, silent_after_s):
        state = "silent"
    elif row.online is False or not (row.online or received_s):
        state = "offline"
    # The status lists faults whose event was rejected, or dropped by the broker.
    fault_codes = fault_codes | set(() if status.replay else status.faults)
    battery_percent = status.battery_percent
    checks = {  # concern: (weight, whether it applies)
        "no contact": (8, state == "silent"),
        "never connected": (8, row.has_never_connected),
        "duplicate id": (4, row.has_duplicate_id(now_s)),
        "faults": (4, bool(fault_codes)),
        "offline": (2, state == "offline" and row.online is False),
        "low battery": (2, battery_percent is not None and battery_percent < LOW_BATTERY_PERCENT),
        "events lost": (1, counts.lost > 0),
        "large backlog": (1, status.backlog >= LARGE_BACKLOG_COUNT),
        "clock not set": (1, status.clock == "unsynced"),
    }
    if row.retired_s is not None:
        is_reporting = state == "online" and (received_s or 0) > row.retired_s
        state, fault_codes, checks = "retired", set(), {"still reporting": (2, is_reporting)}
    concern_weights = {name: weight for name, (weight, applies) in checks.items() if applies}
    return StationOverview(
        station=row.station,
        name=row.station,
        state=state,
        heard=format_time(received_s) if received_s else None,
        provisioned=format_time(row.provisioned_s) if row.provisioned_s else None,
        retired=format_time(row.retired_s) if row.retired_s else None,
        urgency=sum(concern_weights.values()),
        concerns=list(concern_weights),
        faults=sorted(fault_codes),
        battery_percent=battery_percent,
        stored=counts.stored,
        logged=counts.logged,
        lost=counts.lost,
        completeness=counts.stored / counts.logged if counts.logged else None,
        backlog=status.backlog,
        position=status.position,
        level_dbfs=status.level_dbfs,
        disk_free_mb=status.disk_free_mb,
        temperature_c=status.temperature_c,
        replay=status.replay,
        remote=status.remote,
    )
