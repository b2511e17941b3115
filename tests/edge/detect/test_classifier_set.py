"""Selection and loading of classifiers."""

import sys

import pytest

from edgesound.common.errors import ConfigError
from edgesound.config.detection import GateSettings
from edgesound.detect.classifier_set import load_classifier_set
from edgesound.models import architectures
from support.samples import generate_hiss, read_audio, run_pipeline


def test_load_classifier_set_applies_class_settings(tmp_path):
    gate_settings = GateSettings(soundscape={"count_rule": "on", "thresholds": {"Geophony": 0.9}})
    classifiers = load_classifier_set(gate_settings, tmp_path)
    fitted = classifiers.soundscape_classifier.thresholds
    expected = [(fitted["anthropophony"], 2), (fitted["biophony"], 5), (0.9, 10)]
    assert [(c.threshold, c.min_hits) for c in classifiers.classes] == expected


PLUGIN_SOURCE = """
from pydantic import BaseModel

from edgesound.models.architectures.cnn10 import Cnn10
from edgesound.models.bundle import BUILT_IN_DIRECTORY, Bundle
from support.fake_models import FakeSpeciesClassifier

ROLES = frozenset({role!r}.split())
REQUIRES_DIRECTORY = False

class Settings(BaseModel):
    logit: float = 3

def create_classifier(settings, directory, threads):
    if "species" in ROLES:
        classifier = FakeSpeciesClassifier([(settings.logit, -9)])
    else:
        classifier = Cnn10(Bundle(BUILT_IN_DIRECTORY), threads)
    classifier.name = classifier.architecture = directory.name
    return classifier
"""


@pytest.fixture
def load_with_plugins(tmp_path, monkeypatch):
    roles = {
        "owls": "species",
        "bats": "species",
        "saws": "soundscape",
        "hybrid": "species soundscape",
    }
    for name, role in roles.items():
        (tmp_path / f"{name}.py").write_text(PLUGIN_SOURCE.format(role=role))
    monkeypatch.setattr(architectures, "__path__", [*architectures.__path__, str(tmp_path)])
    yield lambda **settings: load_classifier_set(GateSettings(**settings), tmp_path / "models")
    for name in roles:
        sys.modules.pop(f"{architectures.__name__}.{name}", None)


def test_load_classifier_set_runs_a_listed_species_classifier(load_with_plugins):
    classifiers = load_with_plugins(
        classifiers=[{"type": "owls", "logit": 2}],
        alerts={"owl": {"model": "Owls", "labels": "Strix aluco"}},
    )
    assert (classifiers.species_id, classifiers.soundscape_id) == ("owls", "cnn10")
    findings = {f.kind: f for f in run_pipeline(classifiers, generate_hiss(6), 32_000)}
    assert (findings["detection"].model, findings["detection"].score) == ("owls", 0.8808)
    assert (findings["alert"].model, findings["alert"].label) == ("owls", "owl")
    assert findings["summary"].effort.species_s == 6


def test_load_classifier_set_moves_default_rules_to_a_listed_classifier(load_with_plugins):
    classifiers = load_with_plugins(classifiers=["saws"])
    assert list(classifiers.by_id)[:2] == ["saws", "gunshot"]
    ids = {rule.name: rule.classifier_id for rule in classifiers.rules}
    assert (ids["chainsaw"], ids["gunshot"]) == ("saws", "gunshot")


def test_load_classifier_set_runs_several_soundscape_classifiers(load_with_plugins, scene):
    classifiers = load_with_plugins(
        classifiers=["cnn10", "saws"], alerts={"chainsaw": {"model": "saws"}}
    )
    findings = run_pipeline(classifiers, read_audio(scene, 32_000)[: 24 * 32_000], 32_000)
    assert [f.model for f in findings if getattr(f, "label", None) == "chainsaw"] == ["saws"] * 2
    effort = findings[-1].effort
    assert (effort.by_model, effort.species_s) == ({"cnn10": 24, "saws": 24, "gunshot": 24}, 0)
    assert findings[-1].classes["biophony"].windows == 15


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classifiers": ["owls", "bats"]}, "owls and bats have the role species"),
        ({"classifiers": ["hybrid"]}, "hybrid has the roles species and soundscape"),
        ({"alerts": {"saw": {"model": "cnn11"}}}, "needs cnn11.*one of: cnn10"),
    ],
)
def test_load_classifier_set_rejects_invalid_selections(load_with_plugins, settings, message):
    with pytest.raises(ConfigError, match=message):
        load_with_plugins(**settings)
