"""The test phase of a build: the rules and the proof, then the optional test vectors and unit tests."""

import json
import re
from collections import Counter
from pathlib import Path

from ortsmith.api.sealing import seal
from ortsmith.builder import toolchain
from ortsmith.builder.run import Build
from ortsmith.checks.probe.proof import Trial, runner_for
from ortsmith.checks.probe.runners import CannotRunError, is_native
from ortsmith.checks.rules.demands import some
from ortsmith.checks.subject import Library, Subject
from ortsmith.errors import CheckError
from ortsmith.model.manifest import Proof
from ortsmith.prefix.assemble import Contents, assemble

_KNOWN_FAILURES = "onnxruntime/test/testdata/onnx_backend_test_series_filters.jsonc"
_EXCUSED = ("current_failing_tests", "tests_with_pre_opset7_dependencies", "unsupported_usages", "failing_permanently")


def seal_build(build: Build, contents: Contents, prefix: Path, test: bool, vectors: Path | None) -> None:
    request = build.request

    def more_tests(subject: Subject, library: Library, trial: Trial) -> list[Proof]:
        proofs = [_run_vectors(build, subject, library, trial, vectors)] if vectors else []
        if request.unit_tests and not is_native(request.target):
            proofs.append(Proof("cpu", "not run", f"upstream's unit tests run only on a {request.target} machine"))
        elif request.unit_tests:
            build.unit_tests()
            proofs.append(Proof("cpu", "passed", "upstream's unit tests"))
        return proofs

    seal(
        build.context,
        assemble(contents, prefix),
        prefix,
        request.providers,
        glibc=request.glibc or (toolchain.DEFAULT_GLIBC if build.tools.kind == "pinned" else None),
        compiler=toolchain.c_compiler(build.tools, request.target),
        run=test,
        more_tests=more_tests,
    )


def _run_vectors(build: Build, subject: Subject, library: Library, trial: Trial, folder: Path) -> Proof:
    """A wrong result or a crash fails the build, unless this source lists the case as a known failure."""
    from ortsmith.checks.probe.vectors import run_vectors

    try:
        runner = runner_for(subject, library, trial)
    except CannotRunError as reason:
        return Proof("cpu", "not run", f"ONNX's test vectors: {reason}")
    verdicts = run_vectors(runner, library.path, folder)
    results = build.workspace.root / "test-vectors.json"
    results.write_text(json.dumps(verdicts, indent=1, sort_keys=True))
    known = _known_failures(build.workspace.source / _KNOWN_FAILURES)
    bad = [name for name, verdict in verdicts.items() if verdict in ("wrong", "crashed")]
    if bad := [name for name in bad if not any(re.match(pattern, f"{name}_cpu") for pattern in known)]:
        raise CheckError(f"The build gives wrong results or crashes on {some(bad)}. Every verdict is in {results}.")
    if "passed" not in verdicts.values():
        raise CheckError(f"The build passed none of the cases in {folder}. Every verdict is in {results}.")
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts.values()).most_common())
    return Proof("cpu", "passed", f"ONNX's test vectors {runner.how}, with no failure new to upstream: {counts}")


def _known_failures(path: Path) -> list[str]:
    lists = json.loads(re.sub(r"//[^\n]*", "", path.read_text("utf-8"))) if path.exists() else {}
    return [pattern for name in _EXCUSED for pattern in lists.get(name, ()) if isinstance(pattern, str)]
