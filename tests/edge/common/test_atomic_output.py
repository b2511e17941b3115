"""Atomic replacement of files, and detection of conflicting outputs."""

import os
import sys
from pathlib import Path

import pytest

from edgesound.common.atomic_output import check_outputs, open_atomically
from edgesound.common.errors import ConfigError


def test_check_outputs_rejects_one_file_for_two_outputs(tmp_path):
    check_outputs([Path(os.devnull), Path(os.devnull), None], [Path(os.devnull)])
    with pytest.raises(ConfigError, match="two outputs"):
        check_outputs([tmp_path / "out", tmp_path / "x" / ".." / "out"])


def test_open_atomically_keeps_the_symlink_and_permissions(tmp_path):
    target, symlink = tmp_path / ("long" * 63), tmp_path / "symlink"
    target.touch(0o640)
    symlink.symlink_to(target)
    with open_atomically(symlink) as file:
        file.write("é")
        file.flush()
        assert target.read_bytes() == b""
    assert (target.read_text("utf-8"), target.stat().st_mode & 0o777) == ("é", 0o640)
    assert symlink.is_symlink()
    assert set(tmp_path.iterdir()) == {target, symlink}


def test_open_atomically_writes_into_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with open_atomically(pipe) as file:
            file.write("text")
        assert reader.read() == "text"
    assert pipe.is_fifo()


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no symbolic links in /dev/fd")
def test_open_atomically_appends_to_a_redirected_descriptor(tmp_path):
    (path := tmp_path / "out").write_text("first ")
    with path.open("a") as redirected:
        with open_atomically(Path(f"/dev/fd/{redirected.fileno()}")) as file:
            file.write("second ")
        redirected.write("third")
    assert path.read_text() == "first second third"
