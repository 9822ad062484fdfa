"""Plans a faster compile of upstream's targets, and writes it as a CMake script.

Nothing here edits a source file. A speed-up that fails to compile is a misfit, and is withdrawn for
that batch, file or target alone, so a tree that it does not fit still builds. Misfits are known by
the contents of their files: remembering them saves time and never changes the result.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ortsmith.builder.codemodel import CMakeTarget, closure
from ortsmith.builder.failures import Failure, object_of, qualified_name, undefined_symbols
from ortsmith.builder.speed import macros, seldom
from ortsmith.builder.speed.recipes import WITH_WINDOWS_H, recipe_for
from ortsmith.builder.speed.scan import Scan, Scanner, clash
from ortsmith.system.files import file_hash, key_of
from ortsmith.system.text import cmake_call

BATCH_FILES = 12
BATCH_BYTES = 210_000
"""With BATCH_FILES, bounds the time to rebuild one edited file and a compiler's memory."""

_SLOW, _SPARED = "no speed-ups for ", "nothing of ours for "
# These files list every kernel or schema, before the files that define them.
_REGISTRIES = frozenset(("BuildKernelCreateInfoFn", "RegisterOnnxOperatorSetSchema"))


@dataclass(frozen=True)
class Batch:
    name: str
    key: str
    members: Mapping[Path, Scan]


@dataclass
class TargetPlan:
    name: str
    headers: tuple[str, ...]
    cold: str
    lender: str = ""
    """The target whose precompiled header it uses, if that is another."""
    batches: list[Batch] = field(default_factory=list)
    plain: list[Path] = field(default_factory=list)
    """Sources that are compiled without the precompiled header."""
    left_out: Sequence[Path] = ()
    awaited: dict[Path, str] = field(default_factory=dict)
    """Those of `left_out` that come back once a link lacks them, with their keys."""
    keys: dict[Path, str] = field(default_factory=dict)
    """Of the sources that are compiled with it."""


Misfits = dict[str, int]
"""For a batch, the member before which to cut it; 0 dissolves it. For a file or a target, only the key counts."""


class Blame(NamedTuple):
    misfits: Misfits
    """What to withdraw next. Nothing means that the fault is not a speed-up's."""
    part: str = ""
    """What failed, for people. It is empty where a link only asked for more files."""
    trial: str = ""
    """For Ninja: the file that tells whether the error is the source's own, once its target is spared."""


def plan(
    targets: Sequence[CMakeTarget],
    misfits: Misfits,
    scanner: Scanner,
    *,
    prune: bool,
    precompile: bool = True,
    lend: bool = True,
    small: bool = False,
    chosen: Mapping[str, Collection[Path]] = {},
    shared: Collection[Path] = (),
) -> list[TargetPlan]:
    """`prune` is safe only where a link reports every missing symbol.

    The sources in `shared` are neither batched nor left out: CMake would take them from their other targets too.

    Of a target in `chosen` only those sources are compiled, each alone, so that another choice reuses their objects.
    """
    plans, by_name = [], {target.name: target for target in targets}
    peers: dict[object, list[TargetPlan]] = {}
    for target in targets:
        if _SLOW + target.name in misfits or not (recipe := recipe_for(target.name)):
            continue
        planned = TargetPlan(target.name, (), "s" if small and recipe.cold_if_small else recipe.cold)
        rare = seldom.linked(target, cut=bool(chosen)) if prune else []
        needs = {path: f"{target.name} needs {path.name}" for path in rare if path not in shared}
        planned.awaited = {path: key for path, key in needs.items() if key not in misfits}
        kept = [path for path in chosen.get(target.name, target.sources) if path not in planned.awaited]
        optional = (*target.sources, *target.special) if target.name in chosen else planned.awaited
        planned.left_out = [path for path in optional if path not in kept and path not in shared]
        planned.plain += target.special
        alike = () if target.name in chosen else target.alike
        sources = [path for path in sorted({*kept}.union(*alike)) if path.is_file()]
        hashes = {path: file_hash(path) for path in sources}
        keys = {path: key_of(target.name, value) for path, value in hashes.items()}
        scans = {path: scanner.scan(path, value) for path, value in hashes.items()}
        planned.plain += [path for path, found in scans.items() if found.configures_headers or keys[path] in misfits]
        served = {path: key for path, key in keys.items() if path not in planned.plain}
        if precompile and recipe.headers and served and target.name not in misfits:
            planned.headers, planned.keys = recipe.headers, served
            peers.setdefault((recipe.headers, planned.cold, target.flags) if lend else target.name, []).append(planned)
        sociable = {
            path: found
            for path, found in scans.items()
            if recipe.batch and not found.loner and _REGISTRIES.isdisjoint(found.words)
            if keys[path] not in misfits and path not in shared and path not in needs and path.name not in recipe.apart
        }
        kin = {path for path in kept if recipe.together and path.name.startswith(recipe.together)}
        waiting = [
            files
            for same_flags in (() if target.name in chosen and recipe.headers else ({*kept} - kin, kin, *alike))
            for files in _group({path: sociable[path] for path in sorted(same_flags) if path in sociable}, recipe.scale)
        ]
        while waiting:
            files = waiting.pop(0)
            key = key_of([keys[path] for path in files])
            if cut := misfits.get(key):
                waiting += [files[:cut], files[cut:]]
            elif len(files) > 1 and key not in misfits:
                name = f"{target.name}-{files[0].stem}-{key_of(files[0].parts[-3:])[:4]}.batch.cc"
                planned.batches.append(Batch(name, key, {path: scans[path] for path in files}))
        plans.append(planned)
    for group in peers.values():
        _share_header(group, by_name)
    return plans


