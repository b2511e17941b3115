"""The options of `edgesound analyze`, and their effect on the analysis context."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgesound.analyze.analyzer_hits import FULL_BAND_HZ, AnalyzerThreshold
from edgesound.analyze.context import AnalysisContext
from edgesound.analyze.indices_writer import ClassFilter
from edgesound.common.errors import ConfigError
from edgesound.common.extras import require_extra
from edgesound.common.yaml_settings import validate_settings
from edgesound.config.detection import MAX_HOP_S, BirdSettings, GateSettings
from edgesound.models.base import logit, sigmoid
from edgesound.models.range_filter import YEAR_ROUND

_ANALYZER_MIN_CONF, _ANALYZER_LOCATION_THRESHOLD = 0.25, 0.03
_ANALYZER_NO_POSITION = -1, -1
_RTYPE_OPTIONS = (
    "fmin", "fmax", "top_n", "merge_consecutive", "combine_results", "split_tables",
    "skip_existing_results",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class AnalyzeOptions:
    """For a BirdNET-Analyzer option that is None, the recorder's setting applies."""

    recordings: Sequence[Path]
    table: str
    output: Path | None
    report: Path | None
    rtypes: Sequence[str]
    min_conf: float | None
    overlap: float | None
    sensitivity: float
    locale: str | None
    sf_thresh: float | None
    slist: Path | None
    indices: bool
    classes: ClassFilter
    workers: int | None
    scheduler: str | None
    fmin: int | None = None
    fmax: int | None = None
    top_n: int | None = None
    merge_consecutive: int | None = None
    batch_size: int | None = None
    combine_results: bool = False
    split_tables: bool = False
    skip_existing_results: bool = False


def _apply_gate_options(settings: GateSettings, options: AnalyzeOptions) -> GateSettings:
    birds = {name: getattr(settings.birds, name) for name in settings.birds.model_fields_set}
    birds.pop("hours", None)  # Files are analysed whole.
    if options.min_conf or options.sensitivity != 1:
        # Records hold plain scores, so the threshold moves and not the logit.
        threshold = AnalyzerThreshold(
            options.min_conf or settings.birds.base_threshold, options.sensitivity
        )
        birds["threshold"] = float(sigmoid(logit(threshold.min_conf) - threshold.logit_shift))
    indices = settings.indices or options.indices or options.table == "indices"
    return settings.model_copy(
        update={"birds": _build_bird_settings(birds, options), "indices": indices}
    )


def _build_bird_settings(base: dict[str, Any], options: AnalyzeOptions) -> BirdSettings:
    hop_s = None if options.overlap is None else round(MAX_HOP_S - options.overlap, 6)
    flags = {"hop_s": hop_s, "language": options.locale, "location_threshold": options.sf_thresh}
    overrides = {name: value for name, value in flags.items() if value is not None}
    return validate_settings(base | overrides, BirdSettings, "The options", {})


def apply_options(
    context: AnalysisContext, options: AnalyzeOptions
) -> tuple[AnalysisContext, AnalyzerThreshold | None]:
    """The threshold is None unless `--rtype` replaces the gates."""
    if not options.rtypes:
        if names := [f"--{name}" for name in _RTYPE_OPTIONS if getattr(options, name)]:
            raise ConfigError(f"{names[0]} applies only with --rtype. Add `--rtype table`.")
        return replace(context, settings=_apply_gate_options(context.settings, options)), None
    defaults = {
        "mode": "windowed",  # gives BirdNET-Analyzer's scores
        "hop_s": MAX_HOP_S,
        "location_threshold": _ANALYZER_LOCATION_THRESHOLD,
    }
    species_only = {
        "soundscape": "off",
        "default_alerts": False,
        "birds": _build_bird_settings(defaults, options),
    }
    plugins = {"classifiers": context.settings.classifiers}
    settings = GateSettings.model_validate(species_only).model_copy(update=plugins)
    position = None if context.position == _ANALYZER_NO_POSITION else context.position
    week = context.week or YEAR_ROUND
    context = replace(context, settings=settings, position=position, week=week)
    return context, _build_analyzer_threshold(options)


def _build_analyzer_threshold(options: AnalyzeOptions) -> AnalyzerThreshold:
    band_hz = options.fmin or 0, FULL_BAND_HZ[1] if options.fmax is None else options.fmax
    if band_hz[0] >= band_hz[1]:
        raise ConfigError("--fmin is {}, but should be below --fmax, {}.".format(*band_hz))
    if band_hz != FULL_BAND_HZ:
        require_extra("evaluate")  # for SciPy
    min_conf = options.min_conf or (0.0 if options.top_n else _ANALYZER_MIN_CONF)
    merge_count = options.merge_consecutive or 1
    return AnalyzerThreshold(min_conf, options.sensitivity, options.top_n, merge_count, band_hz)


def is_species_list_used(context: AnalysisContext, options: AnalyzeOptions) -> bool:
    """In BirdNET-Analyzer, coordinates override a species list."""
    has_position = context.position not in (None, _ANALYZER_NO_POSITION)
    return bool(options.slist) and not (options.rtypes and has_position)


def describe_unused_options(
    context: AnalysisContext, options: AnalyzeOptions, *, has_species: bool
) -> Iterator[str]:
    """Yield a notice for each option without effect. `context` is from before `apply_options`."""

    def describe_flags(flags: dict[str, object], reason: str) -> Iterator[str]:
        return (f"{flag} is ignored, {reason}." for flag, value in flags.items() if value)

    has_position = context.position not in (None, _ANALYZER_NO_POSITION)
    filter_flags: dict[str, object] = {
        "--week": context.week not in (None, YEAR_ROUND),
        "--sf_thresh": options.sf_thresh,
    }
    if not has_species:
        bird_flags: dict[str, object] = {
            "--min_conf": options.min_conf,
            "--overlap": options.overlap is not None,
            "--sensitivity": options.sensitivity != 1,
            "--locale": options.locale,
        }
        yield from describe_flags(bird_flags | filter_flags, "because no species classifier runs")
    elif is_species_list_used(context, options):
        yield from describe_flags(filter_flags, "because --slist replaces the location filter")
        if has_position or context.sites:
            yield "Positions do not filter species, because --slist replaces the location filter."
    elif options.slist:
        yield "--slist is ignored beside --lat and --lon with --rtype, as in BirdNET-Analyzer."
    elif options.rtypes and not (has_position or context.sites):
        yield from describe_flags(filter_flags, "without --lat and --lon, or --sites")
    if context.sites and has_position:
        yield "The positions in --sites are ignored, because --lat and --lon override them."
    if options.rtypes:
        yield from describe_flags(
            {
                "--timezone": context.zone and not context.sites,
                "The station's position in --config": context.station.position
                and not context.sites,
                "Each setting for detection in --config": _has_gate_settings(context.settings),
            },
            "because --rtype follows BirdNET-Analyzer",
        )
    if options.skip_existing_results and options.combine_results:
        yield "--skip_existing_results is ignored, because --combine_results needs every recording."
    if options.scheduler and options.workers:
        yield "--workers is ignored, because the cluster at --scheduler has its own."
    if options.batch_size:
        yield "--batch_size is ignored. It would not change the results."


def _has_gate_settings(settings: GateSettings) -> bool:
    defaults = GateSettings()
    names = GateSettings.model_fields.keys() - {"classifiers"}
    return any(getattr(settings, name) != getattr(defaults, name) for name in names)
