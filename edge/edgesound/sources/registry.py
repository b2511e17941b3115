"""Finds audio sources by name: each is a module that exports `Settings` and `create_source`."""

from collections.abc import Sequence
from pathlib import Path

from edgesound import sources
from edgesound.common.plugins import import_plugin, validate_options
from edgesound.config.plugins import PluginSettings
from edgesound.config.recorder import RecorderConfig
from edgesound.sources import files
from edgesound.sources.base import AudioSource

_SUPPORT_MODULES = ("base", "capture_client", "capture_process", "registry")


def create_source(entry: PluginSettings, key: str = "sources.0") -> AudioSource:
    """Validate `entry` and create its source, which opens nothing yet. Errors name `key`."""
    module = import_plugin(sources, entry.type, key=f"{key}.type", exclude=_SUPPORT_MODULES)
    settings = validate_options(module.Settings, entry.options, key, entry.base_directory)
    source: AudioSource = module.create_source(settings)
    return source


def create_configured_source(
    config: RecorderConfig, inputs: Sequence[Path] = (), *, real_time: bool = False
) -> AudioSource:
    """The files in `inputs`, or else the entry of `sources`, or else the microphone in `audio`."""
    if inputs:
        # model_construct: paths from the command line are used as typed, with no expansion.
        return files.create_source(
            files.Settings.model_construct(
                paths=list(inputs), real_time=real_time, channel=config.audio.channel
            )
        )
    if config.sources:
        return create_source(config.sources[0])
    options = config.audio.model_dump(exclude_unset=True)
    return create_source(PluginSettings(type="microphone", options=options), "audio")
