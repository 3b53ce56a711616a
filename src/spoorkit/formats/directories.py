"""The per-user directories for data and for caches. `SPOORKIT_HOME` overrides both."""

import os
from pathlib import Path

import platformdirs


def get_data_directory() -> Path:
    home = os.environ.get("SPOORKIT_HOME")
    return Path(home) if home else platformdirs.user_data_path("spoorkit", appauthor=False)


def get_cache_directory() -> Path:
    home = os.environ.get("SPOORKIT_HOME")
    return Path(home, "cache") if home else platformdirs.user_cache_path("spoorkit", appauthor=False)
