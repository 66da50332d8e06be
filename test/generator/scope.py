"""What a point of a random program can see, and the choices that the whole program shares."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from generator.program import Axes, Axis, Expr, Program, Tensor, lanes

T = TypeVar("T")


class Maker:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.program = Program(seed)
        self.aligned = self.chance(0.75)  # whether rows are multiples of 16 elements, for the fast entry
        self.odd = self.pick({0.0: 3, 0.15: 2, 0.6: 1})  # the share of widths that suit no matrix unit
        self.program.futures = self.chance(0.3)
        self.fuel = 0.0  # how many more ops the current grid may have, roughly
        self.names = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, weights: Mapping[T, float]) -> T:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def spend(self, axes: Axes) -> None:
        self.fuel -= max(1, lanes(axes) / 4096)

    def width(self, usual: Mapping[int, float] | None = None) -> int:
        if self.chance(self.odd):
            return self.rng.choice([1, 2, 3, 5, 8, 12, 24, 40, 48, 72, 80, 96, 100])
        return self.pick(usual or {16: 2, 32: 3, 64: 4})

    def size(self, most: int) -> str:
        """A new size, which is seldom 0 and often well inside a tile."""
        value = 0 if self.chance(0.015) else max(self.rng.randint(1, most), self.rng.randint(1, most))
        name = self.name("N")
        self.program.sizes[name] = -(-value // 16) * 16 if self.aligned else value
        if self.chance(0.15):
            self.program.constants.add(name)
        return name

    def tensor(self, t: str, dimensions: list[str], access: str = "") -> Tensor:
        stem = {"": "A", "out": "O", "inout": "H", "scratch": "S"}[access]
        self.program.tensors.append(Tensor(self.name(stem), t, dimensions, access, self.chance(0.1)))
        return self.program.tensors[-1]

    def table(self, length: str, least: int, most: int, ascending: bool = False) -> str:
        """A new input of indices."""
        tensor = self.tensor("i32", [length])
        tensor.values, tensor.ascending, tensor.strided = (least, most), ascending, False
        return tensor.name

    def reach(self, axis: Axis) -> int:
        return max(self.program.sizes.get(axis.size, axis.width), 1)


@dataclass
class Variable:
    value: Expr
    mutable: bool = False
    runs: int = 1  # of its declaration
    room: int = 0  # how much may still be added to it, over all trips
    used: bool = False

    def read(self) -> Expr:
        self.used = True
        return replace(self.value)


@dataclass
class Range:
    """One range of a grid. Its `ordinal` differs among the iterations that agree in the ranges before it."""

    ordinal: str
    count: int
    axis: Axis | None = None


@dataclass
class Scope:
    ranges: list[Range] = field(default_factory=list)  # none outside a grid
    axes: list[Axis] = field(default_factory=list)
    integers: list[str] = field(default_factory=list)  # small i32 scalars
    variables: list[Variable] = field(default_factory=list)
    assignable: list[Variable] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)  # written by this grid or an earlier one, and readable
    jumps: list[str] = field(default_factory=list)
    runs: int = 1  # how often this point is reached, at most
    depth: int = 0

    def inner(self, trips: int = 1) -> "Scope":
        """The list of tensors is shared, since they outlive a block."""
        return Scope(
            self.ranges, [*self.axes], [*self.integers], [*self.variables], [*self.assignable], self.tensors,
            self.jumps, self.runs * max(trips, 1), self.depth + 1,
        )  # fmt: skip
