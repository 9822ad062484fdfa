"""Checks the options of `build` that are for models, for SDKs and for GenAI."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ortsmith.api.arguments import StrPath, existing, host_target, many, split
from ortsmith.api.pairing import RuntimeChoice
from ortsmith.checks.models.files import Trials, find_models
from ortsmith.errors import RequestError
from ortsmith.model import manifest as manifests
from ortsmith.model.products import GENAI_SWITCHES, ORT
from ortsmith.model.request import BuildRequest, GenaiOptions
from ortsmith.prefix.delivery import require_whole
from ortsmith.system.store import Store

_IN_A_MINIMAL_BUILD = ("coreml", "nnapi", "xnnpack", "webgpu")
_OFF = re.compile(r"(\w+)(?::\w+)?=(?:OFF|0|FALSE|NO)", re.IGNORECASE)


@dataclass(frozen=True)
class Genai:
    """The options that only GenAI's build has. The wheel, examples and tests are on where this machine runs them."""

    wheel: bool = True
    examples: bool = True
    tests: bool = True
    java: bool = False
    csharp: bool = False
    guidance: bool = False
    apple_framework: bool = False
    android_emulator: bool = False
    winml_sdk_version: str | None = None
    generator: str | None = None
    test_models: StrPath | None = None


def with_genai(request: BuildRequest, genai: Genai) -> BuildRequest:
    native = request.target == host_target() and not genai.apple_framework and not request.sdk
    off = {match[1] for define in request.defines if (match := _OFF.fullmatch(define))}
    wheel = genai.wheel and native and not off & {"ENABLE_PYTHON", "BUILD_WHEEL"}
    mobile = request.target.system in ("android", "ios", "ios-sim")
    chosen = {"python": wheel, "java": genai.java, "csharp": genai.csharp and not mobile}
    options = GenaiOptions(
        bindings=() if request.sdk else tuple(name for name, on in chosen.items() if on),
        examples=genai.examples and not (mobile or genai.apple_framework or request.sdk),
        guidance=genai.guidance,
        framework=genai.apple_framework,
        emulator=genai.android_emulator,
        winml_sdk=genai.winml_sdk_version,
        generator=genai.generator,
    )
    return request._replace(genai=options, unit_tests=genai.tests and native and "ENABLE_TESTS" not in off)


def test_models_of(genai: Genai, requests: Sequence[BuildRequest]) -> Path | None:
    if genai.test_models is None:
        return None
    if not all("python" in request.sdks for request in requests):
        raise RequestError("--test-models runs the Python tests, which need the wheel. Build it, for this machine.")
    return existing("--test-models", genai.test_models, folder=True)


def with_sdk(request: BuildRequest, core: StrPath | None, python: str | None) -> tuple[Path | None, BuildRequest]:
    """The core's folder, and the request with the core's providers and the version of Python."""
    if python is not None and not re.fullmatch(r"3\.\d+", python):
        raise RequestError(f"--python takes a version, such as 3.12, not {python!r}.")
    if request.sdk == "python" or request.product != ORT:
        request = request._replace(python=python or "{}.{}".format(*sys.version_info))
    if request.sdk and request.target != host_target():
        raise RequestError(f"An SDK is built for this machine, not for {request.target}. Leave out -t.")
    if core is None:
        if not request.builds_core:
            raise RequestError(
                f"--sdk {request.sdk} is built against a prefix. Build the core, and name it with --core."
            )
        return None, request
    if not request.sdk:
        raise RequestError("--core is what an SDK is built against. Add --sdk python, java or csharp.")
    folder, stem = existing("--core", core, folder=True), request.product.stem
    if not (folder / "lib/cmake" / stem).is_dir() or not (folder / "include" / request.product.header).is_file():
        raise RequestError(
            f"{folder} has no lib/cmake/{stem} and include/{request.product.header}. Build the core first."
        )
    if (folder / manifests.NAME).exists():
        manifest = require_whole(folder)
        if manifest.target != request.target.name or manifest.static:
            raise RequestError(f"--core {folder} is not a shared library for {request.target}. Name one that is.")
        providers = (name for name in manifest.providers[1:] if request.product == ORT or name in GENAI_SWITCHES)
        request = request._replace(providers=request.providers or tuple(providers))
    return None if request.builds_core else folder, request


def for_core(choice: RuntimeChoice, core: Path | None) -> RuntimeChoice:
    """An SDK takes the runtime that is in its core's prefix, unless another is named."""
    has_runtime = core is not None and (core / "lib/cmake" / ORT.stem).is_dir()
    return choice._replace(home=core) if has_runtime and not (choice.home or choice.wish) else choice


def parse_trials(
    store: Store,
    models: StrPath | Iterable[StrPath] | None,
    samples: StrPath | Iterable[StrPath] | None,
    dims: str | Iterable[str] | Mapping[str, int] | None,
    reference: StrPath | None,
    *,
    keep_onnx: bool,
) -> Trials | None:
    model_paths: list[StrPath] = many(models)
    sample_paths: list[StrPath] = many(samples)
    if not model_paths:
        if sample_paths or dims or reference or keep_onnx:
            raise RequestError("--keep-onnx, --sample, --dim and --reference go with --model. Name a model.")
        return None
    dimensions = {}
    for text in [f"{name}={size}" for name, size in dims.items()] if isinstance(dims, Mapping) else split(dims):
        if not (match := re.fullmatch(r"(.+?)\s*=\s*(\d{1,9})", text)):
            raise RequestError(f"--dim takes NAME=SIZE, such as sequence_length=64, not {text!r}.")
        dimensions[match[1]] = int(match[2])
    return Trials(
        find_models([existing("--model", path) for path in model_paths], store),
        [existing("--sample", path, folder=False) for path in sample_paths],
        dimensions,
        None if reference is None else existing("--reference", reference, folder=True),
    )


def cut_for(trials: Trials, providers: Sequence[str], *, keep_onnx: bool) -> str:
    """Some providers and some models cannot do without the reader of .onnx files."""
    needed = any(model.needs_onnx for model in trials.models) or not {*providers} <= {*_IN_A_MINIMAL_BUILD}
    return "onnx" if keep_onnx or needed else "ort"
