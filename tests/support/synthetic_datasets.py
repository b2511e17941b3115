"""Labelled synthetic audio with separable classes, for tests that need no real recordings."""

import numpy as np
import soundfile

from edgesound.audio import synthetic

RATE_HZ = 32_000


def generate_sound(kind, seed, duration_s=3):
    rng = np.random.default_rng([seed, *kind.encode()])
    times_s = np.arange(int(duration_s * RATE_HZ)) / RATE_HZ
    samples = 0.003 * synthetic.generate_noise(rng, len(times_s), RATE_HZ)
    if kind == "frog":
        pulses = np.sin(2 * np.pi * rng.uniform(6, 8) * times_s) > 0
        samples += 0.1 * pulses * np.sin(2 * np.pi * rng.uniform(2900, 3100) * times_s)
    elif kind == "quarry":
        samples += 0.05 * synthetic.generate_tone(
            np.full(len(times_s), rng.uniform(90, 100)), RATE_HZ, np.ones(8)
        )
    return samples.astype(np.float32)


def write_audio(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE_HZ)
    return path


def write_class_directories(directory, count_per_class=8):
    for kind in ("frog", "quarry", "background"):
        for seed in range(count_per_class):
            write_audio(directory / kind / f"{kind}{seed}.wav", generate_sound(kind, seed))
    return directory
