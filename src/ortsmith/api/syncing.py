"""`sync`: locks and makes what the project file asks for. With nothing to do, it only looks at time stamps."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from ortsmith import __version__
from ortsmith.api.arguments import StrPath, explained, host_target, split
from ortsmith.config import load_settings
from ortsmith.errors import RequestError
from ortsmith.model.targets import parse_target
from ortsmith.prefix.context import Context
from ortsmith.project.file import JOINED, Build, Project, load_project
from ortsmith.project.lock import Lock, read_lock
from ortsmith.system.files import key_of, recall, remember, time_stamps
from ortsmith.system.report import Reporter

Status = Literal["made", "up to date", "locked", "needs another host", "failed"]


class Synced(msgspec.Struct, frozen=True):
    """A build, or a package that joins several."""

    name: str
    status: Status
    prefix: Path | None = None
    files: tuple[Path, ...] = ()
    message: str = ""
    exit_code: int = 0


class SyncResult(msgspec.Struct, frozen=True):
    folder: Path
    builds: list[Synced]

    @property
    def ok(self) -> bool:
        return all(build.status != "failed" for build in self.builds)


class Order(NamedTuple):
    """One run of `sync`."""

    context: Context
    project: Project
    output: Path
    dist: Path | None
    locked: bool
    upgrade: bool
    lock_only: bool
    named: bool
    """The user chose the builds, so one that this host cannot make has failed."""
    jobs: int | None


class _Memory(msgspec.Struct):
    inputs: str
    outputs: str
    result: Synced


def sync(
    names: str | Iterable[str] | None = None,
    *,
    project: StrPath | None = None,
    targets: str | Iterable[str] | None = None,
    version: str | None = None,
    locked: bool = False,
    upgrade: bool = False,
    lock_only: bool = False,
    output: StrPath | None = None,
    dist: StrPath | None = None,
    join: bool = True,
    one: bool = False,
    jobs: int | None = None,
    offline: bool = False,
    reporter: Reporter | None = None,
) -> SyncResult:
    """The arguments are the options of `ortsmith sync`. A build that fails is a result, not an exception."""
    if locked and upgrade:
        raise RequestError("--locked keeps the lock, and --upgrade changes it. Leave one out.")
    with explained():
        loaded = load_project(Path(project) if project else None, version)
        chosen = loaded.select(split(names), [parse_target(name) for name in split(targets)])
        chosen = _the_one(chosen) if one else chosen
        order = Order(
            context=Context(load_settings(offline=offline), reporter),
            project=loaded,
            output=Path(output).expanduser().absolute() if output else loaded.path(loaded.document.output),
            dist=None if one else Path(dist).expanduser().absolute() if dist else loaded.path(loaded.document.dist),
            locked=locked,
            upgrade=upgrade,
            lock_only=lock_only,
            named=bool(names or targets),
            jobs=jobs,
        )
        lock, stamps = read_lock(loaded.folder), cache(time_stamps)
        inputs = {build.name: _inputs(order, build, stamps) for build in chosen}
        done = {} if upgrade or lock_only else {b.name: _recall(order, b.name, inputs[b.name], lock) for b in chosen}
        waiting = [build for build in chosen if not done.get(build.name)]
        if waiting or (not order.named and lock.builds.keys() - loaded.builds.keys()):
            from ortsmith.api.making import make_all

            lock, results = make_all(order, waiting, lock)
            for result in results:
                done[result.name] = result
                _remember(order, result, inputs[result.name], lock)
        builds = {build.name: known for build in chosen if (known := done[build.name])}
        joins = [kind for kind in JOINED if join and order.dist and not lock_only and loaded.members(kind)]
        joined = filter(None, (_join(order, kind, builds) for kind in joins))
        return SyncResult(loaded.folder, [*builds.values(), *joined])


def _the_one(chosen: list[Build]) -> list[Build]:
    fitting = chosen if len(chosen) == 1 else [build for build in chosen if build.name == build.target.name]
    if len(fitting) != 1:
        raise RequestError(f"{', '.join(b.name for b in chosen)} all fit. Name one: in CMake, set ORTSMITH_BUILD.")
    return fitting


def _inputs(order: Order, build: Build, stamps: Callable[[Path], str]) -> str:
    """Changes with the build's options and the user's files. A model's weights may lie anywhere beside it."""
    project, options = order.project, build.options
    if not options.build:
        return key_of(build)
    paths = [project.path(name) for name in (options.source, options.deps, *options.patches, *options.samples) if name]
    for model in map(project.path, options.models):
        beside = [] if model.is_dir() or not model.exists() else model.parent.iterdir()
        paths += [model, *(p for p in beside if p.is_file() and p.suffix not in (".lock", ".toml", ".log"))]
    return key_of(build, [stamps(path) for path in sorted(paths)], project.document.group)


def _join(order: Order, kind: str, builds: dict[str, Synced]) -> Synced | None:
    """None where the user chose only some of its builds."""
    members = order.project.members(kind)
    if any(build.name not in builds for build in members):
        return None
    if lacking := [builds[build.name] for build in members if not builds[build.name].prefix]:
        status: Status = "failed" if any(result.status == "failed" for result in lacking) else "needs another host"
        return Synced(kind, status, message=f"It lacks {', '.join(result.name for result in lacking)}.", exit_code=1)
    inputs = key_of(members, order.project.document.group, [time_stamps(order.output / b.name) for b in members])
    if not (result := _recall(order, kind, inputs, Lock())):
        from ortsmith.api.making import pack_joined

        _remember(order, result := pack_joined(order, kind, members), inputs, Lock())
    return result


def _memory(order: Order, name: str, inputs: str, lock: Lock) -> tuple[Path, str]:
    place = (
        order.context.store.root
        / "requests"
        / key_of(__version__, order.project.folder, order.output, order.dist, name)
    )
    return place, key_of(host_target(), inputs, lock.builds.get(name), lock.toolchains, order.named)


def _outputs(result: Synced) -> str:
    """For a build that waits for an SDK, the environment, which may come to name one."""
    waits = sorted(os.environ.items()) if result.status == "needs another host" and result.exit_code else None
    return key_of([time_stamps(path) for path in (result.prefix, *result.files) if path], waits)


def _remember(order: Order, result: Synced, inputs: str, lock: Lock) -> None:
    if result.status in ("made", "needs another host"):
        place, key = _memory(order, result.name, inputs, lock)
        with suppress(FileNotFoundError):  # the cache is being pruned
            remember(place, msgspec.json.encode(_Memory(key, _outputs(result), result), enc_hook=str))


def _recall(order: Order, name: str, inputs: str, lock: Lock) -> Synced | None:
    place, key = _memory(order, name, inputs, lock)
    if not (data := recall(place)):
        return None
    memory = msgspec.json.decode(data, type=_Memory, dec_hook=lambda _, text: Path(text))
    if (memory.inputs, memory.outputs) != (key, _outputs(memory.result)):
        return None
    return (
        msgspec.structs.replace(memory.result, status="up to date") if memory.result.status == "made" else memory.result
    )
