"""Operators, elementwise built-ins and casts, on every pair of edge values."""

import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from language.elements import (
    ALL,
    BYTE_FLOATS,
    EXACT,
    FLOATS,
    INTEGERS,
    bits_of,
    cast,
    edges,
    fraction_bits,
    holder,
    is_float,
    largest,
    samples,
    small,
    smallest_normal,
    to_float,
)
from language.kernel import ZERO_SIGN, Freedom, Kernel, case

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
ON_INTEGERS = (
    ARITHMETIC | BITWISE | {"/": operator.floordiv, "%": operator.mod, "<<": operator.lshift, ">>": operator.rshift}
)
NUMPY_MATH = ["sqrt", "exp", "exp2", "log", "log2", "log1p", "sin", "cos", "tanh"]
NUMPY_MATH += ["expm1", "log10", "sinh", "cosh", "tan", "arcsin", "arccos", "arctan"]
EXTREMES = ["maximum", "minimum", "fmax", "fmin"]


def bind(k: Kernel, form: str, **lanes: tuple[str, Any]) -> None:
    """Gives each name the lanes of an array: as a tile, or one at a time as a scalar."""
    k.grid, k.at = "i in 0..N" if form == "scalars" else "i in tiles(N, 256)", "i"
    for name, (t, values) in lanes.items():
        k.given(f"{name.upper()}: {t}[N]", values)
        k.do(f"let {name} = {name.upper()}[i];")


def pairs(k: Kernel, t: str, form: str = "tiles") -> tuple[Any, Any]:
    x, y = (np.append(side, samples(t, k.rng, 99)) for side in np.meshgrid(edges(t), edges(t)))
    bind(k, form, x=(t, x), y=(t, y))
    return x, y


def expect_order(k: Kernel, t: str, x: Any, y: Any) -> None:
    for symbol, compare in COMPARISONS.items():
        k.expect(f"x {symbol} y", "bool", compare(x, y))
    for name in EXTREMES:
        k.expect(f"{name}(x, y)", t, getattr(np, name)(x, y), ZERO_SIGN)
    k.expect("clip(x, 1, 7)", t, np.clip(x, 1, 7))
    k.expect("clip(x, y, 3)", t, np.clip(x, y, 3), ZERO_SIGN)
    k.expect("where(x < y, x, 2)", t, np.where(x < y, x, 2))
    k.expect("-x", t, -x)
    k.expect("abs(x)", t, np.abs(x))


