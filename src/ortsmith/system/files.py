"""Hashing, walking and writing files."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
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


def time_stamps(path: Path) -> str:
    """Changes when a file does, or anything in a folder. It reads no file."""
    try:
        folder = walk(path, lambda name: name not in (".git", "build")) if path.is_dir() else ()
        stats = {name: entry.stat(follow_symlinks=entry.is_file()) for name, entry in folder} or {"": path.stat()}
    except OSError:
        return ""
    return key_of(sum(hash((s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)) for s in stats.values()), len(stats))


def spare_name(path: Path) -> Path:
    """An unused name beside `path`. It names this process, so that `leftovers` can tell when it has died."""
    return path.with_name(f".{path.name[:40]}.ortsmith-{_machine()}-{os.getpid()}-{os.urandom(4).hex()}")


def leftovers(folder: Path) -> list[Path]:
    """The spares in `folder` whose process was killed."""
    try:
        owners = {
            name: re.fullmatch(rf"\..*\.ortsmith-{_machine()}-(\d+)-[0-9a-f]{{8}}", name) for name in os.listdir(folder)
        }
    except OSError:
        return []
    if not any(owners.values()):
        return []
    import psutil

    return [folder / name for name, owner in owners.items() if owner and not psutil.pid_exists(int(owner[1]))]


def sweep(folder: Path) -> None:
    for spare in leftovers(folder):
        with suppress(OSError):  # another command may be at it too
            remove(spare.rename(spare_name(spare)))


@cache
def _machine() -> str:
    """With its namespace of process numbers: containers can share a folder."""
    import platform

    return key_of(platform.node(), os.path.realpath("/proc/self/ns/pid").rpartition("/")[2])[:6]


def remember(path: Path, data: bytes) -> None:
    """For what only saves work, and may be lost. `recall` notices any damage."""
    write_whole(path, hashlib.sha256(data).digest() + data)


def recall(path: Path) -> bytes | None:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    return data[32:] if hashlib.sha256(data[32:]).digest() == data[:32] else None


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
