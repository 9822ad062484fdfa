"""Holds a cut runtime's outputs to the full one's, and finds the operator where they part."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy
import onnx

from ortsmith.checks.models.convert import ALL, NONE, Library, Tuning
from ortsmith.checks.models.feeds import Feed
from ortsmith.checks.models.files import Model, load
from ortsmith.checks.probe.proof import missing_operator
from ortsmith.checks.probe.remote import ChildDiedError
from ortsmith.checks.probe.runtime import OrtError, Tensor
from ortsmith.errors import CheckError

Outputs = list[Tensor | None]
_TOLERANCE, _ROUNDED_TOLERANCE = 1e-3, 5e-2
"""As a share of an output's largest value. In a quantised or half-precision model one last bit moves a whole step."""


class Case(NamedTuple):
    model: Model
    files: Sequence[Path]
    """What the cut runtime has to run: the converted model, the original, or both."""
    feeds: Sequence[Feed]
    expected: Sequence[Outputs]
    names: Sequence[str]
    rounded: bool
    random: bool


def compare(case: Case, cut: Library, full: Library, tuning: Tuning, scratch: Path) -> None:
    for file in case.files:
        try:
            with cut.open() as runtime:
                session = Tuning(ALL, {}).session(runtime, file)
                results = [runtime.run(session, feed) for feed in case.feeds]
        except (OrtError, ChildDiedError) as error:
            operator = missing_operator(error)
            cause = f"has no kernel for {operator}" if operator else f"fails ({error})"
            raise CheckError(
                f"The cut runtime {cause} on {case.model}, so no prefix was made. "
                "Add that operator in a .config, named with --model, or use --keep-onnx."
            ) from None
        for feed, found, expected in zip(case.feeds, results, case.expected, strict=True):
            for name, one, other in zip(case.names, found, expected, strict=True):
                if difference := _difference(one, other, case):
                    operator = _first_to_differ(case, feed, cut, full, tuning, file.suffix, scratch)
                    raise CheckError(
                        f"On {case.model} the cut runtime's output {name} {difference}, so no prefix was made. "
                        f"{operator} Check your patches and -D, and that the reference is of this source."
                    )


def _difference(found: Tensor | None, expected: Tensor | None, case: Case) -> str:
    if found is None or expected is None or found[:2] != expected[:2]:
        return (
            ""
            if found == expected
            else f"has the type and shape {found and found[:2]}, not {expected and expected[:2]}"
        )
    if found == expected or case.random:
        return ""
    if not isinstance(found.data, bytes) or not isinstance(expected.data, bytes):
        return "has other text than the full one's"
    kind = onnx.helper.tensor_dtype_to_np_dtype(found.element)
    one, other = (
        numpy.frombuffer(data, kind).astype(complex if kind.kind == "c" else float)
        for data in (found.data, expected.data)
    )
    scale = float(numpy.abs(other[numpy.isfinite(other)]).max(initial=0))
    exact = kind.kind in "biu" and not (case.rounded and kind.itemsize == 1 and kind.kind != "b")
    allowed = 0 if exact else scale * (_ROUNDED_TOLERANCE if case.rounded else _TOLERANCE) + 1e-6
    if numpy.allclose(one, other, 0, allowed, equal_nan=True):
        return ""
    return f"differs from the full one's by up to {numpy.abs(one - other).max():.3g}, where {allowed:.3g} is allowed"


def _first_to_differ(
    case: Case, feed: Feed, cut: Library, full: Library, tuning: Tuning, suffix: str, scratch: Path
) -> str:
    """Runs the optimised graph on both, with every node's result as an output."""
    if case.model.kind != "onnx":
        return "To learn which operator it is, name the .onnx model."
    optimised, exposed, plain = scratch / "optimised.onnx", scratch / "exposed.onnx", Tuning(NONE, {})
    try:
        with full.open() as runtime:
            tuning.session(runtime, case.model.path, optimised)
            graph = (model := load(optimised)).graph
            makers = {name: node for node in graph.node for name in node.output if name}
            listed = {output.name for output in graph.output}
            graph.output.extend(onnx.ValueInfoProto(name=name) for name in makers if name not in listed)
            exposed.write_bytes(model.SerializeToString())
            session = plain.session(runtime, exposed, scratch / "exposed.ort" if suffix == ".ort" else None)
            expected = dict(zip(runtime.names(session, "Output"), runtime.run(session, feed), strict=True))
        with cut.open() as runtime:
            session = plain.session(runtime, exposed.with_suffix(suffix))
            found = dict(zip(runtime.names(session, "Output"), runtime.run(session, feed), strict=True))
    except (OrtError, ChildDiedError) as error:
        return f"Looking for the operator failed: {error}."
    for name, node in makers.items():
        if _difference(found[name], expected[name], case):
            return f"The first operator to differ is {node.op_type}, in the node {node.name or name}."
    return "Each operator agrees on the converted graph, so the conversion changes the result: use --keep-onnx."
