"""Configures and compiles one build folder. What ortsmith adds to upstream's way is withdrawn where it does not fit."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from ortsmith.builder import codemodel, defines, failures
from ortsmith.builder.codemodel import CMakeTarget
from ortsmith.builder.compiling import Compilation
from ortsmith.builder.operators import Reduction
from ortsmith.builder.plan import Plan
from ortsmith.builder.planning import Planner, plan_for
from ortsmith.builder.providers import needs_of
from ortsmith.builder.source import checkout
from ortsmith.builder.source.staging import Overlay
from ortsmith.builder.source.supply import Supply
from ortsmith.builder.speed import aids, cuda, distributed, loading
from ortsmith.builder.speed.aids import Aids
from ortsmith.builder.speed.pruning import Cut
from ortsmith.builder.toolchains import toolchain_for
from ortsmith.builder.toolchains.toolchain import Tools
from ortsmith.builder.workspace import Workspace
from ortsmith.context import Context
from ortsmith.errors import BuildError
from ortsmith.spec import Request
from ortsmith.system import host
from ortsmith.system.files import key_of, remove, write_whole
from ortsmith.system.process import WORKS_IN, Command, Outcome, run
from ortsmith.system.text import cmake_call

_CODE = (".cc", ".cpp", ".c", ".h", ".hpp", ".cu", ".cuh", ".inc", ".S")
_NO_UNDEFINED = re.compile(r"--no-undefined\b(?!-)|-z[ ,]?defs")
_HOST_TOOLS = (aids.PROTOC, aids.FLATC)
"""CMake's cache holds on to these, so a change starts the tree afresh."""
_UNMISTAKABLE = (aids.COMPILE_FLAGS, aids.AVX512, aids.BLOCKED, aids.IN_PLACE)
"""Their signs are sure enough to come before the search for a speed-up that does not fit."""


