"""Audio files as recorders and phones write them."""

import struct

import av
import numpy as np

from edgesound.audio.files import AudioFile

RATE_HZ = 24_000


def generate_noise(duration_s, seed=0):
    """Return float32 noise that 16 bits hold exactly."""
    values = np.random.default_rng(seed).integers(-8000, 8000, round(duration_s * RATE_HZ))
    return (values / 32768).astype(np.float32)


def encode_pcm(samples):
    return (samples * 32768).astype("<i2").tobytes()


def build_chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def build_wav(data, *, declared_bytes=None, before=b"", after=b""):
    size = len(data) if declared_bytes is None else declared_bytes
    layout = build_chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, RATE_HZ, 2 * RATE_HZ, 2, 16))
    header = b"WAVE" + layout + before + b"data" + struct.pack("<I", size)
    riff_size = min(len(header) + size + len(after), 2**32 - 1)
    return b"RIFF" + struct.pack("<I", riff_size) + header + data + after


def write_encoded(path, samples, codec, *, rate_hz=RATE_HZ, bit_rate=64_000, options=None):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate_hz, layout="mono")
        stream.codec_context.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.rate, frame.pts = rate_hz, 0
        container.mux(stream.encode(frame) + stream.encode(None))


def read_samples(path, **options):
    """Return a file's samples and warnings."""
    warnings = []
    with AudioFile(path, warnings.append, **options) as audio:
        samples = np.concatenate(list(audio.read_blocks()))
        assert audio.sample_count == len(samples)
    return samples, warnings
