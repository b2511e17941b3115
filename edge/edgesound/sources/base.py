"""The interface of an audio source."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class AudioBlock:
    samples: np.ndarray  # float32 mono, full scale 1.0
    rate_hz: int
    end_mono_s: float = 0.0  # Live sources: the monotonic time at which the last sample arrived.
    gap_before: str | None = None  # Live sources: the effort gap reason for audio missing before.
    starts_segment: bool = False  # Other sources: no window may span this block and the last.

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate_hz


@dataclass(frozen=True)
class AudioGap:
    """No audio is available at the monotonic time `mono_s`."""

    mono_s: float
    error_message: str | None  # None while the source is disabled or opens for the first time


class AudioSource(Protocol):
    id: str | None  # None for a daemon's only source
    is_live: bool  # If False, events are marked `replay`, and schedules do not apply.

    def read_blocks(
        self, is_stop_requested: Callable[[], bool], is_enabled: Callable[[], bool]
    ) -> Generator[AudioBlock | AudioGap, None, None]:
        """Yield audio until it ends or `is_stop_requested()` is true.

        A live source reconnects by itself, and releases its device while `is_enabled()` is false.
        Without audio it yields an AudioGap at least once a second, which feeds the watchdog.
        Any other source yields an AudioGap for each input that it cannot read.
        """
        ...
