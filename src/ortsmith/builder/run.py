"""Configures and compiles one build folder, and gets past what can be got past."""

import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from ortsmith.builder import codemodel, deps, distributed, quirks, speedups
from ortsmith.builder.codemodel import CMakeTarget
from ortsmith.builder.cut import Cut
from ortsmith.builder.operators import Reduction
from ortsmith.builder.plan import Plan
from ortsmith.builder.planning import plan_for
from ortsmith.builder.scan import Scanner
from ortsmith.builder.sdks import APPLE_SDKS
from ortsmith.builder.staging import Overlay
from ortsmith.builder.toolchain import Tools, kind_of
from ortsmith.builder.workspace import Workspace
from ortsmith.errors import BuildError, RequestError
from ortsmith.model.products import ORT
from ortsmith.model.providers import PROVIDERS
from ortsmith.model.request import BuildRequest
from ortsmith.prefix.context import Context
from ortsmith.system import host
from ortsmith.system.files import key_of, recall, remember, remove, write_whole
from ortsmith.system.process import Command, Outcome, run
from ortsmith.system.text import cmake_call

_JOB_BYTES = {"pinned": 1_400_000_000, "nvcc": 5_000_000_000}
_OTHER_JOB_BYTES = 2_200_000_000
_STEP = re.compile(r"\[(\d+)/(\d+)\] ")
_FAILED = re.compile(r"FAILED: (?:\[code=\d+\] )?(.*)")
_CODE = (".cc", ".cpp", ".c", ".h", ".hpp", ".cu", ".cuh", ".inc", ".S")


