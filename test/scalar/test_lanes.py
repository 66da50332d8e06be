"""Every exact op and cast, on every element type: compiled and emulated against the reference interpreter."""

import numpy as np
import pytest

from harness import run

TARGETS = ["sm_80", "sm_90a", "gfx90a", "gfx942", "gfx950"]
INTEGERS = {f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)}
WIDE_FLOATS = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}
FLOATS = {**WIDE_FLOATS, "tf32": 4, "f8e4m3": 1, "f8e5m2": 1, "f8e4m3fnuz": 1, "f8e5m2fnuz": 1}
COMMON_OPS = ["x + y", "x - y", "x * y", "x % y", "-x", "abs(x)", "minimum(x, y)", "maximum(x, y)"]
COMMON_OPS += [f"T(x {test} y)" for test in ("<", "<=", "==", "!=", ">")]
INTEGER_OPS = ["x / y", "cdiv(x, y)", "x << y", "x >> y", "x & y", "x | y", "x ^ y", "~x", "pow(x, y)", "pow(x, 3)"]
INTEGER_OPS += [f"x {op} {y}" for op in "/%" for y in ("7", "16", "(y & 63)", "maximum(y, 1)")]
INTEGER_OPS += ["(x & 127) / maximum(y, 1)", "cdiv(x, 8)", "x >> (y & 7)"]
FLOAT_OPS = ["fmin(x, y)", "fmax(x, y)", "floor(x)", "ceil(x)", "rint(x)"]


def size_of(name):
    return FLOATS.get(name) or INTEGERS[name].itemsize


def patterns(size, count):
    """Bits near the ends of ranges and near ties, for integers and floats of `size` bytes alike."""
    bits = 8 * size
    if size == 1:
        return np.arange(256, dtype=np.uint8)
    edges = [sign * 2**place + step for place in range(bits) for sign in (1, -1) for step in (-1, 0, 1)]
    specials = np.array([np.inf, -np.inf, np.nan, 0.5, 1.5, 2.5, 448, 464, 465, 240, 248, 57344, 61440, 2**-10])
    numbers = np.random.default_rng(size)
    noise = numbers.integers(0, 2**bits, count, dtype=np.uint64)
    sparse = (noise >> np.uint64(bits // 3)) & (noise >> np.uint64(bits // 4))
    cut = numbers.integers(0, bits, count, dtype=np.uint64)
    near_one = (numbers.standard_normal(count) * 2.0 ** numbers.integers(-20, 18, count)).astype(f"f{size}")
    ties = (
        (np.concatenate([noise[: count // 2], near_one[count // 2 :].view(f"u{size}")]) >> cut << cut)
        + cut % np.uint64(3)
        - np.uint64(1)
    )
    parts = [np.array([edge % 2**bits for edge in edges], np.uint64), specials.astype(f"f{size}").view(f"u{size}")]
    return np.concatenate([part.astype(f"u{size}") for part in [*parts, noise, sparse, ties]])


def bits_of(value, name):
    """Source for a value's bits as a u64, with one pattern for every NaN."""
    if name == "bool":
        return f"u64({value})"
    bits = f"u64(bitcast({value}, u{8 * size_of(name)}))"
    return f"where(isnan(f64({value})), u64(12345), {bits})" if name in FLOATS else bits


def compare(target, name, rows, x, y):
    size = size_of(name)
    stores = "\n".join(f"Z[{row}, i] = {value};" for row, value in enumerate(rows))
    source = f"""const T = {name};
        kernel lanes(X: u{8 * size}[N], Y: u{8 * size}[N], Z: out u64[{len(rows)}, N]) {{
            grid i in tiles(N, 256) {{ let (x, y) = (bitcast(X[i], T), bitcast(Y[i], T));\n{stores} }}
        }}"""
    wanted = run(source, "--on=ref", X=x, Y=y)["Z"]
    found = run(source, "--on=emu", "-t", target, "--aligned", X=x, Y=y, env={"HEDDLE_EMU_CHECKS": "off"})["Z"]
    for row, lane in np.argwhere(found != wanted)[:1]:
        pytest.fail(
            f"{rows[row]} of {x[lane]:#x} and {y[lane]:#x} is {found[row, lane]:#x}, not {wanted[row, lane]:#x}"
        )


def whole_tiles(values):
    return np.resize(values, -(-len(values) // 256) * 256)


@pytest.mark.parametrize("target", TARGETS[1:])
@pytest.mark.parametrize("name", [*INTEGERS, *WIDE_FLOATS])
@np.errstate(over="ignore")
def test_arithmetic(name, target):
    size = size_of(name)
    values = patterns(size, 200)
    top = 2 ** (8 * size - 1)
    corners = np.array(
        [0, 1, 2, 5, 8 * size - 1, 8 * size, top - 1, top, top + 1, 2 * top - 2, 2 * top - 1], values.dtype
    )
    x = np.concatenate([np.repeat(corners, len(corners)), values, values])
    y = np.concatenate(
        [np.tile(corners, len(corners)), np.random.default_rng(0).permutation(values), np.roll(values, 1)]
    )
    ops = (
        COMMON_OPS + (INTEGER_OPS if name in INTEGERS else FLOAT_OPS) + (["x / y", "sqrt(x)"] if name == "f64" else [])
    )
    compare(target, name, [bits_of(f"({op})", name) for op in ops], whole_tiles(x), whole_tiles(y))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", [*INTEGERS, *FLOATS])
@np.errstate(over="ignore")
def test_casts(name, target):
    x = whole_tiles(patterns(size_of(name), 600))
    rows = [bits_of(f"{to}(x)", to) for to in ["bool", *INTEGERS, *FLOATS] if to != name]
    compare(target, name, rows, x, x)
