"""Random expressions with given axes. Each maker returns None where it does not apply, and may return any type."""

from collections.abc import Callable

from generator.exact import (
    ARITHMETIC,
    aligned_with,
    combined,
    computable,
    converted,
    derived,
    multiplied,
    spread,
    tamed,
)
from generator.memory import integer, load
from generator.narrow import NIBBLES, can_divide, scales
from generator.program import MOST_AXES, SMALL, WIDE, Axes, Axis, Expr, filled, lanes, shape, sum_type, with_async
from generator.scope import Maker, Scope
from language.elements import BYTE_FLOATS

FACTORS = {"bf16": 8, "f16": 6, "tf32": 2, "i8": 2, "u8": 0.5, "f32": 1, "f64": 0.3, "i16": 0.2, "i32": 0.2}
FACTORS |= {"i64": 0.2} | dict(zip(BYTE_FLOATS, (2, 1, 0.3, 0.3)))
NARROW_FACTORS = {"f4e2m1": 8.0, "f8e4m3": 4, "f8e5m2": 1}
MOST_LANES = 8192


def factor_type(m: Maker) -> str:
    return m.pick(NARROW_FACTORS if m.narrow and m.chance(0.85) else FACTORS)


def tile(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr:
    """A value of exactly these axes and this type; a scalar if there are no axes."""
    m.spend(axes)
    working = t if t in ARITHMETIC and m.chance(0.8) else m.pick(ARITHMETIC)
    while depth > 0 and m.fuel > 0:
        make = narrowed if m.narrow and m.chance(0.25) else m.pick(MAKERS)
        if x := (make(m, scope, axes, working, depth - 1) if scope.ranges or make is binary else None):
            return converted(m, x, t)
    return converted(m, spread(leaf(m, scope, axes, t), axes), t)


def leaf(m: Maker, scope: Scope, axes: Axes, t: str) -> Expr:
    """Its axes are among `axes`."""
    known = [v for v in scope.variables if set(v.value.axes) <= set(axes)]
    if known and m.chance(0.55):
        return m.rng.choices(known, [(1 + len(v.value.axes) ** 2) * (1 if v.used else 4) for v in known])[0].read()
    kind = m.pick({"load": 12, "index": 1, "constant": 0.3})
    if kind == "constant":
        return Expr(filled(m.rng.randint(-2, 2), "f32", axes), "f32", axes, 2)
    if kind == "load":
        return load(m, scope, axes, t if m.chance(0.8) else m.pick(FACTORS))
    if axes:
        axis = m.rng.choice(axes)
        return Expr(f"index({axis.subscript})", "i32", (axis,), m.reach(axis) + axis.width + 16)
    return Expr(f"i32({integer(m, scope)})", "i32", (), 1024)


def partner(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr:
    """An operand that broadcasts to `axes`."""
    some = axes if m.chance(0.5) else tuple(axis for axis in axes if m.chance(0.5))
    return aligned_with(tile(m, scope, some, t, depth), axes)


def another_axis(m: Maker, scope: Scope, axes: Axes, most_lanes: int = MOST_LANES) -> Axis:
    known = [axis for axis in scope.axes if axis not in axes and lanes((*axes, axis)) <= most_lanes]
    if known and m.chance(0.7):
        return m.rng.choice(known)
    return Axis(max(1, min(m.width(), most_lanes // lanes(axes))))


def some_axes(m: Maker, scope: Scope, rank: int | None = None) -> Axes:
    rank = m.pick({0: 1, 1: 2, 2: 8, 3: 0.5}) if rank is None else rank
    axes: Axes = ()
    while len(axes) < rank:
        axes += (another_axis(m, scope, axes),)
    return axes


def condition(m: Maker, scope: Scope) -> Expr:
    """A scalar that differs from trip to trip: from counters, from memory, or from the tiles themselves."""
    if m.chance(0.6):
        number = integer(m, scope)
        # Given a constant, the compiler would drop one arm, and warn of the tensors that only it writes.
        number = f"{m.table('4', 0, 2)}[{number}]" if number.isdigit() else number
        return Expr(f"({number} {m.rng.choice(['==', '!=', '<'])} 1)", "bool", (), 1)
    x = tile(m, scope, (), "i32", 1)
    number = "$0" if "[" in str(x) else f"($0 + {m.table('1', 0, 2)}[0])"
    return derived(f"(({number} & 3) {m.rng.choice(['==', '!=', '>'])} 1)", x, t="bool")


def factor(m: Maker, scope: Scope, axes: Axes, t: str) -> Expr:
    """An operand of a product: mostly a load, and otherwise computed or already known."""
    if m.chance(0.7):
        return load(m, scope, axes, t)
    return tile(m, scope, axes, t, m.rng.randint(0, 2))


def binary(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr:
    operation = m.pick({"+": 3, "-": 2, "*": 3, "maximum": 1, "minimum": 1})
    return combined(m, operation, tile(m, scope, axes, t, depth), partner(m, scope, axes, t, depth - 1))


def unary(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr:
    templates = ["(-$0)", "abs($0)", f"({with_async('await async ')}$0)"]
    templates += ["floor($0 * 0.5)", "trunc($0 * 0.5)"] if "f" in t else ["($0 / 3)", "($0 >> 1)"]
    templates += [m.rng.choice(["sign($0)", "fmod($0, 3)", "fma($0, -1, 0)"])]
    return derived(m.rng.choice(templates), tile(m, scope, axes, t, depth))


def causal(axes: Axes) -> str:
    return f"index({axes[1].subscript}) <= index({axes[0].subscript})[:, new]"


def choice(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr:
    x = tile(m, scope, axes, t, depth)
    if m.chance(0.2):
        y = tile(m, scope, axes, t, 0)
        return derived("($2 ? $0 : $1)", x, y, condition(m, scope), bound=max(x.bound, y.bound))
    y = partner(m, scope, axes, t, 0)
    if len(axes) == 2 and m.chance(0.5):
        return derived(f"where({causal(axes)}, $0, $1)", x, y, bound=max(x.bound, y.bound))
    return derived("where($2 > 0, $0, $1)", x, y, partner(m, scope, axes, "f32", 0), bound=max(x.bound, y.bound))


def reduction(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr | None:
    if len(axes) > 2 or (len(axes) == 2 and m.chance(0.7)):
        return None
    axis, at = another_axis(m, scope, axes), m.rng.randint(0, len(axes))
    x = tamed(m, tile(m, scope, (*axes[:at], axis, *axes[at:]), t, depth), WIDE // 2 // axis.width)
    kind = m.pick({"sum": 5, "max": 2, "min": 1, "argmax": 0.7, "any": 0.5, "take": 0.7})
    if kind == "sum":
        wide = {"f16": "f32", "bf16": "f32", "i8": "i32", "i16": "i32"}.get(t, t)
        return derived(f"sum($0, {at})", x, t=wide, axes=axes, bound=x.bound * axis.width)
    if kind in ("argmax", "any"):
        template = f"argmax($0, {at})" if kind == "argmax" else f"i32(any($0 > 3, {at}))"
        return derived(template, x, t="i32", axes=axes, bound=axis.width)
    if kind == "take":
        return None if axis.span else derived(f"take($0, {integer(m, scope)} * 7 % {axis}, {at})", x, axes=axes)
    # An empty span gives an infinity.
    template = f"maximum(max($0, {at}), -{x.bound})" if kind == "max" else f"minimum(min($0, {at}), {x.bound})"
    return derived(template, x, axes=axes)


def scan(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr | None:
    if not axes or lanes(axes) > MOST_LANES // 2:
        return None
    at = m.rng.randrange(len(axes))
    x = tamed(m, tile(m, scope, axes, "f32" if "f" in t else "i32", depth), WIDE // axes[at].width)
    # Keeping the latest that is not 0 does not commute.
    latest = f"scan($0, {at}, 0, fn(p, q) => where(q == 0, p, q), reverse={m.rng.choice(['true', 'false'])})"
    return derived(m.pick({f"cumsum($0, {at})": 2, latest: 1}), x, bound=x.bound * axes[at].width)


def product(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr | None:
    if len(axes) != 2:
        return None
    k, t = another_axis(m, scope, axes, lanes(axes) * 64), factor_type(m)
    m.spend(axes)
    return multiplied(m, factor(m, scope, (axes[0], k), t), factor(m, scope, (k, axes[1]), t), t)


def contraction(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr | None:
    """A product with a vector, with a batch, or with axes in any order."""
    if not 0 < len(axes) < 4 or any(axis.free or axis.width > 4 for axis in axes[:-2]):
        return None
    k, t = another_axis(m, scope, axes, lanes(axes) * 32), m.pick(FACTORS)
    m.spend(axes)
    whole = (Axis(m.rng.randint(2, 3)), *axes) if len(axes) == 2 else axes
    sides = [(*axes, k), (k,)] if len(axes) == 1 else [(*whole[:2], k), (whole[0], k, whole[2])[m.chance(0.3) :]]
    if max(map(lanes, sides)) > 2 * MOST_LANES:
        return None
    template = "($0 @ $1)" if whole is axes else "sum($0 @ $1, 0)"
    if m.chance(0.5):
        sides = [tuple(m.rng.sample(side, len(side))) for side in sides]
        left, right, result = ("".join("abcd"[(*whole, k).index(axis)] for axis in side) for side in (*sides, axes))
        template = f'einsum("{left},{right}->{result}", $0, $1)'
    a, b = (converted(m, factor(m, scope, side, t), t, SMALL) for side in sides)
    return derived(template, a, b, t=sum_type(t), axes=axes, bound=3 * k.width * SMALL**2)


def ordered(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr | None:
    """Sorts along one axis, or picks elements by their positions."""
    if not axes or lanes(axes) > MOST_LANES // 2:
        return None
    at = m.rng.randrange(len(axes))
    axis, kind = axes[at], m.pick({"sort": 1, "argsort": 1, "topk": 1.5, "flip": 1, "take": 1, "tril": 1})
    if kind in ("topk", "take"):
        other = another_axis(m, scope, axes, lanes(axes) * 128)
        if (kind == "topk" and axis.span) or lanes(axes) // axis.width * other.width > MOST_LANES:
            return None
        x = tile(m, scope, (*axes[:at], other, *axes[at + 1 :]), t, depth)
        if kind == "take":
            return derived(f"take_along_axis($0, $1 * 3, {at})", x, small(m, scope, axes, "i32"), axes=axes)
        if m.chance(0.5):
            return derived(f"topk($0, {axis}, {at})[1]", x, t="i32", axes=axes, bound=other.width)
        return derived(f"maximum(topk($0, {axis}, {at})[0], -{x.bound})", x, axes=axes)
    x, descending = tile(m, scope, axes, t, depth), m.rng.choice(["true", "false"])
    if kind == "tril":
        return derived(f"{m.rng.choice(['tril', 'triu'])}($0, {integer(m, scope)})", x) if len(axes) > 1 else x
    if kind == "argsort":
        return derived(f"argsort($0, {at}, {descending})", x, t="i32", bound=axis.width)
    return derived(f"flip($0, {at})" if kind == "flip" else f"sort($0, {at}, {descending})", x)


def transposed(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr | None:
    return spread(tile(m, scope, axes[1:] + axes[:1], t, depth), axes) if len(axes) > 1 else None


def reshaped(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr | None:
    """Makes one full axis by slicing, joining, interleaving, merging or padding."""
    full = [at for at, axis in enumerate(axes) if not axis.span and axis.width > 1]
    if not full:
        return None
    at = m.rng.choice(full)
    width = axes[at].width
    cut = m.rng.choice([width // 2, m.rng.randrange(1, width)])

    def part(*instead: Axis, depth: int = depth) -> Expr:
        return tile(m, scope, (*axes[:at], *instead, *axes[at + 1 :]), t, depth)

    kind = m.rng.choice(["slice", "join", "interleave", "merge", "pad"])
    if kind == "slice":
        start = m.rng.choice([0, cut, m.rng.randint(0, cut)])
        subscripts = ", ".join(f"{start}..{start + width}" if i == at else ":" for i in range(len(axes)))
        return derived(f"$0[{subscripts}]", part(Axis(width + cut)), axes=axes)
    if kind == "pad":
        spans = [axis for axis in scope.axes if axis.span and not axis.free and axis.width == width]
        if len(full) < len(axes) or not spans:
            return None
        return derived("pad($0, 1)", part(m.rng.choice(spans)), axes=axes)
    if kind == "join" or width % 2 or len(axes) == MOST_AXES:
        x, y = part(Axis(cut)), part(Axis(width - cut), depth=0)
        return derived(f"concatenate(($0, $1), {at})", x, y, axes=axes, bound=max(x.bound, y.bound))
    half = Axis(width // 2)
    if kind == "merge" and len(axes) < MOST_AXES - 1 and m.chance(0.5):
        names = [f"a{i}" for i in range(len(axes))]
        sides = [" ".join([*names[:at], merged, *names[at + 1 :]]) for merged in ("x y", "(y x)")]
        return derived(f'rearrange($0, "{sides[0]} -> {sides[1]}")', part(Axis(2), half), axes=axes)
    if kind == "merge":
        return (
            derived(f"reshape($0, {shape(axes)})", part(*m.rng.sample([half, Axis(2)], 2)), axes=axes)
            if len(axes) < 3
            else None
        )
    x, y = part(half), part(half, depth=0)
    return derived(f"reshape(stack(($0, $1), {at + 1}), {shape(axes)})", x, y, axes=axes, bound=max(x.bound, y.bound))


def narrowed(m: Maker, scope: Scope, axes: Axes, t: str, depth: int) -> Expr | None:
    """Passes through a 4-bit type, or works on runs."""
    kind, nibble = m.pick({"load": 2, "move": 2, "bitcast": 2, "runs": 2, "reduce": 2}), m.pick(NIBBLES)
    if kind == "load":
        return load(m, scope, axes, nibble)
    if not axes or len(axes) > MOST_AXES - 2:
        return None
    if kind == "move":
        return spread(tile(m, scope, axes[1:] + axes[:1], nibble, depth), axes)
    if kind == "bitcast":
        if axes[-1].span or axes[-1].width % 8:
            pairs = f"bitcast(stack(($0, {filled(5, 'u4', axes)}), {len(axes)}), u8)[{':, ' * len(axes)}0]"
            return derived(pairs, tile(m, scope, axes, "u4", depth), t="u8", bound=87)
        words = f"bitcast($0, {m.rng.choice(['u8', 'i16', 'u32'])})"
        return derived(f"bitcast({words} ^ 1, u4)", tile(m, scope, axes, "u4", depth))
    at, run = m.rng.randrange(len(axes)), m.rng.choice([2, 4, 8, 16, 32])
    if not can_divide(axes[at], run, whole=kind == "reduce"):
        return None
    x = small(m, scope, axes, "f16")
    if kind == "runs":
        s = scales(m, axes, tuple(run if i == at else 1 for i in range(len(axes))), "f16")
        return derived(f"($0 * {s})", x, bound=2 * x.bound)
    reduced = f"{m.rng.choice(['sum', 'max'])}($1, {at}, run = {run})"
    return derived(f"scaled($0, {reduced})", x, small(m, scope, axes, "f16"), t="f32", bound=run * SMALL**2)


def sign(m: Maker, x: Expr) -> Expr:
    """1 or -1, by which a sum may be scaled without growing."""
    x = computable(tamed(m, x, WIDE))
    return derived(f"{x.type}(1 - (i32($0) & 2))", x, bound=1)


def small(m: Maker, scope: Scope, axes: Axes, t: str) -> Expr:
    return converted(m, tile(m, scope, axes, t, m.rng.randint(0, 2)), t, SMALL)


MAKERS: dict[Callable[[Maker, Scope, Axes, str, int], Expr | None], float] = {
    binary: 8,
    unary: 1.5,
    choice: 2,
    reduction: 5,
    scan: 1,
    product: 2,
    contraction: 1.2,
    ordered: 1.2,
    transposed: 1,
    reshaped: 2.5,
}
