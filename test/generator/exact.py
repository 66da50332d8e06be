"""Combines expressions so that every result stays a whole number within its type's limit."""

import math

from generator.narrow import SCHEMES, with_scales
from generator.program import LIMITS, SMALL, Axes, Axis, Expr, shape, sum_type
from generator.scope import Maker

ARITHMETIC = {"f32": 10, "i32": 4, "f16": 2, "bf16": 2, "i8": 1, "i16": 0.5, "i64": 0.5, "f64": 0.3}


def derived(template: str, x: Expr, *others: Expr, t: str = "", axes: Axes | None = None, bound: int = 0) -> Expr:
    """An expression over `x`, and like it unless told otherwise."""
    return Expr(template, t or x.type, x.axes if axes is None else axes, bound or x.bound, [x, *others])


def computable(x: Expr) -> Expr:
    return x if x.type in ARITHMETIC else derived("f32($0)", x, t="f32")


def tamed(m: Maker, x: Expr, limit: int) -> Expr:
    """`x` if it is within the limit, or else a small value that still depends on it."""
    if x.bound <= limit:
        return x
    x = computable(x)
    template = m.pick({f"{x.type}((i32($0) & 7) - 4)": 6, f"{x.type}(i32($0) % 7 - 3)": 2, "clip($0, -4, 4)": 1})
    return derived(template, x, bound=SMALL)


def converted(m: Maker, x: Expr, t: str, limit: int | None = None) -> Expr:
    x = tamed(m, x, min(LIMITS[t], limit or LIMITS[t]))
    if x.type == t:
        return x
    return derived(f"{t}(abs($0))", computable(x), t=t) if t[0] == "u" else derived(f"{t}($0)", x, t=t)


def combined(m: Maker, operation: str, x: Expr, y: Expr) -> Expr:
    """`y` has the type of `x`, and broadcasts to its axes."""
    if operation in ("maximum", "minimum"):
        return derived(f"{operation}($0, $1)", x, y, bound=max(x.bound, y.bound))
    limit = LIMITS[x.type]
    if operation == "*":
        x = tamed(m, x, max(limit // y.bound, math.isqrt(limit)))
        y = tamed(m, y, limit // x.bound)
        return derived("($0 * $1)", x, y, bound=x.bound * y.bound)
    x, y = tamed(m, x, limit // 2), tamed(m, y, limit // 2)
    return derived(f"($0 {operation} $1)", x, y, bound=x.bound + y.bound)


def narrow_operands(m: Maker, a: Expr, b: Expr) -> list[Expr]:
    """At times of unlike types, and mostly scaled. A plain operand may have 16 bits."""
    operands, scheme, odd = [a, b], m.pick(SCHEMES), m.rng.randrange(2)
    kind = m.pick({"both": 6, "one": 2, "none": 1})
    rarer: dict[str, dict[str, float]] = {"both": {"i4": 0.5}, "one": {"bf16": 3, "f16": 2}, "none": {}}
    others = {"f4e2m1": 1.0, "f8e4m3": 1, "f8e5m2": 1} | rarer[kind]
    if m.chance(0.5 if kind == "one" else 0.25):
        operands[odd] = converted(m, operands[odd], m.pick(others), SMALL)
    plain = {"both": [], "one": [odd], "none": [0, 1]}[kind]
    return [x if i in plain else with_scales(m, x, 1 - i, scheme) for i, x in enumerate(operands)]


def multiplied(m: Maker, a: Expr, b: Expr, t: str) -> Expr:
    """The limit keeps a sum of 8-bit floats within the 13 bits that a matrix unit may give it."""
    a, b = (converted(m, x, t, SMALL if t.startswith("f8") else 2 * SMALL) for x in (a, b))
    if m.narrow and t in ("f4e2m1", "f8e4m3", "f8e5m2"):
        a, b = narrow_operands(m, a, b)
    bound = a.bound * b.bound * a.axes[1].width
    return derived("($0 @ $1)", a, b, t=sum_type(t), axes=(a.axes[0], b.axes[1]), bound=bound)


def aligned_with(x: Expr, axes: Axes) -> Expr:
    """`x`, whose axes are among `axes`, in their order and ready to broadcast against them."""
    order = tuple(axis for axis in axes if axis in x.axes)
    if order != x.axes:
        permutation = tuple(x.axes.index(axis) for axis in order)
        x = derived("$0.T" if len(order) == 2 else f"transpose($0, {permutation})", x, axes=order)
    if not order or order == axes[-len(order) :]:
        return x
    subscripts = ", ".join(":" if axis in order else "new" for axis in axes)
    # A new axis stands for no other, so that no later step takes this for a tile of `axes` or of `order`.
    return derived(f"$0[{subscripts}]", x, axes=tuple(axis if axis in order else Axis(1) for axis in axes))


def spread(x: Expr, axes: Axes) -> Expr:
    x = aligned_with(x, axes)
    return x if x.axes == axes else derived(f"broadcast_to($0, {shape(axes)})", x, axes=axes)
