"""The page of one station."""

from datetime import date, timedelta

from edgesound_gateway.services.events import list_latest_detections
from edgesound_gateway.services.station_settings import list_setting_fields
from edgesound_gateway.web.api import DayCount, LastDay
from edgesound_gateway.web.rendering import PageDependency, create_page_router
from edgesound_gateway.web.station_api import DEFAULT_DAY_COUNT, FirstDay, get_station_history

router = create_page_router()
_DETECTION_COUNT = 8


@router.get("/stations/{name}")
def render_station_page(
    page: PageDependency,
    name: str,
    first_day: FirstDay = None,
    to: LastDay = None,
    days: DayCount = DEFAULT_DAY_COUNT,
    species: str | None = None,
) -> str:
    station = get_station_history(page.gateway, name, first_day, to, days, species)
    last_day = date.fromisoformat(station.activity.days[-1])
    length = timedelta(len(station.activity.days))
    return page.render(
        "station",
        is_live=True,
        station=station,
        chart_data=station.model_dump(include={"activity", "fault_periods"}),
        selected_label=species,
        previous_last_day=last_day - length,
        next_last_day=last_day + length,
        setting_fields=list_setting_fields(station.settings),
        detections=list_latest_detections(page.gateway.database, name, _DETECTION_COUNT),
    )
