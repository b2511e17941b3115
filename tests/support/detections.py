"""Detections with clips, stored in a running gateway."""

import io

import soundfile

from edgesound.protocol.clip_names import build_clip_name
from support.gateways import store_events
from support.samples import build_detection, build_events, generate_hiss, generate_sine


def encode_clip():
    """Six seconds of FLAC, with a 3 kHz tone from 2 s to 5 s."""
    samples, buffer = generate_hiss(6), io.BytesIO()
    samples[64_000:160_000] += generate_sine(3, -30, 3000)
    soundfile.write(buffer, samples, 32_000, "PCM_16", format="FLAC")
    return buffer.getvalue()


def store_detections(gateway, count, *, is_stored=True, log="aa", **fields):
    """Returns the events, the newest first, as the pages list them. All share one clip."""
    clip = {"clip": build_clip_name("oak-07", log, 0, "clip", 0.9), "clip_offset_s": 2.0}
    drafts = build_events(*(build_detection(10.0 * index, **fields) for index in range(count)))
    events = store_events(gateway.database, [e.model_copy(update=clip) for e in drafts], log)
    if is_stored:
        gateway.clip_files.store_clip("oak-07", clip["clip"], encode_clip())
    return events[::-1]
