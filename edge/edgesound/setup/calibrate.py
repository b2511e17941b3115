"""`edgesound calibrate`: measures the sound pressure level of 0 dBFS and saves it."""

import re
from pathlib import Path

import numpy as np

from edgesound.audio.files import AudioFile
from edgesound.common.atomic_output import replace_atomically
from edgesound.common.errors import AudioError, ConfigError
from edgesound.common.yaml_settings import load_settings
from edgesound.config.recorder import RecorderConfig
from edgesound.detect.faults import SIGNAL_FAULTS, measure_signal
from edgesound.detect.levels import LevelScale
from edgesound.recorder.status_socket import request_status
from edgesound.sources.microphone import record_samples

DATA_SHEET_DB = 94.0  # 1 Pa, at which sensitivity is quoted
_RECORDING_S = 5
_MAX_FILE_S = 60
_MAX_DEVIATION_DB = 0.5
_MIN_TONE_FRACTION = 0.9
_CALIBRATION_LINE = re.compile(rb"^calibration[-_ ]db *:[^\r\n]*", re.MULTILINE | re.IGNORECASE)


def measure_tone_dbfs(samples: np.ndarray, rate_hz: int) -> float:
    """The level of the steady tone that fills most of a recording."""
    blocks = samples[: len(samples) // rate_hz * rate_hz].reshape(-1, rate_hz)
    if len(blocks) < 2:
        raise AudioError("The tone must last at least 2 s.")
    window = np.hanning(rate_hz)
    powers = []
    for block in blocks:
        if fault_code := measure_signal(block, rate_hz).fault_code:
            continue
        spectrum = np.abs(np.fft.rfft((block - block.mean()) * window)) ** 2
        peak_hz = int(spectrum.argmax())
        tone_power = spectrum[max(0, peak_hz - 5) : peak_hz + 6].sum()
        if peak_hz >= 200 and tone_power >= _MIN_TONE_FRACTION * spectrum.sum():  # not mains hum
            powers.append(2 * tone_power / rate_hz / (window**2).sum())
    median_power = np.median(powers) if powers else 1
    deviations_db = [abs(10 * np.log10(power / median_power)) for power in powers]
    if sum(deviation <= _MAX_DEVIATION_DB for deviation in deviations_db) > len(blocks) / 2:
        return LevelScale().convert_to_db(float(median_power))
    advice = "Seat the calibrator on the microphone and switch it on."
    raise AudioError(
        f"No steady tone is detected. {SIGNAL_FAULTS[fault_code] if fault_code else advice}"
    )


def _load_config_without_alerts(path: Path) -> RecorderConfig:
    """Rules in dB SPL may be written before the calibration that they need."""
    return load_settings(path, RecorderConfig, without=("alerts",))


def record_tone_level(path: Path, recording: Path | None) -> float:
    if recording is None:
        config = _load_config_without_alerts(path)
        if request_status(config.data_directory):
            raise AudioError("The recorder is using the microphone. Stop it while you calibrate.")
        return measure_tone_dbfs(*record_samples(config.audio, _RECORDING_S))
    with AudioFile(recording) as audio:
        if audio.duration_s > _MAX_FILE_S:
            raise AudioError(f"{recording} is over {_MAX_FILE_S} s. Trim it to the tone.")
        return measure_tone_dbfs(np.concatenate(list(audio.read_blocks())), audio.rate_hz)


def save_calibration(path: Path, offset_db: float, method: str) -> None:
    """Add or replace the `calibration_db` line. The rest of the file is unchanged."""
    if not 40 <= offset_db <= 200:
        raise ConfigError(
            f"That puts full scale at {offset_db:.0f} dB SPL, outside the valid range 40 to 200. "
            "A tone is about 94 dB SPL, and a sensitivity about -26 dBFS."
        )
    line = f"calibration_db: {offset_db:.1f}  # {method}"
    _load_config_without_alerts(path)
    original = path.read_bytes()
    updated, replaced_count = _CALIBRATION_LINE.subn(line.encode(), original)
    if not replaced_count:
        newline = b"\r\n" if b"\r\n" in original else b"\n"
        updated = original.rstrip() + newline * 2 + line.encode() + newline
    path = path.resolve()
    try:
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(updated)
            _load_config_without_alerts(temporary_path)
    except (OSError, ConfigError) as error:
        cause = getattr(error, "strerror", None) or str(error).split(": ", 1)[-1].rstrip(".")
        raise ConfigError(f"Cannot change {path} ({cause}). Add this yourself: {line}") from error
    print(f"0 dBFS is {offset_db:.1f} dB SPL. That is now in {path}; restart the recorder.")
