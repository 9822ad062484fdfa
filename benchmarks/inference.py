"""Compares two libraries' inference time. Usage: inference.py INCLUDE_DIR BASELINE_LIBRARY OUR_LIBRARY"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
import onnx
from huggingface_hub import hf_hub_download
from measure import heading, row
from onnx import helper, numpy_helper

ROUNDS, RUNS = 15, 40


def residual_network(path: Path) -> Path:
    """ResNet-18's shape, with seeded random weights."""
    chance, nodes, weights = numpy.random.default_rng(0), [], []

    def add(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def weight(*shape: int) -> str:
        values = chance.standard_normal(shape) / numpy.sqrt(numpy.prod(shape[1:]))
        weights.append(numpy_helper.from_array(values.astype("float32"), f"w{len(weights)}"))
        return weights[-1].name

    def convolve(x: str, before: int, after: int, size: int, stride: int) -> str:
        return add("Conv", x, weight(after, before, size, size), pads=[size // 2] * 4, strides=[stride] * 2)

    x = add("MaxPool", add("Relu", convolve("image", 3, 64, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    before = 64
    for after in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = 1 + (after != before)
        branch = convolve(add("Relu", convolve(x, before, after, 3, stride)), after, after, 3, 1)
        x, before = add("Relu", add("Add", branch, x if stride == 1 else convolve(x, before, after, 1, 2))), after
    x = add("Softmax", add("Gemm", add("Flatten", add("GlobalAveragePool", x)), weight(1000, 512), transB=1))
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])
    scores = helper.make_tensor_value_info(nodes[-2].output[0], onnx.TensorProto.FLOAT, [1, 1000])
    classes = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(nodes, "resnet18", [image], [scores, classes], weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


def compare(include: Path, baseline: Path, ours: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "infer")
        subprocess.run(
            ["g++", "-O2", Path(__file__).with_name("infer.cc"), f"-I{include}", "-ldl", "-o", program], check=True
        )
        models = {
            "all-MiniLM-L6-v2, 64 tokens": hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
            "ResNet-18, 224 x 224": residual_network(Path(folder, "resnet.onnx")),
        }
        heading("Model", "Upstream's build", "ortsmith's", "Difference", "Loading", "Checksums")
        for title, model in models.items():
            rounds = [
                [subprocess.check_output([program, library, model, str(RUNS)]).split() for library in (baseline, ours)]
                for _ in range(ROUNDS)
            ]
            theirs, mine = ([statistics.median(float(r[side][i]) for r in rounds) for i in range(3)] for side in (0, 1))
            loading, sums = f"{theirs[1]:.0f} ms, {mine[1]:.0f} ms", f"{theirs[2]:g}, {mine[2]:g}"
            row(title, f"{theirs[0]:.2f} ms", f"{mine[0]:.2f} ms", f"{mine[0] / theirs[0] - 1:+.1%}", loading, sums)


if __name__ == "__main__":
    compare(*(Path(argument).resolve() for argument in sys.argv[1:]))
