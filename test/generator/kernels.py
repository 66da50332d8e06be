"""Random kernels: their grids, and the code between them."""

from dataclasses import replace

from generator.exact import converted
from generator.expressions import FACTORS, condition, tile
from generator.program import SMALL, Axis, Program, Statement
from generator.scope import Maker, Range, Scope
from generator.statements import Block, attention_loop, counted_loop, fill, product_loop, show_results

MOST_ITERATIONS = 9  # of one grid


def span_range(m: Maker, scope: Scope, width: int, most: int, whole: bool) -> str:
    """Adds a range of spans to a grid. Unless it must be `whole`, it may depend on data or start late."""
    axis = Axis(width, m.name("m"), m.size(width * most))
    covered = axis.size
    if not whole and scope.ranges and not scope.ranges[-1].axis and m.chance(0.4):
        firsts, group = m.table(str(scope.ranges[-1].count + 1), 0, m.reach(axis), True), scope.ranges[-1].ordinal
        covered = f"{firsts}[{group}]..{firsts}[{group} + 1]"
    elif not whole and m.chance(0.08):
        covered = f"{m.rng.choice([3, 16])}..{axis.size}"
    scope.ranges.append(Range(f"({axis}.start / {width})", -(-m.reach(axis) // width), axis))
    scope.axes.append(axis)
    return f"{axis} in " + m.pick({"{}": 12, "reversed({})": 1}).format(f"tiles({covered}, {width})")


def grid_head(m: Maker, scope: Scope, whole: bool) -> str:
    heads, iterations = [], 1
    spans = 2 if whole else m.pick({0: 1, 1: 4, 2: 5})
    if not whole and (not spans or m.chance(0.3)):
        scope.ranges.append(Range(m.name("g"), iterations := m.rng.randint(1, 3 if spans else 6)))
        heads.append(f"{scope.ranges[0].ordinal} in 0..{iterations}")
    for usual in [{16: 1, 32: 1, 64: 6, 128: 2.5, 256: 0.3}, {16: 1, 32: 3, 64: 4, 128: 0.5}][:spans]:
        most = m.rng.randint(1, max(1, min(MOST_ITERATIONS // iterations, 6 // spans)))
        heads.append(span_range(m, scope, m.width(usual), most, whole))
        iterations *= scope.ranges[-1].count
    scope.runs *= iterations
    scope.integers += [each.ordinal for each in scope.ranges]
    return f"grid {', '.join(heads)}" + ' with (order = "dynamic")' * m.chance(0.15) + " {"


def grid(m: Maker, outer: Scope, block: Block, fuel: float, scratch: bool = False) -> None:
    """A scratch tensor has no contents to begin with, so its grid stores all of it, in a line that is never cut."""
    scope = replace(outer.inner(), ranges=[], tensors=[*outer.tensors], jumps=[] if scratch else ["continue"], depth=1)
    head = Statement(grid_head(m, scope, whole=scratch))
    head.body = []
    first_tensor, m.fuel = len(m.program.tensors), fuel
    fill(m, scope, head.body, m.pick({0: 5, 1: 3, 2: 1}))
    kind = m.pick({"product": 5, "attention": 1.7, "neither": 3})
    if kind != "neither":
        (product_loop if kind == "product" else attention_loop)(m, scope, head.body)
    fill(m, scope, head.body, m.rng.randint(1, 4) if kind == "neither" else m.pick({0: 4, 1: 3, 2: 1}))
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
    m, scope = Maker(seed), Scope()
    if m.chance(0.18):
        several_grids(m, scope, m.program.body)
        for tensor in m.program.tensors:  # later grids read them, stored or not
            tensor.access = "inout" if tensor.access == "out" else tensor.access
    else:
        grid(m, scope, m.program.body, m.pick({8: 2, 16: 3, 30: 1}))
    return m.program
