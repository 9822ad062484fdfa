"""The HTTP client: indexes, checked and resumable downloads, and reading a part of a remote file."""

import hashlib
import io
import netrc
import os
import ssl
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from ortsmith.errors import NotFoundError, RequestError, UnavailableError
from ortsmith.system.files import file_hash, key_of, recall, remember
from ortsmith.system.report import Reporter
from ortsmith.system.store import Store
from ortsmith.system.text import redact

MAX_DOWNLOAD = 8 << 30
MAX_INDEX = 64 << 20
_PIECE = 1 << 16
"""Read at a time, and so the most that a cut loses."""
_STALLS = 3
"""Tries in a row that may bring no new byte, before a download is given up."""
_READ_SECONDS, _LONGEST_WAIT = 60, 10
_OWN_AUTHORITIES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")


class _Retry(urllib3.Retry):
    def get_retry_after(self, response: urllib3.BaseHTTPResponse) -> float | None:
        """A server that wants a long wait is better passed over for the next origin."""
        with suppress(urllib3.exceptions.InvalidHeader):
            return min(super().get_retry_after(response) or 0, _LONGEST_WAIT)
        return None


_RETRY = _Retry(
    total=10,
    connect=2,
    read=2,
    status=2,
    other=0,
    backoff_factor=0.2,
    status_forcelist=(500, 502, 503, 504, 429),
    raise_on_status=False,
)


class Digest(NamedTuple):
    algorithm: str
    accepted: tuple[str, ...]
    """In hexadecimal. Any one of them will do."""


