"""Field speech in rain beside loud sounds, and field clips without speech."""

import csv
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support.samples import read_audio

RATE_HZ = 32_000
SPEECH_TO_RAIN_DB = -2
LOUD_TO_RAIN_DB = 45
LAYOUTS = ("alone", "after", "before", "both", "impulses", "rumble", "whine")
_RAIN_DBFS = -60
_DURATION_S, _SPEECH_DURATION_S = 10, 2
_LOUD_LABELS = ("Chainsaw", "Generator", "Helicopter", "VehicleEngine")
_HUMAN_LABELS = ("Speaking", "laughing")


def list_recordings(data, dataset, split, accepts_label=lambda _: True):
    directory = data / "field" / dataset
    with (directory / "labels.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    return [directory / row["file"] for row in rows if accepts_label(row["label"])]


@cache
def _read_cached(path):
    return read_audio(path, RATE_HZ)


def _scale_to_level(samples, rain_ratio_db):
    return samples / samples.std() * 10 ** ((_RAIN_DBFS + rain_ratio_db) / 20)


def _select_loudest(samples, duration_s):
    """Skips the silence with which recordings start and end."""
    block_length, length = RATE_HZ // 10, round(duration_s * RATE_HZ)
    samples = np.pad(samples, (0, max(length - len(samples), -len(samples) % block_length)))
    energies = np.square(samples).reshape(-1, block_length).sum(axis=1)
    index = sliding_window_view(energies, length // block_length).sum(axis=1).argmax()
    return samples[index * block_length :][:length]


def _generate_band_noise(rng, length, low_hz, high_hz):
    spectrum = np.fft.rfft(rng.standard_normal(length))
    frequencies_hz = np.fft.rfftfreq(length, 1 / RATE_HZ)
    return np.fft.irfft(spectrum * ((frequencies_hz > low_hz) & (frequencies_hz < high_hz)))


def _generate_interference(layout, loud, speech_span, rng):
    length = _DURATION_S * RATE_HZ
    if layout in ("rumble", "whine"):
        band_hz = (10, 80) if layout == "rumble" else (5000, 6000)
        return _scale_to_level(_generate_band_noise(rng, length, *band_hz), LOUD_TO_RAIN_DB)
    result = np.zeros(length)
    if layout == "impulses":
        envelope = np.exp(-np.arange(RATE_HZ // 10) / (0.01 * RATE_HZ))
        for start in range(int(rng.integers(RATE_HZ // 2)), length - RATE_HZ // 10, RATE_HZ):
            noise = _scale_to_level(rng.standard_normal(len(envelope)), LOUD_TO_RAIN_DB)
            result[start : start + len(envelope)] = envelope * noise
    loud = _scale_to_level(np.resize(_select_loudest(loud, 3), length), LOUD_TO_RAIN_DB)
    if layout in ("after", "both"):
        result[speech_span.stop :] = loud[speech_span.stop :]
    if layout in ("before", "both"):
        result[: speech_span.start] = loud[: speech_span.start]
    return result


def generate_mixtures(data, split, layout, *, repeat_count=1, step=1, with_speech=True):
    """10 s of rain with 2 s of speech. `layout` says where the loud sound is, or what it is."""
    rng = np.random.default_rng(LAYOUTS.index(layout))
    speech_paths = [
        path for name in ("fleurs", "speechocean762") for path in list_recordings(data, name, split)
    ]
    rain_paths = list_recordings(data, "fsc22", split, lambda label: label == "Rain")
    loud_paths = list_recordings(data, "fsc22", split, lambda label: label in _LOUD_LABELS)
    for speech_path in speech_paths[::step] * repeat_count:
        rain, loud = (_read_cached(rng.choice(paths)) for paths in (rain_paths, loud_paths))
        start = int(rng.integers(2 * RATE_HZ, 6 * RATE_HZ))
        speech_span = slice(start, start + _SPEECH_DURATION_S * RATE_HZ)
        samples = np.resize(_select_loudest(rain, 4), _DURATION_S * RATE_HZ)
        samples = samples / samples[speech_span].std() * 10 ** (_RAIN_DBFS / 20)
        if with_speech:
            speech = _select_loudest(_read_cached(speech_path), _SPEECH_DURATION_S)
            samples[speech_span] += _scale_to_level(speech, SPEECH_TO_RAIN_DB)
        samples += _generate_interference(layout, loud, speech_span, rng)
        yield samples.clip(-1, 1).astype(np.float32)


def read_speech_free_clips(data, split, step=1):
    """Every class of FSC22 and ESC-50 that is not a human voice, repeated to 10 s."""
    for dataset in ("fsc22", "esc50"):
        paths = list_recordings(data, dataset, split, lambda label: label not in _HUMAN_LABELS)
        for path in paths[::step]:
            yield np.resize(read_audio(path, RATE_HZ), _DURATION_S * RATE_HZ)
