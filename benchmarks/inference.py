"""Compares two libraries' inference time. Usage: inference.py INCLUDE_DIR BASELINE OURS [CUT_PREFIX]"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import heading, row

from support.models import minilm, residual_network

ROUNDS, RUNS = 15, 40


def compare(include: Path, baseline: Path, ours: Path, cut: Path | None = None) -> None:
    """`cut` is a prefix that was cut to these models. It runs its own converted ones."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "infer")
        subprocess.run(
            ["g++", "-O2", Path(__file__).with_name("infer.cc"), f"-I{include}", "-ldl", "-o", program], check=True
        )
        resnet = residual_network(Path(folder, "resnet.onnx"))
        races = {
            "all-MiniLM-L6-v2, 64 tokens": [(baseline, minilm()), (ours, minilm())],
            "ResNet-18, 224 x 224": [(baseline, resnet), (ours, resnet)],
        }
        for model in cut.glob("share/**/*.ort") if cut else ():
            original = resnet if model.stem == "resnet" else minilm()
            races[f"{model.name}, cut"] = [(baseline, original), (cut / "lib/libonnxruntime.so", model)]
        heading("Model", "Upstream's build", "ortsmith's", "Difference", "Loading", "Checksums")
        for title, sides in races.items():
            rounds = [
                [subprocess.check_output([program, *side, str(RUNS)]).split() for side in sides] for _ in range(ROUNDS)
            ]
            theirs, mine = ([statistics.median(float(r[side][i]) for r in rounds) for i in range(3)] for side in (0, 1))
            loading, sums = f"{theirs[1]:.0f} ms, {mine[1]:.0f} ms", f"{theirs[2]:g}, {mine[2]:g}"
            row(title, f"{theirs[0]:.2f} ms", f"{mine[0]:.2f} ms", f"{mine[0] / theirs[0] - 1:+.1%}", loading, sums)


if __name__ == "__main__":
    compare(*(Path(argument).resolve() for argument in sys.argv[1:]))
