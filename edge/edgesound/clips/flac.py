"""Encodes a clip as FLAC, with GUANO text as its comment."""

import io
from collections.abc import Mapping

import soundfile

from edgesound.audio.ring_buffer import AudioSegment, quantize_to_24_bits
from edgesound.audio.stream import split_blocks


def encode_flac(segment: AudioSegment, tags: Mapping[str, object]) -> bytes:
    """Always 24 bits: FLAC does not store the zero low bits of 16-bit input."""
    fields = {
        "GUANO|Version": "1.0",
        "Length": round(len(segment.samples) / segment.rate_hz, 6),
        "Samplerate": segment.rate_hz,
        **tags,
    }
    lines = (f"{key}: {value}" for key, value in fields.items() if value is not None)
    buffer = io.BytesIO()
    with soundfile.SoundFile(buffer, "w", segment.rate_hz, 1, "PCM_24", format="FLAC") as file:
        file.comment = "\n".join(" ".join(line.split()) for line in lines)
        for second in split_blocks(segment.samples, segment.rate_hz):
            file.write(quantize_to_24_bits(second) << 8)
    return buffer.getvalue()
