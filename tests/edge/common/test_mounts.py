"""A data_dir on a disk that is not mounted, with a fake fstab and mount table."""

from types import SimpleNamespace

import pytest

from edgesound.common import mounts
from edgesound.config.recorder import RecorderConfig
from edgesound.setup.system_checks import check_disk
from support.samples import read_audio
from support.stations import SimulatedRecorder


@pytest.fixture
def fake_mounts(tmp_path, monkeypatch):
    def add_entry(table_path, mount_point):
        escaped = str(mount_point).replace(" ", r"\040")
        with table_path.open("a") as table:
            table.write(f"LABEL=field\t{escaped}  ext4 defaults,nofail 0 2\n")

    fstab, mount_table = tmp_path / "fstab", tmp_path / "mounts"
    fstab.write_text(f"#/dev/sdb1 {tmp_path} ext4\n\n/dev/root / ext4\n/swap none swap\n")
    mount_table.write_text("/dev/root / ext4 rw 0 0\n")
    monkeypatch.setattr(mounts, "FSTAB", fstab)
    monkeypatch.setattr(mounts, "MOUNT_TABLE", mount_table)
    monkeypatch.setattr(mounts, "REMOVABLE_ROOTS", (tmp_path / "media",))
    return SimpleNamespace(
        add_to_fstab=lambda path: add_entry(fstab, path),
        mount=lambda path: add_entry(mount_table, path),
    )


def test_require_mounted_follows_fstab_and_symlinks(fake_mounts, tmp_path):
    disk = tmp_path / "usb disk"
    (tmp_path / "link").symlink_to(disk / "data")
    fake_mounts.add_to_fstab(f"{disk}/")
    mounts.require_mounted(tmp_path / "usb disk 2")
    with pytest.raises(OSError, match=f"no disk is mounted at {disk}"):
        mounts.require_mounted(tmp_path / "link")
    fake_mounts.mount(disk)
    mounts.require_mounted(tmp_path / "link")


def test_require_mounted_needs_a_disk_or_existing_data_under_media(fake_mounts, tmp_path):
    for name in ("usb", "existing"):
        (tmp_path / "media" / name).mkdir(parents=True)
        with pytest.raises(OSError, match="no disk is mounted there"):
            mounts.require_mounted(tmp_path / "media" / name)
    fake_mounts.mount(tmp_path / "media" / "usb")
    mounts.require_mounted(tmp_path / "media" / "usb" / "data")
    (tmp_path / "media" / "existing" / "events.db").touch()
    mounts.require_mounted(tmp_path / "media" / "existing")


def test_recorder_buffers_events_until_the_disk_is_mounted(
    fake_mounts, built_in_classifiers, scene, tmp_path
):
    disk = tmp_path / "usb"
    disk.mkdir()
    fake_mounts.add_to_fstab(disk)
    with SimulatedRecorder(disk / "data", built_in_classifiers, privacy="off") as simulation:
        simulation.play_samples(read_audio(scene, 32_000), 32_000)
        alerts = simulation.list_events("alert")
        assert alerts
        assert "storage" in simulation.get_status().faults
        assert not list(disk.iterdir())
        fake_mounts.mount(disk)
        simulation.event_log.run_maintenance()
        assert not simulation.event_log.write_error
    with SimulatedRecorder(disk / "data", built_in_classifiers) as simulation:
        assert simulation.list_events("alert")[: len(alerts)] == alerts


def test_check_disk_fails_for_a_disk_that_is_not_mounted(fake_mounts, tmp_path):
    fake_mounts.add_to_fstab(tmp_path / "usb")
    config = RecorderConfig(station={"id": "oak-07"}, data_dir=tmp_path / "usb" / "data")
    result = check_disk(config, None)
    assert (result.level, "no disk is mounted" in result.message) == ("FAIL", True)
