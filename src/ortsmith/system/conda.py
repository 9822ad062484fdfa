"""conda-forge, through rattler: looks packages up, and installs tools with no root and no conda."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ortsmith.errors import UnavailableError
from ortsmith.system.files import key_of, remove
from ortsmith.system.report import Reporter
from ortsmith.system.store import Store
from ortsmith.system.text import redact

T = TypeVar("T")
CHANNEL = "conda-forge"
_INSTALLED = "ortsmith-installed"


class Record(NamedTuple):
    name: str
    version: str
    build: str
    build_number: int
    filename: str
    url: str
    sha256: str
    size: int
    depends: tuple[str, ...]


class Conda:
    def __init__(self, store: Store, reporter: Reporter, mirror: str | None, *, offline: bool) -> None:
        self.store, self.reporter, self.mirror, self.offline = store, reporter, mirror, offline

    def query(self, name: str, subdir: str) -> list[Record]:
        async def ask() -> list[Record]:
            groups = await self._gateway().query([self._channel()], [subdir], [name], recursive=False)
            return [
                Record(
                    name, str(r.version), str(r.build), r.build_number, r.file_name, r.url,
                    r.sha256.hex(), r.size or 0, tuple(r.depends),
                )
                for group in groups
                for r in group
                if r.sha256
            ]  # fmt: skip

        return _wait(ask(), f"look up {name}")

    def location(self, specs: Sequence[str]) -> Path:
        return self.store.root / "tools" / key_of(sorted(specs))

    def has(self, specs: Sequence[str]) -> bool:
        return (self.location(specs) / _INSTALLED).exists()

    def install(self, specs: Sequence[str]) -> Path:
        """An environment in the store. Packages hold its path, so it is made in place, and marked when whole."""
        folder = self.location(specs)

        async def create() -> None:
            import rattler

            virtual = rattler.VirtualPackage.detect()
            records = await rattler.solve([self._channel()], specs, self._gateway(), virtual_packages=virtual)
            packages = self.store.path("downloads", "conda")
            await rattler.install(records, folder, packages, show_progress=False, client=_client())

        with self.store.lock("tools", folder.name):
            if not self.has(specs):
                if self.offline:
                    raise UnavailableError("The build tools are not in the cache. Run once without --offline.")
                self.reporter.note(f"Installing from {CHANNEL}: {' '.join(specs)}")
                remove(folder)
                _wait(create(), "install the build tools")
                (folder / _INSTALLED).touch()
        self.store.find("tools", folder.name)
        return folder

    def _channel(self) -> Any:
        from rattler import Channel

        return Channel(self.mirror or _configured_mirror() or CHANNEL)

    def _gateway(self) -> Any:
        from rattler import Gateway, SourceConfig

        config = SourceConfig(cache_action="force-cache-only" if self.offline else "cache-or-fetch")
        return Gateway(self.store.path("indexes", "conda"), config, client=_client())


def _client() -> Any:
    from rattler import Client

    return Client.default_client()


def _configured_mirror() -> str | None:
    """Where the user's own conda or mamba looks for the channel."""
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS") or os.environ.get("MAMBA_CHANNEL_ALIAS"):
        return f"{alias.rstrip('/')}/{CHANNEL}"
    names = (os.environ.get("CONDARC"), "~/.mambarc", "~/.condarc", "~/.config/conda/.condarc", "/etc/conda/.condarc")
    for path in (Path(name).expanduser() for name in names if name):
        if path.is_file():
            import yaml

            config = yaml.safe_load(path.read_bytes()) or {}
            if mirrors := (config.get("mirrored_channels") or {}).get(CHANNEL):
                return str(mirrors[0])
            if base := (config.get("custom_channels") or {}).get(CHANNEL) or config.get("channel_alias"):
                return f"{os.path.expandvars(base).rstrip('/')}/{CHANNEL}"
    return None


def _wait(work: Coroutine[Any, Any, T], doing: str) -> T:
    """On a thread of its own, since the caller may be inside an event loop."""
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    except Exception as error:  # rattler's errors have no common root
        raise UnavailableError(
            f"Cannot {doing} on {CHANNEL}: {redact(str(error)).strip()}. "
            "Check the network, or name a mirror in ORTSMITH_CONDA_URL."
        ) from None
