"""A clip's spectrogram as a PNG. Brighter is louder."""

import io
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from edgesound.audio.files import AudioFile
from edgesound.audio.stream import NO_SAMPLES, Resampler

_RATE_HZ = 24_000
_FFT_SIZE = 512
_COLUMN_COUNT = 900
_MAX_DURATION_S = 90
_RANGE_DB = 45
_LEVEL_COUNT = 16  # Few levels compress well, which matters on a slow connection.
_COLOR_STOPS = (12, 10, 32), (72, 24, 112), (176, 54, 118), (248, 136, 92), (252, 250, 190)
_PALETTE = np.column_stack(
    [
        np.interp(np.linspace(0, len(channel) - 1, _LEVEL_COUNT), range(len(channel)), channel)
        for channel in zip(*_COLOR_STOPS, strict=True)
    ]
).astype(np.uint8)


def render_spectrogram(path: Path) -> bytes:
    blocks: list[np.ndarray] = []
    with AudioFile(path) as audio:
        resampler = Resampler(audio.rate_hz, _RATE_HZ)
        for block in audio.read_blocks():
            blocks.append(resampler.push_samples(block))
            if sum(map(len, blocks)) > _MAX_DURATION_S * _RATE_HZ:
                break
    samples = np.pad(
        np.concatenate([*blocks, resampler.push_samples(NO_SAMPLES, last=True)]), _FFT_SIZE // 2
    )
    frames = sliding_window_view(samples, _FFT_SIZE)
    frames = frames[np.linspace(0, len(frames) - 1, _COLUMN_COUNT).astype(int)] * np.hanning(
        _FFT_SIZE
    )
    level_db = 20 * np.log10(np.abs(np.fft.rfft(frames)).T[::-1] + 1e-9)
    floor_db = np.median(level_db)
    brightness = (level_db - floor_db) / min(_RANGE_DB, max(20, level_db.max() - floor_db))
    image = Image.fromarray(np.rint(brightness.clip(0, 1) * (_LEVEL_COUNT - 1)).astype(np.uint8))
    image.putpalette(_PALETTE.tobytes())
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()
