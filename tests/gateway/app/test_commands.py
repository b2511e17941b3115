"""`edgesound send`."""

from edgesound.config.overlay import TUNED_HEADING, apply_overlay
from edgesound.config.recorder import RecorderConfig
from edgesound_gateway.app.commands import open_database, send_settings
from edgesound_gateway.config.gateway import GatewayConfig

EARLIER = "alerts:\n  boat: {labels: Boat}\nbirds: {hop_s: 2, threshold: 0.7}\n"
TUNED = f"""{TUNED_HEADING}
station: {{id: tuned}}
models_dir: /models
mqtt: {{url: "mqtt://127.0.0.1", password: secret}}
birds:
  threshold: 0.4
  language: 'no'
  duty: null
  thresholds: {{Strix aluco: 0.61}}
"""


def test_send_settings_accepts_tuned_output_and_names_dropped_keys(tmp_path, caplog):
    (tmp_path / "oak-07.key").write_text("ab" * 32)
    config = GatewayConfig(database=f"sqlite:///{tmp_path}/gateway.db", keys_dir=tmp_path)
    with open_database(config, create=True) as database:
        for text in (EARLIER, TUNED):
            assert "drops" not in caplog.text
            (tmp_path / "settings.yaml").write_text(text)
            assert send_settings(config, tmp_path / "settings.yaml", ["oak-07"], 0)
        with database.begin_read() as repositories:
            (request,) = repositories.requests.list_requests("oak-07", "settings", 1)
    assert "oak-07: this replaces the settings sent earlier" in caplog.text
    assert "drops alerts.boat, birds.hop_s." in caplog.text
    assert "secret" not in request.text
    birds = apply_overlay(RecorderConfig(station={"id": "oak-07"}), request.text).birds
    assert (birds.threshold, birds.language, birds.duty) == (0.4, "no", None)
    assert birds.thresholds == {"Strix aluco": 0.61}