class Http:
    def __init__(self, store: Store, reporter: Reporter, *, offline: bool) -> None:
        self.store, self.reporter, self.offline = store, reporter, offline
        self._pools: dict[str, urllib3.PoolManager] = {}
        self._authorization: dict[tuple[str, str], str] = {}
        self._guard = threading.Lock()
        self.moved: dict[str, str] = {}
        """Where each index was in the end, after redirects. Its relative links start there."""

    def authorize(self, url: str, header: str) -> None:
        """Send `header` as the Authorization to this address's server, and to no other."""
        parts = urlsplit(url)
        self._authorization[parts.scheme, parts.netloc.rpartition("@")[2]] = header

    def index(self, url: str, accept: str = "*/*") -> bytes:
        """A small document, fresh. Offline, the copy from the last time."""
        name = key_of(url, accept)
        if self.offline and (copy := self.store.find("indexes", name)) and (data := recall(copy)) is not None:
            return data
        with self._open(url, {"Accept": accept, "Accept-Encoding": "gzip"}) as response:
            data = response.read(MAX_INDEX + 1)
            steps = [step.redirect_location for step in (response.retries.history if response.retries else ())]
            self.moved[url] = reduce(urljoin, filter(None, steps), url)
        if len(data) > MAX_INDEX:
            raise UnavailableError(f"{redact(url)} is over {MAX_INDEX >> 20} MiB, which no index is. Check the mirror.")
        remember(self.store.path("indexes", name), data)
        return data

    def download(self, url: str, digest: Digest | None, title: str) -> Path:
        """The file in the store. Nothing gets there under its final name before its hash is right."""
        name = key_of(digest or url)
        record = self.store.path("downloads", f"{name}.sum")
        with self.store.lock("downloads", name):
            if path := self.store.find("downloads", name):
                seen = digest or Digest("sha256", ((recall(record) or b"").decode(),))
                if file_hash(path, seen.algorithm) in seen.accepted:
                    return path
                path.unlink()
            partial = self.store.path("downloads", f"{name}.partial")
            algorithm = digest.algorithm if digest else "sha256"
            if digest is None:
                partial.unlink(missing_ok=True)  # nothing would tell a splice of two files
            resumed = partial.exists()
            found = self._fetch(url, partial, algorithm, title)
            if digest and found not in digest.accepted and resumed:
                partial.unlink()
                found = self._fetch(url, partial, algorithm, title)
            if digest and found not in digest.accepted:
                partial.unlink()
                raise UnavailableError(
                    f"{title} has the wrong hash: its {algorithm} is {found}, and should be {digest.accepted[0]}. "
                    "It was discarded. Try again, or use another mirror."
                )
            if digest is None:
                remember(record, found.encode())
            return partial.rename(self.store.path("downloads", name))

    def remote_file(self, url: str) -> IO[bytes] | None:
        """The file, read by Range requests as it is used. None if the server does not take them."""
        with self._open(url, {"Range": f"bytes=-{_RemoteFile.TAIL}"}) as response:
            size = response.headers.get("Content-Range", "").rpartition("/")[2]
            if response.status != 206 or not size.isdigit():
                return None
            return io.BufferedReader(_RemoteFile(self, url, int(size), response.read(_RemoteFile.TAIL)))

    def read_range(self, url: str, start: int, length: int) -> bytes:
        with self._open(url, {"Range": f"bytes={start}-{start + length - 1}"}) as response:
            if response.status != 206:
                raise UnavailableError(f"{redact(url)} stopped taking Range requests. Try again.")
            return response.read(length)

    def _fetch(self, url: str, partial: Path, algorithm: str, title: str) -> str:
        stalls = furthest = 0
        with self.reporter.progress(title) as progress:
            while True:
                done = partial.stat().st_size if partial.exists() else 0
                try:
                    with self._open(url, {"Range": f"bytes={done}-"} if done else {}) as response:
                        if response.status == 416:  # the part is all there, or is no part of this file
                            return file_hash(partial, algorithm)
                        done = done if response.status == 206 else 0
                        total = done + int(response.length_remaining or 0)
                        with partial.open("a+b" if done else "w+b") as file:
                            file.seek(0)
                            hasher = hashlib.file_digest(file, algorithm)
                            while max(done, total) <= MAX_DOWNLOAD and (
                                chunk := response.read(_PIECE, decode_content=False)
                            ):
                                file.write(chunk)
                                hasher.update(chunk)
                                done += len(chunk)
                                progress(done, total)
                    if max(done, total) > MAX_DOWNLOAD:
                        partial.unlink()
                        raise UnavailableError(f"{title} is over the limit of {MAX_DOWNLOAD >> 30} GiB for a download.")
                    return hasher.hexdigest()
                except _CutError:
                    stalls = 0 if done > furthest else stalls + 1
                    furthest = max(furthest, done)
                    if stalls >= _STALLS:
                        raise
                    time.sleep(0.1 * stalls)
                except OSError:
                    partial.unlink(missing_ok=True)  # gives a full disk its room back
                    raise

    @contextmanager
    def _open(self, url: str, headers: Mapping[str, str]) -> Iterator[urllib3.BaseHTTPResponse]:
        shown = redact(url)
        if self.offline:
            raise UnavailableError(f"{shown} is not in the cache. Run once without --offline.")
        parts = urlsplit(url)
        server = parts.netloc.rpartition("@")[2]
        self.reporter.detail(f"GET {shown} {headers.get('Range', '')}")
        try:
            response = self._pool(parts.scheme, server).request(
                "GET",
                parts._replace(netloc=server).geturl(),
                headers={"User-Agent": "ortsmith", **headers, **self._credentials(url, server)},
                preload_content=False,
                retries=_RETRY,
                timeout=urllib3.Timeout(connect=10, read=_READ_SECONDS),
            )
        except urllib3.exceptions.HTTPError as error:
            reason = redact(str(getattr(error, "reason", None) or error))
            raise UnavailableError(f"Cannot reach {shown}: {reason}. Check the network, proxy or mirror.") from None
        try:
            if response.status in (404, 410):
                raise NotFoundError(f"{shown} was not found (HTTP {response.status}).")
            if response.status >= 300 and not (response.status == 416 and "Range" in headers):
                raise UnavailableError(f"{shown} answered HTTP {response.status}. Check credentials, or try later.")
            yield response
        except urllib3.exceptions.HTTPError as error:
            raise _CutError(f"The download of {shown} was cut ({type(error).__name__}). Try again.") from None
        finally:
            response.close()
            response.release_conn()

    def _credentials(self, url: str, server: str) -> dict[str, str]:
        """From this address, from an earlier one on the same server, or from `.netrc`."""
        parts = urlsplit(url)
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else ""
        if not login and (parts.scheme, server) not in self._authorization:
            with suppress(OSError, netrc.NetrcParseError):
                entry = netrc.netrc().hosts.get(parts.hostname or "")
                login = f"{entry[0]}:{entry[2]}" if entry else ""
        if login:
            self.authorize(url, urllib3.make_headers(basic_auth=login)["authorization"])
        header = self._authorization.get((parts.scheme, server))
        return {"Authorization": header} if header else {}

    def _pool(self, scheme: str, server: str) -> urllib3.PoolManager:
        proxy = "" if proxy_bypass(server) else getproxies().get(scheme, "")
        with self._guard:
            if proxy not in self._pools:
                trust = _system_trust()
                if proxy:
                    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
                    login = urllib3.make_headers(proxy_basic_auth=unquote(address.auth)) if address.auth else None
                    self._pools[proxy] = urllib3.ProxyManager(
                        address.url, proxy_headers=login, ssl_context=trust, maxsize=8
                    )
                else:
                    self._pools[proxy] = urllib3.PoolManager(ssl_context=trust, maxsize=8)
            return self._pools[proxy]


def _system_trust() -> ssl.SSLContext:
    """The system's authorities, and those that the user has named for pip, curl or npm."""
    if sys.platform == "linux":  # OpenSSL's store is the system's, and truststore reads it again for each connection
        context = ssl.create_default_context()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    loaded = ssl.get_default_verify_paths().cafile if sys.platform == "linux" else None
    for file, name in {os.environ[name]: name for name in _OWN_AUTHORITIES if os.environ.get(name)}.items():
        try:
            if not (loaded and os.path.samefile(file, loaded)):
                context.load_verify_locations(file)
        except OSError as error:
            raise RequestError(
                f"{name} names {file}, which is no file of certificates ({error}). Correct it."
            ) from None
    return context


class _CutError(UnavailableError):
    """The connection ended inside a body."""


class _RemoteFile(io.RawIOBase):
    TAIL = 1 << 16
    AHEAD = 1 << 19

    def __init__(self, http: Http, url: str, size: int, tail: bytes) -> None:
        self._http, self._url, self._size, self._position = http, url, size, 0
        self._tail = self._window = (size - len(tail), tail)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        position = self._position
        if position >= self._size:
            return 0
        start, data = self._tail if position >= self._tail[0] else self._window
        if not start <= position < start + len(data):
            length = min(self.AHEAD, self._size - position)
            start, data = self._window = (position, self._http.read_range(self._url, position, length))
        piece = data[position - start : position - start + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
