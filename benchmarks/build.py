"""`build` beside upstream's own build.py, on the source that scripts/real_source.py lays out."""

import argparse
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import inference
from measure import ORTSMITH, Cost, heading, machine, measure, row

from ortsmith.builder import toolchain
from ortsmith.config import load_settings
from ortsmith.model.request import BuildRequest
from ortsmith.model.targets import TARGETS
from ortsmith.prefix.context import Context

EDITED = (
    "core/providers/cpu/tensor/transpose.cc",
    "core/providers/cpu/math/softmax.cc",
    "core/optimizer/gelu_fusion.cc",
    "core/framework/tensor.cc",
    "core/session/inference_session.cc",
)


def upstream_command(source: Path, tree: Path) -> list[object]:
    """As upstream's instructions have it, with the machine's GCC and with tests off."""
    listing = source / "onnxruntime/cmake/deps.txt"
    listing.write_text(re.sub(r"(?m)^(\w+);[^;]*;", lambda m: f"{m[1]};{source / 'deps' / m[1]};", listing.read_text()))
    flags = "--config Release --update --build --parallel --build_shared_lib --skip_tests --skip_submodule_sync"
    flags += " --allow_running_as_root --compile_no_warning_as_error --cmake_generator Ninja --cmake_extra_defines"
    flags += " onnxruntime_BUILD_UNIT_TESTS=OFF FETCHCONTENT_TRY_FIND_PACKAGE_MODE=NEVER"
    script = source / "onnxruntime/tools/ci_build/build.py"
    return [sys.executable, script, "--build_dir", tree, "--path_to_protoc_exe", shutil.which("protoc"), *flags.split()]


def main(original: Path, baseline: str | None, work: Path) -> None:
    """Each side gets a copy of the source. The tools are installed before any clock starts."""
    os.environ |= {"ORTSMITH_CACHE": str(work / "cache"), "CMAKE_POLICY_VERSION_MINIMUM": "3.5"}
    linux = TARGETS["linux-x64"]
    tools = Context(load_settings(), None).conda.install(toolchain.specs(BuildRequest(linux), linux))
    (work / "bin").mkdir()
    for name in ("cmake", "ctest", "ninja", "protoc"):
        (work / "bin" / name).symlink_to(tools / "bin" / name)
    os.environ["PATH"] = f"{work / 'bin'}:{os.environ['PATH']}"
    for side in ("theirs", "ours"):
        shutil.copytree(original, work / side, symlinks=True)

    def build(folder: str, *options: str) -> Cost:
        inputs = ["--source", work / "ours/onnxruntime", "--deps", work / "ours/deps"]
        return measure(
            [ORTSMITH, "build", *inputs, "--build-dir", work / folder, "-o", work / f"{folder}-out", *options]
        )

    def show(title: str, cost: Cost, base: Cost) -> None:
        ratios = f"{base.wall / cost.wall:.1f}x", f"{base.cpu / cost.cpu:.1f}x"
        row(title, f"{cost.wall:.2f} s", f"{cost.cpu:.1f} s", *ratios, f"{cost.megabytes:.0f} MB")

    print(machine())
    heading("Build", "Wall", "CPU", "Wall ratio", "CPU ratio", "Largest process")
    base = measure(
        [baseline, work / "theirs", work / "base"] if baseline else upstream_command(work / "theirs", work / "base")
    )
    show("upstream's build.py, clean", base, base)
    show("ortsmith, clean", build("first"), base)
    show("ortsmith, the same inputs again", build("second"), base)
    show("ortsmith, a new folder and a warm compiler cache", build("third", "--clean"), base)
    library = "lib/libonnxruntime.so"
    print("\nIdentical:", (work / "first-out" / library).read_bytes() == (work / "third-out" / library).read_bytes())
    inference.compare(work / "first-out/include", work / "base/Release/libonnxruntime.so", work / "first-out" / library)

    heading("One edited file", "upstream's `build.py --build`", "ortsmith")
    script = work / "theirs/onnxruntime/tools/ci_build/build.py"
    rebuild = [sys.executable, script, "--build_dir", work / "base", "--config", "Release", "--build", "--parallel"]
    for number, name in enumerate(EDITED):
        for side in ("theirs", "ours"):
            with (work / side / "onnxruntime/onnxruntime" / name).open("a") as file:
                file.write(f"int edited_{number}() {{ return {number}; }}\n")
        row(name, f"{measure([*rebuild, '--allow_running_as_root']).wall:.1f} s", f"{build('first').wall:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder that holds onnxruntime/ and deps/")
    parser.add_argument("--baseline", help="a script that takes SOURCE and BUILD_DIR, in place of our call of build.py")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(arguments.source.resolve(), arguments.baseline, Path(folder))
