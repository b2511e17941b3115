"""Tables for occupancy models: detection histories, effort and site covariates."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation

from edgesound.protocol.events import DetectionEvent
from edgesound_gateway.exports.candidates import stream_candidate_detections
from edgesound_gateway.exports.cells import format_csv_line
from edgesound_gateway.exports.filters import ExportQuery, get_site_name
from edgesound_gateway.exports.projections import build_projection, create_parser
from edgesound_gateway.exports.survey_effort import Survey, build_survey, get_local_day, list_sites
from edgesound_gateway.store import Deployment, find_deployment

log = logging.getLogger(__name__)

EFFORT_ROW_LABEL = "(minutes listened)"
_SITE_COLUMNS = "site", "station", "latitude", "longitude"
_parse_flags = create_parser(build_projection(DetectionEvent, "replay", "range"))
_Days = dict[tuple[str, str], set[int]]  # date ordinals by label and site id


def _find_detection_days(query: ExportQuery) -> tuple[_Days, _Days]:
    """The days with a detection, and those with one that is unsure, or out of range."""
    detected: _Days = defaultdict(set)
    uncertain: _Days = defaultdict(set)
    include_all, has_criteria = query.options.include_all, query.has_criteria
    for station in query.stations:
        deployments = query.list_deployments(station)
        site, has_moved = deployments[0], len(deployments) > 1
        zone = query.get_zone(site)
        with query.database.begin_read() as repositories:
            where = query.build_filter(station, "detection")
            rows = repositories.surveys.stream_detection_rows(where)
            for start_s, label, score, verdict, has_unset_clock, payload in rows:
                if has_unset_clock and not include_all:
                    continue
                days = detected
                if has_criteria or verdict or payload:
                    flags = _parse_flags(payload) if payload else None
                    is_replay = bool(flags and flags.replay)
                    is_unexpected = bool(flags and flags.range == "unexpected")
                    if not query.has_label(label):
                        continue
                    if verdict == "unsure":  # as undecided as an unreviewed one out of range
                        verdict, is_unexpected = None, True
                    is_below_threshold = score < query.thresholds.get_threshold(label)
                    if not query.is_selected(verdict, is_replay, False, is_below_threshold):
                        continue
                    if not query.is_selected(verdict, is_replay, is_unexpected, False):
                        days = uncertain
                if has_moved:
                    site = find_deployment(deployments, start_s)
                    zone = query.get_zone(site)
                days[label, site.id].add(get_local_day(start_s, zone))
        for candidate in stream_candidate_detections(query, station):
            if include_all or candidate.clock != "unsynced":
                site = find_deployment(deployments, candidate.start_s)
                day = get_local_day(candidate.start_s, query.get_zone(site))
                detected[candidate.label, site.id].add(day)
    return detected, uncertain


def _list_site_cells(query: ExportQuery, site: Deployment) -> list[object]:
    position = ("NA" if angle is None else angle for angle in query.blur_position(site.position))
    return [site.id, site.id.rpartition(".")[0], *position]


def _list_minutes(survey: Survey, site: Deployment) -> list[float]:
    return [round(effort_s / 60, 1) for effort_s in survey.effort_s[site.id]]


def _log_omissions(query: ExportQuery, survey: Survey) -> None:
    if survey.unset_clock_s:
        log.warning(
            "%.1f minutes of effort and their detections are omitted: the clock was never set.",
            survey.unset_clock_s / 60,
        )
    with query.database.begin_read() as repositories:
        if count := repositories.surveys.count_undated_detections(query.stations):
            log.warning("%d detections are omitted: their recordings have no start time.", count)


def generate_detection_histories(query: ExportQuery) -> Iterator[str]:
    """A row for each species and site: 1 detected, 0 not detected, NA unknown."""
    survey = build_survey(query)
    detected, uncertain = _find_detection_days(query)
    _log_omissions(query, survey)
    yield format_csv_line(("species", *_SITE_COLUMNS, *survey.occasion_starts))
    min_effort_s = round(query.options.min_effort_minutes * 60, 3)
    site_texts, empty_rows = {}, {}
    for site in survey.sites:
        site_texts[site.id] = format_csv_line(_list_site_cells(query, site))[:-1]
        efforts_s = survey.effort_s[site.id]
        empty_rows[site.id] = ["0" if s and s >= min_effort_s else "NA" for s in efforts_s]

    def list_valid_indices(site_id: str, days: Iterable[int]) -> set[int]:
        row, indices = empty_rows[site_id], map(survey.get_occasion_index, days)
        return {index for index in indices if 0 <= index < len(row) and row[index] == "0"}

    uncertain_count = 0
    for label in sorted({*query.labels, *(label for label, _ in detected)}):
        label_text = format_csv_line([label])[:-1]
        for site_id, empty_row in empty_rows.items():
            cells = empty_row.copy()
            detected_indices = list_valid_indices(site_id, detected.get((label, site_id), ()))
            for index in detected_indices:
                cells[index] = "1"
            if days := uncertain.get((label, site_id)):
                for index in list_valid_indices(site_id, days) - detected_indices:
                    cells[index] = "NA"
                    uncertain_count += 1
            yield ",".join((label_text, site_texts[site_id], *cells)) + "\n"
    for site in survey.sites:
        minutes = map(str, _list_minutes(survey, site))
        yield ",".join((EFFORT_ROW_LABEL, site_texts[site.id], *minutes)) + "\n"
    if uncertain_count:
        log.warning(
            "%d cells are NA until you review out-of-range or unsure detections.", uncertain_count
        )


def generate_effort_table(query: ExportQuery) -> Iterator[str]:
    """Minutes of effort, with the rows and occasions of each species' history."""
    survey = build_survey(query)
    yield format_csv_line(("site", *survey.occasion_starts))
    for site in survey.sites:
        yield format_csv_line((site.id, *_list_minutes(survey, site)))


def _convert_covariate(text: str) -> object:
    """A number is not escaped as a formula, so that R reads a negative one as numeric."""
    try:
        return Decimal(text)
    except InvalidOperation:
        return text or "NA"


def generate_site_table(query: ExportQuery) -> Iterator[str]:
    """The sites table's covariates, with the rows of each species' history."""
    sites = list_sites(query)
    covariates = [site.site.covariates if site.site else {} for site in sites]
    names = list(dict.fromkeys(name for values in covariates for name in values))
    yield format_csv_line((*_SITE_COLUMNS, "name", "timezone", *names))
    for site, values in zip(sites, covariates, strict=True):
        cells = (_convert_covariate(values.get(name, "")) for name in names)
        details = get_site_name(site), query.get_zone(site) or "NA"
        yield format_csv_line((*_list_site_cells(query, site), *details, *cells))
