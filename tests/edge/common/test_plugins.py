"""Plugin discovery and option validation."""

import importlib
import sys
from typing import Annotated

import pytest
from pydantic import Field

from edgesound.common.errors import ConfigError
from edgesound.common.plugins import import_plugin, list_plugins, validate_options
from edgesound.common.yaml_settings import FilePath, Section, load_settings
from edgesound.config.recorder import RecorderConfig


class ToneSettings(Section):
    frequency_hz: Annotated[int, Field(ge=20, le=20_000)] = 440
    log_file: FilePath | None = None


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "toy_plugins").mkdir()
    for name in ("__init__", "_private", "base", "tone"):
        (tmp_path / "toy_plugins" / f"{name}.py").write_text(f"NAME = {name!r}\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("toy_plugins")
    for name in ("toy_plugins", "toy_plugins.tone"):
        sys.modules.pop(name, None)


def test_list_plugins_imports_no_module(package):
    assert list_plugins(package, exclude=["base"]) == ["tone"]
    assert "toy_plugins.tone" not in sys.modules


def test_import_plugin_suggests_the_closest_name(package):
    assert import_plugin(package, "tone").NAME == "tone"
    with pytest.raises(ConfigError, match=r"type is 'tones', but should be one of tone\. Did you"):
        import_plugin(package, "tones", exclude=["base"])


def test_validate_options_resolves_paths_against_the_settings_file(tmp_path):
    path = tmp_path / "recorder.yaml"
    path.write_text("station: {id: a}\nsources: [{Type: Tone, Frequency-Hz: 50, log_file: a.txt}]")
    (entry,) = load_settings(path, RecorderConfig).sources
    settings = validate_options(ToneSettings, entry.options, "sources.0", entry.base_directory)
    assert (entry.type, settings.frequency_hz, settings.log_file) == (
        "tone",
        50,
        tmp_path / "a.txt",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frequency_hz": "5"}, "sources.0.frequency_hz is '5', but should be from 20 to 20000."),
        ({"frequency": "50"}, "sources.0 has an unknown key 'frequency'. Did you mean"),
        ({"frequency_hz": "hunter2"}, "sources.0.frequency_hz should be a valid integer"),
        ({"hunter2": None}, "Valid keys are frequency_hz, log_file."),
    ],
)
def test_validate_options_reports_the_key_and_range_without_secrets(options, message):
    with pytest.raises(ConfigError, match=message) as error_info:
        validate_options(ToneSettings, options, "sources.0")
    assert "hunter2" not in str(error_info.value)
