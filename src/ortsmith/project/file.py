"""Reads `ortsmith.toml` into its builds, each with its defaults and overrides applied."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from ortsmith.errors import RequestError
from ortsmith.model.names import lookup, near_matches
from ortsmith.model.products import PRODUCTS
from ortsmith.model.providers import parse_providers, require_possible
from ortsmith.model.request import FOR_SYSTEMS, REMOTE
from ortsmith.model.targets import APPLE, TARGETS, Target, parse_target
from ortsmith.model.versions import parse_floor, parse_wish
from ortsmith.project.schema import SEMVER, Document, NamedBuild, Options, Override, choices, compiling_keys

NAME = "ortsmith.toml"
MAX_BYTES, MAX_BUILDS = 1 << 20, 256
_HOLDS = {"xcframework": APPLE, "aar": ("android",)}
JOINED = ("conan", *_HOLDS)
"""The formats that hold several builds."""

T = TypeVar("T", bound=Options)


class Build(NamedTuple):
    name: str
    target: Target
    options: Options
    """`build` is never None here, and the version has no `+` part."""


class Project(NamedTuple):
    folder: Path
    document: Document
    builds: dict[str, Build]

    def path(self, name: str) -> Path:
        return Path(os.path.abspath(self.folder / os.path.expanduser(name.replace("\\", "/"))))

    def location(self, source: str | None) -> str | None:
        """A source's address as it is, and its path from the project's folder."""
        return source if source is None or REMOTE.match(source) else str(self.path(source))

    def select(self, names: Sequence[str], targets: Sequence[Target] = ()) -> list[Build]:
        """Names may hold `*` and `?`. With none, all."""
        chosen: dict[str, Build] = {} if names else dict(self.builds)
        for typed in names:
            found = [name for name in self.builds if fnmatchcase(name.lower(), typed.lower())]
            known = {name.lower(): name for name in self.builds}
            chosen |= {name: self.builds[name] for name in found or [lookup("build", typed, known)]}
        for target in targets:
            if all(build.target != target for build in chosen.values()):
                raise RequestError(f"{self.folder / NAME} has no such build for {target}. Add it to `targets`.")
        return [build for build in chosen.values() if not targets or build.target in targets]

    def members(self, kind: str) -> list[Build]:
        return [build for build in self.builds.values() if kind in build.options.formats]


def load_project(place: Path | None, version: str | None = None) -> Project:
    """`place` is the file or its folder: by default the nearest, from here up. `version` replaces the top level's."""
    start = Path(os.path.abspath((place or Path()).expanduser()))
    places = [start if start.is_file() else start / NAME, *(() if place else (up / NAME for up in start.parents))]
    if not (path := next((path for path in places if path.is_file()), None)):
        raise RequestError(f'There is no {places[0]}. Write one: version = "1.23.2" and targets = ["linux-x64"].')
    if path.stat().st_size > MAX_BYTES:
        raise RequestError(f"{path} is over {MAX_BYTES >> 20} MiB, which no project file is. Name the right file.")
    try:
        text = path.read_text("utf-8-sig")
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RequestError(f"{path} is not TOML in UTF-8: {error}. Correct it.") from None
    if version:
        if not re.match(SEMVER, version := version.strip().removeprefix("v")):
            raise RequestError(f"--version takes a whole semantic version, such as 1.23.2, not {version!r}.")
        data["version"] = version
    return _Reader(path, text).project(data)


