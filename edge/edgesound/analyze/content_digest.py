"""Identifies a recording's content, wherever its file is."""

import hashlib
from functools import partial
from pathlib import Path

from edgesound.common.errors import AudioError

_BLOCK_BYTES = 1 << 20
_DIGEST_LENGTH = 24


def compute_content_digest(path: Path) -> str:
    """Gateways store the result, so it must stay the same in later releases."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            for block in iter(partial(file.read, _BLOCK_BYTES), b""):
                digest.update(block)
    except OSError as error:
        raise AudioError(f"Cannot read {path}: {error.strerror}.") from None
    return digest.hexdigest()[:_DIGEST_LENGTH]
