"""Scheduled recordings, split into contiguous segments of SEGMENT_S."""

from edgesound.clips.extractor import CONTEXT_S
from edgesound.detect.findings import Finding, Sample

SEGMENT_S = 60.0
_MIN_SEGMENT_S = 1.0


class SampleScheduler:
    def __init__(self) -> None:
        self._segment_start_s: float | None = None
        self._pending: list[Sample] = []  # until their CONTEXT_S of audio has arrived

    def update_schedule(self, position_s: float, is_sampling: bool) -> list[Finding]:
        """Call before each block. Returns the samples that are complete at `position_s`."""
        while self._segment_start_s is not None and position_s - self._segment_start_s >= SEGMENT_S:
            self._end_segment(self._segment_start_s + SEGMENT_S)
        if not is_sampling:
            self._end_segment(position_s)
            self._segment_start_s = None
        elif self._segment_start_s is None:
            self._segment_start_s = position_s
        # The pipeline takes whole seconds, so the ring buffer lags by up to 1 s.
        ready = [s for s in self._pending if (s.end_s or 0) + CONTEXT_S + 1 <= position_s]
        del self._pending[: len(ready)]
        return list(ready)

    def interrupt_sampling(self, position_s: float) -> list[Finding]:
        """Return all pending samples, because the audio ends at `position_s`."""
        ready = self.update_schedule(position_s, is_sampling=False) + self._pending
        self._pending = []
        return ready

    def _end_segment(self, end_s: float) -> None:
        if self._segment_start_s is not None and end_s - self._segment_start_s >= _MIN_SEGMENT_S:
            self._pending.append(Sample(start_s=self._segment_start_s, end_s=end_s))
        self._segment_start_s = end_s
