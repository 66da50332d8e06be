"""The math functions stay within the errors of docs/math.md. `pytest -s` prints what was measured."""

import os
import re

import numpy as np
import pytest

from harness import ROOT, run

TARGETS = ["sm_90a", "gfx90a", "gfx942", "gfx950"]
SAMPLES = int(os.environ.get("HEDDLE_SAMPLES", "2048"))
SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, np.inf, -np.inf, np.nan, 1e30, -1e30, 2.5]


def erf(x):
    """By the series of erf(x) exp(x^2), whose terms all have one sign."""
    x = np.clip(x, -6.5, 6.5)
    term, total = x, x
    for n in range(1, 200):
        term = term * 2 * x * x / (2 * n + 1)
        total = total + term
    return total * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


def erfc(x):
    """By Laplace's continued fraction, where `1 - erf(x)` would cancel. `high` has an exact square."""
    size = np.clip(x, 1, 30)
    fraction, high = size, np.rint(size * 2**20) / 2**20
    for n in range(400, 0, -1):
        fraction = size + n / 2 / fraction
    tail = (
        np.exp(-high * high)
        * np.exp((high - size) * (high + size))
        / fraction
        / np.sqrt(4 * np.arctan(np.longdouble(1)))
    )
    return np.where(x > 1, tail, 1 - erf(x))


ROUNDED = ["x / y", "sqrt(x)"]
FUNCTIONS = {
    "x / y": np.divide,
    "sqrt(x)": lambda x, _: np.sqrt(x),
    "reciprocal(x)": lambda x, _: 1 / x,
    "rsqrt(x)": lambda x, _: 1 / np.sqrt(x),
    "exp2(x)": lambda x, _: np.exp2(x),
    "exp(x)": lambda x, _: np.exp(x),
    "log(x)": lambda x, _: np.log(x),
    "log2(x)": lambda x, _: np.log2(x),
    "log1p(x)": lambda x, _: np.log1p(x),
    "pow(x, y)": np.power,
    "sin(x)": lambda x, _: np.sin(x),
    "cos(x)": lambda x, _: np.cos(x),
    "tanh(x)": lambda x, _: np.tanh(x),
    "erf(x)": lambda x, _: erf(x),
    "erfc(x)": lambda x, _: erfc(x),
    "expm1(x)": lambda x, _: np.expm1(x),
    "log10(x)": lambda x, _: np.log10(x),
    "sinh(x)": lambda x, _: np.sinh(x),
    "cosh(x)": lambda x, _: np.cosh(x),
    "tan(x)": lambda x, _: np.tan(x),
    "arcsin(x)": lambda x, _: np.arcsin(x),
    "arccos(x)": lambda x, _: np.arccos(x),
    "arctan(x)": lambda x, _: np.arctan(x),
    "arctan2(x, y)": np.arctan2,
    "logaddexp(x, y)": np.logaddexp,
}


def stated_error(function, name):
    """The manual's bound, as a number of units and a number more for each unit of |x|."""
    if function in ROUNDED:
        return 0.5, 0
    row = re.search(rf"^\| `{re.escape(function)}` \|(.*)", (ROOT / "docs/math.md").read_text(), re.MULTILINE)
    units = [float(number) for number in re.findall(r"[\d.]+", row[1].split("|")[0 if name == "f32" else 1])]
    return units[0], units[1] if len(units) > 1 else 0


def arguments(dtype):
    """Pairs from several scales, with normal numbers of every exponent among them."""
    numbers, limits = np.random.default_rng(1), np.finfo(dtype)
    signs = numbers.choice([-1.0, 1.0], SAMPLES)
    anything = signs * 2.0 ** numbers.uniform(limits.minexp, limits.maxexp, SAMPLES)
    near_one = 1 + signs * 2.0 ** numbers.uniform(-limits.nmant, -1, SAMPLES)
    quarters = numbers.integers(1, 10**6, SAMPLES) * (np.pi / 2)
    powers = numbers.uniform(-limits.maxexp, limits.maxexp, SAMPLES)
    small = numbers.uniform(-6, 6, SAMPLES)
    pairs = [(np.repeat(SPECIALS, len(SPECIALS)), np.tile(SPECIALS, len(SPECIALS)))]
    pairs += [(anything, anything[::-1]), (near_one, powers / np.log2(near_one)), (quarters, small)]
    pairs += [(powers, np.rint(small)), (small, powers / 4), (small / 4, small[::-1]), (small * 5, small[::-1])]
    return [np.concatenate(side).astype(dtype) for side in zip(*pairs, strict=True)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("name", "dtype"), [("f32", np.float32), ("f64", np.float64)])
@np.errstate(all="ignore")
def test_errors(name, dtype, target):
    x, y = arguments(dtype)
    stores = "\n".join(f"Z[{row}, i] = {call};" for row, call in enumerate(FUNCTIONS))
    source = f"""kernel errors(X: {name}[N], Y: {name}[N], Z: out {name}[{len(FUNCTIONS)}, N]) {{
        grid i in tiles(N, 256) {{ let (x, y) = (X[i], Y[i]);\n{stores} }}
    }}"""
    results = run(source, "--on=emu", "-t", target, "--aligned", X=x, Y=y, env={"HEDDLE_EMU_CHECKS": "off"})["Z"]
    limits, faults = np.finfo(dtype), []
    for (call, function), found in zip(FUNCTIONS.items(), results, strict=True):
        exact = function(x.astype(np.longdouble), y.astype(np.longdouble))
        rounded = exact.astype(dtype)
        error = np.abs(found - exact) / np.spacing(np.maximum(np.abs(rounded), dtype(call == "logaddexp(x, y)")))
        same = (found == rounded) & (np.signbit(found) == np.signbit(rounded)) | np.isnan(found) & np.isnan(exact)
        error[(exact == 0) & ~same] = np.inf
        error[same & ~np.isfinite(rounded)] = 0
        error[(np.abs(exact) < limits.tiny) & (exact != 0) & (found == 0)] = 0  # flushed
        units, growth = stated_error(call, name)
        error = np.nan_to_num(error, nan=np.inf) - growth * np.where(np.abs(x) < 1e3, np.abs(x), 0)
        worst = np.argmax(error)
        print(f"{target} {name} {call}: {float(error[worst]):.2f} at {x[worst]}, {y[worst]}")
        if error[worst] > units:
            faults.append(f"{call} at {x[worst]}, {y[worst]} is {found[worst]}, not {exact[worst]}")
    assert not faults
