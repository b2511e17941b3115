"""`provision --template`."""

import pytest

from edgesound.common.errors import ConfigError
from edgesound.common.yaml_settings import load_settings
from edgesound.config.recorder import RecorderConfig
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.provision.command import provision_fleet


@pytest.fixture
def provision_stations(tmp_path):
    def provision_and_load(template_text, *stations):
        sites_path, template_path = tmp_path / "sites.csv", tmp_path / "template.yaml"
        sites_path.write_text("station,lat,lon\n" + "".join(f"{s},17,-89\n" for s in stations))
        template_path.write_text(template_text or "")
        fleet = tmp_path / "fleet"
        provision_fleet(fleet, sites_path, "localhost", None, [], template_text and template_path)
        paths = (fleet / "stations" / station / "recorder.yaml" for station in stations)
        return [load_settings(path, RecorderConfig) for path in paths]

    return provision_and_load


def test_provision_applies_remembers_and_replaces_a_template(provision_stations, tmp_path):
    template = "Birds: {threshold: 0.6}\nRemote: {Alert-Clips: on}\nstation: {timezone: -06:00}"
    (oak,) = provision_stations(template, "oak")
    assert (oak.birds.threshold, oak.remote.alert_clips, oak.remote.clips) == (0.6, True, False)
    assert (oak.station.position, oak.mqtt.username) == ((17, -89), "oak")
    gateway = load_settings(tmp_path / "fleet" / "gateway" / "gateway.yaml", GatewayConfig)
    assert gateway.timezone == oak.station.timezone
    assert provision_stations(None, "oak", "ash")[1].remote.alert_clips
    with (tmp_path / "fleet" / "stations" / "ash" / "recorder.yaml").open("a") as file:
        file.write("threads: 2\n")
    oak, ash = provision_stations("birds: {threshold: 0.7}", "oak", "ash")
    assert (oak.birds.threshold, oak.remote.alert_clips) == (0.7, False)
    assert (ash.birds.threshold, ash.threads) == (0.6, 2)


@pytest.mark.parametrize(
    ("template_text", "expected_error"),
    [
        ("threads: 1\nbirds: {treshold: 0.6}", "line 2: .*threshold"),
        ("station:\n  ID: oak", "line 2: station.id is set for each station"),
        ("mqtt: {password: secret}", "mqtt.password is set for each station"),
        ("remote: on", "line 1: remote should hold"),
        ("- birds", "should hold `key: value` lines"),
    ],
)
def test_provision_rejects_an_invalid_template_before_writing(
    provision_stations, tmp_path, template_text, expected_error
):
    with pytest.raises(ConfigError, match=expected_error):
        provision_stations(template_text, "oak")
    assert not (tmp_path / "fleet").exists()
