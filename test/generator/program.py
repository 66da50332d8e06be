"""A random program as a tree, which prints as source text and can be cut down in place.

Every value is a whole number with a known bound that its type holds exactly. Sums and products are then the same
in any order, so that all targets and schedules must agree with the reference in every bit but the sign of a zero.
"""

import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from language.elements import BYTE_FLOATS, holder

WIDE = 2**24
# Every whole number up to its limit is exact in a type.
LIMITS = {"f32": WIDE, "f64": WIDE, "i32": WIDE, "i64": WIDE, "i16": 32767, "f16": 2048, "tf32": 2048, "bf16": 256}
LIMITS |= {"i8": 127, "u8": 127} | dict.fromkeys(BYTE_FLOATS, 8) | {"f4e2m1": 4, "i4": 7, "u4": 7}
MOST_AXES = 8  # of a tile or tensor
SMALL = 4  # the bound of inputs, and of values that have been tamed


@dataclass(eq=False)
class Axis:
    width: int
    span: str = ""  # its name; a full axis has none
    size: str = ""  # the size at which the span's range ends, at the latest
    free: bool = False  # The compiler picks its width, and `width` only bounds the indices that a span has.
    late: bool = False  # Its first span may not start at 0.

    def __str__(self) -> str:
        return self.span or str(self.width)

    @property
    def subscript(self) -> str:
        return self.span or f"(0..{self.width})"

    def tiles(self, covered: str) -> str:
        return f"tiles({covered})" if self.free else f"tiles({covered}, {self.width})"


Axes = tuple[Axis, ...]


def lanes(axes: Axes) -> int:
    return math.prod(axis.width for axis in axes)


def sum_type(t: str) -> str:
    """Of a product of this type."""
    return t if t in ("f64", "i64") else "f32" if "f" in t else "i32"


def shape(axes: Axes) -> str:
    return f"({', '.join(map(str, axes))}{',' * (len(axes) == 1)})"


def filled(value: int, t: str, axes: Axes) -> str:
    return f"full({shape(axes)}, {value}, {t})" if axes else f"{t}({value})"


def with_async(text: str, otherwise: str = "") -> str:
    """Text that is there only in the version of the program that uses futures."""
    return f"«{text}¦{otherwise}»"


def expand(template: str, operands: list["Expr"]) -> str:
    return re.sub(r"\$(\d)", lambda match: str(operands[int(match[1])]), template)


@dataclass
class Expr:
    template: str  # `$0` stands for the first operand. It binds as tightly as a call.
    type: str
    axes: Axes
    bound: int
    operands: list["Expr"] = field(default_factory=list)

    def __str__(self) -> str:
        return expand(self.template, self.operands)


@dataclass
class Statement:
    """With a body, `template` opens a block and `tail` closes it. Only the body may be cut."""

    template: str
    operands: list[Expr] = field(default_factory=list)
    body: list["Statement"] | None = None
    tail: str = "}"

    def lines(self) -> Iterator[str]:
        yield expand(self.template, self.operands)
        if self.body is not None:
            yield from (f"    {line}" for statement in self.body for line in statement.lines())
            yield expand(self.tail, self.operands)


@dataclass
class Tensor:
    name: str
    type: str
    dimensions: list[str]  # numbers, or names of sizes
    access: str = ""  # or out, inout, scratch
    strided: bool = False
    values: tuple[int, int] = (-SMALL, SMALL)  # the least and the most that it starts with
    ascending: bool = False
    bound: int = SMALL
    # For each dimension of a tensor that a grid writes: the subscript that keeps its iterations apart, if any.
    owners: list[Axis | str | None] = field(default_factory=list)

    def __str__(self) -> str:
        words = [f"{self.name}:", self.access, "strided" * self.strided, f"{self.type}[{', '.join(self.dimensions)}]"]
        return " ".join(filter(None, words))


@dataclass
class Program:
    seed: int
    body: list[Statement] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    constants: set[str] = field(default_factory=set)  # the sizes that are known at compile time
    futures: bool = True
    hints: bool = True

    def text(self, futures: bool) -> str:
        text = "".join(f"    {line}\n" for statement in self.body for line in statement.lines())
        text = text if self.hints else re.sub(r" with \(.*\) \{", " {", text)
        return re.sub("«(.*?)¦(.*?)»", r"\1" if futures and self.futures else r"\2", text)

    def parameters(self) -> tuple[list[Tensor], list[str]]:
        """The tensors and the sizes that the text still mentions."""
        names = set(re.findall(r"\w+", self.text(True)))
        tensors = [tensor for tensor in self.tensors if tensor.name in names and tensor.access != "scratch"]
        names.update(*(tensor.dimensions for tensor in tensors))
        return tensors, [size for size in self.sizes if size in names]

    def source(self, futures: bool = True) -> str:
        tensors, sizes = self.parameters()
        declared = self.constants.union(*(tensor.dimensions for tensor in tensors))
        params = [str(tensor) for tensor in tensors] + [f"{size}: i32" for size in sizes if size not in declared]
        constants = "".join(f"const {size} = {self.sizes[size]};\n" for size in sizes if size in self.constants)
        text = self.text(futures)
        for name in re.findall(r"\blet (\w+) =", text):  # The only expression that read one may have been dropped.
            if len(re.findall(rf"\b{name}\b", text)) == 1:
                text = text.replace(f"let {name} =", "let _ =")
        return constants + "kernel random(" + ",\n              ".join(params) + f") {{\n{text}}}\n"

    def arguments(self) -> dict[str, Any]:
        tensors, sizes = self.parameters()
        given: dict[str, Any] = {size: self.sizes[size] for size in sizes if size not in self.constants}
        for tensor in tensors:
            rng = np.random.default_rng([self.seed, zlib.crc32(tensor.name.encode())])
            dimensions = [int(self.sizes.get(dimension, dimension)) for dimension in tensor.dimensions]
            data = rng.integers(*tensor.values, dimensions, endpoint=True)
            data = np.sort(data) if tensor.ascending else np.abs(data) if tensor.type[0] == "u" else data
            given[tensor.name] = data.astype(holder(tensor.type))
        return given
