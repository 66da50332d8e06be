"""The language's element types in NumPy. One that NumPy lacks is held in float32, as `heddle run` does."""

from typing import Any

import ml_dtypes
import numpy as np

INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
FLOATS = ["f16", "bf16", "f32", "f64"]
BYTE_FLOATS = ["f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"]
ALL = ["bool", *INTEGERS, *FLOATS, "tf32", *BYTE_FLOATS]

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
}
FLOAT_INFO: Any = ml_dtypes.finfo


def is_float(t: str) -> bool:
    return "f" in t


def holder(t: str) -> Any:
    return np.float32 if t == "bf16" or t in BYTE_FLOATS else EXACT[t]


def bits_of(t: str) -> int:
    return 8 * int(np.dtype(EXACT[t]).itemsize)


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
    y = np.where(np.abs(y) > largest(t), np.copysign(largest(t) if t in BYTE_FLOATS else np.inf, y), y)
    return (y + 0 if t.endswith("fnuz") else y).astype(holder(t))


def cast(x: Any, t: str) -> Any:
    x = np.asarray(x)
    with np.errstate(all="ignore"):
        if is_float(t):
            return to_float(x, t)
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
