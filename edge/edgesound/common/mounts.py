"""Detect a directory whose disk is not mounted, so that its data never fills the root disk."""

import errno
import re
from pathlib import Path

FSTAB = Path("/etc/fstab")
MOUNT_TABLE = Path("/proc/self/mounts")
REMOVABLE_ROOTS = (Path("/mnt"), Path("/media"), Path("/run/media"))


def require_mounted(directory: Path) -> None:
    """Raise OSError if `directory` belongs on a disk that is not mounted.

    It belongs on a disk if it is under a mount point in fstab, or under one of REMOVABLE_ROOTS.
    Without an fstab entry, a directory that already holds files is accepted on any filesystem.
    """
    if not MOUNT_TABLE.exists():  # not Linux
        return
    directory = directory.resolve()
    ancestors = {directory, *directory.parents} - {Path("/")}
    mounted = _read_mount_points(MOUNT_TABLE) & ancestors
    configured = _read_mount_points(FSTAB) & ancestors if FSTAB.exists() else set()
    if missing := configured - mounted:
        raise OSError(errno.ENODEV, f"no disk is mounted at {min(missing)}", str(directory))
    for root in ancestors.intersection(REMOVABLE_ROOTS):
        has_disk = any(mount_point.is_relative_to(root) for mount_point in mounted)
        if not has_disk and not any(directory.glob("*")):
            message = f"it is under {root}, but no disk is mounted there"
            raise OSError(errno.ENODEV, message, str(directory))


def _read_mount_points(table_path: Path) -> set[Path]:
    """The second column of a file in fstab(5) format, where a space is an octal escape."""
    rows = (line.split() for line in table_path.read_text("utf-8", "surrogateescape").splitlines())
    return {
        Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), row[1]))
        for row in rows
        if len(row) > 1 and not row[0].startswith("#")
    }
