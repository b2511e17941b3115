import pytest

from edgesound_gateway.store import Database


@pytest.fixture
def sqlite_store(tmp_path):
    with Database(f"sqlite:///{tmp_path}/gateway.db") as database:
        yield database
