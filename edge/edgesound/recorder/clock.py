"""The system's clocks, their sync state and the boot id."""

import ctypes
import secrets
import time
from pathlib import Path

_UNSYNCED_ERROR_US = 16_000_000  # the limit that systemd uses
_BOOT_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # macOS has only the latter.
_adjtimex = getattr(ctypes.CDLL(None), "adjtimex", None)
_TIMESYNC_PATH = Path("/run/systemd/timesync/synchronized")
_BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")


class _Timex(ctypes.Structure):
    _fields_ = (
        ("modes", ctypes.c_uint),
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("padding", ctypes.c_long * 32),
    )


def _is_kernel_synced() -> bool:
    state = _Timex()
    if _adjtimex and _adjtimex(ctypes.byref(state)) >= 0 and state.maxerror < _UNSYNCED_ERROR_US:
        return True
    return _TIMESYNC_PATH.exists()


def _read_boot_id() -> str:
    if _BOOT_ID_PATH.exists():
        return _BOOT_ID_PATH.read_text().replace("-", "")[:16]
    return secrets.token_hex(8)


class SystemClock:
    get_monotonic_s = staticmethod(time.monotonic)
    get_wall_s = staticmethod(time.time)

    def __init__(self, *, is_trusted: bool = False) -> None:
        self.boot = _read_boot_id()
        self._has_synced = is_trusted

    @staticmethod
    def get_suspended_s() -> float:
        """Time in suspend since the boot, which the monotonic clock does not count."""
        return time.clock_gettime(_BOOT_CLOCK) - time.monotonic()

    def is_synced(self) -> bool:
        # Latched: the kernel reports unsynced after hours offline, when drift is still small.
        self._has_synced = self._has_synced or _is_kernel_synced()
        return self._has_synced
