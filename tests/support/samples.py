"""Audio and events for tests."""

import numpy as np
import soxr

from edgesound.audio import synthetic
from edgesound.audio.files import AudioFile
from edgesound.detect.event_factory import EventFactory, TimeAnchor
from edgesound.detect.findings import Alert, Detection
from edgesound.detect.pipeline import Pipeline
from edgesound.protocol.events import assign_sequence_number

ANCHOR = TimeAnchor(utc_s=1_800_000_000, mono_s=100, boot="boot", is_synced=True)


def read_audio(path, rate_hz):
    with AudioFile(path) as audio:
        return soxr.resample(np.concatenate(list(audio.read_blocks())), audio.rate_hz, rate_hz)


def generate_hiss(duration_s, rate_hz=32_000, level=0.001):
    rng = np.random.default_rng(0)
    return (level * synthetic.generate_noise(rng, int(duration_s * rate_hz), rate_hz)).astype(
        np.float32
    )


def generate_sine(duration_s, dbfs, frequency_hz=1000, rate_hz=32_000):
    phase = 2 * np.pi * frequency_hz * np.arange(duration_s * rate_hz) / rate_hz
    return (10 ** (dbfs / 20) * np.sin(phase)).astype(np.float32)


def run_pipeline(classifiers, samples, rate_hz, kind=None, week=20):
    pipeline = Pipeline(classifiers, lambda _: week)
    findings = (
        pipeline.push_samples(samples.astype(np.float32), rate_hz) + pipeline.flush_findings()
    )
    return [finding for finding in findings if kind in (None, finding.kind)]


def build_detection(start_s=0.0, **fields):
    defaults = {
        "label": "Strix aluco",
        "common_name": "Tawny Owl",
        "range": "expected",
        "noise": (),
    }
    numbers = {"score": 0.9, "threshold": 0.5, "hits": 1, "hop_s": 1.0}
    return Detection(start_s=start_s, end_s=start_s + 3, model="m", **(defaults | numbers | fields))


def build_alert(state="open", **fields):
    defaults = {"label": "chainsaw", "heard": "Chainsaw", "score": 0.8, "threshold": 0.3}
    closing_fields = {"end_s": 20, "reason": "quiet"} if state == "closed" else {}
    return Alert(start_s=5, state=state, model="m", **(defaults | closing_fields | fields))


def build_events(*findings, station="oak-07", anchor=ANCHOR):
    factory = EventFactory(station)
    return [factory.create_event(finding, anchor) for finding in findings]


def build_detection_events(count):
    return build_events(*(build_detection(3 * index) for index in range(count)))


def number_events(events, log="aa"):
    return [assign_sequence_number(event, log, seq) for seq, event in enumerate(events, start=1)]
