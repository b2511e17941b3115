"""Samples to findings, on the real models."""

from dataclasses import replace

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from edgesound.config.detection import GateSettings
from edgesound.detect.classifier_set import load_classifier_set
from edgesound.detect.event_factory import EventFactory
from edgesound.detect.pipeline import Pipeline
from edgesound.protocol.events import encode_event
from support.samples import ANCHOR, generate_hiss, read_audio, run_pipeline

RATE_HZ = 32_000


@pytest.fixture(scope="module")
def forest(soundscape):
    return read_audio(soundscape, RATE_HZ)


@pytest.fixture(scope="module")
def chainsaws(data):
    names = "149294-A", "149294-B", "165823-A", "165823-B", "169127-B"
    return [read_audio(data / "events" / f"esc-chainsaw-4-{name}.ogg", RATE_HZ) for name in names]


@pytest.fixture(scope="module")
def full_classifiers(cnn10_dir):
    return load_classifier_set(GateSettings(), cnn10_dir)


def test_pipeline_opens_and_closes_one_alert_for_a_chainsaw(full_classifiers, forest, chainsaws):
    samples = np.concatenate([forest[: 10 * RATE_HZ], *chainsaws, forest[: 20 * RATE_HZ]])
    opened, closed = run_pipeline(full_classifiers, samples, RATE_HZ, "alert")
    assert (opened.label, opened.state, closed.state) == ("chainsaw", "open", "closed")
    assert closed.reason == "quiet"
    assert (closed.start_s, closed.end_s) == pytest.approx((10, 35), abs=1.5)


def test_pipeline_opens_no_alert_for_1_s_of_chainsaw(full_classifiers, forest, chainsaws):
    quiet = forest[: 4 * RATE_HZ]
    for saw in chainsaws:
        for padding in (quiet, quiet * 0, quiet[:0]):
            burst = np.concatenate([padding, saw[2 * RATE_HZ : 3 * RATE_HZ], padding])
            assert not run_pipeline(full_classifiers, burst, RATE_HZ, "alert")


def test_pipeline_reports_only_biophony_for_the_soundscape(full_classifiers, forest):
    findings = run_pipeline(full_classifiers, forest, RATE_HZ)
    assert [(f.kind, f.start_s, f.end_s) for f in findings] == [
        ("summary", 0, 60),
        ("summary", 60, 120),
    ]
    for minute in findings:
        assert [name for name, result in minute.classes.items() if result.active] == ["biophony"]
        assert (minute.classes["biophony"].windows, minute.silence) == (51, False)
        assert (minute.effort.usable_s, minute.effort.gaps) == (60, {})


@pytest.fixture(scope="module")
def mixed_recording(all_classifiers, soundscape, chainsaws):
    """At a rate that both models must resample."""
    saw = soxr.resample(chainsaws[2], RATE_HZ, 44_100)
    samples = np.concatenate([read_audio(soundscape, 44_100)[: 4 * 44_100], saw, saw[:50_000]])
    return samples, run_pipeline(all_classifiers, samples, 44_100)


