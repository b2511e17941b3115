import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesound.common.errors import ConfigError
from edgesound.common.yaml_settings import load_settings
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import load_classifier_set
from edgesound_gateway.config.gateway import GatewayConfig

VALID_YAML = """\
station:
  id: oak-07
  latitude: 43.6
  longitude: 3.9
audio: {device: fieldmic}
mqtt: {url: "mqtt://127.0.0.1:1883"}
birds:
  preset: calls
models_dir: models
"""


@pytest.fixture
def load_config(tmp_path):
    def load_config(text, settings_type=RecorderConfig):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(tmp_path / "c.yaml", settings_type)

    return load_config


def test_load_settings_resolves_paths_and_requires_only_the_id(load_config, tmp_path):
    assert load_config(VALID_YAML).models_dir == tmp_path / "models"
    minimal_config = load_config("station: {id: a}")
    assert (minimal_config.mqtt, minimal_config.birds.base_threshold) == (None, 0.5)
    assert load_config(VALID_YAML).birds.base_threshold == 0.155


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + VALID_YAML.encode(),
        VALID_YAML.encode("utf-16"),
        VALID_YAML.replace("\n", "\r\n"),
        VALID_YAML.replace("\n", "  \n\n"),
        VALID_YAML.replace("station", "Station")
        .replace("calls", "Calls")
        .replace("s_dir", "s-dir"),
        VALID_YAML.replace("43.6", '"43.6"') + "alerts:\n",
    ],
)
def test_load_settings_accepts_editor_variants(load_config, content):
    assert load_config(content) == load_config(VALID_YAML)


def test_load_settings_preserves_strings_and_zero_coordinates(load_config):
    config = load_config("station: {id: 007, latitude: -1, longitude: 0}\nbirds: {language: no}")
    assert (config.station.id, config.birds.language) == ("007", "no")
    assert config.station.position == (-1, 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("latitude", "lattitude", "line 3: station has an unknown key 'lattitude'. Did you mean"),
        ("birds:", "brids:", "line 7: .*Did you mean 'birds'"),
        ("  latitude", "\tlatitude", "line 3: .*spaces, not tabs"),
        ("43.6", "43,6", "line 3: station.latitude is '43,6', but should be a valid number"),
        ("43.6", "143.6", "line 3: station.latitude is '143.6', but should be from -90 to 90."),
        ("43.6", "nan", "line 3: station.latitude"),
        ("  longitude: 3.9\n", "", "both latitude and longitude"),
        ("oak-07", "oak/07", "line 2: station.id: 'oak/07' should be"),
        ("  id: oak-07\n", "", "station.id is missing"),
        ("models_dir: models", "birds: off", "line 9: birds is also set on line 7"),
        ("preset: calls", "min_hits: 4", "at most 3 windows"),
        ("preset: calls", "hop_s: 4", "line 8: birds.hop_s is '4', but should be from 0.1 to 3."),
        ("preset: calls", "threshold: 50", "greater than 0 and less than 1"),
        ("preset: calls", "preset:calls", "space after each colon"),
        ("mqtt://", "http://", "line 6: mqtt: url should look like"),
        ('1883"', '1883", ca_file: ca.pem', "Use mqtts://"),
        ("models_dir: models", "soundscape: {count_rule: {geophony: 52}}", "from 1 to 51"),
        ("models_dir: models", "x: " + "[" * 5000, "nests deeper"),
        ("preset: calls", "hours: dawn", "line 8: birds.hours: 'dawn' should look like"),
        ("preset: calls", "duty: {length_s: 90, every_s: 60}", "every_s is only 60"),
        ("longitude: 3.9", "longitude: 3.9\n  timezone: Paris", "Unknown time zone"),
        (
            "  latitude: 43.6\n  longitude: 3.9",
            "samples: {hours: sunset to 4}",
            "uses sunrise or sunset",
        ),
        ("models_dir: models", "samples: on\nprivacy: no_audio", "privacy is no_audio"),
        ("models_dir: models", "power: {stop_below: 50}", "at most the previous one"),
        ("models_dir: models", "power: {stop_below: 95}", "95.*should be from 0 to 90"),
        ("models_dir: models", "alerts: {saw: {gap_s: -1}}", "should be from 0 to 86400"),
        ("models_dir: models", "sources: [files]", "audio and sources are both set"),
        ("audio: {device: fieldmic}", "sources: [{rate_hz: 1}]", "line 5: sources.0.type is miss"),
        ("models_dir: models", "x: &x [*x]", "nests deeper"),
    ],
)
def test_load_settings_reports_the_cause_and_line(load_config, old, new, message):
    with pytest.raises(ConfigError, match=message):
        load_config(VALID_YAML.replace(old, new))


