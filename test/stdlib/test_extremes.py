"""The standard library at the ends of each type's range, where each lane must be near its own right value."""

import math

import numpy as np
import pytest

from accept.cases import normal, softmax_of
from harness import heddle, run
from language.elements import cast
from language.kernel import Freedom, Kernel
from language.tiles import short_tile
from stdlib import philox
from stdlib.test_stdlib import check, everywhere, flags

LARGEST = float(np.finfo(np.float32).max)
NEAR = Freedom(ulps=64, relative=2e-5, absolute=1e-35)
ENDS = {"f16": (2.0**-24, 65504.0), "bf16": (2.0**-133, 3.38e38), "f32": (2.0**-149, LARGEST)}
ENDS["f64"] = (2.0**-1074, np.finfo(np.float64).max)
each_float = pytest.mark.parametrize("t", ENDS)


@pytest.fixture
def rng():
    with np.errstate(all="ignore"):
        yield np.random.default_rng(8)


def kernel(rng, module):
    return Kernel(rng, items=[f"import {module};"])


def wide_of(t):
    return "f64" if t == "f64" else "f32"


def given_tile(k, t, rows):
    """Makes `x` of axes `m, n`, and returns it in 80 bits, whose range holds the square of any f64."""
    return short_tile(k, "x", t, cast(np.array(rows, np.float64), t)).astype(np.longdouble)


@everywhere
@each_float
def test_activations(rng, on, t):
    k, (least, largest) = kernel(rng, "nn"), ENDS[t]
    sizes = np.array([0, least, 1e-4, 8, 20, 60, 120, 1e4, math.sqrt(largest), largest * 0.999, np.nan])
    x = given_tile(k, t, [sizes, -sizes])
    logistic = 1 / (1 + np.exp(-x))
    wants = {
        "nn.leaky_relu(x)": np.where(x > 0, x, 0.01 * x),
        "nn.sigmoid(x)": logistic,
        "nn.silu(x)": x * logistic,
        "nn.gelu_tanh(x)": x / (1 + np.exp(-((8 / np.pi) ** 0.5) * (x + 0.044715 * x**3))),
        "nn.softplus(x)": np.logaddexp(x, 0),
    }
    for expression, want in wants.items():
        want = np.where(np.abs(want) < 1e-40, 0, want)
        k.expect(f"(fn(y) => where(abs(y) < 1e-40, 0, y))({expression})", wide_of(t), want, NEAR, "m, n")
    k.expect("nn.sigmoid(x) <= 1", "bool", ~np.isnan(x), at="m, n")
    k.expect("where(abs(x) > 10, nn.gelu(x), 0)", wide_of(t), np.where(x > 10, x, 0), NEAR, "m, n")
    k.expect("nn.sigmoid(inf * f32(1)) - nn.sigmoid(-inf * f32(1))", "f32", 1)
    check(k, on)


@everywhere
@each_float
def test_softmax(rng, on, t):
    k, (least, largest) = kernel(rng, "nn"), ENDS[t]
    rows = [[largest, largest, 0], [-largest] * 3, [largest, -largest, -np.inf], [least, 0, -least], [0, -18, -np.inf]]
    x = given_tile(k, t, [*rows, [-30, 0, -40], [5, np.nan, 1]])
    top = x.max(1, keepdims=True)
    rest = np.logaddexp.reduce(x - top, 1, keepdims=True)
    k.expect("nn.softmax(x)", wide_of(t), np.exp(x - top - rest), NEAR, "m, n")
    k.expect("nn.log_softmax(x)", wide_of(t), x - top - rest, NEAR, "m, n")
    k.expect("nn.logsumexp(x)", wide_of(t), (top + rest)[:, 0], NEAR, "m")
    k.expect("nn.shifted_logsumexp(where(index(0..3) == 0, 0.0, -20.0))", "f32", 2 * math.exp(-20), NEAR)
    k.expect("nn.logsumexp(where(index(0..3) == 0, inf, 0))", "f32", np.inf)
    check(k, on)


@everywhere
def test_softmax_of_a_product(rng, on):
    """Fused into the subtraction, the product would leave its rounding error as the top lane's exponent."""
    k = kernel(rng, "nn")
    x = given_tile(k, "f32", normal(rng, 6, 20) * 10.0 ** np.arange(8, 38, 5)[:, None])
    k.expect("nn.softmax(x * 0.3)", "f32", softmax_of(cast(x * np.float32(0.3), "f32")), NEAR, "m, n")
    check(k, on)


