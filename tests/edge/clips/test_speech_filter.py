"""The speech check on clips."""

import numpy as np
import pytest

from edgesound.audio.ring_buffer import AudioSegment
from edgesound.clips.speech_filter import SpeechFilter
from edgesound.models.base import ScoredWindow
from support import voices
from support.samples import generate_hiss, read_audio

RATE_HZ = 48_000


@pytest.mark.parametrize("live", [True, False])
def test_contains_speech_detects_a_speech_label_below_20_species(
    all_classifiers, monkeypatch, live
):
    chorus = np.full(len(all_classifiers.species_classifier.labels), -9.0)
    chorus[:20] = 5
    monkeypatch.setattr(
        all_classifiers.species_classifier, "_apply_trained_head", lambda *_: (chorus, None)
    )
    assert not voices.is_withheld(all_classifiers, generate_hiss(4, RATE_HZ), live=live)
    chorus[all_classifiers.species_classifier.labels.index("Human vocal")] = 0.5
    assert voices.is_withheld(all_classifiers, generate_hiss(4, RATE_HZ), live=live)


@pytest.mark.parametrize(
    ("live_starts_s", "is_rescored"),
    [([0, 3, 6, 9], False), ([0, 3, 6], True), ([0, 3, 7, 9], True), ([3, 6, 9], True), ([], True)],
    ids=str,
)
def test_contains_speech_scores_audio_that_was_not_scored_live(
    all_classifiers, monkeypatch, live_starts_s, is_rescored
):
    quiet = np.full(len(all_classifiers.species_classifier.labels), -9.0)
    monkeypatch.setattr(
        all_classifiers.species_classifier, "_apply_trained_head", lambda *_: (-quiet, None)
    )
    speech_filter, context = (
        SpeechFilter(all_classifiers, 60),
        AudioSegment(0, generate_hiss(12, RATE_HZ), RATE_HZ),
    )
    for start_s in live_starts_s:
        speech_filter.observe_species_window(ScoredWindow(start_s, start_s + 3, quiet))
    speech_filter.observe_species_window(ScoredWindow(11, 14, -quiet))  # after the clip
    assert speech_filter.contains_speech(context.slice_time(1, 11), context) == is_rescored


@pytest.mark.parametrize("live", [True, False])
def test_contains_speech_flags_real_speech_and_few_other_clips(all_classifiers, data, live):
    def measure_withheld_fraction(clips):
        return np.mean([voices.is_withheld(all_classifiers, clip, live=live) for clip in clips])

    speech = voices.read_speech_clips(data)
    assert measure_withheld_fraction(speech) >= 0.95
    assert (
        measure_withheld_fraction(voices.mix_clips(speech, voices.read_birdsong_clips(data, 7), 0))
        >= 0.95
    )
    rain = read_audio(next((data / "events").glob("esc-rain-*")), RATE_HZ)
    assert (
        measure_withheld_fraction(
            voices.mix_clips(speech, [np.resize(rain, voices.CLIP_SAMPLES)], 0)
        )
        >= 0.95
    )
    fraction = measure_withheld_fraction(
        [c for clips in voices.read_speech_free_clips(data, 6).values() for c in clips]
    )
    assert fraction < 0.1
