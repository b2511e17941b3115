"""The default alert rules, and the resolution of rule settings against classifiers' labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from edgesound.common.errors import ConfigError, format_suggestion
from edgesound.common.yaml_settings import normalize_key
from edgesound.config.detection import GateSettings, RuleSettings
from edgesound.models.base import Classifier
from edgesound.models.bundle import AlertCalibration
from edgesound.protocol.events import SOUND_CLASSES
from edgesound.schedule.hours import Hours

LEVEL_ID = "level"  # in place of a classifier, for a rule on sound level alone
_DEFAULT_OPEN_SCORE = 0.4  # unless the classifier has a fitted threshold
_OPEN_SCORES = {"chainsaw": 0.3, "vehicle": 0.5}
_MIN_DURATION_S = 4.0  # A 1 s sound spans about 3 s of alert windows.
_CLASS_MIN_DURATION_S = 15.0  # Gebhard et al. drop shorter annotations of a whole class.
_MAX_NAME_LENGTH = 64
_RULE_ROLES = {"species", "soundscape", "alert"}
# With any of these set, a measured recall no longer describes the rule.
_RECALL_KEYS = {"open_score", "likely_score", "close_score", "min_level_db"}
_MACHINE_RULES = ["chainsaw", "aircraft", "siren"]

DEFAULT_RULES = {
    "chainsaw": RuleSettings(gap_s=15),
    "aircraft": RuleSettings(min_duration_s=8, gap_s=10),
    "siren": RuleSettings(gap_s=10),
    "gunshot": RuleSettings(min_duration_s=0, gap_s=3),
    # AudioSet counts aircraft and sirens as vehicles, and all of them as anthropophony.
    "vehicle": RuleSettings(min_duration_s=8, gap_s=10, unless=_MACHINE_RULES),
    "anthropophony": RuleSettings(unless=[*_MACHINE_RULES, "vehicle"]),
}


@dataclass(frozen=True, kw_only=True)
class AlertRule:
    name: str
    classifier_id: str  # or LEVEL_ID
    model: str
    mode: str | None = None  # of a species classifier
    indices: np.ndarray  # of `labels` among the classifier's labels
    labels: list[str]
    open_score: float
    likely_score: float = 0  # Every alert is `likely` unless this exceeds open_score.
    close_score: float
    min_duration_s: float
    gap_s: float
    cooldown_s: float
    unless: tuple[str, ...] = ()
    min_level_db: float | None = None
    hours: Hours = ()
    # A default rule is enabled implicitly, so without `hours` it must not override a schedule.
    follows_model_schedule: bool = False
    is_impulsive: bool = False  # Its alerts start at the sound's onset within the window.
    calibration: AlertCalibration | None = None  # if the rule runs as that was measured


def find_label_indices(classifier: Classifier, name: str) -> list[int]:
    """Return the output indices of the group or label `name`, or [] if there is none."""
    key, labels = normalize_key(name), classifier.labels
    groups = {normalize_key(group): members for group, members in classifier.groups.items()}
    requested = {normalize_key(label) for label in groups.get(key, [name])}
    indices = [index for index, label in enumerate(labels) if normalize_key(label) in requested]
    # A trained head that replaces a group may share its name with one of the group's labels.
    return [i for i in indices if labels[i] == key and key in classifier.trained_labels] or indices


def resolve_rules(
    settings: GateSettings, classifiers: Mapping[str, Classifier]
) -> tuple[list[AlertRule], list[str]]:
    """Return the rules to run, and the names of default rules that `classifiers` cannot serve.

    Of several `classifiers` with evidence for a rule, the first serves it.
    """
    configured = {
        normalize_key(name) if normalize_key(name) in DEFAULT_RULES else name: rule
        for name, rule in settings.alerts.items()
    }
    merged = dict(DEFAULT_RULES) if settings.default_alerts else {}
    for name, rule in configured.items():
        overrides = {key: getattr(rule, key) for key in rule.model_fields_set}
        merged[name] = DEFAULT_RULES.get(name, RuleSettings()).model_copy(update=overrides)
    rules, skipped = [], []
    for name, rule in merged.items():
        _validate_rule_names(name, rule, list(merged))
        try:
            if rule.enabled:
                rules.append(_merge_cooldown(_resolve_rule(name, rule, classifiers), rule))
        except ConfigError:
            if name in configured:
                raise
            skipped.append(name)
    # For each window, a rule is evaluated after the rules in its `unless`.
    return sorted(rules, key=lambda rule: len(rule.unless)), skipped


def _merge_cooldown(rule: AlertRule, settings: RuleSettings) -> AlertRule:
    """A sound of zero duration cannot outlast a cooldown, which would therefore discard it."""
    if rule.min_duration_s:
        return rule
    cooldown_s = rule.cooldown_s if "cooldown_s" in settings.model_fields_set else 0
    return replace(rule, gap_s=rule.gap_s + cooldown_s, cooldown_s=0)


def _validate_rule_names(name: str, rule: RuleSettings, rule_names: list[str]) -> None:
    if not 0 < len(name) <= _MAX_NAME_LENGTH:
        raise ConfigError(
            f"alerts: the name {name[:80]!r} should have 1 to {_MAX_NAME_LENGTH} characters."
        )
    if unknown := [other for other in rule.unless if other not in {*rule_names, *DEFAULT_RULES}]:
        raise ConfigError(
            f"alerts.{name}.unless: there is no rule {unknown[0]!r}."
            f"{format_suggestion(unknown[0], rule_names)}"
        )
    if name in rule.unless:
        raise ConfigError(f"alerts.{name}.unless names the rule itself. Remove it.")


def _resolve_rule(
    name: str, rule: RuleSettings, classifiers: Mapping[str, Classifier]
) -> AlertRule:
    level_rule = AlertRule(
        name=name,
        classifier_id=LEVEL_ID,
        model=LEVEL_ID,
        indices=np.array([0]),
        labels=[LEVEL_ID],
        open_score=1,
        close_score=1,
        min_duration_s=_MIN_DURATION_S if rule.min_duration_s is None else rule.min_duration_s,
        gap_s=rule.gap_s,
        cooldown_s=rule.cooldown_s,
        unless=tuple(rule.unless),
        min_level_db=rule.min_level_db,
        hours=rule.hours,
    )
    if rule.min_level_db is not None and not rule.labels and name not in DEFAULT_RULES:
        return level_rule
    classifier_id = _select_classifier_id(name, rule, classifiers)
    classifier, labels = classifiers[classifier_id], rule.labels or [name]
    indices = sorted({i for label in labels for i in _require_label(name, label, classifier)})
    calibration = _find_calibration(classifier, labels[0])
    open_score, likely_score = _resolve_scores(name, rule, classifier, labels[0])
    close_score = rule.close_score or open_score / 2
    if close_score > open_score:
        raise ConfigError(
            f"alerts.{name}: close_score is {close_score}; lower it to open_score ({open_score}) "
            "or less."
        )
    is_class_rule = any(normalize_key(label) in SOUND_CLASSES for label in labels)
    default_duration_s = _CLASS_MIN_DURATION_S if is_class_rule else _MIN_DURATION_S
    min_duration_s = default_duration_s if rule.min_duration_s is None else rule.min_duration_s
    default_rule = DEFAULT_RULES.get(name)
    is_as_measured = (
        default_rule is not None
        and list(map(normalize_key, labels)) == [name]
        and (rule.min_duration_s, rule.unless) == (default_rule.min_duration_s, default_rule.unless)
        and all(getattr(rule, key) is None for key in _RECALL_KEYS)
    )
    return replace(
        level_rule,
        classifier_id=classifier_id,
        model=classifier.name,
        mode=classifier.mode if "species" in classifier.roles else None,
        indices=np.array(indices),
        labels=[classifier.labels[index] for index in indices],
        open_score=open_score,
        likely_score=likely_score,
        close_score=close_score,
        min_duration_s=min_duration_s,
        follows_model_schedule=(
            name in DEFAULT_RULES and "species" not in classifier.roles and not rule.hours
        ),
        is_impulsive="alert" in classifier.roles and not min_duration_s,
        calibration=calibration if is_as_measured else None,
    )


def _find_calibration(classifier: Classifier, label: str) -> AlertCalibration | None:
    calibrations = {normalize_key(name): item for name, item in classifier.alerts.items()}
    return calibrations.get(normalize_key(label))


def _resolve_scores(
    name: str, rule: RuleSettings, classifier: Classifier, label: str
) -> tuple[float, float]:
    """Return `open_score` and `likely_score`, which are equal for a rule with one threshold."""
    if rule.open_score:
        return rule.open_score, rule.likely_score or rule.open_score
    if calibration := _find_calibration(classifier, label):
        open_score, likely_score = calibration.possible, calibration.likely
    else:
        fitted = {normalize_key(key): score for key, score in classifier.thresholds.items()}
        default_score = _OPEN_SCORES.get(name, _DEFAULT_OPEN_SCORE)
        open_score = likely_score = fitted.get(normalize_key(label), default_score)
    likely_score = rule.likely_score or likely_score
    return min(open_score, likely_score), likely_score


def _select_classifier_id(
    name: str, rule: RuleSettings, classifiers: Mapping[str, Classifier]
) -> str:
    ids = [key for key, item in classifiers.items() if item.roles & _RULE_ROLES]
    classifier_id = rule.model
    if "model" not in rule.model_fields_set:
        classifier_id = _find_best_classifier_id(name, rule, classifiers) or rule.model
    if classifier_id not in ids:
        raise ConfigError(
            f"alerts.{name} needs {classifier_id}, which is switched off or not in models_dir. "
            f"Add that model, or set alerts.{name}.model to one of: {', '.join(ids)}."
        )
    return classifier_id


def _find_best_classifier_id(
    name: str, rule: RuleSettings, classifiers: Mapping[str, Classifier]
) -> str | None:
    labels = rule.labels or [name]
    soundscape_id = next((key for key, c in classifiers.items() if "soundscape" in c.roles), None)
    capable_ids = [
        key
        for key, classifier in classifiers.items()
        if classifier.roles & {"soundscape", "alert"}
        and all(_can_serve_label(classifier, label) for label in labels)
    ]
    # Labels and scores that a user chose refer to the soundscape classifier, if it has the labels.
    is_custom = name not in DEFAULT_RULES or rule.labels or rule.open_score or rule.close_score
    if is_custom and soundscape_id in capable_ids:
        return soundscape_id
    fitted_ids = (key for key in capable_ids if _is_fitted(classifiers[key], labels[0]))
    return next(fitted_ids, capable_ids[0] if capable_ids else soundscape_id)


def _is_fitted(classifier: Classifier, label: str) -> bool:
    """Whether `label` was calibrated or trained. A published model's labels are neither."""
    trained_labels = classifier.trained_labels | classifier.thresholds.keys()
    return _find_calibration(classifier, label) is not None or any(
        classifier.labels[index] in trained_labels
        for index in find_label_indices(classifier, label)
    )


