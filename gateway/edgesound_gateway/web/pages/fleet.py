"""The Fleet page: what needs a person now."""

from edgesound_gateway.services import events, fleet, incidents
from edgesound_gateway.services.daily_species import list_daily_species
from edgesound_gateway.web.rendering import PageDependency, create_page_router
from edgesound_gateway.web.station_map import build_fleet_markers

router = create_page_router()


@router.get("/")
def render_fleet_page(page: PageDependency) -> str:
    config, database = page.gateway.config, page.gateway.database
    stations = fleet.list_stations(database, config.silent_after_s)
    pending = incidents.list_pending_incidents(database)
    return page.render(
        "fleet",
        is_live=True,
        stations=stations,
        pending=pending,
        markers=build_fleet_markers(stations, pending.open),
        daily_species=list_daily_species(database, config.timezone),
        detections=events.list_latest_detections(database, None, 6),
        rejected_count=events.list_rejected_messages(database, 1).count,
    )
