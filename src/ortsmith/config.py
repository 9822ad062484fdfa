"""Reads the settings: an argument first, then the environment."""

import os
import re
from pathlib import Path

from ortsmith.model.names import lookup
from ortsmith.model.settings import ORIGINS, Settings


def parse_origin(name: str) -> str:
    return lookup("origin", name, {**{origin: origin for origin in ORIGINS}, "conda-forge": "conda"})


def load_settings(*, offline: bool = False) -> Settings:
    cache = os.environ.get("ORTSMITH_CACHE")
    if not cache:
        from platformdirs import user_cache_dir

        cache = user_cache_dir("ortsmith", appauthor=False)
    named = [parse_origin(name) for name in os.environ.get("ORTSMITH_ORIGINS", "").split(",") if name.strip()]
    mirrors = {
        match[1].lower(): value.strip().rstrip("/")
        for name, value in os.environ.items()
        if (match := re.fullmatch(r"ORTSMITH_(\w+)_URL", name)) and value.strip()
    }
    return Settings(Path(cache).expanduser().resolve(), tuple(dict.fromkeys(named)) or ORIGINS, mirrors, offline)
