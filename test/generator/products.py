"""Loops whose products form a random dataflow graph, and grids with many loops of products."""

from dataclasses import dataclass, field, replace

from generator.exact import converted, derived, multiplied, tamed
from generator.expressions import FACTORS, factor_type, partner, sign
from generator.memory import load
from generator.program import SMALL, Axes, Axis, Expr, Statement, filled, sum_type
from generator.scope import Maker, Scope, Variable
from generator.statements import (
    Block,
    accumulator,
    add_to,
    bind,
    counted_loop,
    declare,
    overwrite,
    result_axes,
    show_results,
    span_loop,
    sprinkle,
)


def agree(a: Axis, b: Axis) -> bool:
    return a is b or (not a.span and not b.span and a.width == b.width)


@dataclass
class Graph:
    """A loop under construction. What it keeps from trip to trip is declared in `outer`, before the loop."""

    m: Maker
    t: str  # of every operand
    outer: Scope
    before: Block
    fixed: Axes  # the axes that exist outside the loop
    keeps_rows: bool  # Every product has the first of those as its rows, as in attention or a fused MLP.
    tiles: list[Variable] = field(default_factory=list)  # that a later product may take as an operand
    totals: list[Variable] = field(default_factory=list)

    def known(self, axes: Axes) -> list[tuple[Variable, str]]:
        """The tiles that have these axes, each with the template that turns it to them."""
        ways = (("$0", axes), ("$0.T", axes[::-1]))
        return [(x, way) for x in self.tiles for way, own in ways if all(map(agree, x.value.axes, own))]

    def outlives_trip(self, axes: Axes) -> bool:
        return set(axes) <= set(self.fixed)

    def operand(self, scope: Scope, block: Block, axes: Axes) -> Expr:
        m, t, lasting = self.m, self.t, self.outlives_trip(axes) and block is not self.before
        kinds = {"known": 9 * bool(self.known(axes)), "load": 2, "named": 1, "cast": 0.5, "constant": 0.3}
        kind = m.pick(kinds | {"invariant": 4 * lasting, "carried": 0.7 * lasting})
        if kind == "known":
            tile, way = m.rng.choice(self.known(axes)[-3:])
            return derived(way, tile.read(), axes=axes)
        if kind == "load":
            return load(m, scope, axes, t)
        if kind == "cast":
            return load(m, scope, axes, m.pick(FACTORS))
        if kind == "constant":
            return Expr(filled(1, t, axes), t, axes, 1)
        if kind == "named":
            self.tiles.append(bind(m, scope, block, load(m, scope, axes, t), future=m.chance(0.3)))
        elif kind == "invariant":
            self.tiles.append(bind(m, self.outer, self.before, load(m, self.outer, axes, t)))
        else:
            carried = declare(m, self.outer, self.before, converted(m, load(m, self.outer, axes, t), t, SMALL))
            old = bind(m, scope, block, converted(m, carried.read(), t, SMALL))
            overwrite(m, block, carried, load(m, scope, axes, t))
            self.tiles.append(old)
        return self.tiles[-1].read()

    def product(self, scope: Scope, block: Block, axes: Axes) -> Expr:
        """Of three of the axes; mostly one that takes the latest tile as an operand."""
        m = self.m
        rows, depth, columns = m.rng.sample(axes, 3)
        if self.tiles and set(self.tiles[-1].value.axes) <= set(axes) and m.chance(0.8):
            first, second = self.tiles[-1].value.axes if m.chance(0.8) else self.tiles[-1].value.axes[::-1]
            other = m.rng.choice([axis for axis in axes if axis not in (first, second)])
            rows, depth, columns = (first, second, other) if m.chance(0.75) else (other, first, second)
        if self.keeps_rows and rows is not axes[0]:
            rows, (depth, columns) = axes[0], m.rng.sample(axes[1:], 2)
        m.spend((rows, columns))
        a, b = self.operand(scope, block, (rows, depth)), self.operand(scope, block, (depth, columns))
        x = multiplied(m, a, b, self.t)
        if m.chance(0.12):
            y = multiplied(m, a, load(m, scope, (depth, columns), self.t), self.t)
            x = derived("($0 + $1)", x, y, bound=x.bound + y.bound)
        return x

    def accumulate(self, scope: Scope, block: Block, x: Expr) -> None:
        m = self.m
        totals = [total for total in self.totals if total.value.axes == x.axes]
        if not totals or m.chance(0.2):
            totals = [accumulator(m, self.outer, self.before, x.axes, sum_type(self.t))]
            self.totals += totals
            if m.chance(0.3):  # A later product of the trip multiplies it, as linear attention does its state.
                self.tiles.insert(0, totals[0])
        decay = sign(m, load(m, scope, x.axes[:1], x.type)) if m.chance(0.15) else None
        if m.chance(0.15):
            x = derived("($0 * $1)", x, tamed(m, partner(m, scope, x.axes, x.type, 0), SMALL), bound=x.bound * SMALL)
        add_to(m, scope, block, m.rng.choice(totals), x, decay)

    def step(self, scope: Scope, block: Block, axes: Axes, last: bool) -> None:
        m, x = self.m, self.product(scope, block, axes)
        if self.outlives_trip(x.axes) and (last or m.chance(0.6)):
            return self.accumulate(scope, block, x)
        result = bind(m, scope, block, x, future=m.chance(0.3))
        if m.chance(0.2):
            self.branch_on(scope, block, axes, result)
        if m.chance(0.3):
            result = bind(
                m, scope, block, derived("($0 - maximum(max($0, 1), 0)[:, new])", result.read(), bound=2 * x.bound)
            )
        self.tiles.append(bind(m, scope, block, converted(m, result.read(), self.t, SMALL)))

    def branch_on(self, scope: Scope, block: Block, axes: Axes, result: Variable) -> None:
        test = derived("((i32(maximum(max($0), -1)) & 3) == 1)", result.read(), t="bool", axes=(), bound=1)
        if scope.jumps and self.m.chance(0.5):
            block.append(Statement(f"if $0 {{ {self.m.rng.choice(scope.jumps)}; }}", [test]))
            return
        inner = scope.inner()
        body: Block = []
        first = len(inner.variables)
        self.step(inner, body, axes, last=True)
        show_results(self.m, inner, body, first)
        self.tiles = [tile for tile in self.tiles if tile not in inner.variables[first:]]
        block.append(Statement("if $0 {", [test], body))

    def loop(self, head: Statement, inner: Scope, axes: Axes) -> None:
        m = self.m
        body = head.body = []
        first, count = len(inner.variables), m.pick({1: 2, 2: 4, 3: 2, 4: 1, 5: 1})
        for i in range(count):
            self.step(inner, body, axes, last=i == count - 1)
            if m.chance(0.3):
                sprinkle(m, inner, body)
        show_results(m, inner, body, first)
        self.before.append(head)
        self.tiles = [tile for tile in self.totals + self.tiles if tile in self.outer.variables]


