"""`edgesound import`."""

import json
from contextlib import closing

from edgesound.audio.ring_buffer import AudioSegment
from edgesound.clips.flac import encode_flac
from edgesound.detect.findings import Candidates
from edgesound.protocol.clip_names import build_clip_name
from edgesound.store.event_log import LOG_FILE, EventLog
from edgesound_gateway.ingest.importer import import_events
from edgesound_gateway.store import ClipFiles
from support.samples import build_detection_events, build_events, generate_hiss
from support.tools import export_events, run_edgesound, write_yaml


def test_import_merges_events_and_clips_once(recorder_file, scene, database, tmp_path):
    root = tmp_path / "root"
    recorder_config = recorder_file(data_dir=root / "var" / "lib" / "edgesound")
    run_edgesound("run", "--config", recorder_config, "--input", scene)
    events = export_events(recorder_config)
    config = write_yaml(tmp_path / "gateway.yaml", database=database, clips_dir="clips")
    (tmp_path / "partial.jsonl").write_text(f"{json.dumps(events[1])}\n\nnot JSON\n")
    sources = tmp_path / "partial.jsonl", tmp_path / "missing directory", root, root
    result = run_edgesound("import", *sources, "--config", config, status=1)
    assert [line.split(": ")[1] for line in result.stdout.splitlines()] == [
        "1 new events, 0 already stored, 0 new clips, 1 unreadable",
        "2 new events, 1 already stored, 1 new clips",
        "0 new events, 3 already stored, 0 new clips",
    ]
    assert "line 3 is not an event" in result.stderr
    assert export_events(config) == events
    imported_clip = tmp_path / "clips" / "oak-07" / events[0]["clip"]
    assert imported_clip.read_bytes() == next(root.rglob("*.flac")).read_bytes()


def _build_flac():
    return encode_flac(AudioSegment(0, generate_hiss(2, level=0.1), 32_000), {})


def _write_card(directory, clip_count):
    """Return the clips' paths. The last record holds candidates."""
    names = [build_clip_name("oak-07", "Strix aluco", 0, "clip", 0.9) for _ in range(clip_count)]
    events = build_detection_events(clip_count)
    records = [e.model_copy(update={"clip": name}) for e, name in zip(events, names, strict=True)]
    records += build_events(Candidates(start_s=0, label="Strix aluco", model="m", hits=((0, 0.2),)))
    (directory / "clips" / "Strix_aluco").mkdir(parents=True)
    with closing(EventLog(directory / LOG_FILE, "oak-07")) as log:
        log.append_records(records)
    paths = [directory / "clips" / name for name in names]
    for path in paths:
        path.write_bytes(_build_flac())
    return paths


def test_import_events_names_bad_clips_and_restores_lost_ones(store, tmp_path, caplog):
    intact, truncated, missing = _write_card(tmp_path / "card", 3)
    truncated.write_bytes(truncated.read_bytes()[:20_000])
    missing.unlink()
    clip_files = ClipFiles(tmp_path / "clips", store)
    result = import_events(tmp_path / "card", store, clip_files)
    assert (result.clip_count, result.error_count, result.missing_clips) == (1, 1, [missing])
    assert f"{truncated.name} is" in caplog.text
    (stored,) = (tmp_path / "clips").rglob("*.flac")
    for damage_clip in (stored.unlink, lambda: stored.write_bytes(b"fLaC")):
        damage_clip()
        assert import_events(tmp_path / "card", store, clip_files).clip_count == 1
        assert stored.read_bytes() == intact.read_bytes()


def test_import_events_stores_candidates_once(store, tmp_path):
    _write_card(tmp_path / "card", 1)
    counts = [import_events(tmp_path / "card", store, None).candidate_count for _ in range(2)]
    assert counts == [1, 0]
    with store.begin_read() as repositories:
        (candidates,) = repositories.candidates.stream_candidates("oak-07")
    assert (candidates.label, candidates.hits) == ("Strix aluco", [[0, 0.2]])
