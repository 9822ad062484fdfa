"""Unpacks zip, tar and conda archives, streamed and within limits. No member lands outside its folder."""

import copy
import os
import posixpath
import re
import shutil
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, cast

from isal import igzip, isal_zlib

from ortsmith.errors import FormatError
from ortsmith.system.files import CHUNK

MAX_BYTES = 16 << 30
MAX_MEMBERS = 500_000
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_ZSTD = b"\x28\xb5\x2f\xfd"
SUFFIXES = (
    *(".zip", ".whl", ".nupkg", ".jar", ".aar", ".apk", ".aab", ".ipa", ".conda"),
    *(".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"),
)
Wanted = Callable[[str], bool]


class Budget:
    """What one input may unpack to, with all the archives nested in it."""

    def __init__(self) -> None:
        self.bytes, self.members = MAX_BYTES, MAX_MEMBERS

    def spend(self, size: int, title: str) -> None:
        self.bytes -= size
        self.members -= 1
        if self.bytes < 0 or self.members < 0:
            raise FormatError(
                f"{title} unpacks to more than the limit of {MAX_BYTES >> 30} GiB or {MAX_MEMBERS:,} files. "
                "Unpack the part that you need, and name that folder."
            )


class _Member(NamedTuple):
    name: str
    size: int
    mode: int
    chunks: Callable[[], Iterator[bytes]]
    link: str = ""
    same_as: str = ""
    """The earlier member that a hard link repeats."""
    any_time: bool = False
    """It can be read out of order, and so on another thread."""


def is_archive(head: bytes) -> bool:
    """From a file's first 512 bytes."""
    return head.startswith((*_ZIP, b"\x1f\x8b", b"BZh", b"\xfd7zXZ", _ZSTD)) or head[257:262] == b"ustar"


def extract(
    file: IO[bytes], into: Path, title: str, wanted: Wanted = lambda name: True, budget: Budget | None = None
) -> dict[str, str]:
    """Write the wanted members of `file` into the new or empty folder `into`.

    Gives the links' targets, since on Windows a link to a file becomes a copy, and any other is left out.
    """
    budget = budget or Budget()
    into.mkdir(parents=True, exist_ok=True)
    links: list[tuple[str, str]] = []
    started: dict[str, Future[None]] = {}
    pool: ThreadPoolExecutor | None = None
    try:
        with ExitStack() as stack:
            for member in _members(file, stack):
                name = _inside(member.name, title)
                budget.spend(member.size, title)
                if not wanted(name):
                    continue
                if member.link:
                    links.append((name, member.link))
                    continue
                path = into / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if member.any_time and member.size > 4 * CHUNK and name not in started:
                    pool = pool or stack.enter_context(ThreadPoolExecutor(4))  # ends before the archive closes
                    started[name] = pool.submit(_write, member, path)
                elif name in started:
                    raise zipfile.BadZipFile(f"it holds {name} twice")
                elif not member.same_as:
                    _write(member, path)
                elif (original := into / _inside(member.same_as, title)).is_file():
                    budget.spend(original.stat().st_size, title)
                    shutil.copy(original, path)
        for writing in started.values():
            writing.result()
        _make_links(links, into, title)
        return dict(links)
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, _CLASHES):
            raise  # the disk's fault, not the archive's
        raise FormatError(f"{title} is cut short or is not an archive ({error}). Fetch it again.") from error


_CLASHES = (FileExistsError, NotADirectoryError, IsADirectoryError)
_DAMAGE: tuple[type[Exception], ...] = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, cast(type[Exception], isal_zlib.error), struct.error),
    *(EOFError, OSError, ValueError, KeyError, NotImplementedError, RuntimeError, OverflowError),
)


def follow(name: str, links: Mapping[str, str]) -> str:
    """The name with its links resolved."""
    for _ in range(40):
        parts = name.split("/")
        link = next((p for i in range(len(parts)) if (p := "/".join(parts[: i + 1])) in links), None)
        if link is None:
            break
        name = posixpath.normpath(posixpath.join(posixpath.dirname(link), links[link]) + name[len(link) :])
    return name


def stored_offsets(path: Path) -> dict[str, int]:
    """Where each uncompressed member's data starts in a zip."""
    offsets = {}
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        for info in archive.infolist():
            if info.compress_type == zipfile.ZIP_STORED:
                file.seek(info.header_offset + 26)
                offsets[info.filename] = info.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
    return offsets


def _write(member: _Member, path: Path) -> None:
    with path.open("wb") as output:
        output.writelines(member.chunks())
    path.chmod(0o755 if member.mode & 0o100 else 0o644)


