"""The files that `edgesound provision` writes."""

import re
from pathlib import Path

import pytest
import yaml

from edgesound.common.errors import ConfigError
from edgesound.common.yaml_settings import load_settings
from edgesound.config.recorder import RecorderConfig
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.provision.command import provision_fleet
from support.tools import (
    ROOT,
    write_yaml,
)

SITES = "station,latitude,longitude\noak-07,43.6,3.9\nelm-2,-1,0\n"


def update_yaml(path, **settings):
    return write_yaml(path, **yaml.safe_load(path.read_text()) | settings)


@pytest.fixture
def sites_path(tmp_path):
    (tmp_path / "sites.csv").write_text(SITES)
    return tmp_path / "sites.csv"


def test_provision_uses_var_lib_only_with_broker_dir(sites_path, tmp_path):
    fleet = tmp_path / "fleet"

    def load_paths():
        recorder = load_settings(fleet / "stations" / "oak-07" / "recorder.yaml", RecorderConfig)
        gateway = load_settings(fleet / "gateway" / "gateway.yaml", GatewayConfig)
        return (
            recorder.models_dir,
            recorder.data_directory,
            Path(gateway.database.removeprefix("sqlite:///")),
        )

    provision_fleet(fleet, sites_path, "localhost", None, [])
    assert all(path.is_relative_to(tmp_path) for path in load_paths())
    edited_text = update_yaml(fleet / "stations" / "elm-2" / "recorder.yaml", threads=2).read_text()
    provision_fleet(fleet, sites_path, None, Path("/etc/mosquitto/conf.d/edgesound"), [])
    assert all(path.is_relative_to("/var/lib/edgesound") for path in load_paths())
    assert (fleet / "stations" / "elm-2" / "recorder.yaml").read_text() == edited_text


def test_provision_refuses_to_overwrite_its_table(sites_path, tmp_path):
    fleet = tmp_path / "fleet"
    provision_fleet(fleet, sites_path, "localhost", None, [])
    table_path = sites_path.replace(fleet / "mosquitto" / "rights")
    with pytest.raises(ConfigError, match="would overwrite the input"):
        provision_fleet(fleet, table_path, None, None, [])
    assert table_path.read_text() == SITES


def test_provision_warns_of_a_broker_dir_that_apparmor_denies(sites_path, tmp_path, caplog):
    documented = re.search(r"--broker-dir (/\S+)", (ROOT / "docs" / "fleet.md").read_text())[1]
    assert documented.startswith("/etc/mosquitto/conf.d/")
    provision_fleet(tmp_path / "fleet", sites_path, "localhost", Path(documented), [])
    assert "AppArmor" not in caplog.text
    provision_fleet(tmp_path / "fleet", sites_path, None, Path("/etc/mosquitto/edgesound"), [])
    assert "AppArmor" in caplog.text
