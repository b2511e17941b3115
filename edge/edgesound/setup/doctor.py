"""`edgesound doctor`: runs every check and prints GO or NO GO."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import ParamSpec

from rich.text import Text

from edgesound.common.console import sanitize_text, stdout
from edgesound.common.errors import EdgesoundError
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.classifier_set import load_classifier_set
from edgesound.detect.faults import SIGNAL_FAULTS
from edgesound.recorder.status_socket import LocalStatus, request_status
from edgesound.setup import link_checks, model_checks, system_checks
from edgesound.setup.check_result import CheckResult
from edgesound.setup.estimate import estimate_resources

P = ParamSpec("P")
_NamedResults = Iterator[tuple[str, CheckResult]]
_STYLES = {"ok": "green", "warn": "yellow", "FAIL": "bold red"}
# The check that a running recorder's fault fails. Any other fault fails the check "recorder".
_CHECK_BY_FAULT = {
    **dict.fromkeys((*SIGNAL_FAULTS, "no_microphone", "stalled", "mostly_unusable"), "microphone"),
    **dict.fromkeys(("battery_low", "battery_empty", "battery_unreadable"), "battery"),
    **dict.fromkeys(("storage", "low_disk", "log_damaged"), "disk"),
    "behind": "speed",
    "refused": "broker",
}


def run_checks(config: RecorderConfig) -> bool:
    """Print each result. Returns whether no check failed."""
    logging.getLogger("edgesound").setLevel(logging.ERROR)  # The results repeat the warnings.
    failed_checks: list[str] = []
    for name, result in _collect_results(config):
        level = Text(f"{result.level:<5}", _STYLES[result.level])
        stdout.print(level + f"{name:<11} {sanitize_text(result.message)}")
        if result.level == "FAIL" and name not in failed_checks:
            failed_checks.append(name)
    stdout.print(f"NO GO: fix {', '.join(failed_checks)}." if failed_checks else "GO", style="bold")
    return not failed_checks


def _collect_results(config: RecorderConfig) -> _NamedResults:
    try:
        status = request_status(config.data_directory)
    except EdgesoundError as error:
        yield "recorder", CheckResult("FAIL", str(error))
    else:
        yield from _apply_faults(_iterate_checks(config, status), status.faults if status else [])


def _apply_faults(results: _NamedResults, fault_codes: list[str]) -> _NamedResults:
    """Fail each check for which the running recorder reports a fault.

    The service has its own user and sandbox, so a check can pass here and still fail there.
    """
    faults_by_check: dict[str, list[str]] = {}
    for code in fault_codes:
        faults_by_check.setdefault(_CHECK_BY_FAULT.get(code, "recorder"), []).append(code)

    def describe_faults(codes: list[str]) -> str:
        return f"The running recorder reports {', '.join(codes)}: see `journalctl -u edgesound`."

    for name, result in results:
        if codes := faults_by_check.pop(name, None):
            yield name, CheckResult("FAIL", f"{describe_faults(codes)} {result.message}")
        else:
            yield name, result
    for name, codes in faults_by_check.items():
        yield name, CheckResult("FAIL", describe_faults(codes))


def _iterate_checks(config: RecorderConfig, status: LocalStatus | None) -> _NamedResults:
    yield "microphone", _run_check(system_checks.check_microphone, config, status)
    yield "clock", system_checks.check_clock(config)
    for name, hours in config.all_hours.items():
        yield "hours", system_checks.check_hours(name, hours, config.station.create_resolver())
    if config.power.enabled:
        yield "battery", system_checks.check_battery(config.power)
    estimate = None
    try:
        classifiers = load_classifier_set(
            config, config.models_dir, config.station.position, config.threads
        )
    except EdgesoundError as error:
        yield "models", CheckResult("FAIL", str(error))
    else:
        for result in model_checks.check_models(config, classifiers, status):
            yield "models", result
        yield "speed", model_checks.check_speed(classifiers)
        estimate = estimate_resources(config, classifiers, time.time())
    yield "disk", system_checks.check_disk(config, estimate)
    if config.mqtt and estimate:
        yield "data", link_checks.check_data_usage(estimate, config.upload.daily_mb)
    if config.remote:
        yield "key", _run_check(link_checks.check_key, config.remote.key_file)
    yield "broker", _run_check(link_checks.check_broker, config, status)


def _run_check(check: Callable[P, CheckResult], *args: P.args, **kwargs: P.kwargs) -> CheckResult:
    try:
        return check(*args, **kwargs)
    except EdgesoundError as error:
        return CheckResult("FAIL", str(error))
