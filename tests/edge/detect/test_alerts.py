import math
from dataclasses import replace
from itertools import groupby

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgesound.detect.alerts import AlertGates
from edgesound.detect.levels import LevelMeter, LevelScale
from edgesound.detect.rules import AlertRule
from edgesound.models.base import ScoredWindow, logit

HIGH, POSSIBLE, MEDIUM, LOW = 0.9, 0.6, 0.3, 0.01


def build_rule(name="saw", index=0, **settings):
    defaults = {"min_duration_s": 3, "gap_s": 2, "cooldown_s": 0}
    source = {
        "classifier_id": "cnn10",
        "model": "m",
        "indices": np.array([index]),
        "labels": [name],
    }
    return AlertRule(name=name, open_score=0.5, close_score=0.2, **source, **(defaults | settings))


def run_gates(rules, *series):
    """Each of `series` has one label's score for each second."""
    gates, findings = AlertGates(rules, LevelMeter(), LevelScale(), lambda *_: True), []
    for second, scores in enumerate(zip(*series, strict=True)):
        findings += gates.push_window("cnn10", ScoredWindow(second, second + 1, logit(scores)), 1)
    return findings + gates.end_segment("cnn10") + gates.advance_time(math.inf, "stopped")


def find_episode_spans(scores, **settings):
    return [
        (a.start_s, a.end_s)
        for a in run_gates([build_rule(**settings)], scores)
        if a.state == "closed"
    ]


def test_push_window_opens_after_min_duration_and_backdates_the_start():
    assert find_episode_spans([LOW, HIGH, HIGH, LOW]) == []
    assert find_episode_spans([LOW, HIGH, HIGH, HIGH, LOW]) == [(1, 4)]
    assert find_episode_spans([LOW, HIGH, LOW], min_duration_s=0) == [(1, 2)]


def test_push_window_sustains_but_does_not_open_at_close_score():
    assert find_episode_spans([MEDIUM] * 9) == []
    assert find_episode_spans([HIGH] + [MEDIUM] * 8) == [(0, 9)]


def test_push_window_tolerates_a_gap_without_counting_it_as_active():
    assert find_episode_spans([HIGH] * 3 + [LOW] * 2 + [HIGH]) == [(0, 6)]
    assert find_episode_spans([HIGH] * 3 + [LOW] * 3 + [HIGH] * 3) == [(0, 3), (6, 9)]
    assert find_episode_spans([HIGH, LOW, LOW, HIGH]) == []


def test_push_window_drops_a_short_repeat_and_delays_a_long_one_during_cooldown():
    first = [HIGH] * 3 + [LOW] * 3
    assert find_episode_spans(first + [HIGH] * 4, cooldown_s=10) == [(0, 3)]
    assert find_episode_spans(first + [HIGH] * 12, cooldown_s=10) == [(0, 3), (6, 18)]


def test_push_window_suppresses_a_rule_only_while_its_unless_rule_is_triggered():
    rules = [build_rule(), build_rule("noise", 1, unless=("saw",))]
    assert {a.label for a in run_gates(rules, [HIGH] * 9, [HIGH] * 9)} == {"saw"}
    later = run_gates(rules, [HIGH] * 4 + [LOW] * 9, [HIGH] * 13)
    assert [a.label for a in later if a.state == "open"] == ["saw", "noise"]


