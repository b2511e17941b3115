"""The speech check on all speech recordings, and on recordings without speech."""

import numpy as np
import pytest

from edgesound.models.vad import VoiceDetector
from support import field_speech, voices

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("live", [True, False])
def test_speech_check_withholds_speech_and_few_other_clips(all_classifiers, data, live):
    def check_clips(name, clips):
        results = [voices.is_withheld(all_classifiers, clip, live=live) for clip in clips]
        print(f"{name}: {sum(results)} of {len(results)} withheld")
        return results

    songs = voices.read_birdsong_clips(data)
    for name, speech in (
        ("readers", voices.read_speech_clips(data)),
        ("Piper", voices.synthesize_speech_clips()),
    ):
        assert np.mean(check_clips(name, speech)) >= 0.95
        assert (
            np.mean(check_clips(f"{name} at 0 dB", voices.mix_clips(speech * 2, songs, 0))) >= 0.95
        )
        check_clips(f"{name} at -10 dB", voices.mix_clips(speech * 2, songs, -10))
    others = [
        check_clips(name, clips) for name, clips in voices.read_speech_free_clips(data).items()
    ]
    assert np.mean(np.concatenate(others)) < 0.1


def measure_withheld_fraction(classifiers, name, clips):
    detector, rate_hz = VoiceDetector(), field_speech.RATE_HZ
    # The detector alone can withhold a clip, and costs far less than the models.
    results = [
        detector.compute_score(clip, rate_hz) >= detector.threshold
        or voices.is_withheld(classifiers, clip, live=True, rate_hz=rate_hz)
        for clip in clips
    ]
    print(f"{name}: {sum(results)} of {len(results)} withheld", flush=True)
    return np.mean(results)


@pytest.mark.parametrize("layout", field_speech.LAYOUTS)
def test_speech_check_withholds_field_speech_in_rain(all_classifiers, data, layout):
    repeat_count = 9 if layout == "after" else 1
    clips = field_speech.generate_mixtures(data, "test", layout, repeat_count=repeat_count)
    fraction = measure_withheld_fraction(all_classifiers, layout, clips)
    assert fraction >= (0.97 if layout == "after" else 0.85)


def test_speech_check_passes_field_clips_without_speech(all_classifiers, data):
    controls = field_speech.generate_mixtures(data, "test", "after", with_speech=False)
    assert measure_withheld_fraction(all_classifiers, "rain, then a loud sound", controls) < 0.1
    clips = field_speech.read_speech_free_clips(data, "test")
    fraction = measure_withheld_fraction(all_classifiers, "no speech", clips)
    assert fraction < 0.1