def _share_header(group: Sequence[TargetPlan], targets: dict[str, CMakeTarget]) -> None:
    """The one that needs the fewest targets makes it, so that waiting for it closes no circle."""
    owner = min(group, key=lambda planned: len(closure(targets, [planned.name])))
    worth_it = sum(len(targets[planned.name].sources) for planned in group) > 2
    for planned in group:
        if not worth_it:
            planned.headers, planned.keys = (), {}
        elif planned is not owner:
            planned.lender = owner.name


def _group(scans: dict[Path, Scan], scale: int) -> list[list[Path]]:
    """First fit, in path order. Sizes are rounded, so that a small edit moves no file to another batch."""
    groups: list[list[Path]] = []
    sizes: list[int] = []
    for path, found in scans.items():
        size = 1 << path.stat().st_size.bit_length()
        for index, group in enumerate(groups):
            fits = len(group) < scale * BATCH_FILES and sizes[index] + size <= scale * BATCH_BYTES
            if fits and not any(clash(found, scans[other]) for other in group):
                group.append(path)
                sizes[index] += size
                break
        else:
            groups.append([path])
            sizes.append(size)
    return [sorted(group, key=lambda path: scans[path].last) for group in groups]


def spared(misfits: Misfits) -> list[str]:
    """The targets that not even our flags fit."""
    return [key.removeprefix(_SPARED) for key in misfits if key.startswith(_SPARED)]


def blame(plans: Sequence[TargetPlan], failure: Failure, misfits: Misfits) -> Blame:
    """The narrowest of what may have made a step fail: a batch, a precompiled header, all speed-ups, our flags."""
    found = object_of(failure.output)
    if found is None:
        return _blame_link(plans, failure.text)
    name, file = found
    target = next((target for target in plans if target.name == name), None)
    if target is None:
        key = _SPARED + name
        return Blame({} if key in misfits else {key: 1}, name, failure.output)
    if target.keys and (file.startswith("cmake_pch") or (target.lender and "precompiled" in failure.error)):
        return Blame({name: 1}, f"the precompiled header of {name}", f"{next(iter(target.keys)).as_posix()}^")
    for batch in target.batches:
        if batch.name == file:
            erring = _erring_member(batch, failure.text)
            path = list(batch.members)[erring]
            return Blame({batch.key: max(1, erring)}, path.name, "" if failure.is_clash else f"{path.as_posix()}^")
    if precompiled := {key: 1 for path, key in target.keys.items() if path.name == file}:
        return Blame(precompiled, file, failure.output)
    return Blame({_SLOW + name: 1}, name, "" if file.startswith("cmake_pch") else failure.output)


