"""Minute summaries."""

import numpy as np
import pytest

from edgesound.detect.faults import measure_signal
from edgesound.detect.levels import LevelScale
from edgesound.detect.run_plan import RunPlan
from edgesound.detect.summary import SoundClass, SummaryBuilder
from edgesound.models.base import ScoredWindow, logit
from support.samples import generate_hiss

RATE_HZ = 32_000


@pytest.mark.parametrize(
    ("hits", "windows", "min_hits", "active"),
    [(1, 51, 1, True), (0, 51, 1, False), (4, 51, 5, False), (5, 51, 5, True), (1, 10, 5, True)],
)
def test_pop_completed_activates_a_class_by_min_hits(hits, windows, min_hits, active):
    summaries = SummaryBuilder(
        [SoundClass("biophony", np.array([0, 1]), 0.6, min_hits)], {"m": "m"}, LevelScale(), None
    )
    summaries.record_capture(0, 60, measure_signal(generate_hiss(1), RATE_HZ), RunPlan())
    summaries.record_coverage("m", 0, 60)
    for second in range(windows):
        window = ScoredWindow(second, second + 10, logit([0.1, 0.7 if second < hits else 0.5]))
        summaries.record_class_window(window, lambda *_: None)
    (minute,) = summaries.pop_completed()
    assert (minute.classes["biophony"].active, minute.silence) == (active, not active)
