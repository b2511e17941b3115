"""Synthetic audio, for calibrating and checking models without recordings."""

from collections.abc import Callable, Iterator

import numpy as np

SoundGenerator = Callable[[np.random.Generator, int, int], np.ndarray]


def generate_noise(rng: np.random.Generator, length: int, rate_hz: int) -> np.ndarray:
    """Return noise with a random spectral tilt and unit variance."""
    hz = np.fft.rfftfreq(length, 1 / rate_hz)
    tilt = (hz + rng.uniform(20, 400)) ** -rng.uniform(0, 1.3)
    ripple = np.interp(np.sqrt(hz), np.linspace(0, np.sqrt(hz[-1]), 12), rng.normal(0, 0.5, 12))
    shaped = np.fft.irfft(np.fft.rfft(rng.normal(size=length)) * tilt * np.exp(ripple), length)
    return shaped / shaped.std()


def generate_tone(hz: np.ndarray, rate_hz: int, overtones: np.ndarray) -> np.ndarray:
    """Return a tone whose frequency follows `hz`; `overtones` holds each harmonic's amplitude."""
    phase = (2 * np.pi * (np.cumsum(hz / rate_hz) % 1)).astype(np.float32)
    wave = np.zeros(len(hz), np.float32)
    for number, amplitude in enumerate(overtones, start=1):
        if number * hz.max() < rate_hz / 2:
            wave += np.float32(amplitude) * np.sin(number * phase)
    return wave


def generate_song(rng: np.random.Generator, length: int, rate_hz: int) -> np.ndarray:
    """Return one repeated, frequency-modulated note of 20 to 700 ms, like a whistle or trill."""
    note_length = int(rate_hz * np.exp(rng.uniform(np.log(0.02), np.log(0.7))))
    progress = np.linspace(0, 1, note_length)
    knots = rng.integers(2, 6)
    contour = np.interp(progress, np.linspace(0, 1, knots), rng.normal(0, 0.18, knots))
    vibrato = rng.exponential(0.015) * np.sin(
        progress * note_length / rate_hz * rng.uniform(60, 900)
    )
    hz = np.exp(rng.uniform(np.log(400), np.log(8000)) + contour + vibrato)
    overtones = rng.uniform(0.05, 0.8) ** np.arange(rng.integers(1, 7))
    note = generate_tone(hz, rate_hz, overtones) * np.sin(np.pi * progress) ** 2
    song = np.zeros(length + note_length)
    period = int(note_length * rng.uniform(1.1, 3))
    for start in np.arange(rng.integers(length * 2 // 3), length, period)[: rng.integers(1, 30)]:
        song[start : start + note_length] += note
    return song[:length]


def _generate_motor(rng: np.random.Generator, length: int, rate_hz: int) -> np.ndarray:
    log_speed = np.interp(np.arange(length), np.linspace(0, length, 5), rng.normal(0, 0.08, 5))
    overtones = rng.uniform(0.2, 1, 24) / np.arange(1, 25) ** 0.7
    return 0.3 * generate_tone(rng.uniform(40, 240) * np.exp(log_speed), rate_hz, overtones)


def _generate_knocks(rng: np.random.Generator, length: int, rate_hz: int) -> np.ndarray:
    since_knock_s = (np.arange(length) / rate_hz + rng.random()) % rng.uniform(0.05, 1.5)
    return (
        0.5
        * generate_noise(rng, length, rate_hz)
        * np.exp(-since_knock_s / rng.uniform(0.003, 0.1))
    )


def generate_clips(
    count: int, duration_s: float, rate_hz: int, *, seed: int
) -> Iterator[np.ndarray]:
    """Yield random mixtures of noise, songs, motors and knocks, at random levels."""
    rng = np.random.default_rng(seed)
    length = round(duration_s * rate_hz)
    generators: list[SoundGenerator] = [generate_song] * 6 + [_generate_motor, _generate_knocks]
    for _ in range(count):
        mix = generate_noise(rng, length, rate_hz) * 10 ** rng.uniform(-2.5, -0.3)
        for index in rng.integers(len(generators), size=rng.integers(1, 5)):
            mix += generators[index](rng, length, rate_hz) * 10 ** rng.uniform(-1, 0)
        yield (mix / np.abs(mix).max() * 10 ** rng.uniform(-1.5, 0)).astype(np.float32)
