"""A station's history over any range of days, and changes of single settings."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from edgesound_gateway.services.day_grid import MAX_DAY_COUNT
from edgesound_gateway.services.responses import QueuedRequest
from edgesound_gateway.services.station import StationHistory, get_station_details
from edgesound_gateway.services.station_settings import send_setting_values
from edgesound_gateway.web.api import DayCount, LastDay
from edgesound_gateway.web.context import GatewayDependency

router = APIRouter(prefix="/api")
FirstDay = Annotated[date | None, Query(alias="from", ge=date(1971, 1, 2), le=date(5000, 1, 1))]
DEFAULT_DAY_COUNT = 30


@router.get("/stations/{name}/history", operation_id="get_station_history")
def get_station_history(
    gateway: GatewayDependency,
    name: str,
    first_day: FirstDay = None,
    to: LastDay = None,
    days: DayCount = DEFAULT_DAY_COUNT,
    species: str | None = None,
) -> StationHistory:
    """The local days `from` to `to`, inclusive. With at most one of them, `days` days."""
    if first_day and to:
        days = (to - first_day).days + 1
        if days < 1:
            raise HTTPException(422, f"The range ends ({to}) before it starts ({first_day}).")
        if days > MAX_DAY_COUNT:
            raise HTTPException(
                422, f"The range has {days:,} days. The limit is {MAX_DAY_COUNT:,}."
            )
    elif first_day:
        to = date.fromordinal(first_day.toordinal() + days - 1)
    history = get_station_details(gateway.database, gateway.config, name, days, to, species or None)
    if not history:
        raise HTTPException(404, "There is no such station.")
    return history


@router.post("/stations/{name}/settings/values", status_code=202, operation_id="update_settings")
def update_settings(
    gateway: GatewayDependency, name: str, body: dict[str, float | str]
) -> QueuedRequest:
    """Change values, as in `{"birds.threshold": 0.6}`, and keep all other settings sent before."""
    return QueuedRequest(
        request=send_setting_values(gateway.database, gateway.downlink, name, body)
    )