def _inside(name: str, title: str) -> str:
    clean = posixpath.normpath(name.replace("\\", "/"))
    if re.match(r"/|\.\.(/|$)|[A-Za-z]:", clean):
        raise FormatError(f"{title} has a member that leads outside its folder: {name!r}. Do not trust this archive.")
    return clean


def _make_links(links: list[tuple[str, str]], into: Path, title: str) -> None:
    """After every file, so that nothing is written through a link."""
    root, known = os.path.realpath(into), dict(links)

    def require_inside(path: Path, name: str) -> None:
        if os.path.commonpath([root, os.path.realpath(path)]) != root:
            raise FormatError(f"{title} has a link that leads outside its folder: {name!r}. Do not trust this archive.")

    for name, target in links:
        path = into / name
        require_inside(path.parent, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        require_inside(path.parent / target, name)
        if os.name != "nt":
            path.symlink_to(target)
        elif (original := into / _inside(follow(name, known), title)).is_file():
            shutil.copy(original, path)
    for name, _ in links:  # a later link can change where an earlier one leads
        require_inside(into / name, name)


def _members(file: IO[bytes], stack: ExitStack) -> Iterator[_Member]:
    file.seek(-min(22, file.seek(0, os.SEEK_END)), os.SEEK_END)
    ends_as_zip = file.read(4) == _ZIP[1]  # spares a remote file the request for its start
    if not ends_as_zip:
        file.seek(0)
        head = file.read(6)
        file.seek(0)
        if not head.startswith(_ZIP):
            yield from _tar_members(_decompressed(file, head), stack)
            return
    archive = stack.enter_context(zipfile.ZipFile(file))
    conda_parts = [name for name in archive.namelist() if re.fullmatch(r"(info|pkg)-.*\.tar\.zst", name)]
    if len(conda_parts) == 2:
        for name in conda_parts:
            yield from _tar_members(_decompressed(archive.open(name), _ZSTD), stack)
        return
    for info in archive.infolist():
        if not info.filename.endswith(("/", "\\")):
            mode = info.external_attr >> 16
            link = archive.open(info).read(4096).decode() if stat.S_ISLNK(mode) else ""
            yield _Member(info.filename, info.file_size, mode, partial(_zip_chunks, archive, info), link, any_time=True)


def _decompressed(file: IO[bytes], head: bytes) -> IO[bytes]:
    """tarfile undoes bzip2 and xz by itself."""
    if head.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], igzip.IGzipFile(fileobj=file))  # type: ignore[no-untyped-call]
    if head.startswith(_ZSTD):
        import zstandard

        return zstandard.ZstdDecompressor().stream_reader(file, closefd=False)
    return file


def _tar_members(stream: IO[bytes], stack: ExitStack) -> Iterator[_Member]:
    try:
        archive = stack.enter_context(tarfile.open(fileobj=stream, mode="r|*", bufsize=1 << 16))  # noqa: SIM115
        for info in archive:
            if info.isfile() or info.issym() or info.islnk():
                link, same_as = (info.linkname if kind else "" for kind in (info.issym(), info.islnk()))
                yield _Member(info.name, info.size, info.mode, partial(_tar_chunks, archive, info), link, same_as)
        while stream.read(CHUNK):  # the compression's checksum is at the end
            pass
    except Exception as error:
        if type(error).__name__ in ("ZstdError", "LZMAError"):  # from modules that load only when needed
            raise tarfile.ReadError(str(error)) from error
        raise


def _tar_chunks(archive: tarfile.TarFile, info: tarfile.TarInfo) -> Iterator[bytes]:
    member = archive.extractfile(info)
    assert member is not None
    return iter(partial(member.read, CHUNK), b"")


def _zip_chunks(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    """Deflated members go through ISA-L, which is over twice as fast as zlib."""
    if info.compress_type != zipfile.ZIP_DEFLATED:
        with archive.open(info) as member:
            yield from iter(partial(member.read, CHUNK), b"")
        return
    raw = copy.copy(info)
    raw.compress_type, raw.file_size = zipfile.ZIP_STORED, info.compress_size
    del raw.CRC  # it is of the inflated bytes
    inflater, size, crc = isal_zlib.decompressobj(-15), 0, 0
    with archive.open(raw) as member:
        while not inflater.eof:
            data = inflater.unconsumed_tail or member.read(CHUNK // 4)
            chunk = inflater.decompress(data, CHUNK)
            size, crc = size + len(chunk), isal_zlib.crc32(chunk, crc)
            if size > info.file_size or not (data or chunk):
                break
            yield chunk
    if (size, crc) != (info.file_size, info.CRC):
        raise zipfile.BadZipFile(f"{info.filename} does not match its size and checksum")
