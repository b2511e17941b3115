"""Which classifier serves each rule, and at which thresholds."""

from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from edgesound.config.detection import DEFAULT_ARCHITECTURES, GateSettings
from edgesound.detect.rules import DEFAULT_RULES, describe_rule, resolve_rules
from edgesound.models.bundle import AlertCalibration

CALIBRATION = AlertCalibration(
    possible=0.45, likely=0.8, recall=0.85, likely_recall=0.6, positive_count=40
)
MACHINES = [name for name in DEFAULT_RULES if name != "gunshot"]


def build_classifier(name, labels, role="soundscape", **fields):
    defaults = {"groups": {}, "thresholds": {}, "evidence": None, "alerts": {}}
    defaults |= {"trained_labels": frozenset(), "mode": "windowed"}
    return SimpleNamespace(name=name, labels=labels, roles={role}, **defaults | fields)


def build_published(**fields):
    labels = ["Dog", *(f"{name.title()} sound" for name in DEFAULT_RULES)]
    groups = {name: [f"{name.title()} sound"] for name in DEFAULT_RULES}
    labels += fields.get("trained_labels", ())
    thresholds = {"anthropophony": 0.2}
    return build_classifier("published", labels, groups=groups, thresholds=thresholds, **fields)


BUILT_IN = build_classifier(
    "built-in", MACHINES, evidence=MACHINES, alerts=dict.fromkeys(MACHINES, CALIBRATION)
)
GUNSHOT = build_classifier("shots", ["gunshot"], "alert", alerts={"gunshot": CALIBRATION})


def resolve_by_name(soundscape=BUILT_IN, **alerts):
    classifiers = {DEFAULT_ARCHITECTURES["soundscape"]: soundscape, "gunshot": GUNSHOT}
    if soundscape is not BUILT_IN:
        classifiers["cnn10_builtin"] = BUILT_IN
    rules, skipped = resolve_rules(GateSettings(alerts=alerts), classifiers)
    assert skipped == []
    return {rule.name: rule for rule in rules}


@pytest.mark.parametrize("soundscape", [BUILT_IN, build_published()])
def test_resolve_rules_gives_default_rules_to_the_calibrated_classifiers(soundscape):
    rules = resolve_by_name(soundscape)
    expected = dict.fromkeys(MACHINES, "built-in") | {"gunshot": "shots"}
    assert {name: rule.model for name, rule in rules.items()} == expected
    assert {(rule.open_score, rule.likely_score) for rule in rules.values()} == {(0.45, 0.8)}
    assert all(rule.follows_model_schedule for rule in rules.values())


@pytest.mark.parametrize(
    ("settings", "expected_model"),
    [
        ({"model": "cnn10"}, "published"),
        ({"labels": "Dog"}, "published"),
        ({"labels": "gunshot"}, "published"),
        ({"open_score": 0.6}, "published"),
        ({"open_score": 0.6, "model": "gunshot"}, "shots"),
        ({"hours": "00:00 to 24:00"}, "shots"),
        ({"likely_score": 0.9}, "shots"),
    ],
)
def test_resolve_rules_keeps_a_users_choice_on_the_published_model(settings, expected_model):
    assert resolve_by_name(build_published(), gunshot=settings)["gunshot"].model == expected_model


def test_resolve_rules_prefers_a_trained_label_with_one_threshold():
    trained = build_published(trained_labels=frozenset({"gunshot"}))
    trained.groups["gunshot"] = ["gunshot"]
    rules = resolve_by_name(trained)
    assert (rules["gunshot"].model, rules["chainsaw"].model) == ("published", "built-in")
    assert rules["gunshot"].likely_score == rules["gunshot"].open_score


@pytest.mark.parametrize(
    ("settings", "expected_scores"),
    [
        ({"open_score": 0.6}, (0.6, 0.6)),
        ({"open_score": 0.6, "likely_score": 0.7}, (0.6, 0.7)),
        ({"likely_score": 0.9}, (0.45, 0.9)),
        ({"likely_score": 0.3}, (0.3, 0.3)),
    ],
)
def test_resolve_rules_applies_a_users_scores(settings, expected_scores):
    rule = resolve_by_name(gunshot=settings)["gunshot"]
    assert (rule.open_score, rule.likely_score) == expected_scores
    assert describe_rule(rule).endswith("recall not measured.")


def test_validate_settings_rejects_a_likely_score_below_open_score():
    with pytest.raises(ValidationError, match=r"raise it to open_score \(0.6\)"):
        GateSettings(alerts={"gunshot": {"open_score": 0.6, "likely_score": 0.5}})


@pytest.mark.parametrize(("settings", "expected_gap_s"), [({}, 5), ({"cooldown_s": 30}, 35)])
def test_resolve_rules_gives_a_zero_duration_rule_no_cooldown(settings, expected_gap_s):
    rule = resolve_by_name(shots={"labels": "gunshot", "min_duration_s": 0} | settings)["shots"]
    assert (rule.model, rule.gap_s, rule.cooldown_s) == ("shots", expected_gap_s, 0)


def test_describe_rule_names_the_model_and_its_measured_recall():
    assert describe_rule(resolve_by_name()["gunshot"]) == (
        "Alert gunshot: shots; possible at 0.45, likely at 0.8; "
        "recall 85% of 40 test sounds, 60% at likely."
    )
