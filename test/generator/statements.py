"""Random statements inside a grid. Each maker appends to a block, or does nothing where it does not apply."""

from collections.abc import Callable
from dataclasses import replace

from generator.exact import ARITHMETIC, aligned_with, converted, derived, multiplied, spread, tamed
from generator.expressions import (
    FACTORS,
    MOST_LANES,
    NARROW_FACTORS,
    causal,
    condition,
    factor,
    factor_type,
    partner,
    sign,
    small,
    some_axes,
    tile,
)
from generator.memory import SLOTS, fits, integer, load, new_output, place, scattered
from generator.narrow import NIBBLES
from generator.program import (
    LIMITS,
    MOST_AXES,
    SMALL,
    WIDE,
    Axes,
    Axis,
    Expr,
    Statement,
    Tensor,
    filled,
    lanes,
    sum_type,
    with_async,
)
from generator.scope import Maker, Scope, Variable

Block = list[Statement]
MOST_RUNS = 120  # of one statement, over the whole launch
START, ROOM = 2**14, 2**21  # a wide variable is assigned at most START, and has at most ROOM added to it


def bind(m: Maker, scope: Scope, block: Block, x: Expr, future: bool = False) -> Variable:
    name = m.name("x")
    block.append(Statement(f"let {name} = {with_async('async ') * future}$0;", [x]))
    template = f"({with_async('await ')}{name})" if future else name
    scope.variables.append(Variable(Expr(template, x.type, x.axes, x.bound)))
    return scope.variables[-1]


def declare(m: Maker, scope: Scope, block: Block, x: Expr) -> Variable:
    name, wide = m.name("v"), LIMITS[x.type] == WIDE
    block.append(Statement(f"var {name} = $0;", [converted(m, x, x.type, START if wide else SMALL)]))
    variable = Variable(Expr(name, x.type, x.axes, START + ROOM if wide else SMALL), True, scope.runs, ROOM * wide)
    scope.variables.append(variable)
    scope.assignable.append(variable)
    return variable


def accumulator(m: Maker, scope: Scope, block: Block, axes: Axes, t: str) -> Variable:
    zeros = Expr(filled(0, t, axes), t, axes, 1)
    return declare(m, scope, block, zeros if m.chance(0.8) else tile(m, scope, axes, t, 0))


def overwrite(m: Maker, block: Block, variable: Variable, x: Expr) -> None:
    old = variable.value
    block.append(Statement(f"{old} = $0;", [converted(m, x, old.type, min(START, old.bound))]))


