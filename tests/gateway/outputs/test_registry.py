"""The `outputs` list, and output types that are found by name."""

import sys

import pytest

from edgesound.common.errors import ConfigError
from edgesound.common.yaml_settings import load_settings
from edgesound_gateway import outputs
from edgesound_gateway.config.gateway import GatewayConfig
from edgesound_gateway.outputs.manager import OutputManager
from support.outputs import ALERT_TITLES, build_alert_events, ingest_events, wait_until_drained
from support.samples import build_detection, build_events, number_events
from support.tools import write_yaml

LABEL_FILE_MODULE = """
from edgesound.common.yaml_settings import FilePath, Section
from edgesound_gateway.outputs.base import DeliveryResult, OutputMessage

class Settings(Section):
    path: FilePath

class LabelFile:
    id = "labels"

    def __init__(self, path):
        self._path = path

    def build_messages(self, change):
        for event in change.events:
            yield OutputMessage(event.body.id, event.body.station, {"label": event.body.label})

    def send_message(self, message, idempotency_key):
        if message.payload["label"] == "Emu":
            return DeliveryResult("permanent_failure", "unsupported label")
        with self._path.open("a") as file:
            print(message.payload["label"], file=file)
        return DeliveryResult("delivered")

def create_output(settings, context):
    return LabelFile(settings.path)
"""


@pytest.fixture
def create_manager(tmp_path, sqlite_store):
    def create_from_yaml(*entries):
        path = write_yaml(tmp_path / "gateway.yaml", outputs=list(entries))
        return OutputManager(load_settings(path, GatewayConfig), sqlite_store)

    return create_from_yaml


def test_create_outputs_finds_a_new_module(tmp_path, sqlite_store, create_manager, monkeypatch):
    (tmp_path / "label_file.py").write_text(LABEL_FILE_MODULE)
    monkeypatch.setattr(outputs, "__path__", [*outputs.__path__, str(tmp_path)])
    events = number_events(build_events(build_detection(label="Emu"), build_detection()))
    with create_manager({"type": "label_file", "path": "labels.txt"}) as manager:
        del sys.modules[f"{outputs.__name__}.label_file"]
        ingest_events(sqlite_store, manager, *events)
        wait_until_drained(manager)
        (failure,) = manager.get_delivery_status(9).failures
    assert (tmp_path / "labels.txt").read_text() == "Strix aluco\n"
    assert (failure.output, failure.error_message) == ("outputs.0", "unsupported label")


def test_create_outputs_accepts_a_webhook_entry(sqlite_store, create_manager, endpoint):
    with create_manager({"type": "Webhook", "url": endpoint.url, "about": "alerts"}) as manager:
        ingest_events(sqlite_store, manager, *build_alert_events())
        wait_until_drained(manager)
    assert endpoint.titles == ALERT_TITLES


@pytest.mark.parametrize(
    ("entry", "expected_error"),
    [
        (
            {"type": "worker"},
            r"outputs.0.type is 'worker', but should be one of apprise, webhook\.",
        ),
        ({"type": "webhook"}, "outputs.0.url is missing"),
        ({"type": "webhook", "url": "ftp://hunter2"}, "outputs.0.url: a webhook should start"),
        ({"type": "apprise", "url": "nonsense://hunter2"}, "outputs.0 is not an address"),
    ],
)
def test_create_outputs_rejects_an_invalid_entry(create_manager, entry, expected_error):
    with pytest.raises(ConfigError, match=expected_error) as error_info:
        create_manager(entry)
    assert "hunter2" not in str(error_info.value)
