"""The settings that hold for a whole command."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

ORIGINS = ("pypi", "maven", "npm", "nuget", "github", "conda")


class Settings(NamedTuple):
    cache: Path
    origins: tuple[str, ...]
    mirrors: Mapping[str, str]
    """Addresses by name: ORTSMITH_PYPI_URL is `pypi`."""
    offline: bool