@everywhere
@each_float
def test_norms(rng, on, t):
    k, (least, largest) = kernel(rng, "nn"), ENDS[t]
    pattern = np.resize([1, -0.5, 0.75, 1, -1, 0.25], 37)
    rows = [pattern * size for size in (largest, math.sqrt(largest) * 2, 1, math.sqrt(least), least * 4)]
    x = given_tile(k, t, [*rows, *(np.full(37, size) for size in (largest, 12345.678, 0))])
    centred = (x - x[:, :1]) - (x - x[:, :1]).mean(1, keepdims=True)
    for name, y in {"rms_norm": x, "layer_norm": centred}.items():
        for eps in 1e-5, 0:
            want = np.where(y == 0, 0, y / np.sqrt((y * y).mean(1, keepdims=True) + eps))
            k.do(f"let y = nn.{name}(x, eps = {eps});")
            k.expect("where(abs(y) < 1e-36, 0, y)", wide_of(t), np.where(abs(want) < 1e-36, 0, want), NEAR, "m, n")
    k.expect("max(abs(nn.rescale(x, 0)[0])) < 4", "bool", True)
    check(k, on)


@everywhere
def test_rotary_at_far_positions(rng, on):
    k = kernel(rng, "nn")
    positions = k.given("P: i32[4]", np.int32([131071, 2**24 + 1, 2**31 - 1, -(2**31)]))
    z = (1 + 1j) * np.exp(1j * positions[:, None] * 500000.0 ** (-np.arange(32) / 32))
    k.expect("nn.rotary(ones((4, 64)), P[:], 500000)", "f32", np.hstack([z.real, z.imag]))
    check(k, on, 2e-5)


@everywhere
@pytest.mark.parametrize(("t", "step"), [("i8", 1 / 254), ("f8e4m3", 2**-4), ("f8e5m2", 2**-3), ("f8e4m3fnuz", 2**-4)])
def test_quantize(on, t, step):
    tops = [0, 2**-149, 1e-44, 2.6e-43, 1e-42, 1e-40, 1e-38, 1e-36, 1, 1e38, LARGEST, np.inf, np.nan]
    x = np.float32(np.outer(tops, [1, -1, 0.3, 1e-3]))
    source = f"""import quant;
        kernel k(X: f32[R, 4], codes: out f32[R, 4], Y: out f32[R, 4]) {{ grid r in tiles(R, 16) {{
            let (code, scale) = quant.quantize(X[r, :], {t});
            (codes[r, :], Y[r, :]) = (f32(code), quant.dequantize(code, scale));
        }} }}"""
    got = run(source, *flags(on), X=x)
    assert np.all(np.abs(got["Y"][:-2] - np.float64(x[:-2])) <= np.float64(x[:-2, :1]) * step * 1.001 + 2**-149)
    np.testing.assert_array_equal(got["codes"][:-2, 0], -got["codes"][:-2, 1])
    assert np.isnan(got["Y"][-2:]).all()


@everywhere
def test_random(rng, on):
    k, offset = kernel(rng, "random"), np.arange(16902728, 16902736)
    assert philox.bits(1, offset)[0][3] >> 8 == 0
    k.do("let offset = index(16902728..16902736);")
    k.expect("random.uniform(1, offset)", "f32", philox.uniform(1, offset))
    k.expect("random.uniform(1, offset)[3]", "f32", 2**-25)
    k.expect("random.uniform(-1, i64(-1))", "f32", philox.uniform(2**64 - 1, 2**64 - 1))
    k.expect("random.normal(1, offset)[3] == 0", "bool", True)
    k.expect("random.dropout(full(8, 3e38), 0, 1, offset)", "f32", np.full(8, 3e38))
    k.expect("random.dropout(full(8, inf), 1, 1, offset)", "f32", np.zeros(8))
    kept = philox.uniform(1, offset) >= 0.1
    k.expect("random.dropout(ones(8, f64), 0.1, 1, offset)", "f64", kept / 0.9, Freedom(ulps=2))
    check(k, on)


# ---- Attention

SIZES = np.array([0, 1e4, -3e7, -1e9, 1e12, -1e30, LARGEST, -LARGEST])


@everywhere
@pytest.mark.parametrize("t", ["f16", "bf16"])
def test_attend_at_any_score(rng, on, t):
    """In each row, every third key of the later tiles has the row's size, and the others are far below or masked."""
    k, counts = kernel(rng, "attention"), (np.arange(90) % 3 == 0) & (np.arange(90) > 40)
    lower = cast(SIZES - np.abs(SIZES) / 2 - 200, "f32")
    scores = k.given("S: f32[8, T]", cast(np.where(counts, SIZES[:, None], lower[:, None]), "f32"))
    values = k.given(f"V: {t}[T, 16]", normal(rng, 90, 16))
    k.do("let (scores, values) = (fn(query, k) => S[:, k], fn(k) => V[k, :]);")
    k.do("let (output, total) = attention.attend(zeros((8, 16)), tiles(T, 32), scores, values, 16);")
    k.do("let weight = fn(score, top) => exp2(score - top);")
    k.do("let (_, top, _) = attention.weighted_mean(zeros((8, 16)), tiles(T, 32), scores, values, 16, weight);")
    k.expect("output", "f32", np.tile(values[counts].mean(0), (8, 1)), Freedom(ulps=64, absolute=1e-6))
    k.expect("total", "f32", SIZES + np.log(counts.sum()), NEAR)
    k.expect("top[:, 0]", "f32", scores.max(1))
    check(k, on)


