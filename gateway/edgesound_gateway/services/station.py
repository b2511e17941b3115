"""One station's details: its overview, deployments, sent settings, activity and faults."""

from datetime import date

from edgesound.config.overlay import compute_settings_version
from edgesound.protocol.events import FaultEvent
from edgesound.protocol.status import ActiveSettings
from edgesound.protocol.timestamps import format_time
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.services.activity import (
    DetailedActivity,
    build_station_grid,
    compute_activity,
)
from edgesound_gateway.services.day_grid import DayGrid
from edgesound_gateway.services.durations import describe_interruption
from edgesound_gateway.services.fleet import list_stations
from edgesound_gateway.services.responses import (
    ResponseModel,
    SentSettings,
    StationDeployment,
    StationDetails,
)
from edgesound_gateway.store import SLOT_S, Database, Repositories

_SENT_SETTINGS_LIMIT = 5
_MAX_FAULT_COUNT = 500


class FaultPeriod(ResponseModel):
    code: str
    detail: str | None
    start: str
    end: str | None
    """Null while it is open."""
    duration_s: float | None
    interruption: str | None
    """If set, the fault may have continued after `end`."""


class StationHistory(StationDetails):
    activity: DetailedActivity
    fault_periods: list[FaultPeriod]
    """Those that overlap the range, the latest first."""
    has_earlier_faults: bool
    """True if the range may have more than the 500 in `fault_periods`."""
    settings: ActiveSettings | None
    """The main settings in force, if the station reports them."""


def _list_fault_periods(
    repositories: Repositories, station: str, grid: DayGrid
) -> tuple[list[FaultPeriod], bool]:
    """Also returns whether the list is truncated."""
    events = repositories.history.list_faults(station, grid.end_slot * SLOT_S, _MAX_FAULT_COUNT + 1)
    periods = []
    for event in events:
        body, start_s = event.body, event.start_s or 0
        if not isinstance(body, FaultEvent) or body.replay:
            continue
        is_open, end_s = body.state == "open", start_s + body.length_s
        if is_open or end_s >= grid.first_slot * SLOT_S:
            period = FaultPeriod(
                code=body.code,
                detail=body.detail,
                start=format_time(start_s),
                end=None if is_open else format_time(end_s),
                duration_s=None if is_open else body.length_s,
                interruption=describe_interruption(body.reason),
            )
            periods.append(period)
    return periods[:_MAX_FAULT_COUNT], len(periods) > _MAX_FAULT_COUNT


def get_station_details(
    database: Database,
    config: GatewayConfig,
    station: str,
    day_count: int,
    last_day: date | None,
    label: str | None = None,
) -> StationHistory | None:
    """None if there is no such station. `label` selects the species of `activity.detections`."""
    if not (overviews := list_stations(database, config.silent_after_s, station)):
        return None
    with database.begin_read() as repositories:
        row = repositories.stations.get_station(station)
        deployments = repositories.aggregates.list_deployments(station)
        grid = build_station_grid(repositories, station, day_count, last_day, config.timezone)
        activity = compute_activity(repositories, station, grid, deployments, label)
        fault_periods, has_earlier_faults = _list_fault_periods(repositories, station, grid)
        requests = repositories.requests.list_requests(station, "settings", _SENT_SETTINGS_LIMIT)
    return StationHistory(
        **dict(overviews[0]),
        deployments=[
            StationDeployment(
                id=deployment.id,
                start=None if deployment.from_s is None else format_time(deployment.from_s),
                position=deployment.position,
            )
            for deployment in deployments
        ],
        settings_sent=[
            SentSettings(
                version=compute_settings_version(request.text),
                asked=format_time(request.requested_s),
                state=request.state,
                problem=request.error_message,
                text=request.text,
            )
            for request in requests
        ],
        activity=activity,
        fault_periods=fault_periods,
        has_earlier_faults=has_earlier_faults,
        settings=row.status.settings if row and row.status else None,
    )