def jobs_for(request: Request) -> int:
    each = max([toolchain_for(request).job_bytes, *(needs_of(name).job_bytes for name in request.providers)])
    return max(1, min(host.cores(), host.free_memory() // each))


class Builder:
    def __init__(
        self, context: Context, request: Request, tools: Tools, workspace: Workspace, setup: str, planner: Planner
    ) -> None:
        """`setup` changes with ortsmith, the machine's tools and the folder of dependencies."""
        self.context, self.request, self.tools, self.workspace, self.setup = context, request, tools, workspace, setup
        self.planner = planner
        self.plan: Plan
        self.aids: Aids
        self.env = {WORKS_IN: str(workspace.root)}
        self.reduce: Callable[[Path], Reduction] | None = None
        self._overlay: Overlay
        self.supply: Supply
        self._jobs = 1
        self._begun = ""
        """The foundation that this run has laid the tree on, though configuring may have failed."""

    def configure(self, overlay: Overlay, deps_folder: Path | None) -> None:
        """Does nothing where nothing has changed, and starts afresh where a flag, tool or dependency has."""
        self._overlay = overlay
        self.supply = Supply(self.context, self.request, self.workspace, overlay.deps_text, deps_folder)
        self.aids = Aids(self._memory(_shape(overlay.source.files), overlay.patches))
        self._configure()
        if self.aids.withdrawn:
            self.context.reporter.note(f"Building without {self.aids}, which did not fit this source.")
        self.aids.save()

    def targets(self) -> dict[str, CMakeTarget]:
        """As upstream declares them, before any speed-up."""
        return codemodel.load(self.workspace.own / "targets.json")

    def compile(self, jobs: int | None) -> None:
        local_jobs = jobs or jobs_for(self.request)
        remote_jobs, variables = distributed.spread(self.context, self.tools, local_jobs)
        self._jobs, self.env = local_jobs + remote_jobs, self.env | variables
        while (errors := self._compile(precompile=not variables)) is not None:
            if not self.supply.add_asked(errors):
                if (suspect := self._suspect(errors)) is None:
                    raise self._failure("Compiling", errors)
                self.context.reporter.note(f"A step failed. Trying without {suspect}, which may not fit this source.")
                self.aids.withdrawn.add(suspect)
            self._configure()
        self.aids.save()

    def unit_tests(self) -> None:
        options = ["-C", self.request.config, "--output-on-failure", "--no-tests=error"]
        self.step([self.tools.program("ctest"), *options], self.workspace.tree, "Upstream's unit tests")

    def cmake(self, action: str, tree: Path, *options: str | Path) -> None:
        self.step([self.tools.program("cmake"), action, tree, "--config", self.request.config, *options])

    def step(self, command: Command, cwd: Path | None = None, title: str = "") -> None:
        if (outcome := self._run(command, cwd)).status:
            raise self._failure(title or Path(command[0]).name, outcome.output)

    def _configure(self) -> None:
        """A mistake in the source costs one more attempt, without all that could be the cause."""
        while (output := self._configure_once()) is not None:
            if (suspect := self._suspect(output, among=_HOST_TOOLS)) is None:
                break
            self.aids.withdrawn.add(suspect)
        else:
            return
        if "CMake Error" not in output or failures.is_the_machines(output):
            raise self._failure("Configuring", output)
        edits = [aids.edit_of(file) for file in self._overlay.edits]
        in_cmake = (aids.HOOK, aids.AVX512, aids.BLOCKED, aids.IN_PLACE, *edits)
        suspects = [aid for aid in in_cmake if aid in self.aids.in_use]
        self.aids.withdrawn.update(suspects)
        if not suspects or self._configure_once() is not None:
            raise self._failure("Configuring", output)
        for aid in suspects:  # each comes back unless it fails again, so a passing fault leaves nothing withdrawn
            self.aids.withdrawn.remove(aid)
            if self._configure_once() is not None:
                self.aids.withdrawn.add(aid)
        if (output := self._configure_once()) is not None:
            raise self._failure("Configuring", output)

    def _configure_once(self) -> str | None:
        """With the aids that are in use. Gives the output of a failure."""
        workspace, supply = self.workspace, self.supply
        edited = [file for file in self._overlay.edits if aids.edit_of(file) not in self.aids.withdrawn]
        staged = self._overlay.stage(workspace, supply.local_list(), edited)
        asked = checkout.read(
            self.context.store, workspace.source, staged, self._overlay.source.version, self.tools.host
        )
        self._make_plan(asked)
        self.tools.chain.adapt(self.request, self.tools, workspace)
        self.aids.withdrawn |= loading.misfits(workspace.source, self.aids.in_use)
        in_use = self.aids.in_use
        hook = Path(__file__).with_name("hook.cmake").read_text("utf-8")
        applied_once = [value for name, value in staged.items() if name.startswith("cmake/patches/")]
        flags = (self.plan.arguments, self.plan.compile_flags, self.plan.link_flags, aids.FLATC in in_use)
        foundation = key_of(flags, hook, supply.listed, self.setup, self.plan.version, applied_once)
        state = [foundation, key_of(_shape(staged), aids.AVX512 in in_use, aids.HOOK in in_use, *loading.among(in_use))]
        stamp = workspace.own / "configured"
        before = stamp.read_text().split() if stamp.exists() and (workspace.tree / "CMakeCache.txt").exists() else []
        if foundation not in (*before, self._begun):
            remove(stamp)
            workspace.discard(workspace.tree)
            self.context.reporter.note(f"Configuring {self.plan.version} for {self.plan.target} in {workspace.root}")
        self._begun = foundation
        if self._reduction:
            for name, text in self._reduction.generated(per_file=aids.SPEEDUPS in in_use).items():
                write_whole(workspace.tree / name, text.encode())
        write_whole(workspace.own / "settings.cmake", (self._settings() + loading.stage(workspace, in_use)).encode())
        if before == state or self.request.sdk == "csharp":  # which has no native half
            return None
        for name, text in {"hook.cmake": hook, "speedups.cmake": "", "spared.cmake": ""}.items():
            write_whole(workspace.own / name, text.encode())
        command: Command = [self.tools.program("cmake"), workspace.tree]
        if foundation in before:
            stamp.write_text(foundation)
        else:
            codemodel.ask(workspace.tree)
            script = [sys.executable, str(workspace.source / "tools" / "ci_build" / "build.py")]
            command = [*([self.tools.program("cmake")] if self.plan.project else script), *self.plan.arguments]
        if (outcome := self._run(command)).status:
            if supply.add_asked(outcome.output):
                return self._configure_once()
            return outcome.output
        if unused := defines.unused(self.request.defines, outcome.output, workspace.tree, asked.cmake or {}):
            self.context.reporter.note(f"This build does not use -D {', '.join(unused)}.")
        targets = codemodel.read(workspace.tree, self.request.config, self.request.target.os.sdk.lower())
        codemodel.save(targets, workspace.own / "targets.json")
        stamp.write_text(" ".join(state))
        return None

    def _compile(self, *, precompile: bool) -> str | None:
        """With the aids that are in use. Gives the errors of a failure that is not one speed-up's."""
        request, reporter, targets = self.request, self.context.reporter, self.targets()
        wanted = self.planner.goals(request, targets)
        built = codemodel.closure(targets, wanted) if aids.SPEEDUPS in self.aids.in_use else []
        shared = codemodel.shared_sources(targets.values() if request.unit_tests else built)
        # Leaving code out is safe only where the one link reports every missing symbol.
        gpu = cuda.cut_for(self._reduction, built, self.context.store)
        strict = len([name for name in wanted if not (gpu and name in cuda.GOALS)]) == 1 and (
            request.target.os.format in ("macho", "wasm") or bool(_NO_UNDEFINED.search(targets[wanted[0]].link_line))
        )
        cut = Cut(self._reduction, built, request, self.context.store, strict=strict) if self._reduction else None
        # MSVC ties a precompiled header to its own target's object and debug database.
        how = {"prune": strict and not request.static, "precompile": precompile, "lend": self.tools.chain.gnu_flags}
        with reporter.progress(f"Compiling for {request.target}") as progress:
            compilation = Compilation(self.workspace, self._memory(), self._make, progress)
            while True:
                compilation.prepare(built, cut, gpu, shared=shared, **how)
                status, output = compilation.run([] if request.unit_tests else wanted)
                if not status:
                    break
                if failures.OUT_OF_MEMORY.search(output) and self._jobs > 1:
                    self._jobs //= 2
                    reporter.note(f"The compiler was killed for lack of memory. Going on with {self._jobs} jobs.")
                elif failures.is_the_machines(output) or self._suspect(output, among=_UNMISTAKABLE):
                    return output
                elif gpu and gpu.widen(output):
                    continue
                elif not (cut and cut.widen(output)) and (errors := compilation.withdraw_misfits(output)) is not None:
                    return errors
        compilation.save()
        if cut:
            cut.save()
        if gpu:
            gpu.save()
        if parts := sorted(filter(None, compilation.misfitting)):
            named = ", ".join(parts[:3]) + (f" and {len(parts) - 3} more" if parts[3:] else "")
            reporter.note(f"Some speed-ups do not fit this source, and were withdrawn from {named}.")
        return None

    def _make(self, goals: Sequence[str], watch: Callable[[str], bool]) -> Outcome:
        command: list[str | Path] = [self.tools.program("cmake"), "--build", self.workspace.tree]
        command += ["--config", self.request.config, "--parallel", str(self._jobs)]
        self.env["CL_MPCount"] = str(self._jobs)  # MSBuild's compiler takes every core otherwise
        if self.plan.generator == "Ninja":
            command += ["--", "-k", "0", *goals]
        elif goals:
            command += ["--target", *goals]
        return self._run(command, watch=watch)

    def _suspect(self, output: str, among: Sequence[str] | None = None) -> str | None:
        if failures.is_the_machines(output):
            return None
        return self.aids.suspect(failures.errors_in(output).replace(self.workspace.root.as_posix(), ""), among)

    def _memory(self, *more: object) -> Path:
        """Where to keep what did not fit. A static archive and the SDKs are made of the same objects."""
        request = self.request.replace(static=False, sdk=None, python=None)
        return self.context.store.path("compiler", key_of(request, self._overlay.source.version, self.setup, *more))

    @cached_property
    def _reduction(self) -> Reduction | None:
        return self.reduce(self.workspace.source) if self.reduce else None

    @cached_property
    def _protoc(self) -> Path | None:
        return self.supply.protoc(self.tools) if self.planner.TAKES_PROTOC and self.request.builds_core else None

    def _settings(self) -> str:
        switches = [name for name, aid in aids.IN_THE_HOOK.items() if aid in self.aids.in_use]
        settings = cmake_call("set", "ORTSMITH_AIDS", *switches)
        settings += cmake_call("set", "ORTSMITH_COMPILE_FLAGS", *self.plan.compile_flags)
        settings += cmake_call("set", "ORTSMITH_LINK_FLAGS", *self.plan.link_flags)
        return settings + cmake_call("set", "ORTSMITH_PIC", self.request.pic)

    def _make_plan(self, asked: checkout.Checkout) -> None:
        request = self.request
        protoc = None if request.plain or aids.PROTOC in self.aids.withdrawn else self._protoc
        tools = self.tools._replace(found={**self.tools.found, "protoc": str(protoc)}) if protoc else self.tools
        self.plan = plan_for(self.planner, request, asked, tools, self.workspace)
        applies = {aids.PROTOC: bool(protoc), aids.SPEEDUPS: self.plan.speedups}
        applies[aids.AVX512] = request.cut == "ort" or any("MINIMAL_BUILD" in define for define in request.defines)
        applies |= {aids.IN_PLACE: request.cut == "ort", aids.BLOCKED: loading.blocks(request)}
        if request.plain:
            applies |= dict.fromkeys(aids.SHORT_CUTS, False)
        signs = aids.signs(self.plan.compile_flags, self._overlay.edits)
        self.aids.offered = {aid: sign for aid, sign in signs.items() if applies.get(aid, True)}
        store = self.context.store
        cache = os.environ.get("CCACHE_DIR") or store.find("compiler", "ccache") or store.path("compiler", "ccache")
        self.env |= {**self.plan.env, "CCACHE_DIR": str(cache), "NINJA_STATUS": "[%f/%t] "}
        if remote := self.context.settings.remote_cache:
            self.env |= {"CCACHE_REMOTE_STORAGE": remote, "CCACHE_RESHARE": "1"}
        if "python" in self.tools.found:  # GenAI's scripts call the environment's programs by name
            self.env["PATH"] = f"{Path(self.tools.found['python']).parent}{os.pathsep}{os.environ.get('PATH', '')}"

    def _run(
        self, command: Command, cwd: Path | None = None, watch: Callable[[str], bool] = lambda line: False
    ) -> Outcome:
        with self.workspace.log.open("a", encoding="utf-8") as log:

            def each(line: str) -> bool:
                log.write(line)
                log.flush()
                self.context.reporter.detail(line.rstrip())
                return watch(line)

            return run(command, cwd=cwd or self.workspace.root, env=self.env, watch=each)

    def _failure(self, step: str, output: str) -> BuildError:
        return BuildError(
            f"{step} failed for {self.request.target}:\n{failures.explain(output)}\n"
            f"The whole log is {self.workspace.log}. The same command resumes the build."
        )


def _shape(staged: dict[str, str]) -> str:
    """Changes when CMake's view of the tree may: with any file's name, and the text of any that is not code."""
    return key_of([(name, name.endswith(_CODE) or value) for name, value in sorted(staged.items())])
