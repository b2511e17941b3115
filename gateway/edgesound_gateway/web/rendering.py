"""The Jinja environment, and the variables that every page has."""

import time
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse

from edgesound.protocol.timestamps import parse_time
from edgesound_gateway.services.durations import format_duration, format_sound_count
from edgesound_gateway.web.context import GatewayContext
from edgesound_gateway.web.libraries import build_library_url
from edgesound_gateway.web.roles import User

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "build_library_url": build_library_url,
    "format_duration": format_duration,
    "format_sound_count": format_sound_count,
    "compute_age_s": lambda timestamp: time.time() - parse_time(timestamp),
}
_templates.filters |= {"quote_segment": partial(quote, safe=""), "thousands": "{:,}".format}


def compile_templates() -> None:
    """Otherwise the first visit to each page would wait for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


class PageRenderer:
    def __init__(self, request: Request) -> None:
        self._request = request
        self.gateway: GatewayContext = request.app.state.gateway
        self.user: User = request.state.user
        # Read before the page's data, so that polling misses no change in between.
        self._change_count = self.gateway.receiver.change_count

    def render(self, name: str, /, *, is_live: bool = False, **variables: object) -> str:
        """Render templates/`name`.html. With `is_live`, the page polls for changes."""
        config = self.gateway.config
        shared_variables = {
            "user": self.user,
            "site_notice": self.gateway.notice,
            "request_path": self._request.url.path,
            "has_broker": config.mqtt is not None,
            "change_count": self._change_count if is_live else None,
            "error_messages": self.gateway.error_messages
            if self._request.state.is_authenticated
            else [],
            "map_tiles": {"url": config.http.map_tiles, "attribution": config.http.map_attribution},
            "zone": config.timezone or datetime.now().astimezone().tzname(),
            "parse_local_time": self._parse_local_time,
            "build_query_url": self._build_query_url,
        }
        return _templates.get_template(f"{name}.html").render(shared_variables | variables)

    def _parse_local_time(self, timestamp: str) -> datetime:
        utc_time = datetime.fromtimestamp(parse_time(timestamp), timezone.utc)
        return utc_time.astimezone(self.gateway.config.timezone)

    def _build_query_url(self, **changes: object) -> str:
        """The request's query with `changes` applied. A value of None removes its parameter."""
        kept = [item for item in self._request.query_params.multi_items() if item[0] not in changes]
        changed = [(name, str(value)) for name, value in changes.items() if value is not None]
        return f"?{urlencode(kept + changed)}"


PageDependency = Annotated[PageRenderer, Depends(PageRenderer)]


def create_page_router() -> APIRouter:
    return APIRouter(include_in_schema=False, default_response_class=HTMLResponse)


def build_filter_variables(gateway: GatewayContext, station: str, label: str) -> dict[str, Any]:
    """The variables of the `render_filters` macro."""
    with gateway.database.begin_read() as repositories:
        station_names = repositories.stations.list_station_names()
        common_names = repositories.aggregates.get_common_names()
    return {
        "station_names": station_names,
        "species_names": sorted((name or key, key) for key, name in common_names.items()),
        "selected_station": station,
        "selected_label": label,
    }
