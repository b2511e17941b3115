"""Acoustic indices."""

import numpy as np
import pytest

from edgesound.detect.indices import AcousticIndices
from support.samples import read_audio
from support.tools import (
    filter_events,
    parse_json_lines,
    run_edgesound,
)


@pytest.mark.parametrize("rate_hz", [16_000, 44_100, 48_000])
def test_compute_values_matches_scikit_maad(soundscape, rate_hz):
    from maad import features, sound

    samples, actual = read_audio(soundscape, rate_hz)[: 60 * rate_hz], AcousticIndices(rate_hz)
    for second in np.split(samples, 60):
        actual.push_samples(second)
    magnitudes, _, hz, _ = sound.spectrogram(samples.astype(float), rate_hz, mode="amplitude")
    expected = {
        "aci": features.acoustic_complexity_index(magnitudes)[2],
        "adi": features.acoustic_diversity_index(magnitudes, hz, fmax=10_000),
        "ndsi": features.soundscape_index(magnitudes**2, hz)[0],
    }
    assert actual.compute_values() == pytest.approx(expected, rel=0.001, abs=1e-4)


def test_run_adds_indices_to_summaries(recorder_file, scene):
    config = recorder_file(indices="on")
    run_edgesound("run", "--config", config, "--input", scene)
    (minute,) = filter_events(
        parse_json_lines(run_edgesound("export", "--config", config).stdout), "summary"
    )
    assert list(minute["indices"]) == ["aci", "adi", "ndsi"]
