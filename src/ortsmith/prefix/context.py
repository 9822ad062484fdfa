"""What every step of one command shares."""

import threading
from typing import TYPE_CHECKING

from ortsmith.model.settings import Settings
from ortsmith.system.report import Reporter
from ortsmith.system.store import Store

if TYPE_CHECKING:
    from ortsmith.system.conda import Conda
    from ortsmith.system.http import Http


class Context:
    """The network clients load on first use, so a cache hit imports neither."""

    def __init__(self, settings: Settings, reporter: Reporter | None) -> None:
        self.settings = settings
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
