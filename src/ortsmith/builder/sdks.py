"""Finds the tools that ortsmith may not install: MSVC, Xcode, the NDK, cross compilers, GPU kits."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable
from glob import glob
from pathlib import Path
from typing import NamedTuple

from ortsmith.builder.toolchain import kind_of
from ortsmith.model.products import ORT
from ortsmith.model.request import BuildRequest
from ortsmith.model.targets import Target
from ortsmith.model.versions import numbers
from ortsmith.system.process import run

_CROSS = {"arm": "arm-linux-gnueabihf", "arm64": "aarch64-linux-gnu", "x64": "x86_64-linux-gnu"}
APPLE_SDKS = {"macos": "macosx", "ios": "iphoneos", "ios-sim": "iphonesimulator"}
_VISUAL_STUDIOS = {"17": "Visual Studio 17 2022", "18": "Visual Studio 18 2026"}


class Kit(NamedTuple):
    title: str
    option: str
    variables: tuple[str, ...]
    usual: tuple[str, ...]
    """Patterns of folders, which may hold `$VARIABLES`. Of several matches the newest wins."""
    proof: tuple[str, ...]
    """Patterns of files, one of which the folder has to hold."""
    program: str = ""
    """Where it lies in the folder. One on PATH gives the folder away."""


KITS = {
    "cuda": Kit(
        "the CUDA toolkit",
        "--cuda-home",
        ("CUDA_HOME", "CUDA_PATH"),
        ("/usr/local/cuda", "/opt/cuda"),
        ("bin/nvcc*",),
        "bin/nvcc",
    ),
    "cudnn": Kit(
        "cuDNN",
        "--cudnn-home",
        ("CUDNN_HOME", "CUDNN_PATH"),
        ("$cuda", "/usr"),
        ("include/cudnn.h", "include/*/cudnn.h"),
    ),
    "tensorrt": Kit(
        "TensorRT", "--tensorrt-home", ("TENSORRT_HOME",), ("/usr",), ("include/NvInfer.h", "include/*/NvInfer.h")
    ),
    "rocm": Kit(
        "ROCm with MIGraphX",
        "--rocm-home",
        ("ROCM_PATH", "ROCM_HOME"),
        ("/opt/rocm", "/opt/rocm-*"),
        ("lib*/libmigraphx_c.so", "lib*/libmigraphx.so", "lib/*/libmigraphx_c.so"),
    ),
    "openvino": Kit(
        "OpenVINO",
        "--openvino-home",
        ("INTEL_OPENVINO_DIR",),
        ("/opt/intel/openvino*",),
        ("runtime/cmake/OpenVINOConfig.cmake",),
    ),
    "ndk": Kit(
        "the Android NDK",
        "--ndk",
        ("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK"),
        ("$ANDROID_HOME/ndk/*", "$ANDROID_SDK_ROOT/ndk/*", "~/Android/Sdk/ndk/*", "~/Library/Android/sdk/ndk/*"),
        ("build/cmake/android.toolchain.cmake",),
    ),
    "android_sdk": Kit(
        "the Android SDK",
        "--android-home",
        ("ANDROID_HOME", "ANDROID_SDK_ROOT"),
        ("~/Android/Sdk", "~/Library/Android/sdk"),
        ("platform-tools/adb*",),
    ),
    "jdk": Kit("a JDK", "--java-home", ("JAVA_HOME",), (), ("include/jni.h",), "bin/javac"),
    "dotnet": Kit("the .NET SDK, 8 or later", "--dotnet-home", ("DOTNET_ROOT",), (), ("sdk/*/dotnet.dll",), "dotnet"),
}
_KITS_FOR: dict[str, tuple[str, ...]] = {
    "cuda": ("cuda", "cudnn"),
    "tensorrt": ("tensorrt",),
    "migraphx": ("rocm",),
    "openvino": ("openvino",),
}
_KITS_FOR |= {"java": ("jdk",), "csharp": ("dotnet",)}


class Survey(NamedTuple):
    found: dict[str, str]
    missing: list[str]
    """Each with how to get it."""
    versions: list[str]
    """Changes whenever one of the tools does."""


def kits_for(request: BuildRequest) -> list[str]:
    kits = [kit for name in (*request.providers, *request.sdks) for kit in _KITS_FOR.get(name, ())]
    if request.product != ORT:
        kits = [kit for kit in kits if kit != "cudnn"]
    if not request.builds_core:
        kits = list(_KITS_FOR.get(request.sdk, ()))
    if request.target.system == "android":
        kits = ["ndk", *kits, *(["android_sdk"] if "java" in request.sdks else [])]
    return kits


def hosts_for(target: Target) -> tuple[str, ...]:
    """The systems that can build it."""
    return {"android": ("linux", "macos", "windows"), "ios": ("macos",), "ios-sim": ("macos",)}.get(
        target.system, (target.system,)
    )


def survey(request: BuildRequest, host: Target) -> Survey:
    result = Survey({}, [], [])
    kind = kind_of(request)
    if host.system not in hosts_for(request.target):
        needs = {"msvc": "a Windows machine with MSVC", "xcode": "a Mac with Xcode"}.get(kind, "a Linux machine")
        result.missing.append(f"{needs} (here, `ortsmith get` gives a prebuilt one)")
        return result
    if kind in _FINDERS:
        _FINDERS[kind](request, host, result)
    for name in kits_for(request):
        _find_kit(name, dict(request.homes).get(name), result)
    if request.genai.guidance and not shutil.which("cargo"):
        result.missing.append("Rust's cargo, for guidance (install it with rustup)")
    if request.product != ORT and request.builds_core and not shutil.which("git"):
        result.missing.append("git, through which GenAI takes its dependencies")
    return result


def _find_kit(name: str, named: Path | None, result: Survey) -> None:
    kit = KITS[name]
    folders: Iterable[str] = [str(named)] if named else filter(None, map(os.environ.get, kit.variables))
    if not named:
        patterns = [os.path.expandvars(p.replace("$cuda", result.found.get("cuda", "$cuda"))) for p in kit.usual]
        folders = [*folders, *(f for p in patterns for f in sorted(glob(os.path.expanduser(p)), key=numbers)[::-1])]
        if kit.program and (program := shutil.which(Path(kit.program).name)):
            folders.append(str(Path(program).resolve().parents[kit.program.count("/")]))
    for folder in map(Path, folders):
        for proof in (path for pattern in kit.proof for path in folder.glob(pattern)):
            result.found[name] = folder.absolute().as_posix()
            result.versions.append(f"{proof.resolve()} {proof.stat().st_size} {proof.stat().st_mtime_ns}")
            return
    where = f"{named} has no {kit.proof[0]}; " if named else ""
    result.missing.append(
        f"{kit.title} ({where}install it, and name its folder with {kit.option} or {kit.variables[0]})"
    )


def _find_compilers(request: BuildRequest, host: Target, result: Survey) -> None:
    """CC and CXX count only where they are for the target."""
    triple = _CROSS[request.target.arch]
    start = "" if request.target == host else f"{triple}-"
    for key, variable, usual in (("cc", "CC", "gcc"), ("cxx", "CXX", "g++")):
        for name in filter(None, (os.environ.get(variable), start + usual)):
            path = shutil.which(name)
            if path and run([path, "-dumpmachine"]).output.startswith(triple.partition("-")[0]):
                result.found[key] = path
                result.versions.append(run([path, "--version"]).output)
                break
        else:
            package = f"g++-{triple.replace('_', '-')}" if start else "g++"
            result.missing.append(f"{start}{usual} (on Debian: apt install {package}; or set {variable})")


def _find_msvc(request: BuildRequest, host: Target, result: Survey) -> None:
    installer = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio/Installer/vswhere.exe")
    component = "Microsoft.VisualStudio.Component.VC.Tools." + ("ARM64" if "arm" in request.target.arch else "x86.x64")
    query = ["-products", "*", "-requires", component, "-format", "json", "-utf8"]
    outcome = run([shutil.which("vswhere") or installer, *query])
    versions = sorted(found["installationVersion"] for found in ([] if outcome.status else json.loads(outcome.output)))
    for version in versions:  # the oldest first: 2022 is the one that every release knows
        if generator := _VISUAL_STUDIOS.get(version.partition(".")[0]):
            result.found["generator"] = generator
            result.versions.append(version)
            return
    result.missing.append(f"Visual Studio 2022 or later (in its installer, add {component})")


def _find_xcode(request: BuildRequest, host: Target, result: Survey) -> None:
    sdk = APPLE_SDKS[request.target.system]
    answers = [run(["xcrun", "--sdk", sdk, *query]) for query in (["--show-sdk-version"], ["clang", "--version"])]
    if any(answer.status for answer in answers) or not re.search(r"\d", answers[0].output):
        result.missing.append(f"Xcode with the {sdk} SDK (install it, then run xcode-select --switch)")
    result.versions.extend(answer.output for answer in answers)


_FINDERS: dict[str, Callable[[BuildRequest, Target, Survey], None]] = {
    "system": _find_compilers,
    "msvc": _find_msvc,
    "xcode": _find_xcode,
}
