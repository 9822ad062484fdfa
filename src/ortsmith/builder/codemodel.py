"""Reads a configured tree through CMake's file API: its targets, sources and link graph."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ortsmith.errors import BuildError
from ortsmith.system.files import key_of, write_whole

API = Path(".cmake/api/v1")
_RUNTIME = {"SHARED_LIBRARY": r"(lib)?onnxruntime(\..*)?", "EXECUTABLE": r"ort-wasm.*\.mjs"}
"""The name of its file, by the kind of target. To CMake a WebAssembly module is a program."""


@dataclass(frozen=True)
class CMakeTarget:
    name: str
    kind: str
    artifact: Path | None
    needs: tuple[str, ...]
    """Names of the targets that are built before this one."""
    sources: tuple[Path, ...]
    """C++ sources that are compiled with the target's common flags."""
    special: tuple[Path, ...]
    """Sources with flags of their own."""
    libraries: tuple[str, ...]
    """The link line's libraries, in order: paths from the tree's root, and flags."""
    link_line: str = ""
    objects: tuple[Path, ...] = ()
    """Those of the object libraries that it links."""
    kernels: tuple[Path, ...] = ()
    """CUDA sources."""
    alike: tuple[tuple[Path, ...], ...] = ()
    """The special sources, by their flags."""
    flags: str = ""
    """Of `sources`. It is the same for targets whose compiler makes the same of a header."""


def ask(tree: Path) -> None:
    """Make the next configure of `tree` describe itself."""
    query = tree / API / "query/codemodel-v2"
    query.parent.mkdir(parents=True, exist_ok=True)
    query.touch()


def read(tree: Path, config: str, apple_sdk: str = "") -> dict[str, CMakeTarget]:
    """Xcode puts the SDK's name into its output folders, which CMake reports as a variable."""
    reply = tree / API / "reply"
    index = json.loads(max(reply.glob("index-*.json")).read_bytes())
    model = json.loads((reply / index["reply"]["codemodel-v2"]["jsonFile"]).read_bytes())
    listed = next(c for c in model["configurations"] if c["name"] == config)["targets"]
    names = {target["id"]: target["name"] for target in listed}
    root = Path(model["paths"]["source"])
    texts = ((reply / target["jsonFile"]).read_text("utf-8") for target in listed)
    described = (json.loads(re.sub(r"\$[{(]EFFECTIVE_PLATFORM_NAME[})]", f"-{apple_sdk}", text)) for text in texts)
    return {data["name"]: _target(data, names, root, tree) for data in described}


def save(targets: dict[str, CMakeTarget], path: Path) -> None:
    write_whole(path, msgspec.json.encode(targets, enc_hook=str))


def load(path: Path) -> dict[str, CMakeTarget]:
    return msgspec.json.decode(path.read_bytes(), type=dict[str, CMakeTarget], dec_hook=lambda _, text: Path(text))


def closure(targets: dict[str, CMakeTarget], goals: list[str]) -> list[CMakeTarget]:
    """The targets that building `goals` builds, by name."""
    seen: set[str] = set()
    waiting = list(goals)
    while waiting:
        name = waiting.pop()
        if name not in seen:
            seen.add(name)
            waiting += targets[name].needs
    return [targets[name] for name in sorted(seen)]


def is_runtime(target: CMakeTarget) -> bool:
    """It makes ONNX Runtime's shared library, whatever it is called."""
    pattern = _RUNTIME.get(target.kind)
    return bool(pattern and target.artifact and re.fullmatch(pattern, target.artifact.name))


def runtime_target(targets: dict[str, CMakeTarget]) -> CMakeTarget:
    for target in filter(is_runtime, targets.values()):
        return target
    raise BuildError("This source has no target that makes ONNX Runtime's library. Check that no -D turns it off.")


def shared_sources(targets: Iterable[CMakeTarget]) -> set[Path]:
    """Those that more than one of the targets compiles."""
    counts = Counter(path for target in targets for path in {*target.sources, *target.special})
    return {path for path, count in counts.items() if count > 1}


def _by_flags(data: dict[str, Any], root: Path) -> tuple[list[list[Path]], str]:
    """A target's C++ sources, the largest group first, and its flags. Turning a warning off sets no file apart."""
    groups: dict[tuple[str, str], list[Path]] = {}
    for group in data.get("compileGroups", []):
        if group["language"] == "CXX":
            flags = [word for each in group.get("compileCommandFragments", []) for word in each["fragment"].split()]
            flags = [flag for flag in flags if not flag.startswith("-Wno-")]
            rest = {
                key: value for key, value in group.items() if key not in ("compileCommandFragments", "sourceIndexes")
            }
            meant = [flag for flag in flags if not re.fullmatch(r"-W[a-z][^,]*|-pthread", flag)]
            key = key_of(meant, [each["define"] for each in group.get("defines", [])]), json.dumps([flags, rest])
            groups.setdefault(key, []).extend(root / data["sources"][i]["path"] for i in group["sourceIndexes"])
    keys = sorted(groups, key=lambda key: -len(groups[key]))
    return [groups[key] for key in keys], keys[0][0] if keys else ""


def _target(data: dict[str, Any], names: dict[str, str], root: Path, tree: Path) -> CMakeTarget:
    paths, flags = _by_flags(data, root)
    fragments = data.get("link", {}).get("commandFragments", [])
    return CMakeTarget(
        name=data["name"],
        kind=data["type"],
        artifact=tree / data["artifacts"][0]["path"] if data.get("artifacts") else None,
        needs=tuple(names[need["id"]] for need in data.get("dependencies", []) if need["id"] in names),
        sources=tuple(paths[0]) if paths else (),
        special=tuple(path for group in paths[1:] for path in group),
        alike=tuple(map(tuple, paths[1:])),
        flags=flags,
        libraries=tuple(
            word
            for fragment in fragments
            if fragment["role"] == "libraries"
            for word in shlex.split(fragment["fragment"].replace("\\", "/"))
        ),
        link_line=" ".join(fragment["fragment"] for fragment in fragments),
        kernels=tuple(root / source["path"] for source in data["sources"] if source["path"].endswith(".cu")),
        objects=tuple(root / source["path"] for source in data["sources"] if source["path"].endswith((".o", ".obj"))),
    )
