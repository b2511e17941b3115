"""Clip quotas and eviction."""

import re
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesound.clips import clip_store
from edgesound.clips.clip_store import ClipStore
from edgesound.config.clips import ClipSettings, SampleSettings
from edgesound.protocol.clip_names import build_clip_name, is_valid_clip_name, sanitize_file_name
from edgesound.protocol.timestamps import parse_time
from edgesound.store.failover_log import LOW_DISK_BYTES, FailoverEventLog
from support.samples import build_detection_events
from support.stations import NOON

DAY_S = 86_400


def create_store(directory, samples_mb=None, **clips):
    return ClipStore(directory, ClipSettings(**clips), SampleSettings(max_mb=samples_mb))


def submit_clip(store, label, utc_s, score=0.9, size=10, role=None):
    role = role or store.select_role(label, utc_s, score, 0.5)
    return bool(role) and store.write_clip(
        build_clip_name("oak-07", label, utc_s, role, score), bytes(size)
    )


def count_clips(store):
    return Counter(path.parent.name for path in store.directory.glob("*/*.flac"))


def test_select_role_spreads_the_daily_quota_over_score_bands_across_restarts(tmp_path):
    store = create_store(tmp_path, per_day=8)
    assert sum(submit_clip(store, "owl", NOON, 0.55) for _ in range(20)) == 3  # the first ever
    store = create_store(tmp_path, per_day=8)
    assert not submit_clip(store, "owl", NOON, 0.6)
    stored_scores = [
        score
        for score in (0.52, 0.7, 0.8, 0.99) * 9
        if submit_clip(store, "owl", NOON + DAY_S, score)
    ]
    assert Counter(stored_scores) == {0.52: 2, 0.7: 2, 0.8: 2, 0.99: 2}
    assert submit_clip(store, "raven", NOON + DAY_S)


def test_write_clip_evicts_the_largest_label_first_and_keeps_foreign_files(tmp_path):
    store = create_store(tmp_path, per_day=1000, max_mb=2)
    for label in ["rare"] * 5 + ["common"] * 4:
        submit_clip(store, label, NOON, size=100_000)
    submit_clip(store, "saw", NOON, size=100_000, role="alert")
    clip_path = next(store.directory.glob("common/*_clip*"))
    foreign_files = [
        store.directory / name
        for name in ("common/a.mp3", "common/é.flac", "best/" + clip_path.name)
    ]
    foreign_files[2].parent.mkdir()
    for foreign_file in foreign_files:
        shutil.copy(clip_path, foreign_file)
    store = create_store(tmp_path, per_day=1000, max_mb=2)
    assert all(submit_clip(store, "common", NOON + n, size=100_000) for n in range(1, 60))
    assert count_clips(store) == {"rare": 5, "saw": 1, "common": 14 + 1, "best": 1}
    assert len(list(store.directory.glob("common/*_first*"))) == 3
    assert all(foreign_file.exists() for foreign_file in foreign_files)
    assert all(submit_clip(store, "plane", NOON + n, size=100_000, role="alert") for n in range(40))
    assert count_clips(store) == {"rare": 3, "saw": 1, "common": 3 + 1, "best": 1, "plane": 13}


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """Its free space is `disk.size` less the audio on it."""

    class FakeDisk:
        size = 10**10

        @property
        def free(self):
            return self.size - sum(path.stat().st_size for path in tmp_path.rglob("*.flac"))

    disk = FakeDisk()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    return disk


def test_write_clip_stops_samples_and_then_evicts_clips_on_a_full_disk(tmp_path, disk):
    store = create_store(tmp_path, per_day=1000)
    disk.size = clip_store.SAMPLE_RESERVE_BYTES + 25
    assert [submit_clip(store, "", NOON, None, role="sample") for _ in range(3)] == [
        True,
        True,
        False,
    ]
    assert store.lacks_space(disk.free)
    disk.size = clip_store.CLIP_RESERVE_BYTES + 75
    assert all(submit_clip(store, "owl", NOON + n) for n in range(20))
    assert count_clips(store) == {"samples": 2, "owl": 5}


def test_write_clip_deletes_samples_only_for_max_mb(tmp_path):
    store = create_store(tmp_path, samples_mb=1)
    assert all(submit_clip(store, "", NOON + n, None, 400_000, "sample") for n in range(5))
    assert sorted(path.name[16:22] for path in store.directory.rglob("*.flac")) == [
        "120003",
        "120004",
    ]


def test_free_disk_space_deletes_all_audio_before_events_are_pruned(tmp_path, disk):
    store = create_store(tmp_path)
    with FailoverEventLog(tmp_path, "oak-07", store.free_disk_space) as event_log:
        event_log.run_with_log(lambda log: log.append_records(build_detection_events(500)))
        event_log.run_with_log(
            lambda log: log.outbox.record_acknowledgements(
                [item.key for item in log.outbox.list_pending(500)], []
            )
        )
        for role in ("clip", "first", "alert", "sample"):
            submit_clip(store, "owl", NOON, role=role, size=1000)
        disk.size = LOW_DISK_BYTES + 1
        event_log.run_maintenance()
        assert not count_clips(store)
        assert event_log.run_with_log(lambda log: log.list_extents(1))[0].first == 1


@given(st.text(max_size=300) | st.sampled_from(["Cooper's Hawk", "a/../../b", "Mésange", "сова"]))
def test_build_clip_name_gives_a_safe_unique_name_for_any_label(label):
    name = build_clip_name("oak-07", label, NOON, "clip", 0.5)
    assert re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,90}/[A-Za-z0-9_-]+\.flac", name)
    assert is_valid_clip_name(name)
    assert sanitize_file_name(label) != sanitize_file_name(label + "é")


def test_build_clip_name_uses_utc_in_a_repeated_hour():
    moments = (parse_time(f"2027-10-31T02:30:00+0{hours}:00") for hours in (2, 1))
    names = [build_clip_name("oak-07", "Strix aluco", moment, "clip", 0.8) for moment in moments]
    assert [name[:42] for name in names] == [
        f"Strix_aluco/oak-07_20271031_0{hour}3000Z_clip80" for hour in (0, 1)
    ]


def test_select_role_counts_evicted_clips_against_the_quota(tmp_path):
    store = create_store(tmp_path, per_day=8, max_mb=1)
    for _ in range(3):
        assert submit_clip(store, "owl", NOON - DAY_S, size=250_000)
    assert sum(submit_clip(store, "owl", NOON, size=200_000) for _ in range(20)) == 2
    assert count_clips(store) == {"owl": 4}
