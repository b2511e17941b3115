import os

import pytest


@pytest.fixture
def data_directory(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def change_boot_id(tmp_path, monkeypatch):
    def write_boot_id():
        (tmp_path / "boot_id").write_text(os.urandom(8).hex())
        monkeypatch.setattr("edgesound.store.checkpoint.BOOT_ID_PATH", tmp_path / "boot_id")

    return write_boot_id
