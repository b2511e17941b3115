"""The Alerts page, which lists incidents, and the page of one incident."""

from typing import Literal

from edgesound_gateway.services import fleet, incidents
from edgesound_gateway.web import incident_api
from edgesound_gateway.web.api import BeforeNumber
from edgesound_gateway.web.rendering import PageDependency, create_page_router
from edgesound_gateway.web.station_map import build_incident_markers

router = create_page_router()
_PAGE_SIZE = 50


@router.get("/alerts")
def render_alerts_page(
    page: PageDependency,
    show: Literal["all", "unacknowledged", "likely"] = "all",
    before: BeforeNumber = None,
) -> str:
    database = page.gateway.database
    filters = {
        "is_acknowledged": False if show == "unacknowledged" else None,
        "is_likely": True if show == "likely" else None,
    }
    ended = incidents.list_incidents(
        database, limit=_PAGE_SIZE + 1, is_open=False, before=before, **filters
    )
    return page.render(
        "alerts",
        is_live=True,
        show=show,
        before=before,
        open_incidents=incidents.list_open_incidents(database, **filters),
        ended_incidents=ended[:_PAGE_SIZE],
        has_older=len(ended) > _PAGE_SIZE,
        delivery=page.gateway.outputs.get_delivery_status(20),
    )


@router.get("/incidents/{incident_id}")
def render_incident_page(page: PageDependency, incident_id: str) -> str:
    incident = incident_api.get_incident(page.gateway, incident_id)
    stations = fleet.list_stations(page.gateway.database, page.gateway.config.silent_after_s)
    markers = build_incident_markers(stations, incident)
    return page.render("incident", is_live=True, incident=incident, markers=markers)
