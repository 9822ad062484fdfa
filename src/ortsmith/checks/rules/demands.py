"""What an input has to meet, and what the rules share."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from ortsmith.checks.subject import Subject
from ortsmith.model.targets import Target


class Demands(NamedTuple):
    targets: tuple[Target, ...] = ()
    glibc: str | None = None
    header: str | None = None
    """The text of the public C header."""
    host: Target | None = None
    host_libraries: Collection[str] = ()
    """The lower-case names of the libraries that the host's loader finds."""


Faults = Iterator[tuple[str, str]]
Rule = Callable[[Subject, Demands], Faults]


def some(names: Iterable[str], most: int = 6) -> str:
    listed = sorted(set(names))
    shown = ", ".join(name[:80] for name in listed[:most])
    return shown + (f" and {len(listed) - most} more" if len(listed) > most else "")
