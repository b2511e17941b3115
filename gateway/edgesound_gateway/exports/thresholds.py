"""Species thresholds that apply at export: fitted to verdicts, or from a file that `tune` wrote."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edgesound.common.errors import ConfigError
from edgesound.common.names import normalize_name
from edgesound.common.yaml_settings import Section, normalize_key, read_yaml, validate_settings
from edgesound.config.detection import BirdSettings
from edgesound.detect.precision import MIN_REVIEWS, fit_precision_threshold
from edgesound_gateway.exports.species_names import get_labels_by_name
from edgesound_gateway.store import Repositories

log = logging.getLogger(__name__)

DEFAULT_PRECISION = 0.9


@dataclass(frozen=True)
class SpeciesPrecision:
    label: str
    review_count: int
    confirmed_count: int
    threshold: float | None  # None if there are too few reviews, or no score has the precision

    @property
    def precision(self) -> float | None:
        """Of the reviewed detections, which are not a random sample of all detections."""
        return self.confirmed_count / self.review_count if self.review_count else None

    @property
    def has_enough_reviews(self) -> bool:
        return self.review_count >= MIN_REVIEWS


@dataclass(frozen=True)
class Thresholds:
    by_label: dict[str, float] = field(default_factory=dict)  # inf: only verdicts count
    default: float | None = None  # None: other species keep their recording threshold

    @property
    def is_active(self) -> bool:
        return bool(self.by_label or self.default)

    def get_threshold(self, label: str) -> float:
        """0 if the species keeps its recording threshold."""
        return self.by_label.get(label, self.default or 0)


class _TunedFile(Section):
    birds: BirdSettings


def fit_species_precisions(
    repositories: Repositories, labels: Collection[str] = (), precision: float = DEFAULT_PRECISION
) -> list[SpeciesPrecision]:
    """One for each of `labels` or, if that is empty, each reviewed species. Pools all stations."""
    reviews: dict[str, list[tuple[float, bool]]] = defaultdict(list, {name: [] for name in labels})
    for label, score, verdict in repositories.surveys.list_reviewed_scores(labels):
        reviews[label].append((score, verdict == "confirmed"))
    return [_fit_species(label, pairs, precision) for label, pairs in sorted(reviews.items())]


def _fit_species(
    label: str, reviews: Sequence[tuple[float, bool]], precision: float
) -> SpeciesPrecision:
    threshold = None
    if len(reviews) >= MIN_REVIEWS:
        scores, is_correct = map(np.array, zip(*sorted(reviews), strict=True))
        threshold = fit_precision_threshold(scores, is_correct, precision)
    return SpeciesPrecision(label, len(reviews), sum(review[1] for review in reviews), threshold)


def read_tuned_settings(path: Path) -> BirdSettings:
    """The `birds` section of a recorder's settings file. Raises ConfigError without thresholds."""
    values, lines = read_yaml(path)
    items = values.items() if isinstance(values, dict) else ()
    if sections := {key: value for key, value in items if normalize_key(key) == "birds"}:
        settings = validate_settings(sections, _TunedFile, path, lines).birds
        if settings.thresholds or _get_default_threshold(settings):
            return settings
    raise ConfigError(f"{path} has no birds.threshold or birds.thresholds, which `tune` writes.")


def _get_default_threshold(settings: BirdSettings) -> float | None:
    is_set = settings.threshold or "preset" in settings.model_fields_set
    return settings.base_threshold if is_set else None


def build_thresholds(
    repositories: Repositories,
    labels: Collection[str],
    precision: float | None,
    tuned_settings: BirdSettings | None,
) -> Thresholds:
    if precision and tuned_settings:
        raise ConfigError("Give only one of --precision and --thresholds.")
    if tuned_settings:
        return _resolve_thresholds(repositories, tuned_settings)
    if not precision:
        return Thresholds()
    labels = labels or list(repositories.aggregates.get_common_names())
    fits = fit_species_precisions(repositories, labels, precision)
    if unfitted := [fit.label for fit in fits if not fit.has_enough_reviews]:
        log.warning(
            "%d species have under %d verdicts, and keep their recording threshold: %s.",
            len(unfitted),
            MIN_REVIEWS,
            ", ".join(unfitted[:10]) + (" and others" if len(unfitted) > 10 else ""),
        )
    by_label = {fit.label: fit.threshold or math.inf for fit in fits if fit.has_enough_reviews}
    for label in (label for label, threshold in by_label.items() if threshold == math.inf):
        log.warning(
            "No score of %s has a precision of %g, so only its confirmed detections count.",
            label,
            precision,
        )
    return Thresholds(by_label)


def _resolve_thresholds(repositories: Repositories, settings: BirdSettings) -> Thresholds:
    labels = {normalize_name(k): label for k, label in get_labels_by_name(repositories).items()}
    by_label = {}
    for name, threshold in settings.thresholds.items():
        label = labels.get(normalize_name(name)) or labels.get(normalize_name(name.split("_")[0]))
        if not label:
            log.warning("birds.thresholds has %r, which no station has detected.", name)
        by_label[label or name] = threshold
    return Thresholds(by_label, _get_default_threshold(settings))
