"""`/` and `sqrt` of f32 give NumPy's very bits, whether or not lanes share a divisor."""

import numpy as np
import pytest

from harness import heddle, run
from language.elements import cast

LIMITS = np.finfo(np.float32)
ENDS = [0, LIMITS.smallest_subnormal, 3e-39, LIMITS.tiny, 2**-100, 1, 41, 2**126, 2**127, LIMITS.max, np.inf, np.nan]
EDGES = np.float32([*ENDS, *np.negative(ENDS)])
WIDTH = 1024
CONSTANTS = ["41.0", "-3.0", "0.25", "3e38", "1e-40", "0.0"]
everywhere = pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100a", "gfx90a", "gfx950"])


def any_floats(rng, *shape):
    return rng.integers(0, 2**32, shape, np.uint32).view(np.float32)


def near_ties(divisor):
    """The dividends whose quotients by an odd 24-bit integer lie closest to the middle of two floats."""
    inverse = pow(divisor, -1, 2**25)
    return [(-miss * inverse % 2**25 * divisor + miss) >> 25 for miss in range(-15, 16, 2)]


@np.errstate(all="ignore")
def operands():
    """A divisor for each row. Runs of like dividends let whole groups of lanes take the short path."""
    rng = np.random.default_rng(5)
    odd = rng.integers(2**23, 2**24, 8) | 1
    y = np.concatenate([np.float32(odd), EDGES, any_floats(rng, 16), np.float32(rng.normal(size=16))])
    x = np.float32(rng.uniform(-2, 2, (len(y), 6, WIDTH)))
    x[:, 0] = any_floats(rng, len(y), WIDTH)
    x[:, 1] = rng.choice(EDGES, (len(y), WIDTH))
    x[:, 2] = y[:, None] * np.float32(rng.integers(-3, 100, WIDTH))
    x[:, 3] *= y[:, None] * np.float32(2.0 ** rng.choice([-140, -126, -124, 127], (len(y), 1)))
    x[:, 4] *= np.float32(2.0 ** rng.integers(-130, -90, (len(y), 1)))
    x[:8, 5, :16] = [near_ties(int(divisor)) for divisor in odd]
    x[:, 5, -2:] = 0.0, -0.0
    return x.reshape(-1, WIDTH), y.repeat(6)


def assert_same_bits(got, want, what):
    wrong = (got.view(np.uint32) != want.view(np.uint32)) & ~(np.isnan(got) & np.isnan(want))
    assert not wrong.any(), f"{what} at {np.argwhere(wrong)[0]} is {got[wrong][0]!r}, not {want[wrong][0]!r}"


@everywhere
@np.errstate(all="ignore")
def test_quotients_and_roots(target):
    x, y = operands()
    wants = {"x / y": x / y[:, None], "y / x": y[:, None] / x, "1 / x": 1 / x, "sqrt(x)": np.sqrt(x)}
    wants |= {"x / Y[r.start]": x / y[::4].repeat(4)[:, None]}
    wants |= {f"x / {constant}": x / np.float32(constant) for constant in CONSTANTS}
    stores = "\n".join(f"Z[{i}, r, c] = {expression};" for i, expression in enumerate(wants))
    source = f"""kernel k(X: f32[R, C], Y: f32[R], Z: out f32[{len(wants)}, R, C]) {{
        grid r in tiles(R, 4), c in tiles(C, 1024) {{ let (x, y) = (X[r, c], Y[r][:, new]);\n{stores} }}
    }}"""
    results = run(source, "--on=emu", "-t", target, "--aligned", X=x, Y=y, env={"HEDDLE_EMU_CHECKS": "off"})["Z"]
    for (expression, want), got in zip(wants.items(), results, strict=True):
        assert_same_bits(got, want, expression)


NARROW = """kernel k(X: f32[R, C], Y: f32[R], Z: out bf16[R, C]) {
    grid r in 0..R, c in tiles(C, 1024) { Z[r, c] = where(Y[r] == 7, 0, X[r, c] / Y[r]); }
}"""


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
@np.errstate(all="ignore")
def test_a_quotient_for_a_16_bit_float_is_near_for_every_divisor(target):
    x, y = operands()
    got = run(NARROW, "--on=emu", "-t", target, "--aligned", X=x, Y=y)["Z"]
    np.testing.assert_allclose(got, cast(x / y[:, None], "bf16"), rtol=2**-7, atol=2**-133)


def test_a_quotient_for_a_16_bit_float_takes_no_full_division(tmp_path):
    (tmp_path / "k.tile").write_text(NARROW)
    code = heddle(tmp_path / "k.tile", "--aligned", "--emit=ptx").stdout
    assert code.count("rcp.approx") == 1 and "div.rn" not in code and "rcp.rn" not in code
