"""Defaults for the `Classifier` protocol, and scoring of whole arrays through a stream."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from edgesound.audio.stream import mix_to_mono, split_blocks, validate_sample_rate
from edgesound.common.errors import AudioError, ConfigError
from edgesound.models.base import (
    ClassifierStream,
    Mode,
    Role,
    ScoredWindow,
    WindowSpec,
    iterate_windows,
    sigmoid,
)
from edgesound.models.bundle import AlertCalibration

MIN_HOP_S = 0.01
MAX_CHANNEL_COUNT = 64
_BLOCK_S = 12


class BaseClassifier(ABC):
    """A subclass sets the attributes that have no default, and implements `open_stream`."""

    name: str
    architecture: str
    roles: frozenset[Role]
    rate_hz: int
    window_s: float
    labels: list[str]
    checksum: str = ""
    mode: Mode = "windowed"
    min_window_s: float = 0.0
    latency_s: float = 0.0
    groups: dict[str, list[str]] = {}
    thresholds: dict[str, float] = {}
    evidence: list[str] | None = None
    alerts: dict[str, AlertCalibration] = {}
    alert_window: WindowSpec | None = None
    trained_labels: frozenset[str] = frozenset()
    speech_labels: list[str] = []
    non_species_labels: frozenset[str] = frozenset()

    def load_weights(self) -> None:  # noqa: B027  Optional to override.
        pass

    @abstractmethod
    def open_stream(
        self, rate_hz: float, specs: Sequence[WindowSpec], origin_s: float = 0
    ) -> ClassifierStream: ...

    def compute_logits(
        self, samples: ArrayLike, rate_hz: float, hop_s: float = 1.0, mode: Mode = "windowed"
    ) -> np.ndarray:
        validate_sample_rate(rate_hz)
        if not MIN_HOP_S <= hop_s < np.inf:
            raise AudioError(f"hop_s is {hop_s}; it must be finite and at least {MIN_HOP_S} s.")
        if mode not in get_args(Mode):
            raise ConfigError(f"mode is {mode!r}; it must be 'windowed' or 'streamed'.")
        mono = _convert_to_mono(samples)
        window_count = max(1, int((len(mono) / rate_hz - self.window_s) / hop_s + 1e-9) + 1)
        logits = np.empty((window_count, len(self.labels)), np.float32)
        windows = self._iterate_windows(mono, rate_hz, WindowSpec(hop_s, require_window=True), mode)
        for row in logits:
            row[:] = next(windows).logits
        return logits

    def score(
        self, samples: ArrayLike, rate_hz: float, hop_s: float = 1.0, mode: Mode = "windowed"
    ) -> np.ndarray:
        """Return sigmoid scores, [windows, labels]. Audio shorter than a window gives one row."""
        scores = self.compute_logits(samples, rate_hz, hop_s, mode)
        for rows in split_blocks(scores, 8):  # In place: an hour of BirdNET's scores is 94 MB.
            rows[:] = sigmoid(rows)
        return scores

    def _iterate_windows(
        self, samples: np.ndarray, rate_hz: float, spec: WindowSpec, mode: Mode
    ) -> Iterator[ScoredWindow]:
        blocks = split_blocks(samples, int(_BLOCK_S * rate_hz))
        return iterate_windows(self._open_stream_in_mode(mode, rate_hz, [spec]), blocks)

    def _open_stream_in_mode(
        self, mode: Mode, rate_hz: float, specs: Sequence[WindowSpec]
    ) -> ClassifierStream:
        """Override this in a classifier that has both modes."""
        return self.open_stream(rate_hz, specs)


def _convert_to_mono(samples: ArrayLike) -> np.ndarray:
    """Validate `samples`, and return them as float32 mono with a full scale of 1."""
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or (
        array.ndim == 2 and not 0 < array.shape[1] <= MAX_CHANNEL_COUNT
    ):
        raise AudioError(
            f"samples has shape {array.shape}; pass [samples] or [samples, channels], "
            f"with 1 to {MAX_CHANNEL_COUNT} channels."
        )
    if array.dtype.name in ("int16", "int32"):
        array = array / np.float32(np.iinfo(array.dtype).max + 1)
    elif array.dtype.kind != "f":
        raise AudioError(
            f"samples has dtype {array.dtype}; pass floats (full scale 1), int16 or int32."
        )
    mono = mix_to_mono(array.astype(np.float32, copy=False))
    if not np.isfinite([mono.min(initial=0), mono.max(initial=0)]).all():
        raise AudioError("samples contains NaN or infinity; replace them with numpy.nan_to_num.")
    return mono
