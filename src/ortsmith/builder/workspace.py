"""A build folder, and how it is told from a folder of the user's."""

import os
from pathlib import Path
from typing import NamedTuple

from ortsmith.errors import RequestError
from ortsmith.model.request import CONFIGS
from ortsmith.system.files import remove, time_stamps

MARKER = ".ortsmith-build"


class Workspace(NamedTuple):
    root: Path
    config: str

    @property
    def source(self) -> Path:
        """Our copy of the source, with patches applied."""
        return self.root / "source"

    @property
    def own(self) -> Path:
        """The hook, the batches and the record of what was done."""
        return self.root / "ortsmith"

    @property
    def tree(self) -> Path:
        """CMake's."""
        return self.root / self.config

    @property
    def hook(self) -> Path:
        return self.own / "hook.cmake"

    @property
    def core(self) -> Path:
        """Our copy of the prefix that an SDK is built against."""
        return self.root / "core"

    @property
    def runtime(self) -> Path:
        """ONNX Runtime, in the layout that GenAI wants."""
        return self.root / "ort"

    @property
    def log(self) -> Path:
        return self.root / "build.log"

    def require_usable(self) -> None:
        if bad := set(";,<>#$\"'[]\n") & set(str(self.root)):
            raise RequestError(
                f"Upstream's CMake files cannot build in a path with {min(bad)!r} in it: {self.root}. "
                "Name another folder with --build-dir."
            )
        if self.root.exists() and not (self.root / MARKER).exists() and (self.root.is_file() or os.listdir(self.root)):
            raise RequestError(
                f"{self.root} is not a build folder of ortsmith's, so it was left as it is. "
                "Name a new or empty folder with --build-dir."
            )

    def claim(self) -> None:
        self.require_usable()
        self.root.mkdir(parents=True, exist_ok=True)
        (self.root / MARKER).touch()
        os.utime(self.root)

    def leave(self) -> None:
        """Notes the state of a folder that nobody else should touch."""
        (self.root / MARKER).write_text(self._state())

    def was_tampered_with(self) -> bool:
        """Since `leave`. A build that did not get that far is resumed on trust."""
        left = (self.root / MARKER).read_bytes()
        (self.root / MARKER).write_bytes(b"")
        return bool(left) and left != self._state().encode()

    def _state(self) -> str:
        return " ".join(time_stamps(path) for path in (self.own, self.source, self.tree, self.runtime))

    def clean(self) -> None:
        """Removes what a build writes. Anything else that the user has put here stays."""
        ours = (self.own, self.source, self.log, self.core, self.runtime)
        for name in (*(path.name for path in ours), "deps", "packages", "tools", "python", "avd", *CONFIGS):
            remove(self.root / name)
