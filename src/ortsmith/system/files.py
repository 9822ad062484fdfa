"""Hashing, walking and writing files."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

CHUNK = 1 << 20


def file_hash(path: Path | str, algorithm: str = "sha256") -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def key_of(*parts: object) -> str:
    """A short name that changes when the `repr` of any part does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def walk(root: Path, enter: Callable[[str], bool] = lambda name: True) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Every file and link under `root`, by its `/`-separated name. Links are never followed."""
    waiting = [("", str(root))]
    while waiting:
        above, folder = waiting.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                name = above + entry.name
                if not entry.is_dir(follow_symlinks=False):
                    yield name, entry
                elif enter(name):
                    waiting.append((name + "/", entry.path))


def spare_name(path: Path) -> Path:
    """An unused name beside `path`."""
    return path.with_name(f".{path.name[:40]}.ortsmith-{os.urandom(6).hex()}")


def write_whole(path: Path, data: bytes) -> bool:
    """Replace `path` in one step. A file that holds `data` already keeps its time stamp, and gives False."""
    if path.is_file() and path.read_bytes() == data:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    spare = spare_name(path)
    try:
        spare.write_bytes(data)
        spare.replace(path)
    finally:
        spare.unlink(missing_ok=True)
    return True


def remove(path: Path) -> None:
    """Remove a file, link or tree of ours, if it is there."""

    def writable_first(function: Callable[[str], object], name: str, info: object) -> None:
        if os.path.lexists(name):
            os.chmod(name, stat.S_IRWXU)  # Windows keeps read-only files
            function(name)

    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, onerror=writable_first)
    else:
        path.unlink(missing_ok=True)


def link_or_copy(link: Path, sibling: str) -> None:
    """Windows lets few users make links, so a prefix made there holds copies."""
    if os.name == "nt":
        shutil.copy(link.with_name(sibling), link)
    else:
        link.symlink_to(sibling)