def _has_evidence(classifier: Classifier, label: str) -> bool:
    evidence = classifier.evidence
    return evidence is None or normalize_key(label) in map(normalize_key, evidence)


def _can_serve_label(classifier: Classifier, label: str) -> bool:
    return _has_evidence(classifier, label) and bool(find_label_indices(classifier, label))


def _require_label(rule_name: str, label: str, classifier: Classifier) -> list[int]:
    """Return the indices of `label`. Raises ConfigError if rules cannot use it."""
    indices = find_label_indices(classifier, label)
    key, evidence = normalize_key(label), classifier.evidence
    if not indices and not (evidence and key in DEFAULT_RULES):
        raise ConfigError(
            f"alerts.{rule_name}: {classifier.name} has no label or group {label!r}."
            f"{format_suggestion(label, [*classifier.labels, *classifier.groups])} "
            "List the sounds to detect under `labels`."
        )
    if evidence is not None and not _has_evidence(classifier, label):
        raise ConfigError(
            f"alerts.{rule_name}: the built-in model has no evidence for {label!r}, only for "
            f"{'; '.join(evidence)}. Get the full CNN10 with `edgesound convert --int8`."
        )
    return indices


def describe_rule(rule: AlertRule) -> str:
    """Return one sentence on the model that serves `rule`, and on its measured recall."""
    if rule.classifier_id == LEVEL_ID:
        return f"Alert {rule.name}: a sound level of {rule.min_level_db:g} dB."
    scores = f"likely at {rule.open_score:.3g}"
    if rule.likely_score > rule.open_score:
        scores = f"possible at {rule.open_score:.3g}, likely at {rule.likely_score:.3g}"
    recall = "recall not measured"
    if (measured := rule.calibration) and measured.recall is not None:
        recall = f"recall {measured.recall:.0%} of {measured.positive_count} test sounds"
        if measured.likely_recall is not None:
            recall += f", {measured.likely_recall:.0%} at likely"
    return f"Alert {rule.name}: {rule.model}; {scores}; {recall}."
