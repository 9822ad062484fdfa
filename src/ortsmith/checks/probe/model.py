"""The model of the proof: one matrix product, which every provider takes whole.

It is encoded here, as IR 8 with opset 13, since the onnx package takes a second to import. Its
numbers are small whole ones, so the result is exact even in half precision.
"""

import struct

from ortsmith.checks.probe.runtime import FLOAT, Tensor

_X = ((1, -2, 3, 4), (5, 6, -7, 8))
_W = ((2, 0, -1), (1, 3, 5), (-4, 2, 1), (0, -3, 6))


def _tensor(rows: tuple[tuple[int, ...], ...]) -> Tensor:
    values = [value for row in rows for value in row]
    return Tensor(FLOAT, (len(rows), len(rows[0])), struct.pack(f"<{len(values)}f", *values))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _message(*fields: tuple[int, object]) -> bytes:
    """Protocol Buffers: each field is its number, and an int or bytes."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, bytes):
            encoded += _varint(number << 3 | 2) + _varint(len(value)) + value
        elif isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
    return encoded


def _declaration(name: bytes, tensor: Tensor) -> bytes:
    shape = _message(*((1, _message((1, size))) for size in tensor.shape))
    return _message((1, name), (2, _message((1, _message((1, tensor.element), (2, shape))))))


INPUT = _tensor(_X)
EXPECTED = _tensor(
    tuple(tuple(sum(map(int.__mul__, row, column)) for column in zip(*_W, strict=True)) for row in _X),
)
_WEIGHTS = _tensor(_W)
_GRAPH = _message(
    (1, _message((1, b"x"), (1, b"w"), (2, b"y"), (4, b"MatMul"))),
    (2, b"proof"),
    (5, _message(*((1, size) for size in _WEIGHTS.shape), (2, FLOAT), (8, b"w"), (9, _WEIGHTS.data))),
    (11, _declaration(b"x", INPUT)),
    (12, _declaration(b"y", EXPECTED)),
)
MODEL = _message((1, 8), (7, _GRAPH), (8, _message((2, 13))))