def _erring_member(batch: Batch, errors: str) -> int:
    """Its index. The middle one, where the compiler does not say."""
    included_at = re.findall(re.escape(batch.name) + r":(\d+)", re.split(r"\berror: ", errors)[0])
    if not included_at:
        return len(batch.members) // 2
    lines = _batch_text(batch, None).splitlines()[: int(included_at[-1])]
    return max(0, sum(text.startswith("#include") for text in lines) - 1)


def _blame_link(plans: Sequence[TargetPlan], errors: str) -> Blame:
    """The files left out; then the batches that the errors name, and those that may have lost a missing symbol."""
    symbols = undefined_symbols(errors)
    if symbols and (awaited := {path: key for target in plans for path, key in target.awaited.items()}):
        return Blame({awaited[path]: 1 for path in seldom.may_define(symbols, awaited)})
    missing = [set(re.findall(r"\w+", " ".join(qualified_name(name)[-2:]))) for name in symbols]
    suspects = {
        batch.key: 0
        for target in plans
        for batch in target.batches
        if f"{batch.name}.o" in errors
        or any(words <= found.words for words in missing for found in batch.members.values())
    }
    return Blame(suspects, "the files that did not link")


class Meter:
    """Counts a batch as the files in it, since Ninja's steps alone would promise the end far too soon."""

    def __init__(self, plans: Sequence[TargetPlan]) -> None:
        self._waiting = {batch.name: len(batch.members) - 1 for target in plans for batch in target.batches}
        self._batches, self._extra = len(self._waiting), 0

    def after(self, line: str, done: int, steps: int) -> tuple[int, int]:
        """The work done and the total, given Ninja's line and its two counts."""
        if found := object_of(line):
            self._extra += self._waiting.pop(found[1], 0)
        from_scratch = steps > 2 * self._batches and done < steps
        return done + self._extra, steps + self._extra + (sum(self._waiting.values()) if from_scratch else 0)


def render(plans: Sequence[TargetPlan], folder: Path, source: Path) -> dict[str, str]:
    """The files to write into `folder`, by name. `speedups.cmake` applies the others."""
    files, script = macros.headers(source), ""
    for target in plans:
        if target.left_out:
            files[name := f"{target.name}.empty.cc"] = ""
            script += cmake_call("ortsmith_speed_up", "batch", target.name, folder / name, *target.left_out)
        if target.cold:
            script += cmake_call("ortsmith_speed_up", "cold", target.name, target.cold)
        if target.lender:
            script += cmake_call("ortsmith_speed_up", "borrow", target.name, target.lender, *target.plain)
        elif target.headers:
            name = f"{target.name}.pch.h"
            files[name] = "".join(map(_include_if_there, target.headers))
            script += cmake_call("ortsmith_speed_up", "precompile", target.name, f"{folder.name}/{name}", *target.plain)
        for batch in target.batches:
            files[batch.name] = _batch_text(batch, folder.parent)
            script += cmake_call("ortsmith_speed_up", "batch", target.name, folder / batch.name, *batch.members)
            if (first := next(iter(batch.members))) in target.plain:
                script += cmake_call("ortsmith_speed_up", "flags_of", target.name, first, folder / batch.name)
    return {**files, "speedups.cmake": script}


def _include_if_there(header: str) -> str:
    unless = " && !defined(_WIN32)" if header in WITH_WINDOWS_H else ""
    return f"#if __has_include(<{header}>){unless}\n#include <{header}>\n#endif\n"


def _batch_text(batch: Batch, root: Path | None) -> str:
    """Paths from the build folder keep the text the same everywhere, for the compiler cache."""
    text = ""
    for path, found in batch.members.items():
        name = path.relative_to(root) if root and path.is_relative_to(root) else path
        text += "".join(f'#pragma push_macro("{macro}")\n' for macro in found.macros)
        text += f'#include "{name.as_posix()}"\n'
        text += "".join(f'#pragma pop_macro("{macro}")\n' for macro in found.macros)
    return text
