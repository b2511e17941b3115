"""The sites and occasions of a survey, and the listening effort in each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, tzinfo
from functools import lru_cache
from math import inf

from edgesound.common.errors import ConfigError
from edgesound.protocol.events import Effort, SummaryEvent
from edgesound_gateway.exports.cells import CACHE_SIZE, QUARTER_HOUR_S
from edgesound_gateway.exports.filters import ExportQuery, parse_time_bound
from edgesound_gateway.exports.options import MAX_DAY_COUNT
from edgesound_gateway.exports.projections import build_projection, create_parser
from edgesound_gateway.store import SLOT_S, Deployment, find_deployment

_TIME_RESOLUTION_S = 0.001
_EffortProjection = build_projection(
    Effort, "usable_s", "by_model", "species_s", "species_effort_s"
)
_parse_summary = create_parser(
    build_projection(SummaryEvent, "clock", "replay", effort=_EffortProjection)
)


@dataclass(frozen=True)
class Survey:
    """Independent of species and thresholds, so that tables with the same options align."""

    sites: list[Deployment]
    days: range  # as date ordinals
    occasion_days: int
    effort_s: dict[str, list[float]]  # by site id, for each occasion
    unset_clock_s: float  # effort that was omitted

    @property
    def occasion_starts(self) -> list[date]:
        return list(map(date.fromordinal, self.days[:: self.occasion_days]))

    def get_occasion_index(self, day: int) -> int:
        """Out of range for a day outside `days`."""
        return (day - self.days.start) // self.occasion_days


@lru_cache(CACHE_SIZE)
def _get_quarter_hour_day(quarter_hour_index: float, zone: tzinfo | None) -> int:
    return datetime.fromtimestamp(quarter_hour_index * QUARTER_HOUR_S, zone).toordinal()


def get_local_day(unix_s: float, zone: tzinfo | None) -> int:
    """The date's ordinal."""
    return _get_quarter_hour_day(unix_s // QUARTER_HOUR_S, zone)


def _stream_effort(query: ExportQuery, station: str) -> Iterator[tuple[float, float, bool]]:
    """Yield a start time, the seconds of effort, and whether the clock was unset.

    A slot's stored sum is used if all its summaries have one site and day. Otherwise, as at
    midnight in a zone of +05:45, the slot's summaries are read.
    """
    where, deployments = query.build_filter(station, "summary"), query.list_deployments(station)
    from_s, to_s = where.from_s or -inf, where.to_s or inf

    def get_site_day(time_s: float) -> tuple[str, int]:
        deployment = find_deployment(deployments, time_s)
        return deployment.id, get_local_day(time_s, query.get_zone(deployment))

    with query.database.begin_read() as repositories:
        filters = [where]
        if not query.options.include_all:  # The sums omit replays.
            filters, unset_slots = [], repositories.surveys.find_unset_clock_slots(station)
            for slot, effort_s in repositories.surveys.get_species_effort_by_slot(station).items():
                start_s, end_s = slot * SLOT_S, (slot + 1) * SLOT_S
                if end_s <= from_s or start_s >= to_s:
                    continue
                is_uniform = get_site_day(start_s) == get_site_day(end_s - _TIME_RESOLUTION_S)
                if is_uniform and from_s <= start_s and end_s <= to_s and slot not in unset_slots:
                    yield start_s, effort_s, False
                else:
                    bounds_s = max(start_s, from_s), min(end_s, to_s)
                    filters.append(replace(where, from_s=bounds_s[0], to_s=bounds_s[1]))
        for summary_filter in filters:
            for row in repositories.events.stream_rows(summary_filter):
                _, _, _, payload, summary_start_s, is_corrected, *_ = row
                body = _parse_summary(payload)
                if query.options.include_all or not body.replay:
                    has_unset_clock = body.clock == "unsynced" and not is_corrected
                    yield summary_start_s or 0, body.effort.species_effort_s, has_unset_clock


def _list_station_sites(query: ExportQuery, station: str) -> list[Deployment]:
    """The deployments that overlap the query's period, whether or not they recorded."""
    deployments, (from_s, to_s) = query.list_deployments(station), query.compute_bounds(station)
    sites = []
    for deployment, successor in zip(deployments, [*deployments[1:], None], strict=True):
        site = deployment.site
        start_s = deployment.from_s if site or deployment is not deployments[0] else None
        end_s = (site and site.end_s) or (successor and successor.from_s)
        if (start_s or -inf) < (to_s or inf) and (end_s or inf) > (from_s or -inf):
            sites.append(deployment)
    return sites


def list_sites(query: ExportQuery) -> list[Deployment]:
    return [site for station in query.stations for site in _list_station_sites(query, station)]


def _build_day_range(query: ExportQuery, effort_days: Iterable[int]) -> range:
    """Every day from the first to the last of `effort_days` and the query's bounds."""
    from_s = parse_time_bound(query.options.since, query.zone)
    to_s = parse_time_bound(query.options.until, query.zone, is_end=True)
    bounds_s = from_s, None if to_s is None else to_s - _TIME_RESOLUTION_S
    days = {*effort_days, *(get_local_day(s, query.zone) for s in bounds_s if s is not None)}
    day_range = range(min(days), max(days) + 1) if days else range(0)
    if len(day_range) > MAX_DAY_COUNT:
        raise ConfigError(
            f"The events run from {date.fromordinal(min(days))} to {date.fromordinal(max(days))}, "
            f"but a history has at most {MAX_DAY_COUNT} days. Set `from` and `to`."
        )
    return day_range


def build_survey(query: ExportQuery) -> Survey:
    """A summary's effort belongs to the local day on which it starts."""
    sites, unset_clock_s = list_sites(query), 0.0
    seconds_by_day: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for station in query.stations:
        deployments = query.list_deployments(station)
        for start_s, effort_s, has_unset_clock in _stream_effort(query, station):
            if has_unset_clock and not query.options.include_all:
                unset_clock_s += effort_s
                continue
            site = find_deployment(deployments, start_s)
            seconds_by_day[site.id][get_local_day(start_s, query.get_zone(site))] += effort_s
    days = _build_day_range(query, (day for site in sites for day in seconds_by_day[site.id]))
    survey = Survey(sites, days, query.options.occasion_days, {}, unset_clock_s)
    occasion_count = len(survey.occasion_starts)
    for site in sites:
        totals_s = [0.0] * occasion_count
        for day, effort_s in seconds_by_day[site.id].items():
            totals_s[survey.get_occasion_index(day)] += effort_s
        survey.effort_s[site.id] = [round(total_s, 3) for total_s in totals_s]
    return survey
