"""Inputs and NumPy's answers. A problem lists a kernel's arguments in the order of its signature."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Random = np.random.Generator

# By Triton's names.
ELEMENTS: dict[str, Any] = {
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
    "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
    "bf16": ml_dtypes.bfloat16,
    "fp16": np.float16,
    "fp32": np.float32,
    "fp64": np.float64,
    "i8": np.int8,
    "u8": np.uint8,
    "i32": np.int32,
    "i64": np.int64,
}
# Relative to the size of the element plus that of a typical one.
TOLERANCES = {"bf16": 2**-8, "fp16": 2**-9, "fp32": 2**-16, "fp64": 2**-40}
FP8_SUM_TOLERANCE = 2**-7  # Each step of such a sum keeps only 13 bits.


@dataclass(frozen=True)
class Output:
    """A tensor that the kernel writes. Without `before`, it starts as the driver's garbage."""

    want: Array
    element: str
    before: Array | None = None


@dataclass(frozen=True)
class Problem:
    arguments: list[Array | Output | int | float]
    grid: tuple[int, ...] = (1,)
    tolerance: float = 0


def blank(element: str, *shape: int) -> Output:
    """A tensor whose values steer nothing, so that an estimate needs none. It takes no memory."""
    return Output(np.broadcast_to(0.0, shape), element)


def width(element: str) -> int:
    return int(np.dtype(ELEMENTS[element]).itemsize)


def is_integer(element: str) -> bool:
    return element[0] in "iu"


def ceiling(size: int, tile: int) -> int:
    return -(-size // tile)


def random(rng: Random, element: str, *shape: int) -> Array:
    kind = ELEMENTS[element]
    if is_integer(element):
        values: Array = rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)
    else:
        values = rng.standard_normal(shape).astype(kind)
    return values


def whole_numbers(rng: Random, element: str, *shape: int) -> Array:
    """Small, so that sums are exact in any order."""
    return rng.integers(-9, 10, shape).astype(ELEMENTS[element])


def wide(values: Array) -> Array:
    return values.astype(np.float64)


def mismatch(got: Array, want: Array, tolerance: float) -> str | None:
    """Every element must be near; an average would hide one wrong edge."""
    got, want = wide(got), wide(want)
    bad = ~(np.abs(got - want) <= tolerance * (np.abs(want) + np.sqrt(np.mean(want**2))))
    if not bad.any():
        return None
    at = tuple(int(index) for index in np.argwhere(bad)[0])
    return f"{bad.sum()} of {bad.size} wrong; at {at} got {got[at]}, want {want[at]}"


def softmax_of(x: Array) -> Array:
    powers: Array = np.exp(x - x.max(-1, keepdims=True))
    powers /= powers.sum(-1, keepdims=True)
    return powers


@dataclass(frozen=True)
class Product:
    """The types of A, B and the result, and whether A and B are stored transposed."""

    a: str
    b: str
    result: str
    a_transposed: bool = False
    b_transposed: bool = False

    def operand(self, rng: Random, element: str, *shape: int) -> Array:
        values = random(rng, element, *shape)
        if element == "fp32":  # Exact in tf32, whichever way a peer rounds.
            return values.astype(np.float16).astype(np.float32)
        return values

    def tensors(self, rng: Random, m: int, n: int, k: int, add: bool = False) -> list[Any]:
        a, b = self.operand(rng, self.a, m, k), self.operand(rng, self.b, k, n)
        want, before = wide(a) @ wide(b), None
        if add:
            before = rng.integers(-8, 8, (m, n)).astype(ELEMENTS[self.result])
            want += before
        stored = [a.T if self.a_transposed else a, b.T if self.b_transposed else b]
        return [*stored, Output(want, self.result, before)]

    @property
    def tolerance(self) -> float:
        return FP8_SUM_TOLERANCE if self.a.startswith("fp8") else TOLERANCES.get(self.result, 0)


