"""A paragraph for a paper's methods section, which describes one export."""

import math
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from importlib.metadata import version

from edgesound.detect.precision import MIN_REVIEWS
from edgesound_gateway.exports.filters import ExportQuery
from edgesound_gateway.exports.records import stream_detections
from edgesound_gateway.exports.survey_effort import build_survey

_BIRDNET_REFERENCE = (
    "Kahl, S., Wood, C. M., Eibl, M. and Klinck, H. (2021). BirdNET: A deep learning solution for "
    "avian diversity monitoring. Ecological Informatics 61, 101236. "
    "https://doi.org/10.1016/j.ecoinf.2021.101236"
)


def _format_range(values: Collection[float]) -> str:
    minimum, maximum = min(values), max(values)
    return f"{minimum:g}" if minimum == maximum else f"{minimum:g} to {maximum:g}"


def _format_scores(scores: Iterable[tuple[str, float]]) -> str:
    return ", ".join(f"{label} {score:g}" for label, score in sorted(scores))


def _describe_effort(query: ExportQuery) -> Iterator[str]:
    survey = build_survey(query)
    efforts_s = [sum(survey.effort_s[site.id]) for site in survey.sites]
    period = ""
    if days := survey.days:
        period = f" from {date.fromordinal(days[0])} to {date.fromordinal(days[-1])}"
    yield (
        f"We analysed {sum(efforts_s) / 3600:.2f} hours of usable audio from "
        f"{sum(map(bool, efforts_s))} of {len(efforts_s)} deployments{period}."
    )
    if survey.unset_clock_s:
        yield f"A further {survey.unset_clock_s / 3600:.2f} hours were dated by an unset clock."


def _describe_analyses(query: ExportQuery, models: set[str], thresholds: set[float]) -> list[str]:
    """Adds the models of a project's analyses to `models`."""
    with query.database.begin_read() as repositories:
        methods = repositories.analyses.list_methods(query.stations)
    sentences = []
    for method in methods:
        settings = method.description
        models.update(settings["models"])
        text = (
            f"Of the stations' recordings, {method.recording_count} were scored with edgesound "
            f"{settings['version']} in windows every {settings['hop_s']:g} s, with a threshold of "
            f"{settings['threshold']:g}"
        )
        if settings["thresholds"]:
            text += f" ({_format_scores(settings['thresholds'].items())})"
        if settings["min_hits"] > 1:
            text += f" in at least {settings['min_hits']} overlapping windows"
        if settings["species_list_count"]:
            text += f" and a list of {settings['species_list_count']} expected species"
        else:
            text += f" and a location filter threshold of {settings['location_threshold']:g}"
        sentences.append(f"{text}.")
    if not methods and thresholds:
        sentences.append(f"Detections had a score threshold of {_format_range(thresholds)}.")
    return sentences


def _describe_thresholds(query: ExportQuery) -> Iterator[str]:
    thresholds, precision = query.thresholds, query.options.precision
    by_label = {k: v for k, v in thresholds.by_label.items() if k in (query.labels or [k])}
    scores = _format_scores(item for item in by_label.items() if item[1] < math.inf)
    if precision:
        yield (
            f"For each species with at least {MIN_REVIEWS} reviewed detections, we sought the "
            f"score with a probability of {precision:g} of being correct, by logistic regression "
            "of the verdict on the logit of the score, or by the rule of three if all were "
            f"correct. The resulting thresholds were: {scores or 'none'}."
        )
    elif scores:
        yield f"We then applied species thresholds: {scores}."
    if unreached := sorted(label for label, score in by_label.items() if score == math.inf):
        yield f"No score reached it for {', '.join(unreached)}; only confirmed detections counted."
    if thresholds.default:
        yield f"Species without their own threshold had one of {thresholds.default:g} applied."
    elif precision or scores:
        yield "Other species kept the recording threshold."
    if thresholds.is_active:
        yield (
            "Confirmed detections counted at any score. Thresholds below the recording threshold "
            "applied only at stations whose window scores (from 0.1) were stored."
        )


def _describe_selection(query: ExportQuery) -> str:
    if query.options.confirmed_only:
        return "Only detections that a reviewer confirmed were kept."
    if query.options.include_all:
        return (
            "Replayed audio, rejected and unsure detections, and unexpected species were included."
        )
    return (
        "Rejected and unsure detections, and unconfirmed ones outside the expected range, were "
        "excluded."
    )


def _describe_occasions(query: ExportQuery) -> str:
    options = query.options
    text = (
        f"Detection histories have {options.occasion_days}-day occasions in each site's local "
        f"time. An occasion was missing (NA) with no effort or under "
        f"{options.min_effort_minutes:g} min of it"
    )
    if not (options.include_all or options.confirmed_only):
        text += ", or if its only detections were unsure, or out of range and unreviewed"
    return f"{text}." + ("" if options.include_all else " Audio from unset clocks was excluded.")


def build_methods_text(query: ExportQuery, *, has_occasions: bool) -> str:
    models, thresholds, labels = set[str](), set[float](), set[str]()
    detection_count = confirmed_count = 0
    modes = set[str]()
    for station in query.stations:
        for body, _, _, clock, _, verdict, _, _ in stream_detections(query, station):
            if has_occasions and clock == "unsynced" and not query.options.include_all:
                continue
            detection_count += 1
            confirmed_count += verdict in ("confirmed", "corrected")
            labels.add(body.label)
            models.update(filter(None, [body.model]))
            modes.update(filter(None, [body.mode]))
            thresholds.update(filter(None, [body.threshold]))
    analysis_sentences = _describe_analyses(query, models, thresholds)
    uses_birdnet = any("birdnet" in model.casefold() for model in models)
    sentences = [*_describe_effort(query)]
    if models:
        citation = " (BirdNET: Kahl et al. 2021)" if uses_birdnet else ""
        sentences.append(f"The classifiers were {', '.join(sorted(models))}{citation}.")
    if modes:
        sentences.append(f"Species were scored in {' and '.join(sorted(modes))} mode.")
    sentences += [*analysis_sentences, *_describe_thresholds(query), _describe_selection(query)]
    if query.labels:
        sentences.append(f"The target species were {', '.join(query.labels)}.")
    sentences.append(
        f"This left {detection_count} detections of {len(labels)} species, of which "
        f"{confirmed_count} were confirmed."
    )
    if has_occasions:
        sentences.append(_describe_occasions(query))
    if blur_km := query.options.blur_km:
        sentences.append(f"Positions were moved to the centres of {blur_km:g} km grid cells.")
    sentences.append(f"The data were exported with edgesound {version('edgesound')}.")
    return " ".join(sentences) + "\n" + (f"\n{_BIRDNET_REFERENCE}\n" if uses_birdnet else "")
