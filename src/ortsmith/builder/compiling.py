"""Compiles a configured tree, and withdraws each speed-up that proves to be why a step failed."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from ortsmith.builder import failures
from ortsmith.builder.codemodel import CMakeTarget
from ortsmith.builder.failures import Failure, Watcher
from ortsmith.builder.speed import speedups
from ortsmith.builder.speed.cuda import CudaCut
from ortsmith.builder.speed.pruning import Cut
from ortsmith.builder.speed.scan import Scanner
from ortsmith.builder.workspace import Workspace
from ortsmith.system.files import recall, remember, write_whole
from ortsmith.system.process import Outcome
from ortsmith.system.text import cmake_call

Make = Callable[[Sequence[str], Callable[[str], bool]], Outcome]
"""Builds targets or files, or with none all, and shows each line to a watcher."""


class Compilation:
    def __init__(self, workspace: Workspace, memory: Path, make: Make, progress: Callable[[int, int], None]) -> None:
        self._workspace, self._memory, self._make, self._progress = workspace, memory, make, progress
        self._misfits: speedups.Misfits = json.loads(recall(memory) or b"{}")
        self._scanner = Scanner(workspace.tree / "ortsmith-scans")
        self._plans: list[speedups.TargetPlan] = []
        self._harmless: set[str] = set()
        self._failures: list[Failure] = []
        self.misfitting: set[str] = set()
        """The files whose steps had something withdrawn in this run."""

    def prepare(
        self,
        built: Sequence[CMakeTarget],
        cut: Cut | None,
        gpu: CudaCut | None = None,
        *,
        shared: set[Path],
        prune: bool,
        precompile: bool,
        lend: bool,
    ) -> None:
        own, chosen = self._workspace.own, cut.chosen if cut else {}
        how = {"prune": prune, "precompile": precompile, "lend": lend, "small": bool(cut and cut.downloaded)}
        self._plans = speedups.plan(built, self._misfits, self._scanner, chosen=chosen, shared=shared, **how)
        files = speedups.render(self._plans, own, self._workspace.source)
        if cut:
            files = cut.render(files, own, {path for target in self._plans for path in target.plain})
        if gpu:
            files = gpu.render(files, own)
        for name, text in files.items():
            write_whole(own / name, text.encode())
        self._spare([])

    def run(self, goals: Sequence[str]) -> Outcome:
        meter, watcher = speedups.Meter(self._plans), Watcher(self._harmless)

        def watch(line: str) -> bool:
            if step := failures.STEP.match(line):
                self._progress(*meter.after(line, int(step[1]), int(step[2])))
            return watcher.stops_at(line)

        outcome = self._make(goals, watch)
        self._failures = watcher.failures
        return outcome

    def withdraw_misfits(self, output: str) -> str | None:
        """After a failed run. Gives the errors that no speed-up is to blame for, if there are any."""
        blamed = [(failure, speedups.blame(self._plans, failure, self._misfits)) for failure in self._failures]
        if not blamed:
            return output
        if innocent := [failure for failure, blame in blamed if not blame.misfits]:
            return innocent[0].text
        if own := self._fails_plainly([(failure, blame.trial) for failure, blame in blamed if blame.trial]):
            return own.text
        for failure, blame in blamed:
            self._misfits |= blame.misfits
            self._harmless.add(failure.error)
            self.misfitting.add(blame.part)
        return None

    def save(self) -> None:
        """Only after a success is it known that the source was not at fault."""
        self._scanner.save()
        remember(self._memory, json.dumps(self._misfits).encode())

    def _fails_plainly(self, trials: Sequence[tuple[Failure, str]]) -> Failure | None:
        """Compiles the failed files once as upstream does. An error that comes again is the source's own."""
        if not trials:
            return None
        watcher = Watcher(())
        self._spare([found[0] for failure, _ in trials if (found := failures.object_of(failure.output))])
        try:
            self._make([goal for _, goal in trials], watcher.stops_at)
        finally:
            self._spare([])
        return next((again for again in watcher.failures if any(f.error in again.text for f, _ in trials)), None)

    def _spare(self, targets: Sequence[str]) -> None:
        spared = sorted({*targets, *speedups.spared(self._misfits)})
        write_whole(self._workspace.own / "spared.cmake", cmake_call("set", "ORTSMITH_SPARED", *spared).encode())
