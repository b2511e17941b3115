import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesound.common.errors import ConfigError
from edgesound.config.detection import BirdSettings
from edgesound.detect.species import SpeciesGate
from edgesound.detect.species_table import SpeciesTable, build_species_thresholds
from edgesound.models.base import ScoredWindow, logit

LABELS = ["Strix aluco", "Accipiter cooperii", "Siren"]
NAMES = ["Tawny Owl", "Cooper's Hawk", "Siren"]
CLASSIFIER = SimpleNamespace(name="m", labels=LABELS, thresholds={}, non_species_labels={"Siren"})


def run_gate(scores, range_mask=None, actual_hop_s=None, **settings):
    """Every label gets the same series of scores."""
    birds = BirdSettings(**settings)
    hop_s = actual_hop_s or birds.hop_s
    gate = SpeciesGate(
        SpeciesTable("m", LABELS, NAMES, build_species_thresholds(birds, CLASSIFIER, NAMES)), birds
    )
    findings = []
    for index, score in enumerate(scores):
        window = ScoredWindow(index * hop_s, index * hop_s + 3, np.full(3, logit(score)))
        findings += gate.push_window(window, hop_s, range_mask) + gate.advance_time(
            (index + 1) * hop_s
        )
    return findings + gate.advance_time(math.inf), gate.pop_candidates()


def find_owl_spans(scores, **settings):
    findings, _ = run_gate(scores, **settings)
    return [(d.start_s, d.end_s, d.hits) for d in findings if d.label == "Strix aluco"]


def test_push_window_merges_only_overlapping_and_adjacent_hits():
    assert find_owl_spans([0.6, 0.9, 0, 0, 0.7, 0, 0, 0, 0.5]) == [(0, 7, 3), (8, 11, 1)]


def test_push_window_closes_a_detection_after_60_s():
    assert find_owl_spans([0.9] * 70) == [(0, 60, 58), (58, 72, 12)]


@given(st.lists(st.sampled_from([0.01, 0.3, 0.6, 0.9]), max_size=150), st.sampled_from([0.5, 1, 3]))
def test_push_window_assigns_every_hit_to_exactly_one_detection(scores, hop_s):
    findings = find_owl_spans(scores, hop_s=hop_s)
    hits = [index * hop_s for index, score in enumerate(scores) if score >= 0.5]
    assert sum(count for _, _, count in findings) == len(hits)
    assert all(any(start <= at and at + 3 <= end for start, end, _ in findings) for at in hits)
    assert all(end - start <= 60 for start, end, _ in findings)


def test_push_window_applies_and_records_presets_and_thresholds():
    assert not find_owl_spans([0.2])
    assert find_owl_spans([0.2], preset="calls")
    assert not find_owl_spans([0.2], preset="calls", threshold=0.3)
    findings, _ = run_gate([0.6], thresholds={"tawny owl": 0.7})
    assert [(d.label, d.threshold, d.score) for d in findings] == [("Accipiter cooperii", 0.5, 0.6)]


def test_push_window_keeps_single_calls_unless_min_hits_is_raised():
    assert len(find_owl_spans(([0.35] + [0] * 59) * 3, thresholds={"Strix aluco": 0.3})) == 3
    assert find_owl_spans([0.9, 0, 0, 0, 0, 0.9, 0.9], min_hits=2) == [(5, 9, 2)]


def test_push_window_scales_min_hits_to_a_widened_hop():
    assert find_owl_spans([0.9], min_hits=3, actual_hop_s=3) == [(0, 3, 1)]


def test_push_window_marks_out_of_range_species_and_skips_non_species():
    findings, candidates = run_gate([0.05, 0.2, 0.9], range_mask=np.array([True, False, True]))
    assert [(d.label, d.range) for d in findings] == [
        ("Strix aluco", "expected"),
        ("Accipiter cooperii", "unexpected"),
    ]
    assert [(c.label, c.start_s, c.hits) for c in candidates] == [
        ("Strix aluco", 1, ((0, 0.2), (1, 0.9)))
    ]
    assert {d.range for d in run_gate([0.9])[0]} == {"unfiltered"}


@pytest.mark.parametrize(
    "name",
    [
        "COOPERS HAWK",
        "Cooper\u2019s hawk",
        "Accipiter_cooperii",
        "Accipiter cooperii_Hawk",
        "Astur cooperii",
    ],
)
def test_build_species_thresholds_accepts_spelling_variants(name):
    thresholds = build_species_thresholds(BirdSettings(thresholds={name: 0.8}), CLASSIFIER, NAMES)
    assert list(thresholds) == [0.5, 0.8, 1]


def test_build_species_thresholds_suggests_a_close_spelling():
    with pytest.raises(ConfigError, match="Did you mean 'Accipiter cooperii'"):
        run_gate([], thresholds={"Acipiter coperii": 0.8})