def product_graph(m: Maker, scope: Scope, block: Block) -> None:
    """Products that feed each other, with operands that are constant, carried, or used after the loop too."""
    rows, columns = result_axes(m, scope)
    fixed = (rows, columns, Axis(columns.width if not columns.span and m.chance(0.5) else m.width()))
    graph = Graph(
        m, factor_type(m) if m.narrow else m.pick(FACTORS | {"i8": 5}), scope, block, fixed, keeps_rows=m.chance(0.5)
    )
    if m.chance(0.15):
        graph.step(scope, block, fixed, last=False)
    if m.chance(0.75):
        head, inner, k = span_loop(m, scope, m.width({32: 2, 64: 4, 128: 2}))
        axes = (*fixed[: m.rng.randint(2, 3)], k)
    else:
        (head, inner), axes = counted_loop(m, scope), fixed
    for _ in range(1 if head.template.startswith("var") else m.pick({1: 4, 2: 1})):  # A second has the same count.
        graph.loop(replace(head), replace(inner.inner(), variables=[*scope.variables], depth=inner.depth), axes)
    if m.chance(0.4):
        graph.step(scope, block, fixed, last=True)


def many_loops(m: Maker, scope: Scope, block: Block) -> None:
    """More loops than an entry has tensor maps for, most of them over one range."""
    (rows, columns), t = result_axes(m, scope), factor_type(m)
    total = accumulator(m, scope, block, (rows, columns), sum_type(t))
    width = m.width({32: 3, 64: 1})
    size = m.size(3 * width)
    for _ in range(m.rng.randint(3, 14)):
        k = Axis(width, m.name("k"), size if m.chance(0.8) else m.size(3 * width))
        inner = scope.inner(4)
        body: Block = []
        x = multiplied(m, load(m, inner, (rows, k), t), load(m, inner, (k, columns), t), t)
        add_to(m, inner, body, total, x)
        block.append(Statement(f"for {k} in tiles({k.size}, {width}) {{", body=body))
