"""Clips with and without speech, as long as a detection's."""

import csv

import numpy as np
import soxr

from edgesound.audio.ring_buffer import AudioSegment
from edgesound.clips.speech_filter import SpeechFilter
from edgesound.detect.pipeline import Pipeline
from support.samples import read_audio

RATE_HZ = 48_000
CLIP_SAMPLES = 6 * RATE_HZ
PIPER_VOICES = (
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "en/en_US/john/medium/en_US-john-medium",
    "en/en_GB/cori/high/en_GB-cori-high",
)
_SPEECH_TEXT = (
    "Did you bring the spare battery? I think I left it in the car. We could walk back along the "
    "river before it gets dark. My sister called about the house again, and I said we would "
    "decide on Friday. Watch that branch. No, the other one. There is a gate just past the "
    "old oak, and the farmer never locks it. How much did they ask for the timber? Far too much, "
    "if you want my opinion. Let us stop here and have something to eat."
)


def is_withheld(classifiers, samples, *, live, rate_hz=RATE_HZ):
    """Whether SpeechFilter finds speech. With `live`, the pipeline scores `samples` first."""
    clip, speech_filter = (
        AudioSegment(0, samples.astype(np.float32), rate_hz),
        SpeechFilter(classifiers, 60),
    )
    if live:
        list(
            Pipeline(classifiers, lambda _: 1, observer=speech_filter).process_recording(
                [clip.samples], rate_hz
            )
        )
    return speech_filter.contains_speech(clip, clip)


def _split_clips(samples, hop_s):
    starts = range(0, len(samples) - CLIP_SAMPLES + 1, hop_s * RATE_HZ)
    return [samples[start : start + CLIP_SAMPLES] for start in starts]


def read_speech_clips(data):
    paths = sorted((data / "events").glob("speech-*"))
    return [clip for path in paths for clip in _split_clips(read_audio(path, RATE_HZ), 1)]


def synthesize_speech_clips():
    """Downloads Piper's voices."""
    from huggingface_hub import hf_hub_download
    from piper_tts import PiperVoice

    clips = []
    for name in PIPER_VOICES:
        files = (hf_hub_download("rhasspy/piper-voices", name + e) for e in (".onnx", ".onnx.json"))
        voice = PiperVoice.load(*files)
        spoken = np.concatenate([part.audio_float_array for part in voice.synthesize(_SPEECH_TEXT)])
        clips += _split_clips(soxr.resample(spoken, voice.config.sample_rate, RATE_HZ), 1)
    return clips


def read_birdsong_clips(data, step=1):
    paths = sorted((data / "focal").glob("XC*"))[::step]
    return [np.resize(read_audio(path, RATE_HZ), CLIP_SAMPLES) for path in paths]


def read_speech_free_clips(data, step=1):
    with (data / "events" / "labels.csv").open() as file:
        rows = [
            row for row in csv.DictReader(file) if "speech" not in row["audioset_label"].lower()
        ]
    paths = {
        "ambience": sorted((data / "ambience").iterdir()),
        "nips4b": sorted((data / "nips4b").glob("*.ogg"))[::4],
        "events": [data / "events" / row["file"] for row in rows if row["split"] == "test"],
    }
    clips = {
        k: [read_audio(p, RATE_HZ)[:CLIP_SAMPLES] for p in group[::step]]
        for k, group in paths.items()
    }
    forest = _split_clips(read_audio(data / "soundscape" / "soundscape.flac", RATE_HZ), 6 * step)
    return clips | {"focal": read_birdsong_clips(data, step), "soundscape": forest}


def mix_clips(speech, songs, ratio_db):
    """Scale each speech clip to `ratio_db` relative to the birdsong's level."""
    pairs = zip(speech, songs * len(speech), strict=False)
    return [(song + v * song.std() / v.std() * 10 ** (ratio_db / 20)) / 2 for v, song in pairs]
