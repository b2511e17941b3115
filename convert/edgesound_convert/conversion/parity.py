"""Measures the error of a converted classifier against its float source."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgesound.audio import synthetic
from edgesound.audio.files import AudioFile
from edgesound.audio.stream import Framer
from edgesound.common.errors import AudioError, ModelError
from edgesound.models.base import Classifier, Mode, sigmoid
from edgesound.models.bundle import Manifest
from edgesound.models.bundle_classifier import BundleClassifier, compute_top_logit_error

log = logging.getLogger(__name__)

Reference = Callable[[np.ndarray], np.ndarray]  # maps one window's samples to its logits
StreamedReference = Callable[[np.ndarray], np.ndarray]  # to [windows, labels], at a 1 s hop
CALIBRATION_SEED, CHECK_SEED = 1, 2
_CLIP_S = 3.0
_CLIP_COUNTS = {"birdnet": 32, "cnn10": 12, "gunshot": 12}
# The limits are in logits, because few scores of synthetic audio exceed a threshold. BirdNET is one
# fixed file, which gives 0.04, 0.07 and 0.07 in either mode. CNN10's limits have
# a margin for other weights.
_LIMITS = {
    "birdnet": {"top_logit_error": 0.06, "worst_window": 0.15, "worst_label": 0.2},
    "cnn10": {"top_logit_error": 0.12, "worst_window": 0.3, "worst_label": 0.5},
    "float32": {"top_logit_error": 0.005, "worst_window": 0.02, "worst_label": 0.02},
}
_STREAMED_CLIP_COUNT, _STREAMED_CLIP_S = 16, 5.0
# The logit offset is fitted on recordings, and leaves this bias on the seeded synthetic clips,
# where the other two errors are 1.6 and 2.1.
_SYNTHETIC_BIAS = 0.4
_CALIBRATION_LIMITS = {
    "calibration_bias": 0.15,
    "calibration_error": 1.9,
    "calibration_worst_label": 2.6,
}


class ParityError(ModelError):
    """A converted classifier's logits differ from its source's by more than a limit."""


def get_limits(manifest: Manifest) -> dict[str, float]:
    return _LIMITS[manifest.architecture if manifest.precision == "int8" else "float32"]


def compute_agreement(expected: np.ndarray, actual: np.ndarray, threshold: float) -> float:
    """Return the F1 score between the hits at `threshold`, or 1 if neither array has a hit."""
    expected_hits, actual_hits = expected >= threshold, actual >= threshold
    hit_count = int(expected_hits.sum() + actual_hits.sum())
    return 2 * int((expected_hits & actual_hits).sum()) / hit_count if hit_count else 1.0


def compute_score_error(expected: np.ndarray, actual: np.ndarray) -> float:
    """Return the mean absolute error where either score exceeds 0.1."""
    mask = (expected > 0.1) | (actual > 0.1)
    return float(np.abs(expected - actual)[mask].mean()) if mask.any() else 0.0


def check_synthetic_parity(classifier: BundleClassifier, reference: Reference) -> dict[str, float]:
    """Return the errors on held-out synthetic audio. Raise ParityError if one exceeds its limit."""
    manifest = classifier.bundle.manifest
    clip_count = _CLIP_COUNTS[manifest.architecture]
    clips = list(synthetic.generate_clips(clip_count, _CLIP_S, classifier.rate_hz, seed=CHECK_SEED))
    expected = np.array([reference(clip) for clip in clips])
    actual = np.concatenate([classifier.compute_logits(clip, classifier.rate_hz) for clip in clips])
    return _check_limits(
        manifest, _compute_errors(expected, actual), get_limits(manifest), "source"
    )


def check_streamed_parity(
    classifier: BundleClassifier, reference: StreamedReference
) -> dict[str, float]:
    """Check streamed mode against its float graphs, and its calibration against windowed mode."""
    manifest, rate_hz = classifier.bundle.manifest, classifier.rate_hz
    clips = list(
        synthetic.generate_clips(_STREAMED_CLIP_COUNT, _STREAMED_CLIP_S, rate_hz, seed=CHECK_SEED)
    )
    windowed, streamed = (
        np.concatenate([classifier.compute_logits(clip, rate_hz, mode=mode) for clip in clips])
        for mode in ("windowed", "streamed")
    )
    errors = _compute_errors(np.concatenate([reference(clip) for clip in clips]), streamed)
    report = _check_limits(manifest, errors, get_limits(manifest), "source in streamed mode")
    # The modes read different phases of the audio, so only statistics of their logits agree.
    top_windowed, top_streamed = (np.sort(x, axis=1)[:, -10:].mean() for x in (windowed, streamed))
    errors = {
        "calibration_bias": float(abs(top_streamed - top_windowed - _SYNTHETIC_BIAS)),
        "calibration_error": float(compute_top_logit_error(windowed, streamed).mean()),
        "calibration_worst_label": float(np.abs((streamed - windowed).mean(axis=0)).max()),
    }
    report |= _check_limits(manifest, errors, _CALIBRATION_LIMITS, "windowed mode when streamed")
    return {f"streamed_{name}": value for name, value in report.items()}


def _compute_errors(expected: np.ndarray, actual: np.ndarray) -> dict[str, float]:
    window_errors = compute_top_logit_error(expected, actual)
    return {
        "top_logit_error": float(window_errors.mean()),
        "worst_window": float(window_errors.max()),
        # An error in one label would rarely appear among a window's highest logits.
        "worst_label": float(np.abs(expected - actual).mean(axis=0).max()),
    }


def _check_limits(
    manifest: Manifest, report: dict[str, float], limits: dict[str, float], reference_name: str
) -> dict[str, float]:
    for name, limit in limits.items():
        if not report[name] <= limit:
            raise ParityError(
                f"The {manifest.precision} {manifest.architecture} differs from its "
                f"{reference_name}: "
                f"{name} is {report[name]:.3f} logits, and the limit is {limit}. "
                "Nothing was written. Upgrade ai-edge-litert, or convert with --float32."
            )
    return {name: round(value, 4) for name, value in report.items()}


def measure_cpu_per_audio_second(
    classifier: Classifier, reference: Reference, mode: Mode = "windowed"
) -> tuple[float, float]:
    """Return the CPU seconds of `classifier` and of `reference`, at a 1 s hop."""
    duration_s = 20
    (clip,) = synthetic.generate_clips(1, duration_s, classifier.rate_hz, seed=CHECK_SEED)
    classifier.score(clip[:1], classifier.rate_hz, mode=mode)  # Loads the graphs.
    start_s = time.process_time()
    reference(clip[: int(classifier.window_s * classifier.rate_hz)])
    reference_end_s = time.process_time()
    classifier.score(clip, classifier.rate_hz, mode=mode)
    return (time.process_time() - reference_end_s) / duration_s, reference_end_s - start_s


@dataclass(frozen=True)
class RecordingParity:
    window_count: int
    hit_count: int  # of the source, at a score of 0.25
    agreement_at_25: float
    agreement_at_50: float
    score_error: float


def compare_on_recordings(
    classifier: Classifier, reference: Reference, paths: Sequence[Path]
) -> RecordingParity:
    pairs = []
    window_samples = int(classifier.window_s * classifier.rate_hz)
    for path in paths:
        try:
            for samples in _read_minutes(path, classifier.rate_hz):
                actual = classifier.score(samples, classifier.rate_hz, hop_s=classifier.window_s)
                for index, row in enumerate(actual):
                    expected = sigmoid(
                        reference(samples[index * window_samples :][:window_samples])
                    )
                    pairs.append(np.array([expected, row])[:, np.maximum(expected, row) > 0.1])
        except AudioError as error:
            log.warning("%s", error)
    if not pairs:
        raise AudioError("None of the recordings given to --check could be read.")
    expected, actual = np.concatenate(pairs, axis=1)
    return RecordingParity(
        len(pairs),
        int((expected >= 0.25).sum()),
        compute_agreement(expected, actual, 0.25),
        compute_agreement(expected, actual, 0.5),
        compute_score_error(expected, actual),
    )


def _read_minutes(path: Path, rate_hz: int) -> Iterator[np.ndarray]:
    """Yield one minute at a time, resampled to `rate_hz`, so that memory use is constant."""
    with AudioFile(path) as audio:
        framer = Framer(60 * rate_hz, 60 * rate_hz)
        for block in audio.read_resampled(rate_hz):
            yield from (frame for _, frame in framer.push_rows(block))
    if len(framer.get_remainder()) >= rate_hz:
        yield framer.get_remainder()