def add_to(m: Maker, scope: Scope, block: Block, variable: Variable, x: Expr, scale: Expr | None = None) -> None:
    old, trips = variable.value, scope.runs // variable.runs
    if variable.room < 2 * SMALL * trips:
        return overwrite(m, block, variable, x)
    x = converted(m, x, old.type, variable.room // 2 // trips)
    variable.room -= x.bound * trips
    if scale:
        block.append(Statement(f"{old} = {old} * $1 + $0;", [x, aligned_with(converted(m, scale, old.type), old.axes)]))
    else:
        block.append(Statement(f"{old} {m.pick({'+=': 9, '-=': 1})} $0;", [x]))


def store_to(m: Maker, scope: Scope, block: Block, tensor: Tensor, x: Expr) -> None:
    target = place(m, scope, tensor, x.axes, distinct=True)
    block.append(Statement(f"{target} = $0;", [spread(converted(m, x, tensor.type, tensor.bound), target.axes)]))


def output(m: Maker, scope: Scope, block: Block, x: Expr) -> None:
    t = x.type if m.chance(0.7) and x.type not in NIBBLES else m.pick(ARITHMETIC | FACTORS)
    tensor = new_output(m, scope, x.axes, t, "out")
    tensor.bound = LIMITS[t]
    if x.type == "f32" and m.chance(0.3):  # the store rounds
        tensor.type, tensor.bound = "bf16", 2 * WIDE
        target = place(m, scope, tensor, x.axes, distinct=True)
        block.append(Statement(f"{target} = $0;", [spread(x, target.axes)]))
    else:
        store_to(m, scope, block, tensor, x)


def packed_output(m: Maker, scope: Scope, block: Block) -> None:
    """Stores whole bytes of 4-bit elements."""
    axes = (*some_axes(m, scope, m.rng.randint(0, 1)), Axis(2 * m.width({4: 1, 16: 1, 32: 1})))
    if lanes(axes) > MOST_LANES:
        return
    tensor = new_output(m, scope, axes[:-1], m.pick(NIBBLES), "out")
    target = place(m, scope, tensor, axes[:-1], distinct=True)
    tensor.dimensions, tensor.owners = [*tensor.dimensions, str(axes[-1].width + m.pick({0: 3, 2: 1}))], []
    target_text = f"{str(target)[:-1]}, {axes[-1].subscript}]"
    if target_text.startswith(f"{tensor.name}[") and ":" not in target_text:
        block.append(Statement(f"{target_text} = $0;", [small(m, scope, axes, tensor.type)]))


def show_results(m: Maker, scope: Scope, block: Block, first: int) -> None:
    """Stores what would otherwise have no effect, of the variables from `first` on."""
    for variable in scope.variables[first:]:
        if variable.mutable or not variable.used:
            output(m, scope, block, variable.read())


def fill(m: Maker, scope: Scope, block: Block, count: int) -> None:
    wanted = len(block) + count
    while len(block) < wanted and m.fuel > 0:
        m.pick(MAKERS)(m, scope, block)


def nested(m: Maker, scope: Scope, count: int) -> Block:
    block: Block = []
    first = len(scope.variables)
    fill(m, scope, block, count)
    show_results(m, scope, block, first)
    return block


def let(m: Maker, scope: Scope, block: Block) -> None:
    x = tile(m, scope, some_axes(m, scope), m.pick(ARITHMETIC), m.rng.randint(0, 2))
    bind(m, scope, block, x, future=m.chance(0.5))


def var(m: Maker, scope: Scope, block: Block) -> None:
    declare(m, scope, block, tile(m, scope, some_axes(m, scope), m.pick(ARITHMETIC), m.rng.randint(0, 1)))


def assignment(m: Maker, scope: Scope, block: Block) -> None:
    if not scope.assignable:
        return
    variable = m.rng.choice(scope.assignable)
    axes, t = variable.value.axes, variable.value.type
    x = tile(m, scope, axes, t, m.rng.randint(0, 2))
    if m.chance(0.25):
        overwrite(m, block, variable, x)
    else:
        add_to(m, scope, block, variable, x, sign(m, tile(m, scope, axes[:1], t, 0)) if m.chance(0.25) else None)


def store(m: Maker, scope: Scope, block: Block) -> None:
    if m.narrow and m.chance(0.5):
        return packed_output(m, scope, block)
    known = m.rng.choice(scope.variables).read() if scope.variables and m.chance(0.5) else None
    output(m, scope, block, known or tile(m, scope, some_axes(m, scope), m.pick(ARITHMETIC), 2))


def many_axes(m: Maker, scope: Scope, block: Block) -> None:
    """Stores a tile of rank 4 to 8, less the axes that the tensor needs to keep the iterations apart."""
    axes = [axis for axis in scope.axes[:1] if m.chance(0.5)]
    for _ in range(m.rng.randint(4, MOST_AXES) - len(axes)):
        axes.append(Axis(m.rng.choice([w for w in (1, 2, 2, 3, 4, 8) if w == 1 or lanes(tuple(axes)) * w <= 4096])))
    m.rng.shuffle(axes)
    x = tile(m, scope, tuple(axes), m.pick({"f32": 2, "i32": 1}), m.rng.randint(1, 2))
    while len(x.axes) + len(scope.ranges) >= MOST_AXES or (x.axes and m.chance(0.3)):
        at = m.rng.randrange(len(x.axes))
        x = tamed(m, x, WIDE // x.axes[at].width)
        x = derived(f"sum($0, {at})", x, axes=x.axes[:at] + x.axes[at + 1 :], bound=x.bound * x.axes[at].width)
    output(m, scope, block, x)


def own_tensor(m: Maker, scope: Scope, axes: Axes, t: str) -> Tensor:
    """A tensor that this grid both reads and writes."""
    known = [tensor for tensor in scope.tensors if any(tensor.owners) and fits(tensor, axes)]
    if known and m.chance(0.7):
        return m.rng.choice(known)
    scope.tensors.append(new_output(m, scope, axes, "i8" if t in NIBBLES else t, "inout"))
    return scope.tensors[-1]


def aliasing_store(m: Maker, scope: Scope, block: Block, axes: Axes | None = None) -> None:
    axes = some_axes(m, scope) if axes is None else axes
    tensor = own_tensor(m, scope, axes, m.pick(FACTORS))
    if m.chance(0.5):
        bind(m, scope, block, place(m, scope, tensor, axes, distinct=False), future=m.chance(0.5))
    store_to(m, scope, block, tensor, tile(m, scope, axes, tensor.type, m.rng.randint(0, 2)))


def atomic(m: Maker, scope: Scope, block: Block) -> None:
    axes = some_axes(m, scope)
    if m.chance(0.3) and (tensor := own_tensor(m, scope, axes, "i32")).type == "i32":
        target = place(m, scope, tensor, axes, distinct=True)
        name = m.rng.choice(["exchange", "max", "min"])
        old = derived(f"atomic_{name}({target}, $0)", small(m, scope, target.axes, "i32"), bound=SMALL)
        bind(m, scope, block, old)
        return
    # Iterations meet here in any order, so the tensor has one operation that commutes, and nothing reads it.
    t = m.pick({"i32": 3, "f32": 3, "i64": 1, "f64": 0.5})
    name = m.rng.choice(["add"] * 4 + ["max", "min"] * (t != "f64") + ["xor", "or", "and"] * (t[0] == "i"))
    subscripts = [axis.subscript for axis in axes] or [integer(m, scope)]
    if axes and m.chance(0.4):
        subscripts[0] = scattered(m, axes[0], distinct=False)
    tensor = m.tensor(t, [m.size(m.reach(axis)) for axis in axes] or [str(SLOTS)], "inout")
    x = tamed(m, partner(m, scope, axes, t, 1), 64)
    block.append(Statement(f"atomic_{name}({tensor.name}[{', '.join(subscripts)}], $0);", [x]))


def branch(m: Maker, scope: Scope, block: Block) -> None:
    if scope.depth > 4:
        return
    test = condition(m, scope)
    block.append(Statement("if $0 {", [test], nested(m, scope.inner(), m.rng.randint(1, 2))))
    if m.chance(0.4):
        block.append(Statement("else {", body=nested(m, scope.inner(), 1)))


def jump(m: Maker, scope: Scope, block: Block) -> None:
    if scope.jumps:
        block.append(Statement(f"if $0 {{ {m.rng.choice(scope.jumps)}; }}", [condition(m, scope)]))


def task(m: Maker, scope: Scope, block: Block) -> None:
    """A function with statements of its own, which may run on other warps."""
    if scope.depth > 2 or not m.program.futures:
        return
    inner = replace(scope.inner(), assignable=[], jumps=[])
    body: Block = []
    if m.chance(0.5):
        product_loop(m, inner, body)
    fill(m, inner, body, 2)
    x = tile(m, inner, some_axes(m, scope), "f32", 1)
    show_results(m, inner, body, len(scope.variables))
    name = m.name("x")
    block.append(Statement(f"let {name} = {with_async('async ')}(fn() {{", [x], body, "return $0; })();"))
    scope.variables.append(Variable(Expr(f"({with_async('await ')}{name})", x.type, x.axes, x.bound)))


def loop_scope(scope: Scope, trips: int, counter: str) -> Scope:
    inner = scope.inner(trips)
    inner.integers.append(counter)
    inner.jumps = ["break", "continue", "continue"]
    return inner


def most_trips(m: Maker, scope: Scope, wanted: int) -> int:
    return max(1, min(m.rng.randint(2, wanted), MOST_RUNS // scope.runs))


def counted_loop(m: Maker, scope: Scope) -> tuple[Statement, Scope]:
    trips, name = most_trips(m, scope, 5), m.name("trip")
    end = m.pick({str(trips): 1, f"{m.table('4', 0, trips)}[{integer(m, scope)}]": 2})
    if m.chance(0.35):
        head = Statement(f"var {name} = 0; while {name} < {end} {{ {name} += 1;", body=[])
    else:
        head = Statement(f"for {name} in {m.pick({'{}': 5, 'reversed({})': 1}).format(f'0..{end}')} {{", body=[])
    return head, loop_scope(scope, trips, name)


def span_loop(m: Maker, scope: Scope, width: int) -> tuple[Statement, Scope, Axis]:
    """Its range may end at a size, inside the tensors, or at the end of another span."""
    axis = m.span("k", width, most_trips(m, scope, 7))
    ends = {axis.size: 6.0, f"{m.table('4', 0, m.reach(axis))}[{integer(m, scope)}]": 2}
    ends |= {f"minimum({other.span}.end, {axis.size})": 1 for other in scope.axes[:1] if other.span}
    start = m.pick({"": 12, "3..": 1, "-8..": 0.5, f"{integer(m, scope)} * 16..": 1})
    axis.late = bool(start)
    spans = m.pick({"{}": 8, "reversed({})": 1}).format(axis.tiles(f"{start}{m.pick(ends)}"))
    inner = loop_scope(scope, -(-(m.reach(axis) + 16) // (1 if axis.free else width)), f"({axis}.start / {width})")
    inner.axes.append(axis)
    return Statement(f"for {axis} in {spans}{m.hints(on_grid=False)} {{", body=[]), inner, axis


def loop(m: Maker, scope: Scope, block: Block) -> None:
    if scope.runs * 2 > MOST_RUNS or scope.depth > 3:
        return
    head, inner = counted_loop(m, scope) if m.chance(0.5) else span_loop(m, scope, m.width())[:2]
    head.body = []
    if m.chance(0.3):
        product_loop(m, inner, head.body)
    fill(m, inner, head.body, m.rng.randint(1, 3))
    show_results(m, inner, head.body, len(scope.variables))
    block.append(head)


def result_axes(m: Maker, scope: Scope) -> Axes:
    spans = [each.axis for each in scope.ranges if each.axis]
    return (*spans, Axis(m.width({64: 1})), Axis(m.width()))[:2] if len(spans) != 1 else (spans[0], Axis(m.width()))


def sprinkle(m: Maker, scope: Scope, block: Block) -> None:
    if m.oddity(0.1):
        jump(m, scope, block)
    if m.oddity(0.2):
        fill(m, scope, block, 1)


def product_loop(m: Maker, scope: Scope, block: Block) -> None:
    """A sum of products, with what real kernels put around one."""
    (rows, columns), t = result_axes(m, scope), factor_type(m)
    total = accumulator(m, scope, block, (rows, columns), sum_type(t))
    width = m.width({32: 2, 64: 3, 128: 1} if t[1:2] in ("4", "8") else None)
    if m.chance(0.8):
        head, inner, k = span_loop(m, scope, width)
    else:
        (head, inner), k = counted_loop(m, scope), Axis(width)
    body = head.body = []
    m.spend((rows, columns))
    if m.chance(0.12):
        own_tensor(m, inner, (rows, k), t)
    sprinkle(m, inner, body)
    a, b = factor(m, inner, (rows, k), t), factor(m, inner, (k, columns), t)
    if not k.free and m.chance(0.25):  # a load for the next trip, started by hand
        name, full = m.name("ahead"), Axis(width)
        first, later = (load(m, where, (full, columns), t) for where in (scope, inner))
        start = with_async("async ")
        block.append(Statement(f"var {name} = {start}$0;", [converted(m, first, t, SMALL)]))
        b = Expr(m.name("x"), t, (k, columns), SMALL)
        body.append(
            Statement(f"let {b} = {with_async('await ')}{name}; {name} = {start}$0;", [converted(m, later, t, SMALL)])
        )
    if m.chance(0.4):
        a = bind(m, inner, body, a, future=m.chance(0.5)).read()
        sprinkle(m, inner, body)
    x = multiplied(m, a, b, t)
    if m.chance(0.2):
        x = bind(m, inner, body, x, future=True).read()
        sprinkle(m, inner, body)
    if m.chance(0.15):
        x = derived("($0 * $1)", x, tamed(m, partner(m, inner, x.axes, x.type, 0), SMALL), bound=x.bound * SMALL)
    if m.chance(0.15):
        guarded: Block = []
        body.append(Statement("if $0 {", [condition(m, inner)], guarded))
        add_to(m, inner, guarded, total, x)
    else:
        add_to(m, inner, body, total, x)
    if m.chance(0.12):
        aliasing_store(m, inner, body, (rows, k))
    sprinkle(m, inner, body)
    show_results(m, inner, body, len(scope.variables))
    block.append(head)


def attention_loop(m: Maker, scope: Scope, block: Block) -> None:
    """Two products with a running maximum between them; a sign stands in for the exponential."""
    (rows, columns), depth = result_axes(m, scope), Axis(m.width())
    t = m.pick({"bf16": 5, "f16": 4, "tf32": 1, "f8e4m3": 1} | (NARROW_FACTORS if m.narrow else {}))
    query = bind(m, scope, block, converted(m, factor(m, scope, (rows, depth), t), t, SMALL))
    top, total = (accumulator(m, scope, block, (rows,), "f32") for _ in range(2))
    top.value.bound, top.room = START, 0
    mixed = accumulator(m, scope, block, (rows, columns), "f32")
    head, inner, k = span_loop(m, scope, m.width({32: 1, 64: 4, 128: 1}))
    body = head.body = []
    m.fuel -= 8
    sprinkle(m, inner, body)
    score = multiplied(m, query.read(), factor(m, inner, (depth, k), t), t)
    if m.chance(0.4):
        score = derived(f"where({causal((rows, k))}, $0, -1)", score)
    scores = bind(m, inner, body, score, future=m.chance(0.3))
    highest = derived("maximum(max($0, 1), $1)", scores.read(), top.read(), axes=(rows,), bound=START)
    peak = bind(m, inner, body, highest)
    lowered = derived("($0 - $1[:, new])", scores.read(), peak.read(), bound=2 * highest.bound)
    weights = bind(m, inner, body, tamed(m, lowered, SMALL))
    decay = bind(m, inner, body, sign(m, derived("($0 - $1)", peak.read(), top.read(), bound=2 * highest.bound)))
    sprinkle(m, inner, body)
    row_sums = derived("sum($0, 1)", weights.read(), axes=(rows,), bound=SMALL * k.width)
    add_to(m, inner, body, total, row_sums, decay.read())
    add_to(m, inner, body, mixed, multiplied(m, weights.read(), factor(m, inner, (k, columns), t), t), decay.read())
    overwrite(m, body, top, peak.read())
    sprinkle(m, inner, body)
    show_results(m, inner, body, len(scope.variables))
    block.append(head)


MAKERS: dict[Callable[[Maker, Scope, Block], None], float] = {
    let: 3,
    var: 1.5,
    assignment: 5,
    store: 2,
    aliasing_store: 2,
    atomic: 1,
    branch: 2,
    jump: 0.8,
    loop: 2,
    task: 1.5,
    many_axes: 0.8,
}
