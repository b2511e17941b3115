"""The JSON API for searching and reviewing detections."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field, model_validator

from edgesound.common.errors import EdgesoundError, format_suggestion
from edgesound.protocol.fields import Name
from edgesound_gateway.exports.filters import parse_time_bound
from edgesound_gateway.exports.species_names import resolve_label
from edgesound_gateway.services import detections
from edgesound_gateway.services.responses import ResponseModel
from edgesound_gateway.store import (
    ClipLocation,
    DetectionFilter,
    DetectionSort,
    ReviewChange,
    ReviewState,
)
from edgesound_gateway.web.api import EVENT_OPERATION_ID, EVENT_PATH, NoteText
from edgesound_gateway.web.context import GatewayContext, GatewayDependency
from edgesound_gateway.web.roles import User, UserDependency, require_role

router = APIRouter(prefix="/api")
MAX_PAGE_SIZE = 200
_ScoreBound = Annotated[float | None, Field(ge=0, le=1, multiple_of=0.01)]


class DetectionSearch(BaseModel, use_attribute_docstrings=True):
    species: str = ""
    """A scientific or common name. A corrected detection matches the reviewer's species."""
    station: str = ""
    since: str | None = Field(None, validation_alias="from")
    """A date or a time, in the gateway's zone."""
    until: str | None = Field(None, validation_alias="to")
    """A date, which is included, or a time."""
    min_score: _ScoreBound = None
    below_score: _ScoreBound = None
    verdict: ReviewState | None = None
    clip: ClipLocation | None = None
    expectation: Literal["expected", "unexpected"] | None = Field(None, validation_alias="range")
    """`expected` includes detections that no location filter checked."""
    sort: DetectionSort = "newest"
    limit: int = Field(50, ge=1, le=MAX_PAGE_SIZE)
    cursor: str | None = None
    """The `next_cursor` or `previous_cursor` of a response."""


SearchQuery = Annotated[DetectionSearch, Query()]


class Review(BaseModel, use_attribute_docstrings=True):
    verdict: Literal["confirmed", "rejected", "unsure", "corrected"] | None
    """Null removes the verdict."""
    corrected_label: Name | None = None
    """The species that was heard instead. Only the verdict `corrected` has it."""
    note: NoteText | None = None
    """Null keeps the note."""

    @model_validator(mode="after")
    def validate_correction(self) -> "Review":
        if (self.verdict == "corrected") != bool(self.corrected_label):
            raise ValueError("Set corrected_label if and only if verdict is `corrected`")
        return self


class ReviewTarget(BaseModel, use_attribute_docstrings=True):
    station: Name
    id: Name
    revision: str
    """The detection's `revision` when the reviewer saw it."""


class BulkReview(Review):
    request_id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{8,64}$")]
    """A random text. A request that repeats it changes nothing."""
    detections: Annotated[list[ReviewTarget], Field(min_length=1, max_length=MAX_PAGE_SIZE)]


class SpeciesName(ResponseModel):
    label: str
    common_name: str | None


def build_filter(gateway: GatewayContext, search: DetectionSearch) -> DetectionFilter:
    """Raises EdgesoundError, so that a typo is an error and not an empty list."""
    zone, defaults = gateway.config.timezone, DetectionFilter()
    from_s = parse_time_bound(search.since, zone)
    to_s = parse_time_bound(search.until, zone, is_end=True)
    if from_s is not None and to_s is not None and from_s >= to_s:
        raise EdgesoundError(f"`from` ({search.since}) is after `to` ({search.until}).")
    first_percent = round((search.min_score or 0) * 100)
    end_percent = 101 if search.below_score is None else round(search.below_score * 100)
    if first_percent >= end_percent:
        raise EdgesoundError(
            f"min_score ({search.min_score or 0}) is not under below_score ({search.below_score})."
        )
    if search.station:
        with gateway.database.begin_read() as repositories:
            station_names = repositories.stations.list_station_names()
        if search.station not in station_names:
            suggestion = format_suggestion(search.station, station_names)
            raise EdgesoundError(f"There is no station {search.station[:80]!r}.{suggestion}")
    has_dates = from_s is not None or to_s is not None
    return DetectionFilter(
        station=search.station,
        label=find_species(gateway, search.species).label if search.species else None,
        verdicts=[search.verdict] if search.verdict else (),
        clip_states=[search.clip] if search.clip else (),
        is_unexpected=search.expectation == "unexpected" if search.expectation else None,
        score_percents=range(first_percent, end_percent),
        from_s=max(0, from_s or 0) if has_dates else defaults.from_s,
        to_s=defaults.to_s if to_s is None else to_s,
    )


def _build_change(gateway: GatewayContext, user: User, body: Review) -> ReviewChange:
    label = body.corrected_label and find_species(gateway, body.corrected_label).label
    if isinstance(body, BulkReview):
        return ReviewChange(body.verdict, body.note, label, user.name, body.request_id)
    return ReviewChange(body.verdict, body.note, label, user.name)


@router.get("/species-name", operation_id="find_species")
def find_species(gateway: GatewayDependency, name: str) -> SpeciesName:
    """The species with this name. One that was never detected needs its scientific name."""
    with gateway.database.begin_read() as repositories:
        common_names = repositories.detections.get_common_names()
        label = name if name in common_names else resolve_label(repositories, name)
    return SpeciesName(label=label, common_name=common_names.get(label))


@router.get("/detections/search", operation_id="search_detections")
def search_detections(
    gateway: GatewayDependency, search: SearchQuery
) -> detections.DetectionResults:
    """One page of the matching detections, and their totals."""
    where, zone = build_filter(gateway, search), gateway.config.timezone
    return detections.search_detections(
        gateway.database, where, search.sort, search.limit, search.cursor, zone
    )


@router.get(EVENT_PATH, operation_id="get_detection")
def get_detection(
    gateway: GatewayDependency, name: str, event_id: str
) -> detections.DetectionDetails:
    """One detection, with the history of its verdicts."""
    detection = detections.get_detection(gateway.database, name, event_id, gateway.config.timezone)
    if not detection:
        raise HTTPException(404, "There is no such detection.")
    return detection


@router.post(
    f"{EVENT_PATH}/review", status_code=204, operation_id=f"review_{EVENT_OPERATION_ID}_review_post"
)
@require_role("reviewer")
def review_detection(
    gateway: GatewayDependency, user: UserDependency, name: str, event_id: str, body: Review
) -> None:
    """Set a detection's verdict, whatever it was. Its history keeps the earlier ones."""
    if get_detection(gateway, name, event_id).superseded:
        raise HTTPException(409, "A later analysis of its recording superseded this detection.")
    change = _build_change(gateway, user, body)
    with gateway.database.begin_write() as repositories:
        repositories.reviews.set_verdict(name, event_id, **vars(change))


@router.post("/reviews", operation_id="review_detections")
@require_role("reviewer")
def review_detections(
    gateway: GatewayDependency, user: UserDependency, body: BulkReview
) -> detections.ReviewResults:
    """Set one verdict on several detections, except those that changed since they were read."""
    revisions = {(target.station, target.id): target.revision for target in body.detections}
    change = _build_change(gateway, user, body)
    return detections.review_detections(
        gateway.database, revisions, change, gateway.config.timezone
    )
