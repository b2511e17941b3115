"""The JSON API. The pages render what these functions return.

Parameter names are query names, and request classes name OpenAPI schemas. Operation ids are
explicit, because generated clients depend on them.
"""

from datetime import date
from itertools import chain
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel, Field

from edgesound.protocol.fields import Text
from edgesound_gateway.exports.formats import EXPORT_FORMATS, Export
from edgesound_gateway.exports.options import ExportRequest
from edgesound_gateway.services import events, fleet, responses
from edgesound_gateway.services.activity import MAX_DAY_COUNT
from edgesound_gateway.services.station import get_station_details
from edgesound_gateway.web.context import GatewayContext, GatewayDependency
from edgesound_gateway.web.roles import require_role
from edgesound_gateway.web.spectrogram import render_spectrogram

router = APIRouter(prefix="/api")
Limit = Annotated[int, Query(ge=1, le=500)]
DayCount = Annotated[int, Query(ge=1, le=MAX_DAY_COUNT)]
LastDay = Annotated[date | None, Query(ge=date(1971, 1, 2), le=date(5000, 1, 1))]
BeforeNumber = Annotated[int | None, Query(ge=1, lt=1 << 62)]
EVENT_PATH = "/stations/{name}/events/{event_id}"
EVENT_OPERATION_ID = "api_stations__name__events__event_id_"  # `EVENT_PATH` in an operation id
_MAX_OPEN_ALERT_COUNT = 500


NoteText = Annotated[Text, Field(max_length=1000)]


class Settings(BaseModel):
    yaml: str


@router.get("/pulse", operation_id="pulse_api_pulse_get")
def get_change_count(gateway: GatewayDependency) -> int:
    """A number that changes whenever an alert or a fault does."""
    return gateway.receiver.change_count


@router.get("/stations", operation_id="stations_api_stations_get")
def list_stations(gateway: GatewayDependency) -> list[responses.StationOverview]:
    """Every station, those that need attention first."""
    return fleet.list_stations(gateway.database, gateway.config.silent_after_s)


@router.get("/stations/{name}", operation_id="station_api_stations__name__get")
def get_station(
    gateway: GatewayDependency, name: str, days: DayCount = 7, to: LastDay = None
) -> responses.StationDetails:
    """One station, with its activity over the `days` days that end on `to`."""
    if not (details := get_station_details(gateway.database, gateway.config, name, days, to)):
        raise HTTPException(404, "There is no such station.")
    return details


@router.get("/alerts", operation_id="alerts_api_alerts_get")
def list_alerts(
    gateway: GatewayDependency, limit: Limit = 50, before: BeforeNumber = None
) -> responses.Alerts:
    """Open alerts, and the latest ended ones. For the next page, pass the last one's `number`."""
    return responses.Alerts(
        open=events.list_alerts(gateway.database, is_open=True, limit=_MAX_OPEN_ALERT_COUNT),
        ended=events.list_alerts(gateway.database, is_open=False, limit=limit, before=before),
    )


@router.get("/detections", operation_id="detections_api_detections_get")
def list_detections(
    gateway: GatewayDependency, station: str | None = None, limit: Limit = 20
) -> list[responses.Detection]:
    """The latest detections."""
    return events.list_latest_detections(gateway.database, station, limit)


@router.get("/review", operation_id="review_queue_api_review_get")
def list_review_queue(
    gateway: GatewayDependency,
    station: str | None = None,
    species: str | None = None,
    limit: Limit = 50,
) -> list[responses.Detection]:
    """Detections with a clip and no verdict."""
    return events.list_review_queue(gateway.database, station, species, limit)


@router.get("/rejected", operation_id="rejected_api_rejected_get")
def list_rejected_messages(
    gateway: GatewayDependency, limit: Limit = 50
) -> responses.RejectedMessages:
    """The number of rejected messages, and the latest of them."""
    return events.list_rejected_messages(gateway.database, limit)


@router.get("/notifications", operation_id="get_notifications_api_notifications_get")
def get_delivery_status(gateway: GatewayDependency, limit: Limit = 50) -> responses.DeliveryStatus:
    """Pending and failed messages by output, and the latest failures."""
    return gateway.outputs.get_delivery_status(limit)


