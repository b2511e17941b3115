"""The paths and content digests of a project's recordings."""

import os
from pathlib import Path

from edgesound.analyze.content_digest import compute_content_digest
from edgesound_gateway.store import Database


def encode_path(path: Path | str) -> str:
    """Text that a database accepts, even for a name that is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def get_file_state(path: Path) -> str | None:
    """Changes when the file is written or replaced. None if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def get_content_digest(database: Database, path: Path) -> str:
    """Reads the file only if its state is new. Raises AudioError if it is unreadable."""
    key = encode_path(path), get_file_state(path) or ""
    with database.begin_read() as repositories:
        content = repositories.analyses.get_file_digest(*key)
    if not content:
        content = compute_content_digest(path)
        with database.begin_write() as repositories:
            repositories.analyses.set_file_digest(*key, content)
    return content
