"""`get`, proof included, beside micromamba and uv. Needs micromamba on PATH."""

import shutil
import tempfile
from pathlib import Path

from measure import ORTSMITH, Cost, heading, machine, measure, race, row

RUNS = 11
VERSION = "1.24.2"
"""The newest CPU build of conda-forge's `onnxruntime-cpp` that every mirror has."""


def main(work: Path) -> None:
    def contestant(name: str, cold: bool, command: list[object], variable: str):
        def run() -> Cost:
            for folder in (work / "out", *([work / name] if cold else [])):
                shutil.rmtree(folder, ignore_errors=True)
            return measure([*command, work / "out"], {variable: work / name})

        return run

    def ortsmith(cold: bool, *arguments: str):
        return contestant(f"ortsmith{len(arguments)}", cold, [ORTSMITH, "get", *arguments, "-o"], "ORTSMITH_CACHE")

    mamba = ["micromamba", "create", "-qy", "-c", "conda-forge", f"onnxruntime-cpp={VERSION}=*cpu", "-p"]
    uv = [ORTSMITH.with_name("uv"), "pip", "install", "-q", "--no-deps", f"onnxruntime=={VERSION}", "--target"]
    print(machine())
    heading("Cache", "`get`", "micromamba", "Ratio", f"`get {VERSION}`", "uv", "Memory")
    for cold in (True, False):
        ours, theirs, older, unpacker = race(
            RUNS,
            ortsmith(cold),
            contestant("mamba", cold, mamba, "MAMBA_ROOT_PREFIX"),
            ortsmith(cold, VERSION),
            contestant("uv", cold, uv, "UV_CACHE_DIR"),
        )
        times = [f"{cost.wall:.2f} s" for cost in (ours, theirs, older, unpacker)]
        row(
            "cold" if cold else "warm",
            *times[:2],
            f"{theirs.wall / ours.wall:.1f}x",
            *times[2:],
            f"{ours.megabytes:.0f} MB",
        )
    heading("GPU wheel, cold", "Time", "Memory")
    for version in ("1.23.2", "1.32.0"):
        [cost] = race(1, ortsmith(True, version, "-p", "cuda"))
        row(version, f"{cost.wall:.1f} s", f"{cost.megabytes:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
