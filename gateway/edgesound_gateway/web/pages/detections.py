"""The Detections page, each detection's page, and the Review page."""

from typing import Any
from urllib.parse import urlencode

from edgesound_gateway.web import detection_api
from edgesound_gateway.web.context import GatewayContext
from edgesound_gateway.web.detection_api import SearchQuery
from edgesound_gateway.web.rendering import PageDependency, create_page_router

router = create_page_router()


def _list_filter_options(gateway: GatewayContext) -> dict[str, Any]:
    with gateway.database.begin_read() as repositories:
        station_names = repositories.stations.list_station_names()
        common_names = repositories.detections.get_common_names()
    species_options = [(label, name or label) for label, name in common_names.items()]
    return {
        "station_options": [(name, name) for name in station_names],
        "species_options": sorted(species_options, key=lambda option: option[1].casefold()),
    }


@router.get("/detections")
def render_detections_page(page: PageDependency, search: SearchQuery) -> str:
    return page.render(
        "detections",
        search=search,
        selected_label=detection_api.build_filter(page.gateway, search).label,
        results=detection_api.search_detections(page.gateway, search),
        **_list_filter_options(page.gateway),
    )


@router.get("/detections/{station}/{event_id:path}")
def render_detection_page(page: PageDependency, station: str, event_id: str) -> str:
    detection = detection_api.get_detection(page.gateway, station, event_id)
    return page.render("detection", detection=detection, **_list_filter_options(page.gateway))


@router.get("/review")
def render_review_page(page: PageDependency, search: SearchQuery) -> str:
    """By default, unreviewed detections: stored clips, and then those that can be fetched."""
    search = search.model_copy(update={"verdict": search.verdict or "unreviewed"})
    selected_label = detection_api.build_filter(page.gateway, search).label
    parameters = search.model_dump(exclude_defaults=True, exclude={"cursor", "limit"})
    for field_name, field in type(search).model_fields.items():
        if field.validation_alias and field_name in parameters:
            parameters[str(field.validation_alias)] = parameters.pop(field_name)
    queries = [
        urlencode(parameters | {"clip": location})
        for location in ([search.clip] if search.clip else ["stored", "on_station"])
    ]
    return page.render(
        "review",
        search=search,
        selected_label=selected_label,
        queries=queries,
        **_list_filter_options(page.gateway),
    )
