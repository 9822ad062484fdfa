"""How the library tells its caller what it is doing. It prints nothing itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Reporter:
    """Ignores everything. Override what you want to see; calls may come from several threads."""

    def note(self, message: str) -> None:
        """A choice that was made, or something that the user should know."""

    def detail(self, message: str) -> None:
        """What `-v` shows."""

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[int, int], None]]:
        """A long step. Yields a function that takes the work done and the total."""
        yield lambda done, total: None
