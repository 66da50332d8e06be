"""The language's element types in NumPy. One that NumPy lacks is held in float32, as `heddle run` does."""

from typing import Any

import ml_dtypes
import numpy as np

INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
FLOATS = ["f16", "bf16", "f32", "f64"]
BYTE_FLOATS = ["f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"]
ALL = ["bool", *INTEGERS, *FLOATS, "tf32", *BYTE_FLOATS]
NARROW = ["f4e2m1", "f8e8m0", "i4", "u4"]

EXACT: dict[str, Any] = {
    "bool": np.bool_,
    **{t: np.dtype(f"{t[0]}{int(t[1:]) // 8}").type for t in INTEGERS},
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "tf32": np.float32,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f4e2m1": ml_dtypes.float4_e2m1fn,
    "f8e8m0": ml_dtypes.float8_e8m0fnu,
    "i4": np.int8,
    "u4": np.uint8,
}
FLOAT_INFO: Any = ml_dtypes.finfo


def is_float(t: str) -> bool:
    return "f" in t


def holder(t: str) -> Any:
    return np.float32 if t == "bf16" or t.startswith(("f4", "f8")) else EXACT[t]


def bits_of(t: str) -> int:
    return 4 if t[1] == "4" else 8 * int(np.dtype(EXACT[t]).itemsize)


def fraction_bits(t: str) -> int:
    return 10 if t == "tf32" else int(FLOAT_INFO(EXACT[t]).nmant)


def smallest_normal(t: str) -> float:
    return float(FLOAT_INFO(EXACT[t]).smallest_normal)


def largest(t: str) -> float:
    return (2 - 2.0**-10) * 2.0**127 if t == "tf32" else float(FLOAT_INFO(EXACT[t]).max)


def to_float(x: Any, t: str, rounding: Any = np.rint) -> Any:
    """Rounds once. A long double holds every 64-bit integer, which ml_dtypes' own casts would round twice."""
    x = x.astype(np.longdouble)
    exponent = np.frexp(np.maximum(np.abs(x), smallest_normal(t)))[1] - 1 - fraction_bits(t)
    y = np.ldexp(rounding(np.ldexp(x, -exponent)), exponent)
    y = np.where(np.abs(y) > largest(t), np.copysign(largest(t) if bits_of(t) <= 8 else np.inf, y), y)
    return (y + 0 if t.endswith("fnuz") else y).astype(holder(t))


def to_power(x: Any) -> Any:
    """The magnitude, rounded up to an f8e8m0."""
    fraction, exponent = np.frexp(np.clip(np.abs(x.astype(np.longdouble)), 2.0**-127, 2.0**127))
    return np.ldexp(np.where(fraction > 0.5, 1, fraction), exponent).astype(np.float32)


def to_nibble(x: Any, t: str) -> Any:
    least = -8 if t == "i4" else 0
    if x.dtype.kind == "f":
        x = np.clip(np.trunc(np.nan_to_num(x)), least, least + 15)
    return ((x.astype(np.int64) - least) % 16 + least).astype(EXACT[t])


def cast(x: Any, t: str) -> Any:
    x = np.asarray(x)
    with np.errstate(all="ignore"):
        if t == "f8e8m0":
            return to_power(x)
        if t in ("i4", "u4"):
            return to_nibble(x, t)
        if is_float(t):
            return to_float(np.where(np.isnan(x), 0, x) if t == "f4e2m1" else x, t)
        if x.dtype.kind == "f" and t != "bool":
            limits = np.iinfo(EXACT[t])
            x = np.clip(np.trunc(np.nan_to_num(x.astype(np.longdouble))), np.longdouble(limits.min), limits.max)
        return x.astype(EXACT[t])


def edges(t: str) -> Any:
    """A few dozen values at which operations on `t` go wrong, if they do."""
    if t == "bool":
        return np.array([False, True])
    if is_float(t):
        tiny, ulp = smallest_normal(t), 2.0 ** -fraction_bits(t)
        sizes = [0, tiny * ulp, tiny, 0.1, 0.5, 1, 1 + ulp, 1.5, 2, 2.5, 3, 7, 100.25, largest(t), np.inf]
        return cast([*sizes, *(-size for size in sizes), np.nan], t)
    bits = bits_of(t)
    half, top = 2 ** (bits // 2), 2 ** (bits - 1)
    values = [0, 1, 2, 3, 7, 100, bits - 1, bits, bits + 1, half, half + 1, top - 1, top, top + 1, -1, -2, -3, -7, -100]
    return np.array([value % 2**bits for value in values], np.uint64).astype(EXACT[t])


def samples(t: str, rng: np.random.Generator, *shape: int) -> Any:
    if is_float(t):
        return cast(rng.standard_normal(shape) * 3, t)
    return rng.integers(0, 2 if t == "bool" else 2**64, shape, np.uint64).astype(EXACT[t])


def small(t: str, rng: np.random.Generator, *shape: int, top: int = 4) -> Any:
    """Whole numbers, whose sums and products are exact in any order."""
    return cast(rng.integers(0 if t[0] == "u" else -top, top + 1, shape), t)
