"""Turns a compiled tree into the contents of a prefix: stripped libraries, their symbols, the headers."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ortsmith.builder import codemodel, static, toolchain
from ortsmith.builder.plan import DEFAULT_APPLE_MIN
from ortsmith.builder.run import Build, goals
from ortsmith.errors import BuildError
from ortsmith.model.manifest import Input
from ortsmith.model.targets import APPLE
from ortsmith.model.versions import Version
from ortsmith.prefix.assemble import Contents
from ortsmith.prefix.collect import find_headers, find_licenses, find_runtimes

_EXPORT_LISTS = ("onnxruntime.lds", "onnxruntime_dll.def")
_APPLE_PLATFORMS = {"macos": "macos", "ios": "ios", "ios-sim": "ios-simulator"}


def finish(build: Build, version: Version, inputs: Sequence[Input], scratch: Path) -> Contents:
    request, source = build.request, build.workspace.source
    out, work = scratch / "libraries", scratch / "work"
    out.mkdir()
    work.mkdir()
    system_libraries, symbols = _static(build, out, work) if request.static else ([], _shared(build, out, work))
    if "directml" in request.providers:
        for dll in build.workspace.root.glob(
            f"packages/Microsoft.AI.DirectML.*/bin/{request.target.arch}-win/DirectML.dll"
        ):
            shutil.copyfile(dll, out / dll.name)
    runtimes, others = find_runtimes(out, request.target)
    if not runtimes:
        raise BuildError(f"The build made no library for {request.target}, but {others or 'nothing'}. Check your -D.")
    runtime = runtimes[0]._replace(companions=sorted(path for path in out.iterdir() if path != runtimes[0].library))
    headers = find_headers(source / "include", runtime.identity.providers)
    licenses = find_licenses(source, near=source / "VERSION_NUMBER")
    options = {name: value for name, value in request._asdict().items() if name not in ("target", "providers", "homes")}
    options["defines"] = tuple(define.partition("=")[0] for define in request.defines)  # values can be paths or secrets
    options |= {"toolchain": build.tools.kind, "tools": build.plan.packages}
    record = {n: " ".join(v) if isinstance(v, tuple) else str(v) for n, v in options.items() if v not in (None, ())}
    return Contents(
        version, request.target, runtime, headers, str(version), licenses, inputs, system_libraries, symbols, record
    )


def _shared(build: Build, out: Path, work: Path) -> list[Path]:
    """Gives the files of symbols."""
    targets, system = build.targets(), build.request.target.system
    objcopy = build.tools.program("llvm-objcopy")
    symbols = []
    for target in codemodel.closure(targets, goals(build.request, targets)):
        if target.kind not in ("SHARED_LIBRARY", "MODULE_LIBRARY") or not target.artifact:
            continue
        built = target.artifact.resolve()
        library, debug = out / built.name, work / f"{built.name}.debug"
        if system == "windows":
            shutil.copyfile(built, library)
            symbols += [Path(shutil.copy(pdb, work)) for pdb in [built.with_suffix(".pdb")] if pdb.exists()]
            continue
        if system in APPLE:  # strip signs again what the linker signed
            build.step(["xcrun", "dsymutil", "--flat", built, "-o", debug])
            build.step(["xcrun", "strip", "-S", "-x", "-o", library, built])
        else:
            build.step([objcopy, "--only-keep-debug", built, debug])
            build.step([objcopy, "--strip-all", f"--add-gnu-debuglink={debug}", built, library])
        symbols.append(debug)
    return symbols


def _static(build: Build, out: Path, work: Path) -> tuple[list[str], list[Path]]:
    """Gives the system libraries and the files of symbols."""
    request, tools, tree = build.request, build.tools, build.workspace.tree
    target = request.target
    archives, system = static.split_link_line(build.targets()["onnxruntime"].libraries, tree)
    listed = "".join((tree / name).read_text() for name in _EXPORT_LISTS if (tree / name).exists())
    exports = sorted(set(re.findall(r"Ort\w+", listed)))
    archive = work / ("onnxruntime.lib" if target.system == "windows" else "libonnxruntime.a")
    symbols = []
    if target.system == "windows":
        static.merge_coff(build.step, tools.program, archives, archive)
    elif target.system in APPLE:
        floor = request.apple_min or DEFAULT_APPLE_MIN[target.system]
        platform = (_APPLE_PLATFORMS[target.system], floor, floor)
        arch = build.plan.defines["CMAKE_OSX_ARCHITECTURES"]
        symbols.append(static.merge_macho(build.step, arch, platform, archives, exports, archive))
        system.append("-lc++")
    else:
        if tools.kind == "pinned":  # newer than most users' own, so it goes inside, hidden like the rest
            gcc = tools.root / "lib" / "gcc" / toolchain.conda_triple(target) / toolchain.GCC_RUNTIME
            archives += [gcc / "libstdc++.a", gcc / "libgcc.a"]
        symbols.append(static.merge_elf(build.step, tools.program, archives, exports, archive))
        cxx = {"pinned": [], "ndk": ["-lc++_static", "-lc++abi"]}.get(tools.kind, ["-lstdc++"])
        system = [*cxx, *system, "-lm", "-ldl", *([] if tools.kind == "ndk" else ["-lpthread"])]
    archive.rename(out / archive.name)
    return list(dict.fromkeys(system)), symbols
