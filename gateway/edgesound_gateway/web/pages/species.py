"""The list of species, and the page of one species."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from itertools import accumulate
from typing import Any, Literal

from edgesound.detect.precision import MIN_REVIEWS
from edgesound.protocol.timestamps import parse_time
from edgesound_gateway.exports.thresholds import DEFAULT_PRECISION
from edgesound_gateway.services.detections import search_detections
from edgesound_gateway.services.species import SpeciesOverview
from edgesound_gateway.store import DetectionFilter
from edgesound_gateway.web import species_api
from edgesound_gateway.web.rendering import PageDependency, create_page_router

router = create_page_router()
_BEST_CLIP_COUNT = 4

SortOrder = Literal["detections", "name", "first", "last"]
_SORT_KEYS: dict[SortOrder, Callable[[SpeciesOverview], Any]] = {
    "detections": lambda item: -item.detections,
    "name": lambda item: (item.common_name or item.label).casefold(),
    "first": lambda item: -parse_time(item.first) if item.first else 0,
    "last": lambda item: -parse_time(item.last) if item.last else 0,
}


@router.get("/species")
def render_species_list_page(page: PageDependency, sort: SortOrder = "detections") -> str:
    species, zone = species_api.list_species(page.gateway), page.gateway.config.timezone
    new_counts = Counter(
        datetime.fromtimestamp(parse_time(s.first), zone).date() for s in species if s.first
    )
    if last_times_s := [parse_time(item.last) for item in species if item.last]:
        new_counts.setdefault(datetime.fromtimestamp(max(last_times_s), zone).date(), 0)
    days = sorted(new_counts)
    accumulation = {
        "days": [day.isoformat() for day in days],
        "species_counts": list(accumulate(new_counts[day] for day in days)),
    }
    species.sort(key=_SORT_KEYS[sort])
    return page.render("species_list", species=species, sort=sort, chart_data=accumulation)


@router.get("/species/{label:path}")
def render_species_page(page: PageDependency, label: str) -> str:
    species = species_api.get_species(page.gateway, label)
    where = DetectionFilter(
        label=label, clip_states=["stored"], verdicts=["unreviewed", "confirmed"]
    )
    clips = search_detections(page.gateway.database, where, sort="highest", limit=_BEST_CLIP_COUNT)
    return page.render(
        "species",
        is_live=bool(species.remote_stations),  # to show their replies to a threshold
        species=species,
        chart_data=species.model_dump(),
        best_clips=clips.items,
        min_review_count=MIN_REVIEWS,
        target_precision=DEFAULT_PRECISION,
    )
