"""`doctor`'s checks of the microphone, clock, schedule, battery and disk."""

import shutil
import tempfile
from datetime import datetime, timezone

from edgesound.common.mounts import require_mounted
from edgesound.config.power import PowerSettings
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.faults import SIGNAL_FAULTS, measure_signal
from edgesound.power.battery import read_battery
from edgesound.protocol.status import StationStatus
from edgesound.protocol.timestamps import format_time
from edgesound.recorder.clock import SystemClock
from edgesound.schedule.hours import Hours
from edgesound.schedule.resolver import ScheduleResolver
from edgesound.setup.check_result import CheckResult
from edgesound.setup.estimate import SEASON_DAYS, ResourceEstimate
from edgesound.sources.microphone import record_samples
from edgesound.store.failover_log import LOW_DISK_BYTES

_RECORDING_S = 2.0
_LOW_LEVEL_DBFS = -80
_MIN_PLAUSIBLE_DATE = "2027-01-01"


def check_microphone(config: RecorderConfig, status: StationStatus | None) -> CheckResult:
    if status and not status.resting:  # The running recorder has the device open.
        if status.level_dbfs is None:
            return CheckResult("FAIL", "The running recorder has no audio.")
        return _check_level(status.level_dbfs, status.signal)
    signal = measure_signal(*record_samples(config.audio, _RECORDING_S))
    return _check_level(signal.dbfs, signal.fault_code)


def _check_level(dbfs: float, fault_code: str | None) -> CheckResult:
    if fault_code:
        return CheckResult("FAIL", SIGNAL_FAULTS[fault_code])
    if dbfs < _LOW_LEVEL_DBFS:
        return CheckResult("warn", f"The level is only {dbfs:.0f} dBFS. Raise the gain if you can.")
    return CheckResult("ok", f"The level is {dbfs:.0f} dBFS.")


def check_clock(config: RecorderConfig) -> CheckResult:
    clock = SystemClock(is_trusted=config.station.trust_clock)
    timestamp = format_time(clock.get_wall_s())
    time_text = f"{timestamp[:10]} {timestamp[11:19]} UTC"
    if timestamp < _MIN_PLAUSIBLE_DATE:
        return CheckResult("FAIL", f"{time_text} is before {_MIN_PLAUSIBLE_DATE}. Set the clock.")
    if clock.is_synced():
        state = "trusted" if config.station.trust_clock else "synced"
        return CheckResult("ok", f"{time_text}, {state}.")
    return CheckResult(
        "warn",
        f"{time_text}, not synced: compare it with your watch. Events are marked unsynced until "
        "there is network time; with a battery-backed clock, set station.trust_clock.",
    )


def check_hours(name: str, hours: Hours, resolver: ScheduleResolver) -> CheckResult:
    today = datetime.now(resolver.zone).date()
    local_spans = [
        [datetime.fromtimestamp(s, timezone.utc).astimezone(resolver.zone) for s in span_s]
        for span_s in (resolver.resolve_span(today, span) for span in hours)
    ]
    text = ", ".join(
        f"{start:%H:%M} to {end:%H:%M %Z}" for start, end in local_spans if start < end
    )
    return CheckResult("ok" if text else "warn", f"Today, {name}: {text or 'none'}.")


def check_battery(settings: PowerSettings) -> CheckResult:
    reading = read_battery(settings)
    if reading.percent is None:
        return CheckResult("FAIL", str(reading.error_message))
    return CheckResult(
        "ok" if reading.percent >= settings.wide_hop_below else "warn",
        f"The charge is at {reading.percent:.0f}%.",
    )


def check_disk(config: RecorderConfig, estimate: ResourceEstimate | None) -> CheckResult:
    directory = config.data_directory
    # Nothing is created: the service could not write to a directory that root made.
    existing_directory = next(path for path in (directory, *directory.parents) if path.exists())
    try:
        require_mounted(directory)
        with tempfile.TemporaryFile(dir=existing_directory, buffering=0) as probe_file:
            probe_file.write(bytes(4096))
        free_bytes = shutil.disk_usage(existing_directory).free
    except OSError as error:
        return CheckResult("FAIL", f"Cannot write to {directory}: {error.strerror}.")
    message = f"{free_bytes / 1e9:.1f} GB free for {directory}."
    if estimate:
        message += (
            f" A day takes about {estimate.log_bytes / 1e6:.0f} MB of events and "
            f"{estimate.audio_bytes / 1e6:.0f} MB of audio; {SEASON_DAYS} days take "
            f"{estimate.season_bytes / 1e9:.1f} GB."
        )
    if free_bytes < LOW_DISK_BYTES:
        return CheckResult("FAIL", message)
    required_bytes = LOW_DISK_BYTES + (estimate.season_bytes if estimate else 0)
    return CheckResult("ok" if free_bytes >= required_bytes else "warn", message)
