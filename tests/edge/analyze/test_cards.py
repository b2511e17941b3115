"""`analyze` on a card with a triggered file, a phone's recording and trash."""

import json

import numpy as np

from support.audio_files import build_chunk, build_wav, encode_pcm, generate_noise, write_encoded
from support.tools import run_edgesound


def test_analyze_counts_only_recorded_time_and_names_skipped_entries(tmp_path):
    noise = generate_noise(3.2)
    marker = np.array([-1] * 13 + [1] + [-1] * 18 + [0] * 224, "<i2").tobytes()  # 87.4 s
    content = build_wav(
        encode_pcm(noise) + marker + encode_pcm(noise), before=build_chunk(b"JUNK", bytes(460))
    )
    (tmp_path / ".Trashes").mkdir()
    for name in ("20260519_060000T.WAV", ".Trashes/deleted.wav"):
        (tmp_path / name).write_bytes(content)
    write_encoded(tmp_path / "memo.m4a", noise, "aac")
    result = run_edgesound("analyze", tmp_path, "--format", "jsonl", "--timezone", "UTC")
    events = [json.loads(line) for line in result.stdout.splitlines()]
    summaries = [event for event in events if event["kind"] == "summary"]
    assert [round(summary["offset_s"] + summary["duration_s"], 1) for summary in summaries] == [
        60,
        93.8,
        3.2,
    ]
    assert [round(summary["effort"]["captured_s"], 1) for summary in summaries] == [3.2] * 3
    assert not [event for event in events if event["kind"] == "fault"]
    assert ".Trashes" in result.stderr
