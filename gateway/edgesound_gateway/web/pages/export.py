"""The Export page."""

from edgesound_gateway.exports.formats import EXPORT_FORMATS, SPECIFIC_OPTIONS
from edgesound_gateway.exports.options import list_option_fields
from edgesound_gateway.web.rendering import (
    PageDependency,
    build_filter_variables,
    create_page_router,
)

router = create_page_router()


@router.get("/export")
def render_export_page(page: PageDependency, station: str = "", species: str = "") -> str:
    variables = build_filter_variables(page.gateway, station, species)
    return page.render(
        "export",
        formats=EXPORT_FORMATS,
        option_fields=list_option_fields(),
        specific_options=SPECIFIC_OPTIONS,
        station_choices=[(name, name) for name in sorted(variables["station_names"])],
        **variables,
    )