@given(
    scores=st.lists(st.sampled_from([HIGH, MEDIUM, LOW]), max_size=80),
    min_duration_s=st.integers(0, 6),
    gap_s=st.integers(0, 4),
    cooldown_s=st.integers(0, 9),
)
def test_push_window_gives_paired_disjoint_episodes_of_min_duration(scores, **settings):
    findings = run_gates([build_rule(**settings)], scores)
    assert [alert.state for alert in findings] == ["open", "closed"] * (len(findings) // 2)
    last_end_s = -math.inf
    for opened, closed in zip(findings[::2], findings[1::2], strict=True):
        assert opened.start_s == closed.start_s > last_end_s + settings["gap_s"]
        inside = scores[int(closed.start_s) : int(closed.end_s)]
        assert inside[0] == HIGH and inside[-1] != LOW
        assert len(inside) - inside.count(LOW) >= settings["min_duration_s"]
        last_end_s = closed.end_s


def test_push_window_raises_a_possible_alert_once():
    rules = [build_rule(likely_score=0.8)]
    findings = run_gates(rules, [POSSIBLE] * 4 + [HIGH, POSSIBLE, 0.95])
    assert [(a.state, a.confidence, a.start_s, a.score) for a in findings] == [
        ("open", "possible", 0, POSSIBLE),
        ("open", "likely", 0, HIGH),
        ("closed", "likely", 0, 0.95),
    ]


@given(
    scores=st.lists(st.sampled_from([HIGH, POSSIBLE, MEDIUM, LOW]), max_size=80),
    min_duration_s=st.integers(0, 6),
    gap_s=st.integers(0, 4),
    cooldown_s=st.integers(0, 9),
)
def test_push_window_sets_confidence_without_changing_the_episodes(scores, **settings):
    findings = run_gates([build_rule(likely_score=0.8, **settings)], scores)
    closings = [alert for alert in findings if alert.state == "closed"]
    assert [(a.start_s, a.end_s) for a in closings] == find_episode_spans(scores, **settings)
    for closed in closings:
        opened = [a.confidence for a in findings if a.start_s == closed.start_s and a is not closed]
        if HIGH in scores[int(closed.start_s) : int(closed.end_s)]:
            assert closed.confidence == "likely" and opened in (["likely"], ["possible", "likely"])
        else:
            assert closed.confidence == "possible" and opened == ["possible"]


@given(scores=st.lists(st.sampled_from([HIGH, MEDIUM, LOW]), max_size=80), gap_s=st.integers(0, 40))
def test_push_window_counts_every_sound_of_a_zero_duration_rule(scores, gap_s):
    findings = run_gates([build_rule(min_duration_s=0, gap_s=gap_s)], scores)
    sound_count = sum(HIGH in run for _, run in groupby(scores, lambda score: score == LOW))
    assert sum(alert.count for alert in findings if alert.state == "closed") == sound_count


@given(
    shots=st.lists(st.booleans(), max_size=30), latency_s=st.integers(-6, 6), seed=st.integers(0, 9)
)
def test_push_window_applies_unless_across_classifiers_at_any_latency(shots, latency_s, seed):
    bangs = np.random.default_rng(seed).random(len(shots)) < 0.5
    settings = {"min_duration_s": 0, "gap_s": 0}
    rules = [
        replace(build_rule("shot", **settings), classifier_id="gunshot"),
        build_rule("bang", unless=("shot",), **settings),
    ]
    gates, findings = AlertGates(rules, LevelMeter(), LevelScale(), lambda *_: True), []
    arrivals = []
    for key, is_high, delay_s in (("gunshot", shots, latency_s), ("cnn10", bangs, 0)):
        gates.start_segment(key, 0)
        arrivals += [(2 * i + delay_s, key, 2 * i, flag) for i, flag in enumerate(is_high)]
    for _, key, second, is_high in sorted(arrivals):
        for start_s, score in ((second, HIGH if is_high else LOW), (second + 1, LOW)):
            findings += gates.push_window(
                key, ScoredWindow(start_s, start_s + 1, logit([score])), 1
            )
    findings += gates.end_segment("cnn10") + gates.end_segment("gunshot")
    starts_s = {a.start_s for a in findings if a.label == "bang"}
    assert starts_s.isdisjoint(2 * index for index, is_shot in enumerate(shots) if is_shot)
    padded = [False, *shots, False]
    assert starts_s >= {
        2 * i for i, flag in enumerate(bangs) if flag and not any(padded[i : i + 3])
    }
