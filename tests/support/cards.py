"""Generated AudioMoth cards."""

import struct
from datetime import datetime

import numpy as np


def write_card_file(directory, timestamp, samples, rate_hz):
    """Write `directory`/`timestamp`.WAV. Its header gives `timestamp` in UTC."""
    start = datetime.strptime(f"{timestamp}Z", "%Y%m%d_%H%M%S%z")
    comment = f"Recorded at {start:%H:%M:%S %d/%m/%Y} (UTC) by AudioMoth 24F319055FDF2F5B."
    chunks = {
        b"fmt ": struct.pack("<HHIIHH", 1, 1, rate_hz, 2 * rate_hz, 2, 16),
        b"LIST": b"INFOICMT" + struct.pack("<I", 384) + comment.encode().ljust(384, b"\0"),
        b"data": np.rint(samples * 32_767).astype("<i2").tobytes(),
    }
    body = b"".join(name + struct.pack("<I", len(data)) + data for name, data in chunks.items())
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{timestamp}.WAV"
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body)
    return path
