"""Sound levels, and rules on them."""

import numpy as np
import pytest

from edgesound.config.detection import GateSettings
from edgesound.detect.classifier_set import load_classifier_set
from edgesound.detect.levels import LevelMeter, LevelScale
from edgesound.detect.pipeline import Pipeline
from support.samples import generate_sine, read_audio, run_pipeline

RATE_HZ = 32_000


def measure_exposure(samples, rate_hz, from_s=0):
    meter = LevelMeter()
    for index, second in enumerate(samples.reshape(-1, rate_hz)):
        meter.push_samples(index, second, rate_hz)
    return meter.get_exposure(from_s, 99)


def compute_iec_weighting_db(frequency_hz):
    f2 = frequency_hz**2
    root = np.sqrt((f2 + 107.7**2) * (f2 + 737.9**2))
    return 20 * np.log10(12_194**2 * f2**2 / ((f2 + 20.6**2) * root * (f2 + 12_194**2))) + 2


@pytest.mark.parametrize("rate_hz", [44_100, 48_000, 96_000])
def test_level_meter_matches_iec_61672_from_20_hz_to_16_khz(rate_hz):
    for frequency_hz in np.geomspace(20, 16_000, 30):
        exposure = measure_exposure(generate_sine(3, 0, frequency_hz, rate_hz), rate_hz, from_s=1)
        assert exposure.compute_levels(LevelScale()).leq_db == pytest.approx(
            compute_iec_weighting_db(frequency_hz), abs=0.15
        )


@pytest.mark.parametrize(("burst_ms", "response_db"), [(200, -1.0), (10, -11.1), (2, -18.0)])
def test_level_meter_matches_the_standard_tone_burst_response(burst_ms, response_db):
    samples = np.zeros(3 * 48_000, np.float32)
    samples[47_990:][: burst_ms * 48] = generate_sine(1, 0, 4000, 48_000)[: burst_ms * 48]
    lmax_db = measure_exposure(samples, 48_000).compute_levels(LevelScale()).lmax_db
    assert lmax_db - compute_iec_weighting_db(4000) == pytest.approx(response_db, abs=0.3)


def test_pipeline_reports_leq_lmax_and_l90_of_a_known_tone(tmp_path):
    samples = np.concatenate([generate_sine(15, -60), generate_sine(5, -20)]) + np.float32(0.2)
    for settings, unit, offset in (({}, "dBFS", 0), ({"calibration_db": 120}, "dB SPL", 120)):
        classifiers = load_classifier_set(GateSettings(**settings), tmp_path)
        levels = run_pipeline(classifiers, samples, RATE_HZ, "summary")[0].levels
        assert levels.unit == unit
        values = [getattr(levels, name) - offset for name in ("leq_db", "lmax_db", "l90_db")]
        assert values == pytest.approx([-26, -20, -60], abs=0.1)
    off = load_classifier_set(GateSettings(levels=False), tmp_path)
    assert run_pipeline(off, samples, RATE_HZ, "summary")[0].levels is None


def test_pipeline_opens_a_level_only_rule(tmp_path):
    rules = {"noise": {"min_level_db": 70, "min_duration_s": 3}}
    settings = GateSettings(alerts=rules, default_alerts=False, calibration_db=100)
    parts = (2, -20), (8, -50), (4, -25), (4, -32), (8, -50), (5, -31)
    samples = np.concatenate([generate_sine(*part) for part in parts])
    opened, closed = run_pipeline(
        load_classifier_set(settings, tmp_path), samples, RATE_HZ, "alert"
    )
    assert (opened.model, opened.levels.unit) == ("level", "dB SPL")
    assert (closed.start_s, closed.end_s) == pytest.approx((10, 18), abs=0.2)
    assert (closed.levels.leq_db, closed.levels.lmax_db) == pytest.approx((72.8, 75), abs=0.2)


def test_pipeline_applies_min_level_and_hours_to_a_label_rule(tmp_path, scene):
    def find_alerts(is_within_hours=True, **rule):
        classifiers = load_classifier_set(
            GateSettings(alerts={"chainsaw": rule}, default_alerts=False), tmp_path
        )
        pipeline = Pipeline(classifiers, lambda _: 1, lambda *_: is_within_hours)
        findings = (
            pipeline.push_samples(read_audio(scene, RATE_HZ)[: 25 * RATE_HZ], RATE_HZ)
            + pipeline.flush_findings()
        )
        return [finding for finding in findings if finding.kind == "alert"]

    _, closed = find_alerts(min_level_db=-25, hours="22:00 to 06:00")
    assert -20 < closed.levels.leq_db < closed.levels.lmax_db < -10
    assert not find_alerts(min_level_db=-8)
    assert not find_alerts(is_within_hours=False, hours="22:00 to 06:00")
