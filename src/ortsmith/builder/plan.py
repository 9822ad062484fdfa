"""Turns a request into upstream's flags and CMake's variables. Pure, so any host can plan any target."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ortsmith.builder import toolchain
from ortsmith.builder.sdks import APPLE_SDKS
from ortsmith.builder.toolchain import Tools
from ortsmith.builder.workspace import Workspace
from ortsmith.errors import RequestError
from ortsmith.model.request import BuildRequest
from ortsmith.model.targets import ANDROID_ABIS, APPLE, DEFAULT_ANDROID_API
from ortsmith.model.versions import Version

DEFAULT_APPLE_MIN = {"macos": "13.4", "ios": "16.0", "ios-sim": "16.0"}
DEFAULT_CUDA_ARCHS = ("75-real", "80-real", "86-real", "89-real", "90")
"""Turing to Hopper, which CUDA 11.8 to 13 all know; 90 also carries PTX for what comes later."""
_NNAPI_API = 27
_PROVIDER_FLAGS = {
    "directml": ["--use_dml"],
    "winml": ["--use_winml", "--enable_wcos", "--skip_winml_tests"],
    "coreml": ["--use_coreml"],
    "nnapi": ["--use_nnapi"],
    "xnnpack": ["--use_xnnpack"],
    "webgpu": ["--use_webgpu"],
}
_SINCE = {"--apple_sysroot": Version(1, 17), "--no_telemetry": Version(1, 29), "--use_webgpu": Version(1, 20)}


@dataclass
class Plan:
    target: str
    version: str
    toolchain: str
    packages: tuple[str, ...]
    """From conda-forge."""
    generator: str = "Ninja"
    flags: list[str] = field(default_factory=list)
    """For upstream's build.py, which only configures."""
    defines: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    compile_flags: list[str] = field(default_factory=list)
    link_flags: list[str] = field(default_factory=list)
    speedups: bool = True

    @property
    def arguments(self) -> list[str]:
        """build.py's whole command line."""
        defines = [f"{name}={value}" for name, value in self.defines.items()]
        return [*self.flags, "--cmake_generator", self.generator, "--cmake_extra_defines", *defines]


def require_coherent(request: BuildRequest) -> None:
    """Refuses an option that this target or these providers would silently ignore."""
    system, providers = request.target.system, request.providers
    for given, fits, message in (
        (request.glibc, system == "linux", "--glibc is for Linux targets"),
        (request.android_api, system == "android", "--android-api is for Android targets"),
        (request.apple_min, system in APPLE, "--apple-min is for macOS and iOS targets"),
        (request.msvc_runtime == "static", system == "windows", "--msvc-runtime is for Windows targets"),
        (request.toolchain == "system", system == "linux", "--toolchain is for Linux targets"),
        (request.cuda_archs, "cuda" in providers, "--cuda-arch needs -p cuda"),
        (request.gpu_targets, "migraphx" in providers, "--gpu-target needs -p migraphx"),
        (not request.pic, request.static and system == "linux", "--no-pic is for --static on Linux"),
        (not request.pic, not request.unit_tests, "--no-pic cannot go with --unit-tests, which link a shared library"),
        (request.static, not request.has_plugins, "--static cannot hold a provider that is a library of its own"),
        (request.static, "winml" not in providers, "--static cannot hold WinML, which is a DLL of its own"),
        (request.android_api, (request.android_api or 0) >= 21, "--android-api has to be 21 or more"),
    ):
        if given and not fits:
            raise RequestError(f"{message}. Change the request for {request.target}.")