@settings(max_examples=12)
@given(
    sizes=st.lists(st.integers(0, 100_000), min_size=1, max_size=12).filter(lambda s: sum(s) > 500)
)
def test_push_samples_is_independent_of_block_size(all_classifiers, mixed_recording, sizes):
    samples, expected = mixed_recording
    assert {"detection", "alert", "summary", "candidates"} <= {finding.kind for finding in expected}
    split_indices = np.cumsum(np.resize(sizes, len(sizes) * (len(samples) // sum(sizes) + 1)))
    pipeline = Pipeline(all_classifiers, lambda _: 20)
    findings = [
        f
        for block in np.split(samples, split_indices)
        for f in pipeline.push_samples(block, 44_100)
    ]
    assert findings + pipeline.flush_findings() == expected


def test_pipeline_lists_concurrent_noise_in_a_detection(all_classifiers, forest, chainsaws):
    without_noise = run_pipeline(all_classifiers, forest[: 3 * RATE_HZ], RATE_HZ, "detection")
    with_noise = np.concatenate([forest[: 3 * RATE_HZ], chainsaws[2]])
    assert [(d.common_name, d.noise) for d in without_noise] == [("Black-capped Chickadee", ())]
    assert "chainsaw" in run_pipeline(all_classifiers, with_noise, RATE_HZ, "detection")[0].noise


def test_pipeline_runs_a_rule_on_the_species_classifier_alone(birdnet_dir):
    rules = {"siren": {"model": "birdnet", "min_duration_s": 2}}
    classifiers = load_classifier_set(GateSettings(soundscape="off", alerts=rules), birdnet_dir)
    wail = np.sign(np.sin(np.arange(6 * 48_000) * 0.0576)) * 0.5
    findings = run_pipeline(classifiers, wail, 48_000)
    assert [(f.kind, getattr(f, "heard", None)) for f in findings] == [
        ("alert", "Siren"),
        ("alert", "Siren"),
        ("summary", None),
    ]
    assert (findings[-1].classes, findings[-1].silence) == ({}, None)


def test_pipeline_selects_the_range_mask_by_week(all_classifiers, forest):
    chickadee = all_classifiers.species.labels.index("Poecile atricapillus")
    absent = all_classifiers.weekly_masks[20].copy()
    absent[chickadee] = False
    classifiers = replace(
        all_classifiers, weekly_masks={20: all_classifiers.weekly_masks[20], 21: absent}
    )
    pipeline = Pipeline(classifiers, lambda position_s: 20 if position_s < 5 else 21)
    call = np.concatenate([forest[: 3 * RATE_HZ], generate_hiss(5)])
    findings = pipeline.push_samples(np.tile(call, 2), RATE_HZ) + pipeline.flush_findings()
    ranges = [f.range for f in findings if f.kind == "detection" and "Poecile" in f.label]
    assert ranges == ["expected", "unexpected"]


SECONDS = np.arange(8 * RATE_HZ) / RATE_HZ


@pytest.mark.parametrize(
    "samples",
    [
        SECONDS * 0,
        SECONDS * 0 + 0.3,
        SECONDS * np.nan,
        sum(0.1 / n * np.sin(2 * np.pi * 50 * n * SECONDS) for n in range(1, 8)) + generate_hiss(8),
    ],
    ids=["zeros", "constant", "nan", "hum"],
)
def test_pipeline_gives_no_species_and_valid_json_for_empty_audio_and_hum(all_classifiers, samples):
    findings = run_pipeline(all_classifiers, samples, RATE_HZ)
    assert not [finding for finding in findings if finding.kind == "detection"]
    assert "NaN" not in "".join(
        encode_event(EventFactory("a").create_event(f, ANCHOR)) for f in findings[-1:]
    )


def test_pipeline_counts_a_short_dropout_as_a_gap_without_a_fault(built_in_classifiers):
    (minute,) = run_pipeline(
        built_in_classifiers, np.concatenate([np.zeros(5 * RATE_HZ), generate_hiss(3)]), RATE_HZ
    )
    assert (minute.effort.usable_s, minute.effort.gaps) == (3, {"silence": 5})


@settings(max_examples=10)
@given(st.lists(st.tuples(st.booleans(), st.floats(0, 1)), min_size=1, max_size=6))
def test_pipeline_accounts_for_every_second(built_in_classifiers, intervals):
    pipeline, findings = Pipeline(built_in_classifiers, lambda _: 1), []
    for has_audio, fraction in intervals:
        if has_audio:
            findings += pipeline.push_samples(
                generate_hiss(3, 8000)[: int(fraction * 24_000)], 8000
            )
        else:
            findings += pipeline.record_gap(fraction * 100, "no_microphone")
    minutes = [f for f in findings + pipeline.flush_findings() if f.kind == "summary"]
    assert [minute.start_s for minute in minutes] == [60 * n for n in range(len(minutes))]
    assert sum(m.end_s - m.start_s for m in minutes) == pytest.approx(pipeline.position_s, abs=0.01)
    for minute in minutes:
        effort = minute.effort
        assert effort.usable_s <= effort.analysed_s <= effort.captured_s
        total_s = effort.usable_s + sum(effort.gaps.values())
        assert total_s == pytest.approx(minute.end_s - minute.start_s, abs=0.03)
    audio_s = sum(int(fraction * 24_000) / 8000 for has_audio, fraction in intervals if has_audio)
    assert sum(minute.effort.captured_s for minute in minutes) == pytest.approx(audio_s, abs=0.05)
