"""Random runs and scales. Only a span that starts at 0 is divided."""

from generator.program import Axes, Axis, Expr, shape
from generator.scope import Maker

NIBBLES = {"f4e2m1": 4.0, "i4": 1, "u4": 1}
# The types of scales, with the runs that they usually have.
SCHEMES = {("f8e8m0", 32): 6, ("f8e4m3", 16): 3, ("f8e8m0", 64): 1, ("f32", 128): 1, ("f32", 16): 0.5, ("f16", 32): 1}


def can_divide(axis: Axis, run: int, whole: bool = False) -> bool:
    return not axis.late and (axis.free or axis.width % run == 0 or (not whole and run % axis.width == 0))


def scales(m: Maker, axes: Axes, runs: tuple[int, ...], t: str) -> Expr:
    """From 1 to 2, for each of `runs` along these axes; a run of 0 is the whole axis.

    The tensor has room for them all, since an f8e8m0 outside it is no whole number.
    """
    parts = [
        (str(m.rng.choice([1, 16]) * (max(m.reach(axis), axis.width) // run + 1)), f"{axis.subscript} / {run}")
        if run and can_divide(axis, run)
        else ("1", "0..1")
        for axis, run in zip(axes, runs, strict=True)
    ]
    is_transposed, is_computed = m.chance(0.15), m.chance(0.15)
    dimensions, subscripts = zip(*(parts[::-1] if is_transposed else parts), strict=True)
    tensor = m.tensor("f32" if is_computed else t, [*dimensions])
    tensor.values = (-2 if t == "f8e4m3" else 1, 2)
    text = f"{tensor.name}[{', '.join(subscripts)}]{'.T' * is_transposed}"
    return Expr(f"{t}({text})" if is_computed else text, t, (), 2)


def with_scales(m: Maker, x: Expr, inner: int, scheme: tuple[str, int]) -> Expr:
    """A matrix with a scale for each run along its axis `inner`, and mostly for each element across."""
    t, run = scheme
    turned = inner == 0 and m.chance(0.8)
    runs = m.pick({1: 8, 128: 1, 0: 0.5}), m.pick({run: 12, 0: 1})
    s = scales(m, x.axes[::-1] if turned else x.axes, runs if turned or inner else runs[::-1], t)
    # A tile that was loaded ahead has a full axis in place of its span's.
    whole = f"broadcast_to($0, {shape(x.axes)})"
    text = f"scaled({whole}.T, {s}).T" if turned else f"scaled({whole}, {s})"
    return Expr(text, "f32", x.axes, 2 * x.bound, [x])
