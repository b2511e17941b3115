"""The demo's synthetic audio: background noise, bird-like whistles, a chainsaw and shots."""

import io
from pathlib import Path

import numpy as np
import soundfile

from edgesound.audio import synthetic

RATE_HZ = 32_000
CLIP_OFFSET_S = 1
_DURATION_S = 50
_CHAINSAW_SPAN_S = (8, 22)


def _generate_chainsaw(rng: np.random.Generator, duration_s: int) -> np.ndarray:
    times_s = np.arange(duration_s * RATE_HZ) / RATE_HZ
    engine_hz = 140 * (1 + 0.08 * np.sin(2 * times_s) + 0.01 * np.sin(31 * times_s))
    chainsaw = synthetic.generate_tone(
        engine_hz, RATE_HZ, rng.uniform(0.4, 1, 56) / np.arange(1, 57) ** 0.6
    )
    return 0.15 * (chainsaw / chainsaw.std() + 0.4 * rng.normal(size=len(chainsaw)))


def _generate_shots(rng: np.random.Generator, duration_s: int) -> np.ndarray:
    since_shot_s = np.arange(duration_s * RATE_HZ) / RATE_HZ % 1.5
    noise = synthetic.generate_noise(rng, len(since_shot_s), RATE_HZ)
    return 0.25 * noise * np.exp(-since_shot_s / 0.08)


def generate_clip(label: str) -> bytes:
    """FLAC, with a 3 s sound at `CLIP_OFFSET_S`. A species' whistle is not its real song."""
    rng = np.random.default_rng(list(label.encode()))
    clip = 0.001 * synthetic.generate_noise(rng, (3 + 2 * CLIP_OFFSET_S) * RATE_HZ, RATE_HZ)
    if generate_sound := {"chainsaw": _generate_chainsaw, "gunshot": _generate_shots}.get(label):
        sound = generate_sound(rng, 3)
    else:
        sound = 0.1 * np.concatenate(
            [synthetic.generate_song(rng, RATE_HZ, RATE_HZ) for _ in range(3)]
        )
    clip[CLIP_OFFSET_S * RATE_HZ :][: len(sound)] += sound
    soundfile.write(content := io.BytesIO(), clip.clip(-1, 1), RATE_HZ, format="FLAC")
    return content.getvalue()


def write_scene(path: Path) -> Path:
    rng = np.random.default_rng(0)
    scene = 0.001 * synthetic.generate_noise(rng, _DURATION_S * RATE_HZ, RATE_HZ)
    for second in range(0, _DURATION_S - 2, 2):
        scene[second * RATE_HZ :][: 2 * RATE_HZ] += 0.03 * synthetic.generate_song(
            rng, 2 * RATE_HZ, RATE_HZ
        )
    chainsaw = _generate_chainsaw(rng, _CHAINSAW_SPAN_S[1] - _CHAINSAW_SPAN_S[0])
    scene[_CHAINSAW_SPAN_S[0] * RATE_HZ : _CHAINSAW_SPAN_S[1] * RATE_HZ] += chainsaw
    soundfile.write(path, scene.clip(-1, 1), RATE_HZ)
    return path
