"""The parent's end of a probe. A request is twelve 64-bit words, and a reply ends with one."""

import os
import struct
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from ortsmith.system.process import describe_exit

_PUT, _GET, _OPEN, _SYMBOL, _CALL, _LENGTH = range(6)
_MAX_READ = 2 << 30


class Runner(NamedTuple):
    """How to start a child for one target."""

    command: Sequence[str]
    how: str
    pointer: int
    windows: bool = False
    emulated: bool = False
    env: Mapping[str, str] = {}


class ChildDiedError(Exception):
    """The child crashed, or ran out of time."""


class Remote:
    def __init__(self, runner: Runner, seconds: float) -> None:
        self.runner, self._seconds, self._expired = runner, seconds, False
        self._word = "Q" if runner.pointer == 8 else "I"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            runner.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **runner.env, "ORT_DISABLE_TELEMETRY": "1"},
        )
        self._timer = threading.Timer(seconds, self._expire)
        self.restart_clock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._timer.cancel()
        self._child.kill()
        with suppress(OSError), self._log, self._child:
            pass

    def restart_clock(self) -> None:
        self._timer.cancel()
        self._timer = threading.Timer(self._seconds, self._expire)
        self._timer.start()

    def put(self, data: bytes, spare: int = 0) -> int:
        """Copy `data` into the child, followed by `spare` zeros and two more."""
        return self._ask(_PUT, len(data), spare, payload=data)[0]

    def put_words(self, words: Sequence[int]) -> int:
        return self.put(struct.pack(f"<{len(words)}{self._word}", *words))

    def put_path(self, path: os.PathLike[str], *, wide: bool = True) -> int:
        """On Windows ONNX Runtime takes wide characters, and GenAI UTF-8."""
        name = os.path.abspath(path)
        if not self.runner.windows:
            return self.put(os.fsencode(name))
        return self.put(
            (f"Z:{name}".replace("/", "\\") if self.runner.emulated else name).encode("utf-16-le" if wide else "utf-8")
        )

    def get(self, address: int, size: int) -> bytes:
        if size > _MAX_READ:
            raise ChildDiedError(f"it returned over {_MAX_READ >> 30} GiB")
        return self._ask(_GET, address, size, expect=size)[1] if size else b""

    def get_words(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}{self._word}", self.get(address, count * self.runner.pointer))

    def get_text(self, address: int) -> str:
        return self.get(address, self._ask(_LENGTH, address)[0]).decode("utf-8", "replace")

    def open(self, path: os.PathLike[str]) -> int:
        return self._ask(_OPEN, self.put_path(path))[0]

    def symbol(self, library: int, name: str) -> int:
        return self._ask(_SYMBOL, library, self.put(name.encode()))[0]

    def call(self, function: int, *arguments: int) -> int:
        return self._ask(_CALL, function, len(arguments), *arguments)[0]

    def last_words(self) -> str:
        """The end of what the child has printed."""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2000))
        return " ".join(self._log.read().decode("utf-8", "replace").split())[-400:]

    def _expire(self) -> None:
        self._expired = True
        self._child.kill()

    def _ask(self, *words: int, payload: bytes = b"", expect: int = 0) -> tuple[int, bytes]:
        assert self._child.stdin
        assert self._child.stdout
        reply = b""
        with suppress(OSError):
            self._child.stdin.write(struct.pack("<12Q", *words, *[0] * (12 - len(words))) + payload)
            self._child.stdin.flush()
            reply = self._child.stdout.read(expect + 8)
        if len(reply) == expect + 8:
            return int.from_bytes(reply[expect:], "little"), reply[:expect]
        status = self._child.wait()
        if self._expired:
            raise ChildDiedError(f"it did not finish in {self._seconds:g} seconds")
        raise ChildDiedError(f"it crashed with {describe_exit(status)}. {self.last_words()}".strip())