def jobs_for(request: BuildRequest) -> int:
    each = _JOB_BYTES.get("nvcc" if "cuda" in request.providers else kind_of(request), _OTHER_JOB_BYTES)
    return max(1, min(host.cores(), host.free_memory() // each))


def goals(request: BuildRequest, targets: dict[str, CMakeTarget]) -> list[str]:
    """Only what is shipped: upstream's `all` holds tools that the library never uses. None means all."""
    if request.product != ORT or not request.builds_core:
        return []
    plugins = [f"onnxruntime_providers_{name}" for name in request.providers if PROVIDERS[name].plugin]
    wanted = ["onnxruntime", *plugins, *(["onnxruntime_providers_shared"] if plugins else [])]
    wanted += ["winml_dll"] if "winml" in request.providers else []
    wanted += ["onnxruntime_pybind11_state"] if request.sdk else []
    if lacking := [name for name in wanted if name not in targets]:
        raise BuildError(f"This source has no target {lacking[0]}. Check that no -D turns it off.")
    return wanted


class Build:
    def __init__(self, context: Context, request: BuildRequest, tools: Tools, workspace: Workspace, setup: str) -> None:
        """`setup` changes with ortsmith, the machine's tools and the folder of dependencies."""
        self.context, self.request, self.tools, self.workspace, self.setup = context, request, tools, workspace, setup
        self.plan: Plan
        self.env: dict[str, str] = {}
        self.used: dict[deps.Dependency, Path] = {}
        self.reduce: Callable[[Path], Reduction] | None = None
        self.reduction: Reduction | None = None

    def configure(self, overlay: Overlay, deps_folder: Path | None) -> None:
        """Does nothing where nothing has changed, and starts afresh where a flag, tool or dependency has."""
        workspace = self.workspace
        listed = deps.parse(overlay.deps_text) if self.request.builds_core else []
        late_file = workspace.own / "late-dependencies"
        late = late_file.read_text().split() if late_file.exists() else []
        needed = {*deps.expected(listed, self.request), *(d for d in listed if d.name in late)}
        have = deps.from_folder(listed, deps_folder) if deps_folder else deps.fetch(self.context, needed)
        self.used = {d: have[d.name] for d in needed if d.name in have}
        self._make_plan(overlay, listed)
        staged = overlay.stage(workspace, deps.local_list(listed, have, workspace.root / "deps"))
        own_files = self._own_files()
        self.reduction = self.reduce(workspace.source) if self.reduce else None
        applied_once = [value for name, value in staged.items() if name.startswith("cmake/patches/")]
        foundation = key_of(self.plan.arguments, own_files, listed, self.setup, self.plan.version, applied_once)
        stamp = workspace.own / "configured"
        before = stamp.read_text().split() if stamp.exists() and (workspace.tree / "CMakeCache.txt").exists() else []
        if foundation not in before:
            stamp.unlink(missing_ok=True)
            remove(workspace.tree)
        for name, text in self.reduction.generated(per_file=self.plan.speedups).items() if self.reduction else ():
            write_whole(workspace.tree / name, text.encode())
        if before == [foundation, _shape(staged)] or (self.request.sdk == "csharp"):  # which has no native half
            return
        for name, text in {**own_files, "speedups.cmake": ""}.items():
            write_whole(workspace.own / name, text.encode())
        command: Command = [self.tools.program("cmake"), workspace.tree]
        if foundation in before:
            stamp.write_text(foundation)
        else:
            self.context.reporter.note(f"Configuring {self.plan.version} for {self.plan.target} in {workspace.root}")
            codemodel.ask(workspace.tree)
            script = [sys.executable, str(workspace.source / "tools" / "ci_build" / "build.py")]
            command = [*([self.tools.program("cmake")] if self.plan.project else script), *self.plan.arguments]
        while (outcome := self._run(command)).status:
            asked = [d for d in listed if f"{deps.WITHHELD}{d.name}.zip" in outcome.output and d.name not in have]
            if not asked:
                raise self._failure("Configuring", outcome.output)
            if deps_folder:
                raise RequestError(f"This build needs {asked[0].name}, and {deps_folder} lacks it. Add it there.")
            have |= deps.fetch(self.context, asked)
            self.used |= {d: have[d.name] for d in asked}
            late += [dependency.name for dependency in asked]
            write_whole(late_file, " ".join(late).encode())
            staged = overlay.stage(workspace, deps.local_list(listed, have, workspace.root / "deps"))
        targets = codemodel.read(workspace.tree, self.request.config, APPLE_SDKS.get(self.request.target.system, ""))
        codemodel.save(targets, workspace.own / "targets.json")
        stamp.write_text(f"{foundation} {_shape(staged)}")

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.env}

    def targets(self) -> dict[str, CMakeTarget]:
        """As upstream declares them, before any speed-up."""
        return codemodel.load(self.workspace.own / "targets.json")

    def compile(self, jobs: int | None) -> None:
        request, workspace = self.request, self.workspace
        workers = distributed.workers_for(self.context, self.tools)
        local_jobs = jobs or jobs_for(request)
        jobs = local_jobs + distributed.slots(workers)
        self.env |= distributed.environment(self.context, workers, local_jobs)
        targets = self.targets()
        wanted = goals(request, targets)
        memory = self.context.store.path(
            "compiler", key_of(request._replace(static=False, sdk="", python=""), self.plan.version, self.setup)
        )
        misfits: speedups.Misfits = json.loads(recall(memory) or b"{}")
        scanner = Scanner(workspace.tree / "ortsmith-scans")
        built = codemodel.closure(targets, wanted) if self.plan.speedups else []
        strict = wanted == ["onnxruntime"]  # the one link, which reports every missing symbol
        cut = Cut(self.reduction, built, request, self.context.store, strict=strict) if self.reduction else None
        while True:
            plans = speedups.plan(
                built,
                misfits,
                scanner,
                prune=strict and not request.static,
                precompile=not workers,
                chosen=cut.chosen if cut else {},
            )
            files = speedups.render(plans, workspace.own)
            for name, text in (cut.render(files, workspace.own) if cut else files).items():
                write_whole(workspace.own / name, text.encode())
            failures, outcome = self._compile_once([] if request.unit_tests else wanted, jobs, plans)
            if not outcome.status:
                break
            if quirks.OUT_OF_MEMORY.search(outcome.output):
                if jobs == 1:
                    raise self._failure("Compiling", outcome.output)
                jobs //= 2
                self.context.reporter.note(f"The compiler was killed for lack of memory. Going on with {jobs} jobs.")
                continue
            if cut and cut.widen(outcome.output):
                continue
            blamed = [speedups.blame(plans, output, errors) for output, errors in failures.items()]
            if not blamed or not all(blamed):
                real = [errors for errors, found in zip(failures.values(), blamed, strict=True) if not found]
                raise self._failure("Compiling", real[0] if real else outcome.output)
            for found in blamed:
                misfits |= found
            self.context.reporter.detail(
                f"{len(blamed)} speed-ups do not fit this source: building those parts plainly"
            )
        scanner.save()
        remember(memory, json.dumps(misfits).encode())  # only now is it known that the source was not at fault

    def unit_tests(self) -> None:
        options = ["-C", self.request.config, "--output-on-failure", "--no-tests=error"]
        self.step([self.tools.program("ctest"), *options], self.workspace.tree, "Upstream's unit tests")

    def cmake(self, action: str, tree: Path, *options: str | Path) -> None:
        self.step([self.tools.program("cmake"), action, tree, "--config", self.request.config, *options])

    def step(self, command: Command, cwd: Path | None = None, title: str = "") -> None:
        if (outcome := self._run(command, cwd)).status:
            raise self._failure(title or Path(command[0]).name, outcome.output)

    def _compile_once(
        self, wanted: list[str], jobs: int, plans: list[speedups.TargetPlan]
    ) -> tuple[dict[str, str], Outcome]:
        """Goes on past a speed-up's failure, and stops at the source's own. Gives each failed step's errors."""
        failures: dict[str, str] = {}
        current: str | None = None
        command: list[str | Path] = [self.tools.program("cmake"), "--build", self.workspace.tree]
        command += [
            "--config",
            self.request.config,
            "--parallel",
            str(jobs),
            *(["--target", *wanted] if wanted else []),
        ]
        command += ["--", "-k", "0"] if self.plan.generator == "Ninja" else []
        meter = speedups.Meter(plans)
        with self.context.reporter.progress(f"Compiling for {self.request.target}") as progress:

            def watch(line: str) -> bool:
                nonlocal current
                if step := _STEP.match(line):
                    progress(*meter.after(line, int(step[1]), int(step[2])))
                    ended, current = current, None
                    if ended is not None:
                        errors = failures[ended]
                        return bool(quirks.OUT_OF_MEMORY.search(errors)) or not speedups.blame(plans, ended, errors)
                elif failed := _FAILED.match(line):
                    failures[current := failed[1].strip()] = line
                elif current is not None:
                    failures[current] += line
                return False

            return failures, self._run(command, watch=watch)

    def _own_files(self) -> dict[str, str]:
        settings = cmake_call("set", "ORTSMITH_COMPILE_FLAGS", *self.plan.compile_flags)
        settings += cmake_call("set", "ORTSMITH_LINK_FLAGS", *self.plan.link_flags)
        settings += cmake_call("set", "ORTSMITH_PIC", self.request.pic)
        return {"hook.cmake": Path(__file__).with_name("hook.cmake").read_text("utf-8"), "settings.cmake": settings}

    def _make_plan(self, overlay: Overlay, listed: list[deps.Dependency]) -> None:
        parsers = "".join(path.read_text("latin-1") for path in overlay.source.folder.glob("tools/ci_build/build*.py"))
        self.plan = plan_for(
            self.request,
            overlay.source.version,
            self.tools,
            self.workspace,
            accepts=lambda flag: f'"{flag}"' in parsers,
            our_protoc=deps.takes_our_protoc(listed),
        )
        store = self.context.store
        cache = os.environ.get("CCACHE_DIR") or store.find("compiler", "ccache") or store.path("compiler", "ccache")
        self.env = {**self.plan.env, "CCACHE_DIR": str(cache), "NINJA_STATUS": "[%f/%t] "}
        self.env |= {"CCACHE_REMOTE_STORAGE": remote} if (remote := self.context.settings.remote_cache) else {}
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
            f"{step} failed for {self.request.target}:\n{quirks.explain(output)}\n"
            f"The whole log is {self.workspace.log}. The same command resumes the build."
        )


def _shape(staged: dict[str, str]) -> str:
    """Changes when CMake's view of the tree may: with any file's name, and the text of any that is not code."""
    return key_of([(name, name.endswith(_CODE) or value) for name, value in sorted(staged.items())])
