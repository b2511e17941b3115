"""Signal faults."""

import numpy as np

from edgesound.detect.faults import SignalFaultMonitor, measure_signal
from support.samples import read_audio

RATE_HZ = 32_000


def find_fault_transitions(samples, rate_hz):
    faults = SignalFaultMonitor()
    seconds = samples[: len(samples) // rate_hz * rate_hz].reshape(-1, rate_hz).astype(np.float32)
    findings = [
        f
        for n, second in enumerate(seconds)
        for f in faults.push_stats(n, measure_signal(second, rate_hz))
    ]
    return [(fault.code, fault.state) for fault in findings]


def test_push_stats_opens_no_fault_for_real_recordings(data, soundscape):
    forest = read_audio(soundscape, RATE_HZ)
    ambience = [read_audio(path, RATE_HZ) for path in sorted((data / "ambience").iterdir())]
    assert find_fault_transitions(np.concatenate([forest, *ambience]), RATE_HZ) == []


def test_push_stats_opens_and_closes_a_fault_for_periodic_clicks(soundscape):
    samples = np.tile(read_audio(soundscape, RATE_HZ), 2)
    samples[777 : 120 * RATE_HZ : RATE_HZ] += 0.3
    assert find_fault_transitions(samples, RATE_HZ) == [("clicks", "open"), ("clicks", "closed")]
