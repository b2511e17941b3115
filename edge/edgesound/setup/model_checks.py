"""`doctor`'s checks that the classifiers are installed, loaded and fast enough."""

import time
from collections.abc import Iterator

from edgesound.audio import synthetic
from edgesound.config.overlay import LOCAL_VERSION
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import (
    CONVERT_AGAIN_HINT,
    INSTALL_SPECIES_MODEL_HINT,
    ClassifierSet,
)
from edgesound.detect.pipeline import Pipeline
from edgesound.detect.rules import describe_rule
from edgesound.models.range_filter import YEAR_ROUND
from edgesound.protocol.status import StationStatus
from edgesound.setup.bench import SAFE_LOAD
from edgesound.setup.check_result import CheckResult

_RATE_HZ = 48_000
_WARM_UP_S = 8  # fills the first window, and covers the streamed latency
_MEASURED_S = 12
_SPEED_ADVICE = "Raise threads or birds.hop_s, or set birds.duty."


def check_models(
    config: RecorderConfig, classifiers: ClassifierSet, status: StationStatus | None
) -> Iterator[CheckResult]:
    for classifier in classifiers.models:
        yield CheckResult("ok", f"{classifier.name} passes its known-answer check.")
    if config.birds.enabled and not classifiers.species_classifier:
        yield CheckResult(
            "FAIL",
            "Birds are on, but no species model is installed, so no species will be detected. "
            f"{INSTALL_SPECIES_MODEL_HINT.format(config.models_dir)} Or set `birds: off`.",
        )
    if classifiers.lacks_streamed_graphs:
        yield CheckResult("warn", CONVERT_AGAIN_HINT.format(config.models_dir))
    if names := ", ".join(_find_unloaded_models(classifiers, status)):
        yield CheckResult("FAIL", f"The running recorder has not loaded {names}. Restart it.")
    for rule in classifiers.rules:
        yield CheckResult("ok", describe_rule(rule))
    if classifiers.skipped_rules:
        yield CheckResult("warn", f"No alerts for {', '.join(classifiers.skipped_rules)}.")


def _find_unloaded_models(classifiers: ClassifierSet, status: StationStatus | None) -> list[str]:
    # Remote settings can disable a model that the file enables.
    if not status or (status.remote and status.remote.settings != LOCAL_VERSION):
        return []
    return [model.name for model in classifiers.models if model.name not in status.models]


def check_speed(classifiers: ClassifierSet) -> CheckResult:
    (samples,) = synthetic.generate_clips(1, _WARM_UP_S + _MEASURED_S, _RATE_HZ, seed=0)
    pipeline = Pipeline(classifiers, lambda _: YEAR_ROUND)
    pipeline.push_samples(samples[: _WARM_UP_S * _RATE_HZ], _RATE_HZ)
    started_s = time.perf_counter()
    pipeline.push_samples(samples[_WARM_UP_S * _RATE_HZ :], _RATE_HZ)
    load = (time.perf_counter() - started_s) / _MEASURED_S
    message = f"Analysis takes {load:.0%} of real time ({1 / load:.1f}x headroom)."
    if load < SAFE_LOAD:
        return CheckResult("ok", message)
    return CheckResult("warn" if load < 1 else "FAIL", f"{message} {_SPEED_ADVICE}")
