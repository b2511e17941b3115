"""Opening a database, and failures in a transaction."""

import subprocess
import sys

import pytest

from edgesound.common.errors import EdgesoundError
from edgesound_gateway.store import Database, StoreError
from support.gateways import execute_sql, restore_database
from support.tools import find_free_port


def test_open_leaves_a_foreign_or_newer_file_unchanged(tmp_path):
    (tmp_path / "notes.db").write_text("my notes" * 100)
    with pytest.raises(EdgesoundError, match="Check `database`"):
        Database(f"sqlite:///{tmp_path}/notes.db")
    assert (tmp_path / "notes.db").read_text() == "my notes" * 100
    url = f"sqlite:///{tmp_path}/newer.db"
    restore_database(url, "gateway-1.sqlite.sql")
    execute_sql(url, "UPDATE about SET format = 99")
    with pytest.raises(EdgesoundError, match="Upgrade edgesound"):
        Database(url)


def test_open_names_an_unreachable_database_without_its_password():
    with pytest.raises(EdgesoundError, match="Connection refused") as raised:
        Database(f"postgresql://me:hunter2@127.0.0.1:{find_free_port()}/db")
    assert "hunter2" not in str(raised.value)


def test_open_takes_a_literal_path_and_does_not_import_alembic(tmp_path):
    path = tmp_path / "50%20 é?a=b" / "gateway.db"
    script = (
        "import sys; from edgesound_gateway.store import Database;"
        "Database(sys.argv[1]); Database(sys.argv[1]); assert 'alembic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, f"sqlite:///{path}"], check=True)
    assert path.is_file()


def test_begin_write_rolls_back_and_raises_store_error(store, database):
    def write_and_fail():
        with store.begin_write() as repositories:
            repositories.stations.set_provisioned_stations(["oak-07"], 1)
            repositories.requests.add_request("oak-07", "settings", "secret")

    execute_sql(database, "DROP TABLE requests")
    with pytest.raises(StoreError, match="requests") as raised:
        write_and_fail()
    assert raised.value.is_transient
    assert "secret" not in str(raised.value)
    with store.begin_read() as repositories:
        assert repositories.stations.list_station_names() == []
