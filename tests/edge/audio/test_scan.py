"""Finding the recordings on a card."""

from edgesound.audio.scan import scan_paths


def test_scan_paths_finds_recordings_and_names_everything_else(tmp_path):
    card = tmp_path / ".mounted"  # Only entries below the argument count as hidden.
    recordings = ["a.WAV", "day/data", "day/memo.m4a"]
    others = ["._a.wav", ".Trashes/501/b.wav", "$RECYCLE.BIN/S-1/c.wav", "d.wac", "CONFIG.TXT"]
    for name in recordings + others:
        (card / name).parent.mkdir(parents=True, exist_ok=True)
        (card / name).write_bytes(b"fLaC")
    (card / "README").write_text("notes")
    (card / "loop").symlink_to(card)
    scan = scan_paths([card])
    assert scan.recordings == [card / name for name in recordings]
    assert {path.name: reason for path, reason in scan.skipped} == {
        "._a.wav": "hidden",
        ".Trashes": "trash or system directory",
        "$RECYCLE.BIN": "trash or system directory",
        "d.wac": "unsupported audio format; convert it to WAV",
        "CONFIG.TXT": "not an audio format",
        "README": "not an audio format",
        "loop": "symbolic link to a directory",
    }
