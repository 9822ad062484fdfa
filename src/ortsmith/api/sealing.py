"""Holds an assembled prefix to the rules and proves it. Only then is its manifest written."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from ortsmith.api.checking import demands_for
from ortsmith.checks.probe.proof import Trial, prove
from ortsmith.checks.rules import judge
from ortsmith.checks.subject import Library, Subject, read_subject
from ortsmith.errors import CheckError
from ortsmith.model import manifest as manifests
from ortsmith.model.manifest import Finding, Manifest, Proof
from ortsmith.model.targets import TARGETS
from ortsmith.prefix.context import Context
from ortsmith.system.files import write_whole

_NAME = "prefix"
_IN_THE_BINARY = ("page-size", "exec-stack", "exports", "leaked-symbols", "signature", "glibc-floor", "symbol-version")
"""Faults that a publisher's binary may have, and that we cannot mend."""


def seal(
    context: Context,
    manifest: Manifest,
    prefix: Path,
    providers: Sequence[str],
    *,
    advice: Mapping[str, str] | None = None,
    glibc: str | None = None,
    compiler: Sequence[str] = (),
    run: bool = True,
    more_tests: Callable[[Subject, Library, Trial], list[Proof]] = lambda subject, library, trial: [],
) -> None:
    """`advice` says which releases are free of a fault. Without it the binary is ours, and any error is fatal."""
    target = TARGETS[manifest.target]
    with context.store.scratch() as scratch:
        subject = read_subject(prefix, scratch, _NAME, known=manifest)
        demands = demands_for(subject, (target,), glibc)
        findings = judge(subject, demands)
        library = next(
            x for x in subject.libraries if x.name == f"{_NAME}/{manifest.library}" and x.binary.arch == target.arch
        )
        if run:
            trial = Trial(context.store, scratch, providers, (), demands.host_libraries, compiler=compiler)
            proofs, failures = prove(subject, library, trial)
            findings += failures
            proofs += [] if failures else more_tests(subject, library, trial)
        else:
            proofs = [Proof(name, "not run", "the test phase was not asked for") for name in ("cpu", *providers)]
    findings = [msgspec.structs.replace(f, file=f.file.removeprefix(f"{_NAME}/")) for f in findings]
    fatal = [f for f in findings if f.severity == "error" and (advice is None or f.rule not in _IN_THE_BINARY)]
    if fatal:
        listed = "".join(f"\n  {f.rule}: {f.file}: {f.message}" for f in fatal)
        raise CheckError(
            f"ONNX Runtime {manifest.version} for {manifest.target} is not sound, so no prefix was made:{listed}"
        )
    kept = tuple(_advised(finding, advice or {}) for finding in findings)
    sealed = msgspec.structs.replace(manifest, proofs=tuple(proofs), findings=kept)
    write_whole(prefix / manifests.NAME, sealed.encode().replace(str(prefix).encode(), b"."))


def _advised(finding: Finding, advice: Mapping[str, str]) -> Finding:
    if finding.severity != "error":
        return finding
    free = advice.get(finding.rule, "`ortsmith build` makes a library without this fault.")
    return msgspec.structs.replace(finding, message=f"{finding.message} This is the publisher's binary. {free}")
