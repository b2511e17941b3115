"""Chooses the detections and alerts that get a clip, across scores, sites and dates."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from edgesound.clips.clip_store import SCORE_BAND_COUNT
from edgesound.protocol.events import ScoredEvent
from edgesound_gateway.store import StoredEvent

CLIPS_PER_LABEL = 100  # over all sites
_DAY_S = 86_400


class SampleItem(NamedTuple):
    start_s: float
    number: int  # of the event
    label: str
    score: float
    band: int | None  # None if it is out of range
    is_reviewed: bool


def build_sample_item(event: StoredEvent) -> SampleItem:
    """The bands divide the scores from the event's threshold to 1 equally."""
    body = event.body
    assert isinstance(body, ScoredEvent)
    threshold = min(body.threshold or 0, 0.99)
    band = math.floor((body.score - threshold) / (1 - threshold) * SCORE_BAND_COUNT)
    is_unexpected = getattr(body, "range", None) == "unexpected"
    return SampleItem(
        event.start_s or 0,
        event.number,
        body.label,
        body.score,
        None if is_unexpected else max(0, min(SCORE_BAND_COUNT - 1, band)),
        event.verdict is not None,
    )


def select_sample(items: Iterable[SampleItem], site_count: int) -> set[int]:
    """Return the event numbers to extract, from one site's `items`.

    They include each label's highest score, and every event with a carried-over verdict.
    """
    quota = math.ceil(CLIPS_PER_LABEL / (SCORE_BAND_COUNT * max(1, site_count)))
    strata: dict[tuple[str, int | None], list[SampleItem]] = defaultdict(list)
    best_items: dict[str, SampleItem] = {}
    for item in sorted(items):
        strata[item.label, item.band].append(item)
        if item.score > best_items.setdefault(item.label, item).score:
            best_items[item.label] = item
    numbers = {item.number for item in best_items.values()}
    for (_, band), members in strata.items():
        numbers |= {item.number for item in members if item.is_reviewed}
        if band is not None:
            unreviewed = [item for item in members if not item.is_reviewed]
            count = quota - (len(members) - len(unreviewed))
            numbers |= {item.number for item in _spread_over_days(unreviewed, count)}
    return numbers


def _spread_over_days(items: list[SampleItem], count: int) -> list[SampleItem]:
    """A day gets a second clip only when every day has one."""
    by_day: dict[float, list[SampleItem]] = defaultdict(list)
    for item in items:
        by_day[item.start_s // _DAY_S].append(item)
    days = list(by_day.values())
    selected: list[SampleItem] = []
    while days and (day_count := min(len(days), count - len(selected))) > 0:
        for index in range(day_count):
            day = days[(2 * index + 1) * len(days) // (2 * day_count)]
            selected.append(day.pop(len(day) // 2))
        days = [day for day in days if day]
    return selected