def vector_sum(rng: Random, block: int) -> Problem:
    size = 2 * block + 48
    x, y = random(rng, "fp32", 2, size)
    return Problem([x, y, Output(x + y, "fp32"), size], (3,))


def softmax(rng: Random, columns: int) -> Problem:
    x = random(rng, "fp32", 3, columns)
    return Problem([x, Output(softmax_of(wide(x)), "fp32")], (3,), TOLERANCES["fp32"])


def rmsnorm(rng: Random, columns: int) -> Problem:
    x, gain = random(rng, "bf16", 3, columns), random(rng, "bf16", columns)
    want = wide(x) / np.sqrt(np.mean(wide(x) ** 2, 1, keepdims=True) + 1e-5) * wide(gain)
    return Problem([x, gain, Output(want, "bf16"), 1e-5], (3,), TOLERANCES["bf16"])


def attention(rng: Random, rows: int, depth: int, causal: bool) -> Problem:
    """One head, long enough for every ring to wrap."""
    length = 512
    q, k, v = random(rng, "bf16", 3, length, depth)
    scores = wide(q) @ wide(k).T * depth**-0.5
    if causal:
        scores = np.where(np.tri(length, dtype=bool), scores, -np.inf)
    out = Output(softmax_of(scores) @ wide(v), "bf16")
    return Problem([q, k, v, out, length, depth**-0.5], (length // rows,), 8 * TOLERANCES["bf16"])


def transpose(rng: Random, element: str, tile: int) -> Problem:
    rows, columns = tile + 16, 2 * tile - 16
    x = random(rng, element, rows, columns)
    return Problem([x, Output(x.T, element), rows, columns], (2, 2))


def column_sums(rng: Random, columns: int) -> Problem:
    x = rng.integers(-99, 99, (6, columns), np.int32)
    out = Output(x.sum(0), "i32", np.zeros(columns, np.int32))
    return Problem([x, out, np.zeros(1, np.int32)], (len(x),))


def copy(rng: Random, element: str, shape: tuple[int, ...]) -> Problem:
    x = random(rng, element, *shape)
    return Problem([x, Output(x, element)])


def doubling(rng: Random, size: int) -> Problem:
    x = random(rng, "fp32", 3, size)
    return Problem([x, Output(2 * x, "fp32")], (len(x),))


def conversion(rng: Random, source: str, result: str, size: int) -> Problem:
    x = random(rng, source, size)
    return Problem([x, Output(x.astype(np.float32).astype(ELEMENTS[result]), result)])


def padded_copy(rng: Random, size: int) -> Problem:
    x = random(rng, "fp32", size - 32)
    return Problem([x, Output(np.pad(x, (0, 32)), "fp32"), len(x)])


def box_start(element: str, box: list[int]) -> tuple[int, ...]:
    return (*[1] * (len(box) - 1), 16 // width(element))


def box_sum(rng: Random, element: str, box: list[int]) -> Problem:
    """The box passes the tensor's last row."""
    start = box_start(element, box)
    tensor, values = whole_numbers(rng, element, box[0], 2 * box[1]), whole_numbers(rng, element, *box)
    want = wide(tensor)
    want[1:, start[1] : start[1] + box[1]] += wide(values)[:-1]
    return Problem([Output(want, element, tensor), values])


def box_copy(rng: Random, element: str, box: list[int], store: bool) -> Problem:
    """The box starts inside the tensor, and passes its end on the first and last axes."""
    start = box_start(element, box)
    shape = [size + 2 for size in box]
    shape[0], shape[-1] = box[0], max(box[-1], 2 * start[-1])
    tensor = random(rng, element, *shape)
    inside = tuple(slice(at, at + size) for at, size in zip(start, box, strict=True))
    corner = tuple(slice(size) for size in tensor[inside].shape)
    if store:
        values, want = random(rng, element, *box), tensor.copy()
        want[inside] = values[corner]
        return Problem([Output(want, element, tensor), values])
    want = np.zeros(box, tensor.dtype)
    want[corner] = tensor[inside]
    return Problem([tensor, Output(want, element)])