FORWARD = """import attention;
    kernel k(Q: {t}[B, H, S, 16], K: {t}[B, G, T, 16], V: {t}[B, G, T, 16], O: out f32[B, H, S, 16], {more}) {{
        attention.forward(Q, K, V, O, bq = 64, {arguments});
    }}"""


@everywhere
@pytest.mark.parametrize("t", ["f16", "bf16"])
def test_forward_with_an_additive_mask(rng, on, t):
    """As in f32 NumPy, a row whose keys all get a large bias weighs them alike."""
    q, k, v = (normal(rng, 1, 1, length, 16) for length in (8, 100, 100))
    bias = np.float32(
        np.where(np.arange(100) < 70, [[-1e9], [-1e12], [-1e30], [-LARGEST]] * 2, [[0]] * 4 + [[-np.inf]] * 4)
    )
    source = FORWARD.format(
        t=t, more="A: f32[S, T]", arguments="scale = 0.25, score = fn(s, b, h, i, j) => s + A[i, j]"
    )
    want = softmax_of(np.float64(np.float32(q @ k.swapaxes(2, 3) * 0.25) + bias)) @ v
    np.testing.assert_allclose(run(source, *flags(on), Q=q, K=k, V=v, A=bias)["O"], want, atol=4e-3)


@everywhere
@pytest.mark.parametrize("scale", [1, -1, 0])
def test_forward_at_any_product(rng, on, scale):
    q, k, v = np.zeros((1, 1, 8, 16)), np.zeros((1, 1, 100, 16)), normal(rng, 1, 1, 100, 16)
    q[..., 0], k[..., 0] = cast(SIZES * 0.99, "bf16"), rng.choice([1, 0.875], 100)
    source = FORWARD.format(t="bf16", more="scale: f32", arguments="scale = scale, score = attention.unchanged")
    got = run(source, *flags(on), Q=q, K=k, V=v, scale=scale)["O"]
    np.testing.assert_allclose(got, softmax_of(q @ k.swapaxes(2, 3) * scale) @ v, atol=1e-6)


@everywhere
@pytest.mark.parametrize("causal", [False, True])
def test_forward_keeps_a_padded_cache_out(rng, on, causal):
    lengths = np.int32([0, 1, 70, 100, 500, -3])
    q, k, v = normal(rng, 6, 2, 80, 16), normal(rng, 6, 1, 100, 16), normal(rng, 6, 1, 100, 16)
    exists = (np.arange(100) < lengths[:, None])[:, None, :, None]
    counts = exists.swapaxes(2, 3) & (np.tri(80, 100, dtype=bool) | (not causal))
    want = np.nan_to_num(softmax_of(np.where(counts, q @ k.swapaxes(2, 3) * 0.25, -np.inf))) @ v
    arguments = f"scale = 0.25, causal = {str(causal).lower()}, key_length = fn(b) => lengths[b]"
    source = FORWARD.format(t="f16", more="lengths: i32[B]", arguments=arguments)
    got = run(source, *flags(on), Q=q, K=np.where(exists, k, np.nan), V=np.where(exists, v, np.nan), lengths=lengths)
    np.testing.assert_allclose(got["O"], want, atol=2e-3)


@everywhere
def test_attend_keeps_small_weights_of_8_bit_values(rng, on):
    k = kernel(rng, "attention")
    k.do("let scores = fn(query, k) => broadcast_to(where(index(k) == 0, 0, log(1.0 / 4096)), (16, k));")
    k.do("let values = fn(k) => f8e4m3(ones((k, 16)));")
    k.expect("attention.attend(zeros((16, 16)), tiles(1024, 64), scores, values, 16)[0]", "f32", np.ones((16, 16)))
    check(k, on, 1e-3)


@pytest.mark.parametrize("on", ["ref", "emu"])
def test_forward_refuses_heads_that_do_not_divide(tmp_path, on):
    (tmp_path / "k.tile").write_text("""import attention;
        kernel k(H: i32, G: i32, layers: i32) {
            let (Q, K, O) = (scratch((1, H, 1, 16), f16), scratch((1, G, 1, 16), f16), scratch((1, H, 1, 16), f16));
            grid h in 0..H { (Q[0, h, 0, :], K[0, h, 0, :]) = (1, 1); }
            for _ in 0..layers { attention.forward(Q, K, K, O, scale = 1); }
        }""")
    command = ("run", tmp_path / "k.tile", f"--on={on}", "-tsm_80", "layers=2")
    for heads, key_heads in (3, 2), (2, 4), (2, 0):
        assert "must divide" in heddle(*command, f"H={heads}", f"G={key_heads}", status=1).stderr
    heddle(*command, "H=4", "G=2")
