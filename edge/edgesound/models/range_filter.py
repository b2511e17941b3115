"""The range filter: the species that BirdNET's location model expects at a position."""

from datetime import date

import numpy as np

from edgesound.models.bundle import Bundle
from edgesound.models.litert import TfliteGraph

WEEK_COUNT = 48
YEAR_ROUND = -1  # the week number that selects the whole year


def get_week_number(day: date) -> int:
    """Return BirdNET's week number, from 1 to 48: each month has four weeks."""
    return 4 * (day.month - 1) + min(4, (day.day - 1) // 7 + 1)


def compute_weekly_masks(
    bundle: Bundle, latitude: float, longitude: float, threshold: float
) -> dict[int, np.ndarray]:
    """Compute the label masks of all weeks at once, so that the location model can be freed."""
    graph = TfliteGraph(bundle.directory / "location.tflite", use_xnnpack=False)
    # Labels trained on local recordings are expected in every week.
    is_trained = np.isin(bundle.manifest.labels, list(bundle.manifest.learnt))

    def compute_mask(week: int) -> np.ndarray:
        scores = graph.run(np.array([latitude, longitude, week]))[0]
        return np.pad(scores >= threshold, (0, len(is_trained) - len(scores))) | is_trained

    return {week: compute_mask(week) for week in (YEAR_ROUND, *range(1, WEEK_COUNT + 1))}
