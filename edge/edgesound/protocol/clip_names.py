"""Clip file names, which events refer to."""

import hashlib
import re
import secrets
import unicodedata
from datetime import datetime, timezone
from typing import Literal

CLIPS_DIRECTORY = "clips"
SAMPLES_DIRECTORY = "samples"
CLIP_NAME_PATTERN = re.compile(
    r"(?P<label>[\w-]+)/(?P<body>[\w-]+_(?P<time>\d{8}_\d{6})Z_(?P<role>first|alert|clip|sample)"
    r"(?P<percent>\d*)_[0-9a-f]{4})(?P<check>[0-9a-f]{4})\.flac",
    re.ASCII,
)
ClipRole = Literal["first", "alert", "clip", "sample"]


def _compute_check_digits(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:4]


def sanitize_file_name(text: str) -> str:
    """Reduce `text` to ASCII, for FAT and any locale. A lossy conversion gets a hash suffix."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    safe_name = re.sub(r"[^A-Za-z0-9-]+", "_", ascii_text).strip("_-")[:80]
    return (
        safe_name
        if safe_name.replace("_", " ") == text and safe_name
        else f"{safe_name}_{_compute_check_digits(text)}"
    )


def is_valid_clip_name(name: str) -> bool:
    """The check digits cover the directory, so a user's copy in another directory is invalid."""
    match = CLIP_NAME_PATTERN.fullmatch(name)
    return bool(
        match and match["check"] == _compute_check_digits(f"{match['label']}/{match['body']}")
    )


def build_clip_name(
    station: str, label: str, utc_s: float, role: ClipRole, score: float | None
) -> str:
    start_time = datetime.fromtimestamp(utc_s, timezone.utc)
    percent = "" if score is None else int(score * 100)
    directory = SAMPLES_DIRECTORY if role == "sample" else sanitize_file_name(label)
    stem = (
        f"{directory}/{station}_{start_time:%Y%m%d_%H%M%S}Z_{role}{percent}_{secrets.token_hex(2)}"
    )
    return f"{stem}{_compute_check_digits(stem)}.flac"