def make_plan(
    request: BuildRequest,
    version: Version | None,
    tools: Tools,
    workspace: Workspace,
    *,
    accepts: Callable[[str], bool] | None = None,
    our_protoc: bool = True,
) -> Plan:
    """`accepts` says whether this checkout's build.py has a flag. Without one, the version says. None is the newest."""
    accepts = accepts or (lambda flag: version is None or version >= _SINCE.get(flag, version))
    if "webgpu" in request.providers and not accepts("--use_webgpu"):
        raise RequestError(f"ONNX Runtime {version} has no WebGPU provider. Build 1.20 or later.")
    plan = Plan(request.target.name, str(version or "newest"), tools.kind, toolchain.specs(request, tools.host))
    plan.flags += [
        *("--build_dir", str(workspace.root), "--config", request.config, "--update", "--build_shared_lib"),
        *("--skip_tests", "--skip_submodule_sync", "--compile_no_warning_as_error"),
        *("--cmake_path", str(tools.program("cmake")), "--ctest_path", str(tools.program("ctest"))),
        *(["--path_to_protoc_exe", str(tools.program("protoc"))] if our_protoc else []),
        *(["--allow_running_as_root"] if tools.host.system != "windows" else []),
        *(["--no_telemetry"] if accepts("--no_telemetry") else []),
    ]
    plan.defines |= {
        "onnxruntime_BUILD_UNIT_TESTS": "ON" if request.unit_tests else "OFF",
        "onnxruntime_USE_TELEMETRY": "OFF",
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        "CMAKE_PROJECT_onnxruntime_INCLUDE": (workspace.own / "hook.cmake").as_posix(),
        "CMAKE_BUILD_WITH_INSTALL_RPATH": "OFF" if request.unit_tests else "ON",
        "FETCHCONTENT_TRY_FIND_PACKAGE_MODE": "NEVER",
    }
    plan.env |= {
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # for nested builds
        "GIT_CEILING_DIRECTORIES": str(workspace.root),  # or a repository above would get its commit into the library
        "SOURCE_DATE_EPOCH": "315532800",
        "ZERO_AR_DATE": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    if tools.kind != "pinned":
        plan.defines["CMAKE_IGNORE_PREFIX_PATH"] = tools.root.as_posix()  # its zlib and iconv are not the target's
    match tools.kind:
        case "msvc":
            _windows(plan, request, tools, workspace)
        case "xcode":
            _apple(plan, request, "--apple_sysroot" if accepts("--apple_sysroot") else "--ios_sysroot")
        case "ndk":
            _android(plan, request, tools)
        case _:
            _linux(plan, request, tools)
    if tools.kind != "msvc":
        _gnu_style(plan, tools, workspace)
    _providers(plan, request, tools, version)
    plan.defines |= dict(define.split("=", 1) for define in request.defines)
    return plan


def _gnu_style(plan: Plan, tools: Tools, workspace: Workspace) -> None:
    """ccache hands the compiler relative paths, so both spellings of the build folder are mapped away."""
    folders = {f"{workspace.root.as_posix()}/": "", "../": "", f"{tools.root.as_posix()}/": "tools/"}
    # Clang makes some warnings errors by default, which -w alone leaves on. GCC ignores the flag.
    plan.compile_flags += ["-w", "-Wno-everything", "-Wno-psabi"]
    plan.compile_flags += [f"-ffile-prefix-map={old}={new}" for old, new in folders.items()]
    if plan.generator == "Ninja":
        plan.defines["CMAKE_MAKE_PROGRAM"] = tools.program("ninja").as_posix()
    if plan.generator == "Ninja" and tools.host.system != "windows":
        plan.defines |= {f"CMAKE_{kind}_COMPILER_LAUNCHER": tools.program("ccache").as_posix() for kind in ("C", "CXX")}
        plan.env |= {
            "CCACHE_BASEDIR": str(workspace.root),
            "CCACHE_COMPILERCHECK": "content",
            "CCACHE_DEPEND": "1",
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_PCH_EXTSUM": "1",
            # Without pch_defines: a precompiled header is never cached, since it names its own build folder.
            "CCACHE_SLOPPINESS": "time_macros,include_file_mtime,include_file_ctime",
        }
    if tools.host.system == "linux":
        plan.defines["Patch_EXECUTABLE"] = tools.program("patch").as_posix()


def _linux(plan: Plan, request: BuildRequest, tools: Tools) -> None:
    target = request.target
    link = [] if request.has_plugins else ["-static-libstdc++", "-static-libgcc"]
    if tools.kind == "pinned":
        for language, name in (("C", "clang"), ("CXX", "clang++"), ("ASM", "clang")):
            plan.defines[f"CMAKE_{language}_COMPILER"] = ";".join(toolchain.clang(tools, target, name))
        plan.defines["CMAKE_SYSROOT"] = toolchain.sysroot(tools, target).as_posix()
        plan.defines |= {f"CMAKE_{name.upper()}": tools.program(f"llvm-{name}").as_posix() for name in ("ar", "ranlib")}
        link.append("-fuse-ld=lld")
    else:
        plan.defines |= {"CMAKE_C_COMPILER": tools.found["cc"], "CMAKE_CXX_COMPILER": tools.found["cxx"]}
    if tools.kind == "pinned" or target != tools.host:
        plan.defines["CMAKE_FIND_ROOT_PATH_MODE_PROGRAM"] = "NEVER"
    if tools.kind == "pinned":
        plan.defines |= {f"CMAKE_FIND_ROOT_PATH_MODE_{kind}": "ONLY" for kind in ("LIBRARY", "INCLUDE", "PACKAGE")}
    if target != tools.host:
        plan.defines |= {
            "CMAKE_SYSTEM_NAME": "Linux",
            "CMAKE_SYSTEM_PROCESSOR": toolchain.PROCESSORS[target.arch],
            "onnxruntime_CROSS_COMPILING": "ON",
        }
    if target.arch == "arm":
        plan.defines["CMAKE_CXX_STANDARD_LIBRARIES"] = "-Wl,--as-needed -latomic"
    plan.defines |= {f"CMAKE_{kind}_LINKER_FLAGS_INIT": " ".join(link) for kind in ("EXE", "SHARED", "MODULE")}
    plan.link_flags += ["-Wl,-z,noexecstack", "-Wl,-z,relro", "-Wl,--build-id=sha1", "-Wl,--as-needed"]


def _android(plan: Plan, request: BuildRequest, tools: Tools) -> None:
    ndk = tools.found["ndk"]
    api = request.android_api or (_NNAPI_API if "nnapi" in request.providers else DEFAULT_ANDROID_API)
    plan.flags += [
        *("--android", "--android_abi", ANDROID_ABIS[request.target.arch], "--android_api", str(api)),
        *("--android_ndk_path", ndk, "--android_sdk_path", Path(ndk).parent.parent.as_posix()),
    ]
    plan.compile_flags.append(f"-ffile-prefix-map={ndk}/=ndk/")
    plan.link_flags += ["-Wl,-z,max-page-size=16384", "-Wl,-z,common-page-size=16384", "-Wl,-z,noexecstack"]


def _apple(plan: Plan, request: BuildRequest, sysroot_flag: str) -> None:
    target = request.target
    floor = request.apple_min or DEFAULT_APPLE_MIN[target.system]
    arch = {"x64": "x86_64"}.get(target.arch, target.arch)
    plan.flags += ["--osx_arch", arch, "--apple_deploy_target", floor]
    plan.defines |= {"CMAKE_OSX_ARCHITECTURES": arch, "CMAKE_OSX_DEPLOYMENT_TARGET": floor}
    if target.system != "macos":  # upstream builds iOS with Xcode's generator only
        plan.generator, plan.speedups = "Xcode", False
        plan.flags += ["--ios", sysroot_flag, APPLE_SDKS[target.system]]
        plan.defines["CMAKE_XCODE_ATTRIBUTE_CODE_SIGNING_ALLOWED"] = "NO"


def _windows(plan: Plan, request: BuildRequest, tools: Tools, workspace: Workspace) -> None:
    """Upstream precompiles headers for MSVC itself."""
    plan.generator, plan.speedups = tools.found["generator"], False
    arch = request.target.arch
    plan.flags += [] if arch == "x64" else [f"--{arch}"]
    plan.flags += ["--enable_msvc_static_runtime"] if request.msvc_runtime == "static" else []
    plan.compile_flags += ["/Brepro", "/experimental:deterministic", f"/pathmap:{workspace.root}=."]
    plan.link_flags += ["/Brepro", "/DEBUG", "/OPT:REF,ICF", "/INCREMENTAL:NO", "/PDBALTPATH:%_PDB%"]


def _providers(plan: Plan, request: BuildRequest, tools: Tools, version: Version | None) -> None:
    found, providers = tools.found, request.providers
    plan.flags += [flag for name in providers for flag in _PROVIDER_FLAGS.get(name, ())]
    if "cuda" in providers:
        plan.flags += [
            "--use_cuda",
            "--cuda_home",
            found["cuda"],
            "--cudnn_home",
            found["cudnn"],
            "--nvcc_threads",
            "1",
        ]
        plan.defines["CMAKE_CUDA_ARCHITECTURES"] = ";".join(request.cuda_archs or DEFAULT_CUDA_ARCHS)
        plan.defines["CUDAToolkit_ROOT"] = found["cuda"]
        plan.defines |= {"CMAKE_CUDA_HOST_COMPILER": found["cxx"]} if tools.kind == "system" else {}
    if "tensorrt" in providers:
        plan.flags += ["--use_tensorrt", "--tensorrt_home", found["tensorrt"]]
    if "migraphx" in providers:
        rocm = found["rocm"]
        plan.flags += ["--use_migraphx", "--migraphx_home", rocm, "--rocm_home", rocm]
        plan.defines |= {"CMAKE_HIP_COMPILER": f"{rocm}/llvm/bin/clang++", "CMAKE_PREFIX_PATH": rocm}
        if request.gpu_targets:
            plan.defines |= dict.fromkeys(("GPU_TARGETS", "CMAKE_HIP_ARCHITECTURES"), ";".join(request.gpu_targets))
        plan.env |= {"ROCM_PATH": rocm, "HIP_PATH": rocm}
    if "openvino" in providers:
        plan.flags += ["--use_openvino", "CPU_FP32" if version and version < Version(1, 18) else "CPU"]
        plan.defines["OpenVINO_DIR"] = f"{found['openvino']}/runtime/cmake"
        plan.env["INTEL_OPENVINO_DIR"] = found["openvino"]
