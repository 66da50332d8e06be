"""What a point of a random program can see, and the choices that the whole program shares."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from generator.program import Axes, Axis, Expr, Program, Tensor, lanes

T = TypeVar("T")
MOST_FREE_INDICES = 272
HAS_ROLES = " || ".join(f'target.name == "sm_{number}a"' for number in (90, 100, 103, 120, 121))


class Maker:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.program = Program(seed)
        # A plain program has large tiles, simple loads and little beside its products, so it reaches the fast paths.
        self.plain = self.chance(0.35)
        self.aligned = self.plain or self.chance(0.75)  # whether rows are multiples of 16 elements, for the fast entry
        self.odd = (
            0.0 if self.plain else self.pick({0.0: 3, 0.15: 2, 0.6: 1})
        )  # the share of widths that suit no matrix unit
        self.program.futures = self.chance(0.3)
        self.free = self.pick({0.0: 5, 0.7: 1})  # the share of spans whose width is left to the compiler
        self.hinted = self.pick({0.0: 3, 0.35: 1})  # the chance of each hint
        # The grids of a kernel must agree in these two.
        self.warps = self.pick({2: 0.5, 4: 3, 6: 0.3, 8: 3, 12: 0.5, 16: 0.3})
        self.cluster = self.pick({1: 1, 2: 3, 4: 1})
        self.narrow = random.Random(f"narrow {seed}").random() < 0.25  # whether it has 4-bit types, runs and scales
        self.fuel = 0.0  # how many more ops the current grid may have, roughly
        self.names = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def oddity(self, probability: float) -> bool:
        """A chance of something that plain programs seldom have."""
        return self.chance(probability / 8 if self.plain else probability)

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
        return self.pick(usual or ({32: 1, 64: 3, 128: 3} if self.plain else {16: 2, 32: 3, 64: 4}))

    def size(self, most: int) -> str:
        """A new size, which is seldom 0 and often well inside a tile."""
        value = 0 if self.chance(0.015) else max(self.rng.randint(1, most), self.rng.randint(1, most))
        name = self.name("N")
        self.program.sizes[name] = -(-value // 16) * 16 if self.aligned else value
        if self.chance(0.15):
            self.program.constants.add(name)
        return name

    def product_size(self, *dimensions: str) -> str:
        """A new size that is the product of these, and a constant if they all are."""
        name, sizes = self.name("N"), self.program.sizes
        sizes[name] = math.prod(int(sizes.get(each, each)) for each in dimensions)
        if all(each.isdigit() or each in self.program.constants for each in dimensions):
            self.program.constants.add(name)
        return name

    def span(self, stem: str, width: int, most: int) -> Axis:
        """The axis of up to `most` spans of this width, or of as many indices in spans of a free width."""
        if not self.chance(self.free):
            return Axis(width, self.name(stem), self.size(width * most))
        size = self.size(min(width * most, MOST_FREE_INDICES))
        return Axis(max(self.program.sizes[size], 1) + 8, self.name(stem), size, free=True)

    def hints(self, on_grid: bool) -> str:
        schedules = {'"static"': 1, '"temporal"': 2, f'{HAS_ROLES} ? "spatial" : "auto"': 2}
        choices = {"schedule": self.pick(schedules) if on_grid else '"static"', "stages": self.rng.randint(1, 4)}
        if on_grid:
            choices |= {"warps": self.warps, "cluster": f"{HAS_ROLES} ? {self.cluster} : 1"}
        chance = self.hinted if on_grid else self.hinted / 2
        hints = [f"{name} = {value}" for name, value in choices.items() if self.chance(chance)]
        hints += ['order = "dynamic"'] * (on_grid and self.chance(0.15))
        return f" with ({', '.join(hints)})" if hints else ""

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


@dataclass(eq=False)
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
