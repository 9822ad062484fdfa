"""Puts files into a folder of the user's, each whole, and never over one that ortsmith did not make."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ortsmith.errors import RequestError
from ortsmith.system.files import file_hash, spare_name, sweep, write_whole
from ortsmith.system.store import Store

LEDGER = ".ortsmith-packed"
"""The hash and name of each file that we put into this folder."""


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spares: dict[str, Path] = {}
        self.hashes: dict[str, str] = {}

    def add(self, name: str, write: Callable[[IO[bytes]], object]) -> str:
        """Gives the file's SHA-256."""
        spare = self.spares.setdefault(name, spare_name(self.folder / name))
        with spare.open("wb") as output:
            write(output)
        self.hashes[name] = file_hash(spare)
        return self.hashes[name]

    def copy(self, path: Path) -> None:
        with path.open("rb") as file:
            self.add(path.name, lambda output: shutil.copyfileobj(file, output))

    def commit(self) -> None:
        ledger = self.folder / LEDGER
        ours = set(ledger.read_text("utf-8", "replace").splitlines()) if ledger.exists() else set()
        fresh = {f"{value}  {name}" for name, value in self.hashes.items()}
        for name in self.spares:
            path = self.folder / name
            if os.path.lexists(path) and not (path.is_file() and f"{file_hash(path)}  {name}" in ours | fresh):
                raise RequestError(
                    f"{path} was not made by ortsmith, or has been edited, so nothing was written. "
                    "Move it, or name another folder with -o."
                )
        write_whole(ledger, "".join(f"{line}\n" for line in sorted(ours | fresh)).encode())
        for name, spare in self.spares.items():
            spare.replace(self.folder / name)


@contextmanager
def shelve(folder: Path, store: Store) -> Iterator[Shelf]:
    """No file gets its name until all are written."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    sweep(folder)
    shelf = Shelf(folder)
    try:
        yield shelf
        with store.lock("output", folder):
            shelf.commit()
    except BaseException:
        for spare in shelf.spares.values():
            spare.unlink(missing_ok=True)
        with suppress(OSError):
            for path in created:
                path.rmdir()
        raise
