"""Species across the fleet, and their thresholds."""

from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from edgesound.common.errors import EdgesoundError
from edgesound.protocol.fields import Name
from edgesound_gateway.exports.thresholds import fit_species_precisions
from edgesound_gateway.services import species
from edgesound_gateway.services.responses import ResponseModel
from edgesound_gateway.services.station_settings import (
    SCORE_LIMITS,
    find_species_threshold,
    send_species_threshold,
)
from edgesound_gateway.store import Repositories
from edgesound_gateway.web.context import GatewayDependency

router = APIRouter(prefix="/api")
_SCORE_BIN_COUNT = 20


class SentThreshold(ResponseModel):
    station: str
    threshold: str
    """As written in the last settings sent to the station."""
    state: str
    """`waiting`, `done` or `refused`."""
    problem: str | None


class SpeciesDetails(species.SpeciesDistribution):
    review_count: int
    precision: float | None
    """Of the reviewed detections, which are not a random sample."""
    fitted_threshold: float | None
    """The score with a precision of 0.9. Null under 20 verdicts, or if no score reaches it."""
    correct_by_score: list[int]
    """Confirmed detections in 20 bins of score, from 0 to 1."""
    incorrect_by_score: list[int]
    remote_stations: list[str]
    """The stations that take settings and are not retired."""
    sent_thresholds: list[SentThreshold]


class ThresholdChange(BaseModel):
    label: Name
    threshold: Annotated[float, Field(ge=SCORE_LIMITS.minimum, le=SCORE_LIMITS.maximum)]
    station: Annotated[str, Field(description="If empty, all of `remote_stations`.")] = ""


class QueuedRequests(ResponseModel):
    requests: dict[str, int]
    """Request numbers by station."""


def _list_remote_stations(repositories: Repositories) -> list[str]:
    rows = repositories.stations.list_stations()
    return [row.station for row in rows if row.status and row.status.remote and not row.retired_s]


@router.get("/species", operation_id="list_species")
def list_species(gateway: GatewayDependency) -> list[species.SpeciesOverview]:
    """Every species with a detection that counts, the most detected first."""
    return species.list_species(gateway.database)


@router.get("/species/{label:path}", operation_id="get_species")
def get_species(gateway: GatewayDependency, label: str) -> SpeciesDetails:
    """Where and when one species was detected, and the precision of its reviewed detections."""
    with gateway.database.begin_read() as repositories:
        distribution = species.get_species_distribution(
            repositories, label, gateway.config.timezone
        )
        if not distribution:
            raise HTTPException(404, "No station has detected that species.")
        (fit,) = fit_species_precisions(repositories, [label])
        reviews = repositories.surveys.list_reviewed_scores([label])
        remote_stations = _list_remote_stations(repositories)
        requests = repositories.history.get_latest_settings_requests()
    correct_counts, incorrect_counts = [0] * _SCORE_BIN_COUNT, [0] * _SCORE_BIN_COUNT
    for _, score, verdict in reviews:
        bin_index = min(max(0, int(score * _SCORE_BIN_COUNT)), _SCORE_BIN_COUNT - 1)
        (correct_counts if verdict == "confirmed" else incorrect_counts)[bin_index] += 1
    names = label, distribution.common_name or label
    return SpeciesDetails(
        **dict(distribution),
        review_count=fit.review_count,
        precision=fit.precision,
        fitted_threshold=fit.threshold,
        correct_by_score=correct_counts,
        incorrect_by_score=incorrect_counts,
        remote_stations=remote_stations,
        sent_thresholds=[
            SentThreshold(
                station=station, threshold=value, state=request.state, problem=request.error_message
            )
            for station, request in sorted(requests.items())
            if (value := find_species_threshold(request.text, names))
        ],
    )


@router.post("/species-thresholds", status_code=202, operation_id="send_species_threshold")
def send_threshold(gateway: GatewayDependency, body: ThresholdChange) -> QueuedRequests:
    """Set one entry of `birds.thresholds`, and keep all other settings sent to each station."""
    with gateway.database.begin_read() as repositories:
        common_names = repositories.detections.get_common_names()
        stations = [body.station] if body.station else _list_remote_stations(repositories)
    if body.label not in common_names:
        raise HTTPException(404, "No station has detected that species.")
    if not stations:
        raise HTTPException(400, "No station takes requests. Set remote.key_file on a station.")
    names = [body.label, common_names[body.label] or body.label]
    numbers, error_messages = {}, []
    for station in stations:
        try:
            numbers[station] = send_species_threshold(
                gateway.database, gateway.downlink, station, names, body.threshold
            )
        except EdgesoundError as error:
            error_messages.append(f"{station[:64]}: {error}")
    if error_messages:
        summary = f"The threshold was queued for {len(numbers)} of {len(stations)} stations."
        raise HTTPException(400, " ".join([summary, *error_messages[:5]]))
    return QueuedRequests(requests=numbers)
