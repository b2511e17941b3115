"""Selection of a source from the settings, and the `files` source."""

import numpy as np
import pytest
import soundfile

from edgesound.common.errors import ConfigError
from edgesound.common.yaml_settings import load_settings
from edgesound.config.recorder import RecorderConfig
from edgesound.sources.base import AudioBlock, AudioGap
from edgesound.sources.microphone import MicrophoneSource
from edgesound.sources.registry import create_configured_source


def load_source(config_path):
    return create_configured_source(load_settings(config_path, RecorderConfig))


@pytest.mark.parametrize(
    "settings",
    [{}, {"audio": {"device": "USB"}}, {"sources": [{"type": "microphone", "device": "USB"}]}],
)
def test_create_configured_source_selects_the_microphone(recorder_file, settings):
    assert isinstance(load_source(recorder_file(**settings)), MicrophoneSource)


@pytest.mark.parametrize(
    ("entry", "expected_message"),
    [
        ({"type": "registry"}, "sources.0.type is 'registry'.* one of files, microphone"),
        ({"type": "microphone", "channel": 99}, "sources.0.channel"),
        ({"type": "files"}, "sources.0.paths"),
    ],
)
def test_create_configured_source_names_an_invalid_key(recorder_file, entry, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        load_source(recorder_file(sources=[entry]))


def test_read_blocks_marks_each_file_and_reports_an_unreadable_one(recorder_file, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(8000 * 30), 8000)
    soundfile.write(tmp_path / "c.wav", np.zeros(16_000), 16_000)
    (tmp_path / "b.wav").touch()
    entry = {"type": "files", "paths": ["a.wav", "b.wav", "c.wav"]}  # relative to the settings file
    items = list(
        load_source(recorder_file(sources=[entry])).read_blocks(lambda: False, lambda: True)
    )
    blocks = [item for item in items if isinstance(item, AudioBlock)]
    (gap,) = [item for item in items if isinstance(item, AudioGap)]
    assert [block.rate_hz for block in blocks if block.starts_segment] == [8000, 16_000]
    assert sum(block.duration_s for block in blocks) == pytest.approx(31)
    assert "b.wav" in gap.error_message
