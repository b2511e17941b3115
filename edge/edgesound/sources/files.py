"""The `files` source: replays recordings, in order."""

import time
from collections.abc import Callable, Generator
from itertools import chain
from typing import Annotated

from pydantic import Field

from edgesound.audio.files import AudioFile, find_audio_files
from edgesound.common.errors import AudioError
from edgesound.common.yaml_settings import FilePath, Section
from edgesound.config.recorder import Channel
from edgesound.sources.base import AudioBlock, AudioGap


class Settings(Section):
    paths: Annotated[list[FilePath], Field(min_length=1)]  #: Audio files, or directories of them.
    real_time: bool = False  #: Replay at the recordings' own speed, instead of at full speed.
    channel: Channel | None = None  #: The channel to analyze, counted from 1. By default their mix.


class FileSource:
    id: str | None = None
    is_live = False

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def read_blocks(
        self, is_stop_requested: Callable[[], bool], is_enabled: Callable[[], bool]
    ) -> Generator[AudioBlock | AudioGap, None, None]:
        paths = find_audio_files(self._settings.paths)
        due_s = time.monotonic()
        for path in paths:
            if is_stop_requested():
                return
            try:
                with AudioFile(path, channel=self._settings.channel) as audio:
                    blocks = (enumerate(segment.blocks) for segment in audio.read_segments())
                    for index, samples in chain.from_iterable(blocks):
                        if self._settings.real_time:
                            time.sleep(max(0, due_s - time.monotonic()))
                        if is_stop_requested():
                            return
                        block = AudioBlock(samples, audio.rate_hz, starts_segment=index == 0)
                        due_s += block.duration_s
                        yield block
            except AudioError as error:
                yield AudioGap(time.monotonic(), str(error))


def create_source(settings: Settings) -> FileSource:
    return FileSource(settings)
