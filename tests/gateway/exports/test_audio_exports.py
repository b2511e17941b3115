"""The formats that refer to audio: Raven, Darwin Core, clips and reviewed clips."""

import io
import zipfile
from pathlib import Path
from urllib.request import url2pathname

import numpy as np
import pytest
import soundfile

from edgesound.protocol.clip_names import build_clip_name
from edgesound_gateway.store import ClipFiles, compute_alert_id
from support.gateways import build_summary_event, store_events
from support.samples import ANCHOR, build_alert, build_detection, build_events

RATE_HZ = 8000
SAMPLES = np.random.default_rng(0).integers(-9999, 9999, 5 * RATE_HZ, dtype=np.int32) << 8


@pytest.fixture
def events(store, tmp_path):
    """Detections with a clip, in a recording, and with a clip that is not stored; an alert."""
    recording_path = tmp_path / "card.wav"
    soundfile.write(recording_path, np.zeros(20 * RATE_HZ), RATE_HZ)
    names = [build_clip_name("oak-07", "x", ANCHOR.utc_s + i, "clip", 0.9) for i in range(3)]
    updates = [
        {"clip": names[0], "clip_offset_s": 1.0},
        {"file": str(recording_path), "offset_s": 10.0},
        {"clip": names[1]},
        {"clip": names[2], "clip_offset_s": 2.0},
    ]
    drafts = build_events(*(build_detection(9 * i) for i in range(3)))
    drafts += build_events(build_alert(), build_alert("closed"))[1:]
    drafts = [draft.model_copy(update=u) for draft, u in zip(drafts, updates, strict=True)]
    events = store_events(store, [*drafts, build_summary_event(0, position=(43.61234, 3.91234))])
    buffer = io.BytesIO()
    with soundfile.SoundFile(buffer, "w", RATE_HZ, 1, "PCM_24", format="FLAC") as file:
        file.comment = "GUANO|Version: 1.0\nLoc Position: 43.61234 3.91234\nSerial: oak-07"
        file.write(SAMPLES)
    for name in names[::2]:
        ClipFiles(tmp_path / "clips", store).store_clip("oak-07", name, buffer.getvalue())
    return events


def test_export_raven_counts_time_across_its_audio_files(events, read_table, caplog):
    rows = read_table("raven")
    keys = "Begin Time (s)", "End Time (s)", "File Offset (s)"
    assert [[float(row[key]) for key in keys] for row in rows] == [
        [1, 4, 1],
        [15, 18, 10],
        [27, 30, 2],
    ]
    assert [soundfile.info(row["Begin Path"]).duration for row in rows] == [5, 20, 5]
    assert "1 events are omitted" in caplog.text
    assert "card.wav" not in str(read_table("raven", blur_km=5))


def test_export_darwin_core_links_only_stored_clips(events, read_table):
    def list_links(**options):
        return [row["associatedMedia"] for row in read_table("dwc", **options)]

    link, *others = list_links()
    assert Path(url2pathname(link.removeprefix("file://"))).is_file()
    assert others == ["", ""]
    assert list_links(blur_km=5) == ["", "", ""]
    expected = f"https://example.org/clips/oak-07/{events[0].clip}"
    assert list_links(blur_km=5, media_url="https://example.org/clips/")[0] == expected


def test_export_clips_has_the_blurred_position_of_the_tables(events, create_export, read_table):
    content = b"".join(create_export("clips", blur_km=5).generate_chunks())
    assert b"43.612" not in content
    archive, row = zipfile.ZipFile(io.BytesIO(content)), read_table("csv", blur_km=5)[0]
    assert archive.namelist() == [f"oak-07/{events[index].clip}" for index in (0, 3)]
    with soundfile.SoundFile(io.BytesIO(archive.read(archive.namelist()[0]))) as clip:
        assert f"Serial: oak-07\nLoc Position: {row['latitude']} {row['longitude']}" in clip.comment
        assert np.array_equal(clip.read(dtype="int32"), SAMPLES)
    assert b"43.61234" in b"".join(create_export("clips").generate_chunks())


def test_export_reviewed_lists_detections_and_alerts(store, events, read_table):
    with store.begin_write() as repositories:
        repositories.reviews.set_verdict("oak-07", events[0].id, "confirmed", "")
        alert_id = compute_alert_id("oak-07", events[3].episode)
        repositories.incidents.append_entry(alert_id, "alert", "verdict", verdict="rejected")
    assert [(row["label"], row["review"]) for row in read_table("reviewed")] == [
        ("Strix aluco", "confirmed"),
        ("chainsaw", "rejected"),
    ]
