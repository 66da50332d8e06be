"""Random kernels: their grids, and the code between them."""

import random
from dataclasses import replace

from generator.chains import chain
from generator.exact import converted
from generator.expressions import FACTORS, condition, tile
from generator.products import many_loops, product_graph
from generator.program import SMALL, Program, Statement
from generator.scope import Maker, Range, Scope
from generator.statements import Block, attention_loop, counted_loop, fill, product_loop, show_results

CHAINS = 0.1  # their share of all programs
MOST_ITERATIONS = 9  # of one grid
# Of a grid's first and second span, with their weights.
WIDTHS = [{16: 1, 32: 1, 64: 6, 128: 2.5, 256: 0.3}, {16: 1, 32: 3, 64: 4, 128: 0.5}]
PLAIN_WIDTHS = [{64: 2.0, 128: 3, 256: 2}, {64: 2.0, 128: 2}]


def span_range(m: Maker, scope: Scope, width: int, most: int, whole: bool) -> str:
    """Adds a range of spans to a grid. Unless it must be `whole`, it may depend on data or start late."""
    axis = m.span("m", width, most)
    covered = axis.size
    if not whole and scope.ranges and not scope.ranges[-1].axis and m.chance(0.4):
        firsts, group = m.table(str(scope.ranges[-1].count + 1), 0, m.reach(axis), True), scope.ranges[-1].ordinal
        covered = f"{firsts}[{group}]..{firsts}[{group} + 1]"
    elif not whole and m.chance(0.08):
        covered = f"{m.rng.choice([3, 16])}..{axis.size}"
    axis.late = covered != axis.size
    # Where the number of spans is unknown, a tensor has room for the one at 0, and the others' stores are dropped.
    ordinal = f"{axis}.start" if axis.free else f"({axis}.start / {width})"
    scope.ranges.append(Range(ordinal, 1 if axis.free else -(-m.reach(axis) // width), axis))
    scope.axes.append(axis)
    return f"{axis} in " + m.pick({"{}": 12, "reversed({})": 1}).format(axis.tiles(covered))


def grid_head(m: Maker, scope: Scope, whole: bool) -> str:
    heads, iterations = [], 1
    spans = 2 if whole else m.pick({0: 1, 1: 4, 2: 5})
    if not whole and (not spans or m.chance(0.3)):
        scope.ranges.append(Range(m.name("g"), iterations := m.rng.randint(1, 3 if spans else 6)))
        heads.append(f"{scope.ranges[0].ordinal} in 0..{iterations}")
    for usual in (PLAIN_WIDTHS if m.plain else WIDTHS)[:spans]:
        most = m.rng.randint(1, max(1, min(MOST_ITERATIONS // iterations, (4 if m.plain else 6) // spans)))
        heads.append(span_range(m, scope, m.width(usual), most, whole))
        iterations *= scope.ranges[-1].count
    scope.runs *= iterations
    scope.integers += [each.ordinal for each in scope.ranges]
    return f"grid {', '.join(heads)}{m.hints(on_grid=True)} {{"


def grid(m: Maker, outer: Scope, block: Block, fuel: float, scratch: bool = False) -> None:
    """A scratch tensor has no contents to begin with, so its grid stores all of it, in a line that is never cut."""
    scope = replace(outer.inner(), ranges=[], tensors=[*outer.tensors], jumps=[] if scratch else ["continue"], depth=1)
    head = Statement(grid_head(m, scope, whole=scratch))
    head.body = []
    first_tensor, m.fuel = len(m.program.tensors), fuel
    fill(m, scope, head.body, m.pick({1: 3, 2: 1}) if m.oddity(0.45) else 0)
    make = m.pick({product_loop: 3.5, product_graph: 4, attention_loop: 1.5, many_loops: 0.4, None: 4 * (not m.plain)})
    if make:
        make(m, scope, head.body)
    fill(m, scope, head.body, m.rng.randint(1, 4) if not make else m.pick({1: 3, 2: 1}) * m.oddity(0.5))
    if scratch:
        axes, t = tuple(scope.axes[:2]), m.pick(FACTORS)
        tensor = m.tensor(t, [axis.size for axis in axes], "scratch")
        tensor.owners = [*axes]
        head.template = f"let {tensor.name} = scratch(({', '.join(tensor.dimensions)}), {t}); {head.template}"
        head.operands = [converted(m, tile(m, scope, axes, t, 0), t, SMALL)]
        head.tail = f"{tensor.name}[{axes[0]}, {axes[1]}] = $0; }}"
    show_results(m, scope, head.body, 0)
    block.append(head)
    # Once the grid has ended, any iteration may read any part of what it stored.
    written = [tensor for tensor in m.program.tensors[first_tensor:] if tensor.owners]
    outer.tensors += [replace(tensor, owners=[None] * len(tensor.owners)) for tensor in written]


def several_grids(m: Maker, scope: Scope, block: Block) -> None:
    grid(m, scope, block, 6, scratch=m.chance(0.5))
    kind = m.pick({"plain": 3, "if": 1, "loop": 2})
    if kind == "plain":
        grid(m, scope, block, 8)
        return
    head, inner = counted_loop(m, scope) if kind == "loop" else (Statement("if $0 {", [condition(m, scope)]), scope)
    head.body = []
    for _ in range(m.rng.randint(1, 2)):
        grid(m, inner, head.body, 4)
    block.append(head)


def generate(seed: int) -> Program:
    if random.Random(f"chain {seed}").random() < CHAINS:
        return chain(seed)
    m, scope = Maker(seed), Scope()
    if m.chance(0.18):
        several_grids(m, scope, m.program.body)
        for tensor in m.program.tensors:  # later grids read them, stored or not
            tensor.access = "inout" if tensor.access == "out" else tensor.access
    else:
        grid(m, scope, m.program.body, m.pick({8: 2, 16: 3, 30: 1}))
    return m.program