class _Reader:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.lines, self.compiling = path, text.split("\n"), compiling_keys()

    def project(self, data: dict[str, Any]) -> Project:
        if data.get("format", 1) != 1:
            raise self.error("", "format", "is not 1, the only format that this ortsmith reads. Upgrade ortsmith")
        tables = data.get("builds", {}) if isinstance(data.get("builds"), dict) else {}
        overrides = data.get("overrides", []) if isinstance(data.get("overrides"), list) else []
        for name, table in tables.items():
            self.convert(table, NamedBuild, f"builds.{name}")
        for table in overrides:
            self.convert(table, Override, "overrides")
        document = self.convert(data, Document, "")
        try:
            listed: dict[str, Any] = {parse_target(name).name: {} for name in document.targets}
        except RequestError as error:
            raise self.error("", "targets", f"is wrong. {error}") from None
        listed |= tables
        if not 0 < len(listed) <= MAX_BUILDS or len({name.lower() for name in listed}) < len(listed):
            raise RequestError(f"{self.path} has to name 1 to {MAX_BUILDS} builds, each once. Give it `targets`.")
        matched = [[name for name in listed if _selects(table["select"], name)] for table in overrides]
        for table, names in zip(overrides, matched, strict=True):
            if not names:
                raise self.error("overrides", "select", f"is {table['select']!r}, and no build is named so. Correct it")
        shared = {key: value for key, value in data.items() if key in Options.__struct_encode_fields__}
        builds = {}
        for name, own in listed.items():
            layers = [shared, *(table for table, names in zip(overrides, matched, strict=True) if name in names)]
            try:
                builds[name] = self.build(name, layers, own)
            except RequestError as error:
                raise RequestError(f"{self.path}, the build {name}: {error}") from None
        return Project(self.path.parent, document, builds)

    def build(self, name: str, layers: Sequence[Mapping[str, Any]], own: Mapping[str, Any]) -> Build:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII) or name in JOINED:
            raise RequestError("Its name goes into file names, and is not a format's. Use letters, digits, - and _.")
        starts = max((target for target in TARGETS if f"{name}-".startswith(f"{target}-")), key=len, default=name)
        target = parse_target(own.get("target", starts))
        merged: dict[str, Any] = {}
        for layer in (*layers, own):
            for key, value in layer.items():  # a shared option for one system passes the others by
                if layer is own or target.system in FOR_SYSTEMS.get(key.replace("-", "_"), (target.system,)):
                    merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
        options = msgspec.convert({k: v for k, v in merged.items() if k not in ("select", "target")}, Options)
        if not options.version:
            raise RequestError('It has no version. Add version = "1.23.2" at the top.')
        asking = [key for key in msgspec.to_builtins(options) if key in self.compiling]
        if options.build is False and (stated := [key for key in asking if key in own]):
            raise RequestError(f"`{stated[0]}` needs a source build, and `build` is false. Leave one out.")
        product, version = PRODUCTS[options.product], options.version.partition("+")[0]
        providers = parse_providers([*options.providers, *(["cuda"] if options.cuda else [])])
        parse_wish(version, product.oldest)
        parse_floor("glibc", options.glibc)
        parse_floor("apple-min", options.apple_min)
        require_possible(target, providers, product)
        fitting = [kind for kind in options.formats if target.system in _HOLDS.get(kind, (target.system,))]
        if misfits := [kind for kind in own.get("formats", ()) if kind not in fitting]:
            raise RequestError(f"An {misfits[0]} cannot hold {target}. Take it out of `formats`.")
        settled = msgspec.structs.replace(
            options,
            version=version,
            providers=providers,
            build=bool(asking) if options.build is None else options.build,
            formats=tuple(dict.fromkeys(fitting)),
            hosts=tuple(parse_target(host).name for host in options.hosts),
        )
        return Build(name, target, settled)

    def convert(self, table: object, kind: type[T], where: str) -> T:
        known = kind.__struct_encode_fields__
        for key in (key for key in table if key not in known) if isinstance(table, dict) else ():
            hint = near_matches(key.lower().replace("_", "-"), {name: name for name in known})
            raise self.error(where, key, f"is not a key there. {hint}`ortsmith schema` lists the keys")
        try:
            return msgspec.convert(table, kind)
        except msgspec.ValidationError as error:
            said, _, place = str(error).partition(" - at `$.")
            key = re.split(r"[`\[.]", place)[0]
            if key == "version":
                said = 'it takes a whole semantic version in quotes, such as "1.23.2"'
            elif re.match("Expected `str.*got `(int|float)`", said):
                said += ". Put it in quotes"
            elif said.startswith("Invalid enum"):
                said += f". Choose from {', '.join(choices(key))}"
            raise self.error(where, key, f"is wrong: {said}") from None

    def error(self, where: str, key: str, problem: str) -> RequestError:
        """The line is the first from the table's heading on that sets the key."""
        last = re.escape(where.rpartition(".")[2])
        start = next((i for i, line in enumerate(self.lines) if where and re.match(rf"\s*(\[.*)?\b{last}\b", line)), 0)
        setting = re.compile(rf"(^|[{{,.\[])\s*[\"']?{re.escape(key)}[\"']?\s*[=\].]")
        line = next((i for i in range(start, len(self.lines)) if key and setting.search(self.lines[i])), start)
        name = ".".join(filter(None, (where, key)))
        return RequestError(f"{self.path}, line {line + 1}: `{name}` {problem.rstrip('.')}.")


def _selects(patterns: str, name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns.lower().replace(",", " ").split())