@case(*INTEGERS, "i8 scalars", "i32 scalars", "u64 scalars")
def integer_operators(k: Kernel, t: str, form: str = "tiles") -> None:
    x, y = pairs(k, t, form)
    expect_order(k, t, x, y)
    for symbol, apply in ON_INTEGERS.items():
        k.expect(f"x {symbol} y", t, apply(x, y))
    k.expect("~x", t, ~x)
    k.expect("sign(x)", t, np.sign(x))
    k.expect("fmod(x, y)", t, np.fmod(x, y))
    k.expect("fma(x, y, 3) + trunc(x)", t, x * y + 3 + x)
    k.expect("bitwise_count(x)", "u8", np.array([int(each).bit_count() for each in x]))
    k.expect("cdiv(x, y)", t, x // y + (x % y != 0))
    k.do("var z = x;", *(f"z {symbol}= y; z += x;" for symbol in ON_INTEGERS))
    z = x
    for apply in ON_INTEGERS.values():
        z = apply(z, y) + x
    k.expect("z", t, z)


@case(*INTEGERS)
def integer_constants(k: Kernel, t: str) -> None:
    """With one operand known, the simplifier and the backends choose other instructions."""
    x = np.append(edges(t), samples(t, k.rng, 200))
    bind(k, "tiles", x=(t, x))
    limits = np.iinfo(EXACT[t])
    for number in [0, 1, 3, 8, limits.max] + [-1, -4, -7, limits.min] * (t[0] == "i"):
        y = EXACT[t](number)
        k.expect(f"x / {number}", t, x // y)
        k.expect(f"x % {number}", t, x % y)
        k.expect(f"cdiv(x, {number})", t, x // y + (x % y != 0))
        k.expect(f"(x << {number}) ^ (x >> {number})", t, (x << y) ^ (x >> y))
        k.expect(f"x * {number} + ({number} - x) / 2", t, x * y + (y - x) // 2)
        k.expect(f"(x < {number}) != ({number} < (x & 15))", "bool", (x < y) != (y < (x & 15)))


@case("tiles", "scalars")
def bool_operators(k: Kernel, form: str) -> None:
    x, y = pairs(k, "bool", form)
    for symbol, apply in (
        BITWISE | {"&&": operator.and_, "||": operator.or_, "==": operator.eq, "!=": operator.ne}
    ).items():
        k.expect(f"x {symbol} y", "bool", apply(x, y))
    k.expect("!x", "bool", ~x)
    k.expect("where(x, y, !y)", "bool", np.where(x, y, ~y))
    k.expect("i32(x) + i32(y)", "i32", x.astype(int) + y)


def approximate(t: str, *values: Any, absolute: float = 0, unspecified: Any = False) -> Freedom:
    """A GPU may flush subnormals, whether they go in or come out."""
    for value in values:
        size = np.abs(cast(value, t))
        unspecified = unspecified | ((size > 0) & (size < smallest_normal(t)))
    if t == "f64":
        return Freedom(4, 1e-13, absolute * 1e-9, unspecified)
    return Freedom(1, 1e-5, absolute, unspecified)


@case(*FLOATS, "bf16 scalars", "f32 scalars")
def float_operators(k: Kernel, t: str, form: str = "tiles") -> None:
    x, y = (side.astype(np.float64) for side in pairs(k, t, form))
    expect_order(k, t, x, y)
    for symbol, apply in ARITHMETIC.items():
        k.expect(f"x {symbol} y", t, apply(x, y))
    k.expect("x / y", t, x / y, approximate(t, x, y, x / y, 1 / y))
    k.expect("x % y", t, x % y, approximate(t, x, y, x % y))
    for name in ["floor", "ceil", "rint", "trunc", "sign"]:
        k.expect(f"{name}(x)", t, getattr(np, name)(x))
    k.expect("fmod(x, y)", t, np.fmod(x, y), approximate(t, x, y, np.fmod(x, y)))
    k.expect("copysign(x, y)", t, np.copysign(x, y), Freedom(unspecified=np.isnan(y)))
    k.expect("arctan2(x, y)", t, np.arctan2(x, y), approximate(t, x, y, np.arctan2(x, y)))
    k.expect("isfinite(x)", "bool", np.isfinite(x))
    k.expect("isnan(x)", "bool", np.isnan(x))
    k.expect("isinf(x)", "bool", np.isinf(x))
    k.expect(
        "pow(x, y)",
        t,
        np.power(x, y),
        replace(approximate(t, x, y, np.power(x, y)), relative=1e-13 if t == "f64" else 1e-4),
    )
    # Rules that hold for real numbers, but not for NaN, infinities or -0.
    for expression, want in {"x + 0": x + 0, "x * 0": x * 0, "x - x": x - x, "0 - x": 0 - x, "x * 1": x}.items():
        k.expect(expression, t, want)
    k.expect("!(x < y)", "bool", ~(x < y))
    k.expect("x == x", "bool", ~np.isnan(x))


@case(*FLOATS)
def math_functions(k: Kernel, t: str) -> None:
    sweep = np.concatenate([np.linspace(-20, 20, 161), np.geomspace(1e-9, 1e4, 60), -np.geomspace(1e-9, 1, 30)])
    held = np.concatenate([edges(t), cast(sweep, t), samples(t, k.rng, 99)])
    bind(k, "tiles", x=(t, held))
    x = held.astype(np.float64)
    wants = {name: getattr(np, name)(x) for name in NUMPY_MATH}
    wants |= {"reciprocal": 1 / x, "rsqrt": 1 / np.sqrt(x), "erf": np.vectorize(math.erf)(x)}
    wants["erfc"] = np.vectorize(math.erfc)(x)
    k.expect("logaddexp(x, 1.5)", t, np.logaddexp(x, 1.5), replace(approximate(t, x), ulps=2))
    k.expect("logaddexp(x, x)", t, np.logaddexp(x, x), replace(approximate(t, x), ulps=8, absolute=1e-7))
    ulp = 2.0 ** -fraction_bits(t)  # The product's last bit is lost unless the two are rounded as one.
    k.expect(f"fma(x * 0 + {1 + ulp}, {1 - ulp}, -1)", t, x * 0 - ulp * ulp)
    for name, want in wants.items():
        # The hardware's error is absolute near a zero of these, and it reduces an angle with few bits.
        absolute = {"log": 1e-6, "log2": 1e-6, "sin": 1e-5, "cos": 1e-5}.get(name, 0)
        far = np.isfinite(x) & (np.abs(x) > 32) & (name in ("sin", "cos"))
        k.expect(f"{name}(x)", t, want, approximate(t, x, want, absolute=absolute, unspecified=far))


def near_ties(t: str) -> Any:
    """Values at and beside the ties and limits of every type, where a cast that rounds twice goes wrong."""
    points: list[Any] = [np.longdouble(2) ** bits for bits in (7, 8, 15, 16, 31, 32, 63, 64)]
    for other in filter(is_float, ALL):
        ulp, tiny = np.longdouble(2) ** -fraction_bits(other), np.longdouble(smallest_normal(other))
        points += [scale * (1 + ulp * half) for scale in (1, 2**30, 2**62) for half in (0.5, 1.5)]
        points += [tiny * ulp / 2, tiny * ulp * 1.5, largest(other), largest(other) * (1 + ulp / 2)]
    at = np.array(points + [-point for point in points], np.longdouble)
    if not is_float(t):
        return np.concatenate([cast(at + step, t) for step in (0, 1, -1)])
    return np.concatenate([cast(at * (1 + step * 2.0 ** -fraction_bits(t)), t) for step in (0, 1, -1)])


@case(*ALL)
def casts_from(k: Kernel, t: str) -> None:
    x = np.concatenate([edges(t), near_ties(t), samples(t, k.rng, 99)])
    bind(k, "tiles", x=(t, x))
    for other in ALL:
        truncated = to_float(x, other, np.trunc) if other == "tf32" else None
        k.expect(f"{other}(x)", other, cast(x, other), Freedom(alternative=truncated))
    if t in INTEGERS + FLOATS:
        for other in FLOATS + BYTE_FLOATS[:1]:
            k.params.append(f"stored_{other}: out {other}[N]")
            k.do(f"stored_{other}[i] = x;")
            k.leaves(f"stored_{other}", other, x)


@case("u8", "u16", "u32", "u64")
def bitcasts(k: Kernel, t: str) -> None:
    x = np.arange(256, dtype=np.uint8) if t == "u8" else np.append(edges(t), samples(t, k.rng, 400))
    bind(k, "tiles", x=(t, x))
    for other in INTEGERS + FLOATS + BYTE_FLOATS:
        if bits_of(other) == bits_of(t):
            wide = "f64" if is_float(other) else other
            k.expect(f"{wide}(bitcast(x, {other}))", wide, x.view(EXACT[other]).astype(holder(other)))
            k.expect(f"bitcast(bitcast(x, {other}), {t})", t, x)


@case()
def promotion(k: Kernel) -> None:
    values = {t: small(t, k.rng, 40) for t in INTEGERS + FLOATS}
    bind(k, "tiles", **{f"x_{t}": (t, x) for t, x in values.items()})
    table = """i8 i16 i16, i8 u8 i16, i32 u16 i32, i64 u32 i64, u8 u32 u32, i16 i64 i64, u64 u8 u64, f16 bf16 f32,
        f16 f32 f32, bf16 f64 f64, f16 i8 f16, bf16 u8 bf16, f16 i16 f32, bf16 i32 f32, f32 i64 f32, f64 u64 f64"""
    for a, b, meet in (row.split() for row in table.split(",")):
        k.expect(f"x_{a} + x_{b}", meet, values[a].astype(float) + values[b])
        k.expect(f"x_{b} < x_{a}", "bool", values[b] < values[a].astype(float))
    k.expect("x_u8 + 200", "u8", values["u8"] + 200)
    k.expect("x_f16 * 0.5", "f16", values["f16"] * 0.5)
    k.expect("x_i64 * 0.5", "f32", values["i64"] * 0.5)
    k.expect("x_f64 + 0.1", "f64", values["f64"] + 0.1)
    k.expect("x_i64 + (1 << 40) / 3", "i64", values["i64"] + (1 << 40) // 3)
    k.expect("x_i32 + -7 / 2 + -7 % 3 + 0xff + 1_000", "i32", values["i32"] - 4 + 2 + 1255)


@case()
def scalar_parameters(k: Kernel) -> None:
    for t in INTEGERS + FLOATS:
        value = -2.5 if is_float(t) else np.iinfo(EXACT[t]).min if t[0] == "i" else np.iinfo(EXACT[t]).max
        k.given(f"x_{t}: {t}", value)
        k.expect(f"x_{t}", t, np.array(value, holder(t)))
    k.given("flag: bool", 1)
    k.expect("flag", "bool", True)


@case("i8", "i32", "u64")
def integer_functions(k: Kernel, t: str) -> None:
    x, y = pairs(k, t)
    k.expect("pow(x, y & 63)", t, np.power(x, y & 63))
    for name in ["floor", "ceil", "rint"]:
        k.expect(f"{name}(x)", t, x)
    k.expect("isnan(x) || isinf(x)", "bool", np.zeros_like(x))
    root = np.sqrt(cast(x, "f32"))
    k.expect("sqrt(x)", "f32", root, approximate("f32"))
