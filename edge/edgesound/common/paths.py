"""Default directories, following the XDG base directory specification."""

import os
from pathlib import Path


def get_data_directory() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share", "edgesound")


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "edgesound")


def get_default_models_directory() -> Path:
    return get_data_directory() / "models"