def _set_retired(gateway: GatewayContext, station: str, *, is_retired: bool) -> None:
    with gateway.database.begin_write() as repositories:
        if not repositories.stations.set_retired(station, is_retired=is_retired):
            raise HTTPException(404, "There is no such station.")
    gateway.receiver.change_count += 1


@router.post(
    "/stations/{name}/retire",
    status_code=204,
    operation_id="retire_station_api_stations__name__retire_post",
)
def retire_station(gateway: GatewayDependency, name: str) -> None:
    """Stop monitoring a station. Its events are kept."""
    _set_retired(gateway, name, is_retired=True)


@router.post(
    "/stations/{name}/reinstate",
    status_code=204,
    operation_id="reinstate_station_api_stations__name__reinstate_post",
)
def reinstate_station(gateway: GatewayDependency, name: str) -> None:
    """Monitor a retired station again."""
    _set_retired(gateway, name, is_retired=False)


@router.post(
    "/stations/{name}/settings",
    status_code=202,
    operation_id="send_settings_api_stations__name__settings_post",
)
def send_settings(gateway: GatewayDependency, name: str, body: Settings) -> responses.QueuedRequest:
    """Replace all settings sent before. The station's `settings_sent` shows the outcome."""
    (number,) = gateway.downlink.enqueue_requests([name], "settings", body.yaml)
    return responses.QueuedRequest(request=number)


def _get_clip_name(gateway: GatewayContext, station: str, event_id: str) -> str:
    with gateway.database.begin_read() as repositories:
        clip = repositories.clips.get_clip(station, event_id)
    if not clip:
        raise HTTPException(404, "That event has no clip.")
    return clip.name


def _get_stored_clip_path(gateway: GatewayContext, station: str, event_id: str) -> Path:
    path = gateway.clip_files.get_path(station, _get_clip_name(gateway, station, event_id))
    if not path.is_file():
        raise HTTPException(
            404, "The gateway does not have the clip. Fetch it, or import the card."
        )
    return path


@router.post(
    f"{EVENT_PATH}/fetch",
    status_code=202,
    operation_id=f"fetch_clip_{EVENT_OPERATION_ID}_fetch_post",
)
@require_role("reviewer")
def fetch_clip(gateway: GatewayDependency, name: str, event_id: str) -> responses.QueuedRequest:
    """Request the event's clip from the station."""
    clip_name = _get_clip_name(gateway, name, event_id)
    (number,) = gateway.downlink.enqueue_requests([name], "clip", clip_name)
    return responses.QueuedRequest(request=number)


@router.get(
    f"{EVENT_PATH}/clip.flac",
    operation_id=f"clip_{EVENT_OPERATION_ID}_clip_flac_get",
    response_class=Response,
    responses={200: {"content": {"audio/flac": {}}}},
)
def get_clip(gateway: GatewayDependency, name: str, event_id: str) -> Response:
    return FileResponse(_get_stored_clip_path(gateway, name, event_id), media_type="audio/flac")


@router.get(
    f"{EVENT_PATH}/spectrogram.png",
    operation_id=f"spectrogram_{EVENT_OPERATION_ID}_spectrogram_png_get",
    response_class=Response,
    responses={200: {"content": {"image/png": {}}}},
)
def get_spectrogram(gateway: GatewayDependency, name: str, event_id: str) -> Response:
    """The whole clip, from 0 to 12 kHz."""
    png = render_spectrogram(_get_stored_clip_path(gateway, name, event_id))
    return Response(png, media_type="image/png", headers={"Cache-Control": "private, max-age=3600"})


@router.get(
    "/export",
    operation_id="export_api_export_get",
    response_class=Response,
    responses={200: {"content": {entry.media_type: {} for entry in EXPORT_FORMATS.values()}}},
)
def export_events(
    gateway: GatewayDependency, request: Annotated[ExportRequest, Query()]
) -> Response:
    """The same as `edgesound export`. With `methods`, the paragraph that describes that export."""
    config = gateway.config
    export = Export(
        gateway.database, request.format_name, request, config.timezone, config.clips_directory
    )
    if request.methods:
        return Response(export.build_methods_text(), media_type="text/plain")
    chunks = export.generate_chunks()
    first_chunk = next(chunks, b"")  # Invalid options raise here, before the status is sent.
    return StreamingResponse(
        chain([first_chunk], chunks),
        media_type=export.format.media_type,
        headers={"Content-Disposition": f'attachment; filename="{export.format.file_name}"'},
    )
