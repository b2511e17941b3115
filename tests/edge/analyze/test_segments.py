"""A long file that is split into segments."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from edgesound.analyze import batch, executor
from edgesound.analyze.analyzer_hits import AnalyzerThreshold
from edgesound.analyze.context import AnalysisContext
from edgesound.analyze.file_job import Job, analyze_file, count_segments, score_segment
from edgesound.analyze.records import AnalyzerHit, decode_records, has_error
from edgesound.analyze.segments import SEGMENT_S, SegmentPlan
from edgesound.analyze.writers import JsonlWriter
from edgesound.config.detection import GateSettings
from edgesound.config.recorder import StationSettings
from edgesound.detect.runners import CLASS_SPEC
from edgesound.models.base import WindowSpec
from support.fake_models import FakeSpeciesClassifier
from support.samples import generate_hiss, read_audio
from support.tools import filter_events, parse_json_lines


def build_job(models_dir, threshold=None, **settings):
    context = AnalysisContext(
        settings=GateSettings(**settings), models_dir=models_dir, station=StationSettings(id="a")
    )
    return Job(f"{models_dir}{settings}{threshold}", context, threshold, Path.cwd(), 60)


def score_segments(job, path):
    return [score_segment(job, path, index) for index in range(count_segments(job, path))]


@pytest.fixture
def chainsaw_recording(scene, tmp_path):
    """Has a chainsaw across the boundary at 60 s, and another in its cooldown."""
    samples, audio = generate_hiss(130.5), read_audio(scene, 32_000)[: 30 * 32_000]
    for start_s in (45, 100):
        samples[start_s * 32_000 :][: len(audio)] += audio
    soundfile.write(tmp_path / "long.flac", samples, 32_000)
    return tmp_path / "long.flac"


def test_analyze_files_gives_the_unsplit_events_for_any_worker_count(
    chainsaw_recording, tmp_path, monkeypatch
):
    context = build_job(tmp_path / "models", alerts={"chainsaw": {"cooldown_s": 600}}).context
    classifiers = context.load_classifiers()

    def run_batch(workers, segment_s):
        writers = [JsonlWriter(stream := io.StringIO(), has_many_files=False)]
        options = {"workers": workers, "segment_s": segment_s}
        assert not batch.analyze_files(
            [chainsaw_recording], classifiers, context, writers, **options
        )
        return stream.getvalue()

    expected = run_batch(1, 60)
    events = parse_json_lines(expected)
    (alert,) = filter_events(events, "alert", label="chainsaw", state="closed")
    assert alert["mono_s"] < 60 < alert["mono_s"] + alert["duration_s"]
    assert [e["effort"]["usable_s"] for e in filter_events(events, "summary")[:2]] == [60, 60]
    # At CNN10's own rate, no resampler restarts, so a split changes no bit.
    assert run_batch(1, SEGMENT_S) == expected
    monkeypatch.setattr("edgesound.analyze.segment_transfer.LocalStream", None)
    assert executor._select_files_to_split(build_job(tmp_path), [chainsaw_recording], 2)
    assert run_batch(2, 60) == expected


def test_analyze_file_reports_a_segment_that_a_worker_read_in_part(tmp_path):
    job, path = build_job(tmp_path / "models"), tmp_path / "a.wav"
    soundfile.write(path, generate_hiss(95, 8000), 8000)
    segments = score_segments(job, path)
    soundfile.write(path, generate_hiss(100, 8000), 8000)
    assert has_error(analyze_file(job, path, segments=iter(segments)))


@pytest.mark.parametrize("threshold", [None, AnalyzerThreshold(0.1, 1.2, 2, 3, (500, 9000))])
def test_analyze_file_replays_birdnet_segments_exactly(
    soundscape, birdnet_dir, tmp_path, threshold
):
    birds = {"mode": "windowed", "hop_s": 2.5} if threshold else {"threshold": 0.2}
    job = build_job(birdnet_dir, threshold, birds=birds, soundscape="off", default_alerts=False)
    job, path = replace(job, segment_s=15), tmp_path / "a.wav"
    soundfile.write(path, read_audio(soundscape, 44_100)[: 46 * 44_100], 44_100)
    segments = score_segments(job, path)
    expected = list(decode_records(analyze_file(job, path)))
    assert list(decode_records(analyze_file(job, path, segments=iter(segments)))) == expected
    starts_s = [r.start_s if isinstance(r, AnalyzerHit) else r.mono_s for r in expected[1:]]
    assert {start_s // 15 for start_s in starts_s} >= set(range(len(segments))) == {0, 1, 2}


@pytest.mark.parametrize("hop_s", [0.1, 0.333333, 1, 1.5, 2.63, 3])
@pytest.mark.parametrize("rate_hz", [8000, 44_100])
def test_get_bounds_aligns_each_segment_to_the_hop(hop_s, rate_hz):
    classifier, plan = FakeSpeciesClassifier(), SegmentPlan(SEGMENT_S, 20, rate_hz)
    classifier.mode = "streamed"
    origins_s = [plan.get_bounds(classifier, [WindowSpec(hop_s)], i)[0] for i in range(20)]
    assert 0 < min(np.diff(origins_s)) <= max(np.diff(origins_s)) <= 2 * SEGMENT_S
    hop_counts = np.array(origins_s, float) / hop_s
    assert hop_counts == pytest.approx(hop_counts.round(), abs=1e-6)


def test_get_bounds_divides_class_windows_at_a_minute(built_in_classifiers):
    classifier, plan = built_in_classifiers.soundscape_classifier, SegmentPlan(SEGMENT_S, 9, 48_000)
    origin_s, from_s = plan.get_bounds(classifier, [WindowSpec(0.32, 1.92), CLASS_SPEC], 1)
    assert (origin_s, from_s) == (640, pytest.approx(660, abs=1e-3))
