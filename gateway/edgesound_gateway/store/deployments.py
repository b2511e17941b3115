"""A deployment is a period in which a station stayed at one position."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from edgesound.config.sites import Site

MIN_MOVE_M = 50  # A smaller change is a better GPS fix of the same position.
METRES_PER_DEGREE = 111_320
_TIME_ROUNDING_S = 0.001

Position = tuple[float, float]  # latitude and longitude


@dataclass(frozen=True)
class Deployment:
    id: str
    from_s: float | None
    position: Position | None
    site: Site | None = None  # its row of a project's sites table


def compute_distance_m(first: Position, second: Position) -> float:
    east_degrees = ((first[1] - second[1] + 180) % 360 - 180) * math.cos(math.radians(first[0]))
    return math.hypot(first[0] - second[0], east_degrees) * METRES_PER_DEGREE


def build_deployments(station: str, rows: Iterable[Sequence[Any]]) -> list[Deployment]:
    """`rows` holds `first_s` and `position` of the station's effort slots, in time order."""
    deployments: list[Deployment] = []
    previous_text = None
    for from_s, position_text in rows:
        if position_text == previous_text:
            continue
        previous_text = position_text
        latitude, longitude = map(float, position_text.split())
        position = latitude, longitude
        previous = deployments[-1].position if deployments else None
        if previous and compute_distance_m(previous, position) < MIN_MOVE_M:
            deployments[-1] = replace(deployments[-1], position=position)
        else:
            deployments.append(Deployment(f"{station}.{len(deployments) + 1}", from_s, position))
    return deployments or [Deployment(f"{station}.1", None, None)]


def find_deployment(deployments: Sequence[Deployment], time_s: float) -> Deployment:
    for deployment in reversed(deployments):
        if (deployment.from_s or 0) <= time_s + _TIME_ROUNDING_S:
            return deployment
    return deployments[0]
