"""Proves that a library infers: the built-in model through each provider, then the user's own models."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from ortsmith.checks.facts import plugins_of, runtime_beside
from ortsmith.checks.probe import genai
from ortsmith.checks.probe import model as builtin
from ortsmith.checks.probe.remote import ChildDiedError, Remote, Runner
from ortsmith.checks.probe.runners import CannotRunError, LinkError, find_runner
from ortsmith.checks.probe.runtime import OrtError, Runtime
from ortsmith.checks.rules.binaries import missing_gpu_libraries
from ortsmith.checks.subject import Library, Subject
from ortsmith.model.manifest import Finding, Proof
from ortsmith.model.products import ORT
from ortsmith.model.targets import describe, find_target
from ortsmith.prefix.consumers import link_flags, usual_system_libraries
from ortsmith.system.store import Store

MINIMAL = "a minimal build reads only .ort models: name one with --model"
_NO_HARDWARE = re.compile(
    r"no CUDA-capable device|driver version is insufficient|no ROCm-capable device|hipErrorNoDevice"
    r"|Failed to get a WebGPU adapter|No devices detected|887A000[24]"
    r"|lib(?:cu|nv|amdhip|migraphx)\S+: cannot open shared object",
    re.IGNORECASE,
)
_EMULATOR_FAULT = re.compile(
    r"unimplemented function|Unsupported syscall|qemu-\w+: |version `\w+_[\d.]+' not found"
    r"|Library (?!onnxruntime)\S+ \(which is needed by"
)
_MISSING_OPERATOR = re.compile(
    r"Could not find an implementation for (\S+)|No Op registered for (\S+)|(\S+) is not a registered function/op"
    r"|(?:Failed to find kernel|Kernel not found) for (\S+)"
)


class Trial(NamedTuple):
    """What to run, and with what."""

    store: Store
    scratch: Path
    providers: Sequence[str] = ()
    """Beyond the CPU."""
    models: Sequence[Path] = ()
    host_libraries: Collection[str] = ()
    seconds: float = 120
    compiler: Sequence[str] = ()


def runner_for(subject: Subject, library: Library, trial: Trial) -> Runner:
    target = find_target(library.system, library.binary.arch)
    if target is None:
        raise CannotRunError(f"this machine cannot run code for {describe(library.system, library.binary.arch)}")
    static = []
    if library.binary.kind == "static":
        flags = link_flags(subject.texts.get(f"{library.folder}/pkgconfig/onnxruntime.pc", ""))
        flags = flags or usual_system_libraries(target, library.identity.providers)
        not_pic = any(prefix.manifest.build.get("pic") == "False" for prefix in subject.prefixes)
        static = [str(library.path), *flags, *(["-no-pie"] if not_pic else [])]
    return find_runner(target, trial.store, trial.scratch, static=static, compiler=trial.compiler)


def prove(subject: Subject, library: Library, trial: Trial) -> tuple[list[Proof], list[Finding]]:
    providers = ["cpu", *trial.providers]
    findings = []
    try:
        if library.identity.product != ORT.name and not runtime_beside(subject, library):
            raise CannotRunError("no ONNX Runtime is beside it: `ortsmith get --product genai` makes the pair")
        runner = runner_for(subject, library, trial)
        proofs = [_prove_provider(subject, library, trial, runner, provider) for provider in providers]
    except CannotRunError as reason:
        proofs = [_lacking(library, provider) or Proof(provider, "not run", str(reason)) for provider in providers]
    except LinkError as error:
        proofs = [Proof("cpu", "failed", f"it does not link: {error}")]
    for proof in proofs:
        if proof.status == "failed":
            message = f"No program can infer with it on {proof.provider}: {proof.how.rstrip('.')}. Use another build."
            findings.append(Finding("inference", "error", library.name, message))
    usable = [proof.provider for proof in proofs if proof.status == "passed" or proof.how == MINIMAL]
    if usable and library.identity.product == ORT.name:
        return proofs, [*findings, *_try_models(library, runner, trial.models, usable[-1], trial.seconds)]
    for model in trial.models:
        if usable:
            generated, message = genai.try_model(runner, library.path, model, usable[-1], trial.seconds)
            findings.append(Finding("inference", "info" if generated else "error", library.name, message))
        else:
            findings.append(Finding("inference", "warning", library.name, f"{model.name} was not run: {proofs[0].how}"))
    return proofs, findings


def missing_operator(error: Exception) -> str:
    match = _MISSING_OPERATOR.search(str(error))
    return next(filter(None, match.groups())) if match else ""


def _lacking(library: Library, provider: str) -> Proof | None:
    if provider in library.identity.providers or (provider == "winml" and library.identity.product != ORT.name):
        return None
    return Proof(provider, "failed", f"it has no {provider} provider, so sessions fall back to the CPU")


def _prove_provider(subject: Subject, library: Library, trial: Trial, runner: Runner, provider: str) -> Proof:
    if lacking := _lacking(library, provider):
        return lacking
    if provider == "winml" or (runner.emulated and provider not in ("cpu", "xnnpack")):
        return Proof(provider, "not run", f"the {provider} provider cannot be run {runner.how}")
    for plugin in (x for x in plugins_of(subject, library) if re.search(f"(providers_|genai-){provider}", x.path.name)):
        if missing := missing_gpu_libraries(subject, plugin, trial.host_libraries):
            return Proof(provider, "not run", f"this machine lacks {', '.join(missing)}")
    try:
        if library.identity.product != ORT.name:
            genai.count_on(runner, library.path, provider, trial.scratch, trial.seconds)
            return Proof(provider, "passed", f"GenAI generated the right tokens {runner.how}")
        with Remote(runner, trial.seconds) as remote:
            runtime = Runtime(remote, library.path)
            session = runtime.load(builtin.MODEL, runtime.options(provider, strict=True))
            if runtime.run(session, [builtin.INPUT]) != [builtin.EXPECTED]:
                return Proof(provider, "failed", "a matrix product gave the wrong result")
            runtime.provoke()
    except (OrtError, ChildDiedError) as error:
        if "format model is not supported in this build" in str(error):
            return Proof(provider, "not run", MINIMAL)
        if provider != "cpu" and (absent := _NO_HARDWARE.search(str(error))):
            return Proof(provider, "not run", f"this machine lacks its device or runtime: {absent[0]}")
        if runner.emulated and (short := _EMULATOR_FAULT.search(str(error))):
            said = f"it lacks {short[0].split()[1]}" if short[0].startswith("Library") else error
            return Proof(provider, "not run", f"the emulator or its system libraries fall short: {said}")
        if "fallback to CPU EP has been explicitly disabled" in str(error):
            return Proof(provider, "failed", f"the {provider} provider took no node, and falls back to the CPU")
        return Proof(provider, "failed", f"{runner.how}, {error}")
    return Proof(provider, "passed", f"version {runtime.version} gave the right matrix product {runner.how}")


def _try_models(
    library: Library, runner: Runner, models: Sequence[Path], provider: str, seconds: float
) -> Iterator[Finding]:
    """One child serves while all goes well. Only a child that has run nothing else can blame a model."""
    waiting = deque(models)
    while waiting:
        with Remote(runner, seconds) as remote:
            start = cache(partial(Runtime, remote, library.path))
            yield (finding := _try_model(library, start, waiting.popleft(), provider, runner.how))
            while waiting and finding.severity == "info":
                remote.restart_clock()
                if (finding := _try_model(library, start, waiting[0], provider, runner.how)).severity == "info":
                    waiting.popleft()
                    yield finding


def _try_model(library: Library, start: Callable[[], Runtime], model: Path, provider: str, how: str) -> Finding:
    """Inputs are zeros, with 1 for each free dimension."""
    loaded = False
    try:
        runtime = start()
        session = runtime.load(model, runtime.options(provider, strict=False))
        loaded = True
        declared = runtime.input_types(session)
        inputs = [t._replace(shape=tuple(1 if size < 0 else size for size in t.shape)) for t in declared if t]
        if len(inputs) < len(declared):
            raise OrtError("one of its inputs is not a tensor")
        runtime.run(session, inputs)
        runtime.release(session)
    except (OrtError, ChildDiedError) as error:
        if operator := missing_operator(error):
            message = f"{model.name} needs the operator {operator}, which this build lacks. Use a full or newer build."
        elif loaded and isinstance(error, OrtError):
            message = f"{model.name} loads, but did not run on inputs of zeros, so it is not proven: {error}"
            return Finding("inference", "warning", library.name, message)
        else:
            message = f"{model.name} does not {'run' if loaded else 'load'} with this build: {error}"
        return Finding("inference", "error", library.name, message)
    return Finding("inference", "info", library.name, f"{model.name} loads and runs on {provider}, {how}.")
