"""`check` of a wheel, beside `auditwheel show`."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import ORTSMITH, heading, machine, measure, race, row

WHEELS = {"onnxruntime==1.19.2": 7, "onnxruntime==1.23.2": 7, "onnxruntime==1.32.0": 7, "onnxruntime-gpu==1.23.2": 3}


def main() -> None:
    print(machine())
    heading("Wheel", "Size", "`check`", "auditwheel", "Ratio", "Memory")
    for requirement, runs in WHEELS.items():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, requirement], check=True
            )
            [wheel] = Path(folder).iterdir()
            commands = [ORTSMITH, "check", wheel], [ORTSMITH.with_name("auditwheel"), "show", wheel]
            ours, theirs = race(runs, *(partial(measure, command) for command in commands))
            size, ratio = f"{wheel.stat().st_size / 1e6:.0f} MB", f"{theirs.wall / ours.wall:.1f}x"
            row(requirement, size, f"{ours.wall:.2f} s", f"{theirs.wall:.2f} s", ratio, f"{ours.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
