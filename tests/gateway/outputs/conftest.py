import pytest

from edgesound_gateway.config.gateway import build_sqlite_url
from edgesound_gateway.outputs import worker
from edgesound_gateway.store import Database
from support.outputs import HttpEndpoint


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setattr(worker, "MIN_RETRY_DELAY_S", 0.005)
    monkeypatch.setattr(worker, "MAX_RETRY_DELAY_S", 0.005)
    with HttpEndpoint() as http_endpoint:
        yield http_endpoint


@pytest.fixture
def sqlite_store(tmp_path):
    with Database(build_sqlite_url(tmp_path / "gateway.db")) as database:
        yield database
