"""The `notify` setting."""

import pytest

from edgesound.common.errors import ConfigError
from edgesound.common.yaml_settings import load_settings
from edgesound_gateway.config.gateway import GatewayConfig
from support.outputs import build_config
from support.tools import write_yaml


@pytest.mark.parametrize(
    "host",
    ["127.0.0..1", ".localhost", "local host", "localhost:99999", "localhost:0", "localhost:x",
     "[::1", "", f"{'a' * 64}.localhost", "user:\u4e16@localhost"],
)  # fmt: skip
def test_load_rejects_a_malformed_webhook(tmp_path, host):
    path = write_yaml(tmp_path / "gateway.yaml", notify=[{"webhook": f"http://{host}/hunter2"}])
    with pytest.raises(ConfigError, match="host, port or credentials") as error_info:
        load_settings(path, GatewayConfig)
    assert "hunter2" not in str(error_info.value)


@pytest.mark.parametrize(
    "host", ["[::1]:81", "localhost.", "a_b.localhost", "ü.localhost", "a:b@localhost"]
)
def test_load_accepts_an_unusual_webhook(host):
    assert build_config({"webhook": f"https://{host}/a b"}).notify