@pytest.mark.parametrize(
    "mqtt",
    [
        "{url: 'mqtt://me:hunter2@host:port'}",
        "{url: 'mqtt://h', password: hunter2}",
        "{url: 'mqtt://h', username: me, password: a,hunter2}",
        "{url: 'mqtt://h', username: me, password: *hunter2}",
        "{url: 'mqtt://h', username: me, password: [hunter2]}",
        "{url: 'mqtt://h', username: me, password: 'hunter2}",
        "{url: 'mqtt://h', username: me, password: !hunter2 }",
        "mqtt://me:hunter2@host",
    ],
)
def test_load_settings_hides_passwords_in_errors(load_config, mqtt):
    with pytest.raises(ConfigError) as error_info:
        load_config(f"station: {{id: a}}\nmqtt: {mqtt}")
    assert "hunter2" not in str(error_info.value)


def test_read_credentials_from_the_url_or_a_file(load_config, tmp_path):
    in_url = load_config("station: {id: a}\nmqtt: {url: 'mqtts://me:p%40ss@h'}")
    assert (in_url.mqtt.read_credentials(), in_url.mqtt.address) == (("me", "p@ss"), "h:8883")
    assert "p%40ss" not in repr(in_url)
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfp@ss\r\n")
    in_file = load_config(
        "station: {id: a}\nmqtt: {url: 'mqtt://h', username: me, password_file: secret}"
    )
    assert in_file.mqtt.read_credentials() == ("me", "p@ss")


@given(
    index=st.integers(0, len(VALID_YAML)),
    inserted_text=st.text(":-[]{}&*!|>'\"%@`#,?\t\n a1\0", max_size=4),
)
def test_load_settings_raises_only_config_error_for_typos(tmp_path_factory, index, inserted_text):
    path = tmp_path_factory.getbasetemp() / "typed.yaml"
    path.write_text(VALID_YAML[:index] + inserted_text + VALID_YAML[index:])
    try:
        assert load_settings(path, RecorderConfig).station.id
    except ConfigError as error:
        assert str(error).startswith(str(path))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("alerts: {saw: {labels: chainsow}}", "no label or group 'chainsow'. Did you mean"),
        ("alerts: {gunshot: {model: cnn10}}", "no evidence for 'gunshot'.*Get the full CNN10"),
        ("alerts: {chainsaw: {close_score: 0.99}}", "close_score is 0.99; lower it"),
        ("alerts: {chainsaw: {unless: vehicel}}", "Did you mean 'vehicle'"),
        ("alerts: {gun: {model: birdnet}}", "needs birdnet"),
        ("birds: {preset: calls}", "no BirdNET in"),
        ("soundscape: off", "no model to run"),
    ],
)
def test_load_classifier_set_rejects_unsupported_settings(load_config, tmp_path, settings, message):
    with pytest.raises(ConfigError, match=message):
        load_classifier_set(load_config(f"station: {{id: a}}\n{settings}"), tmp_path)


def test_load_classifier_set_derives_default_rules_from_the_model(load_config, tmp_path, cnn10_dir):
    config = load_config("station: {id: a}\nalerts: {Aircraft: off, chainsaw: {gap_s: 2}}")
    built_in, converted = (
        load_classifier_set(config, tmp_path),
        load_classifier_set(config, cnn10_dir),
    )
    assert list(built_in.by_id) == ["cnn10", "gunshot"]
    assert list(converted.by_id) == ["cnn10", "gunshot", "cnn10_builtin"]
    assert len(converted.soundscape_classifier.labels) == 527
    rules = {rule.name: rule for rule in converted.rules}
    assert set(rules) == {"chainsaw", "vehicle", "siren", "gunshot", "anthropophony"}
    assert (rules["chainsaw"].gap_s, rules["chainsaw"].classifier_id) == (2, "cnn10_builtin")
    assert all(rules[rule.name].model == rule.model for rule in built_in.rules)
    assert (rules["gunshot"].min_duration_s, rules["anthropophony"].min_duration_s) == (0, 15)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("http: {host: 0.0.0.0}", "set a password"),
        ("database: mysql://me:hunter2@h/db", "should look like sqlite"),
        ("notify: [{webhook: 'ftp://hunter2'}]", "should start with https"),
        ("htpp: {port: 1}", "Did you mean 'http'"),
    ],
)
def test_load_settings_reports_gateway_errors_without_secrets(load_config, settings, message):
    with pytest.raises(ConfigError, match=message) as error_info:
        load_config(settings, GatewayConfig)
    assert "hunter2" not in str(error_info.value)
