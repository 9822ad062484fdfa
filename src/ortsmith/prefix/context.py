"""What every step of one command shares."""

import threading
from typing import TYPE_CHECKING, NamedTuple

from ortsmith.model.manifest import Input
from ortsmith.model.settings import Settings
from ortsmith.system.report import Reporter
from ortsmith.system.store import Store

if TYPE_CHECKING:
    from ortsmith.system.conda import Conda
    from ortsmith.system.http import Http


class Pins(NamedTuple):
    """What a lock file allows. Empty parts allow anything."""

    packages: tuple[Input, ...] = ()
    tools: tuple[str, ...] = ()
    """Exact conda packages, in place of the toolchain's own list."""


class Context:
    """The network clients load on first use, so a cache hit imports neither."""

    def __init__(self, settings: Settings, reporter: Reporter | None, pins: Pins | None = None) -> None:
        self.settings, self.pins = settings, pins or Pins()
        self.reporter = reporter or Reporter()
        self.store = Store(settings.cache)
        self._http: Http | None = None
        self._guard = threading.Lock()

    @property
    def http(self) -> "Http":
        from ortsmith.system.http import Http

        with self._guard:
            self._http = self._http or Http(self.store, self.reporter, offline=self.settings.offline)
            return self._http

    @property
    def conda(self) -> "Conda":
        from ortsmith.system.conda import Conda

        return Conda(self.store, self.reporter, self.settings.mirrors.get("conda"), offline=self.settings.offline)
