"""Every function of the standard library against NumPy, on the reference and on the emulator for each vendor."""

import math
import re

import numpy as np
import pytest

from accept.case import mismatch
from accept.cases import normal, softmax_of
from harness import ROOT, run
from language.elements import cast
from language.kernel import Freedom, Kernel
from language.tiles import short_tile
from stdlib import philox
from targets import AMD_TARGET, MAIN_TARGET

CLOSE = Freedom(ulps=256, relative=1e-4, absolute=1e-5)
MODULES = sorted((ROOT / "stdlib").glob("*.tile"))
erf = np.vectorize(math.erf)
everywhere = pytest.mark.parametrize(
    "on", [("ref", MAIN_TARGET), ("emu", MAIN_TARGET), ("emu", AMD_TARGET)], ids="-".join
)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def kernel(rng, module):
    return Kernel(rng, items=[f"import {module};"])


def flags(on):
    return f"--on={on[0]}", f"-t{on[1]}"


def check(k, on, tolerance=0.0):
    """With a tolerance, each output is compared as an acceptance case's is."""
    if not tolerance:
        faults = k.faults(*on)
        assert not faults, "\n".join(faults)
        return
    got = run(k.source(), *flags(on), **k.arguments)
    for name, expected in k.expectations.items():
        why = mismatch(got[name], expected.want, tolerance)
        assert not why, f"{expected.what}: {why}"


@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.stem)
def test_each_function_has_a_doc_comment_and_a_test(path):
    text, tests = path.read_text(), "".join(file.read_text() for file in (ROOT / "test/stdlib").glob("test_*.py"))
    names = re.findall(r"^fn (\w+)", text, re.M)
    assert names == re.findall(r"^///.*\nfn (\w+)", text, re.M)
    prefix = "" if path.stem == "prelude" else rf"{path.stem}\."
    assert not [name for name in names if not re.search(rf"\b{prefix}{name}\b", tests)]


@everywhere
def test_prelude(rng, on):
    k = Kernel(rng)
    x = short_tile(k, "x", "f32", rng.choice(np.array([-np.inf, -2, 0.5, 7, np.nan], np.float32), (5, 9)))
    k.expect("zeros((m, n), i8)", "i8", np.zeros_like(x), at="m, n")
    k.expect("ones((m, n))", "f32", np.ones_like(x), at="m, n")
    k.expect("clip(x, -1, 1)", "f32", np.clip(x, -1, 1), at="m, n")
    k.expect("trunc(x * 1.75)", "f32", np.trunc(x * 1.75), at="m, n")
    k.expect("sign(x)", "f32", np.sign(x), at="m, n")
    k.expect("fmod(clip(x, -9, 9), 4)", "f32", np.fmod(np.clip(x, -9, 9), 4), at="m, n")
    k.expect("arctan(x)", "f32", np.arctan(x), CLOSE, "m, n")
    k.expect("isnan(x)", "bool", np.isnan(x), at="m, n")
    k.expect("isinf(x)", "bool", np.isinf(x), at="m, n")
    k.expect("mean(x > 0, 1)", "f32", (x > 0).mean(1), CLOSE, "m")
    check(k, on)


@everywhere
@pytest.mark.parametrize("t", ["bf16", "f64"])
def test_activations(rng, on, t):
    k, wide = kernel(rng, "nn"), "f64" if t == "f64" else "f32"
    x = np.append(normal(rng, 100, scale=3), [0, 100, -100])
    k.given(f"X: {t}[103]", cast(x, t))
    k.do("let x = X[:];")
    k.expect("nn.relu(x)", t, np.maximum(x, 0))
    wants = {
        "nn.widen(x)": x,
        "nn.leaky_relu(x, 0.2)": np.where(x > 0, x, 0.2 * x),
        "nn.sigmoid(x)": 1 / (1 + np.exp(-x)),
        "nn.silu(x)": x / (1 + np.exp(-x)),
        "nn.gelu(x)": 0.5 * x * (1 + erf(x / 2**0.5)),
        "nn.gelu_tanh(x)": 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        "nn.softplus(x)": np.logaddexp(x, 0),
    }
    for expression, want in wants.items():
        k.expect(expression, wide, want)
    check(k, on, 1e-12 if t == "f64" else 1e-6)


@everywhere
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax_and_norms(rng, on, axis):
    k = kernel(rng, "nn")
    x = short_tile(k, "x", "f16", cast(normal(rng, 13, 37, scale=4) + 200, "f16")).astype(np.float64)
    gain = k.given("gain: f32[37]", cast(normal(rng, 37), "f32"))
    total, centred = np.logaddexp.reduce(x, axis, keepdims=True), x - x.mean(axis, keepdims=True)
    k.expect(f"nn.logsumexp(x, {axis})", "f32", total.squeeze(axis), at="m" if axis else "n")
    wants = {
        f"nn.softmax(x, {axis})": np.exp(x - total),
        f"nn.log_softmax(x, {axis})": x - total,
        f"nn.rms_norm(x, gain[n], axis={axis})": x / np.sqrt((x * x).mean(axis, keepdims=True) + 1e-5) * gain,
        f"nn.layer_norm(x, gain[n], 2, 0.5, {axis})": centred / np.sqrt(x.var(axis, keepdims=True) + 0.5) * gain + 2,
        "f32(nn.logsumexp(x - inf, keepdims=true) == -inf)": np.ones_like(x),
    }
    for expression, want in wants.items():
        k.expect(expression, "f32", want, at="m, n")
    check(k, on, 3e-5)


@everywhere
def test_rotary(rng, on):
    k = kernel(rng, "nn")
    x = k.given("X: f32[R, 32]", cast(normal(rng, 11, 32), "f32"))
    k.do("let m = span(R, 16);", "let x = X[m, :];")
    rates = 10000.0 ** (-np.arange(16) / 16)
    turn = np.exp(1j * np.arange(500, 511)[:, None] * rates)
    halves, pairs = (x[:, :16] + 1j * x[:, 16:]), (x[:, ::2] + 1j * x[:, 1::2]) * turn
    for positions, z in {"index(m + 500)": halves * turn, "503": halves * turn[3]}.items():
        k.expect(f"nn.rotary(x, {positions})", "f32", np.hstack([z.real, z.imag]), at="m, :")
    want = np.stack([pairs.real, pairs.imag], 2).reshape(x.shape)
    k.expect("nn.rotary(x, index(m + 500), interleaved=true)", "f32", want, at="m, :")
    check(k, on, 3e-4)


@everywhere
def test_philox(rng, on):
    k, seed, offset = kernel(rng, "random"), 0x123456789ABCDEF, np.arange(64) + 2**32 - 9
    k.given("seed: u64", seed)
    k.do("let offset = i64(index(0..64)) + (1 << 32) - 9;", "let top = u32(0xffffffff) + u32(seed - seed);")
    # The known answer of Random123, the library of Philox's inventors, where every bit is set.
    for i, word in enumerate([0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]):
        k.expect(f"random.philox((top, top, top, top), (top, top))[{i}]", "u32", word)
        k.expect(f"random.bits(seed, offset)[{i}]", "u32", philox.bits(seed, offset)[i])
    k.expect("random.fraction(top)", "f32", 1 - 2**-24)
    k.expect("random.uniform(seed, offset)", "f32", philox.uniform(seed, offset))
    check(k, on)


@everywhere
def test_distributions(rng, on):
    k, offset = kernel(rng, "random"), np.arange(2048)
    u, v = ((word >> 8) / 2**24 for word in philox.bits(5, offset)[:2])
    gaussian = np.sqrt(-2 * np.log1p(-u)) * np.cos(2 * np.pi * (v - 0.5))
    assert abs(gaussian.mean()) < 0.07 and abs(gaussian.std() - 1) < 0.05
    k.expect("random.normal(5, index(0..2048))", "f32", gaussian)
    k.expect("random.dropout(ones(2048, f16), 0.25, 5, index(0..2048))", "f32", (u >= 0.25) / 0.75)
    check(k, on, 2e-5)


@everywhere
@pytest.mark.parametrize(("t", "largest"), [("i8", 127), ("f8e4m3", 448), ("f8e5m2", 57344), ("f8e4m3fnuz", 240)])
def test_quantize(rng, on, t, largest):
    """Each row's scale is a power of two, so that no code hangs on how a quotient rounds."""
    k = kernel(rng, "quant")
    x = np.clip(normal(rng, 6, 20, scale=largest / 3), -largest, largest)
    x[:, 3], x[4] = -largest, 0
    scale = np.array([1, 0.25, 8, 2, 1, 2**-10])[:, None]
    codes = cast(np.rint(x) if t == "i8" else x, t)
    short_tile(k, "x", "f32", cast(x * scale, "f32"))
    k.do(f"let (codes, scale) = quant.quantize(x, {t});")
    k.expect(f"quant.largest({t})", "f32", largest)
    k.expect("scale", "f32", scale, at="m, :")
    k.expect("f32(codes)", "f32", codes, at="m, n")
    k.expect("quant.dequantize(codes, scale, 3)", "f32", (codes - 3.0) * scale, at="m, n")
    check(k, on, 1e-6)


@everywhere
def test_int4(rng, on):
    k = kernel(rng, "quant")
    codes = k.given("codes: i32[5, 32]", rng.integers(-8, 8, (5, 32), np.int32))
    k.do("let packed = quant.pack_int4(codes[:, :]);")
    k.expect("packed", "u8", (codes[:, ::2] & 15) | (codes[:, 1::2] & 15) << 4)
    k.expect("quant.unpack_int4(packed)", "u8", codes & 15)
    k.expect("quant.unpack_int4(packed, signed=true)", "i8", codes)
    check(k, on)


@everywhere
def test_products(rng, on):
    a, codes, scales = normal(rng, 70, 72), rng.integers(-8, 8, (72, 40), np.int8), normal(rng, 40)
    source = """
        import linalg;
        kernel products(A: bf16[M, K], At: bf16[K, M], B: i8[K, N], W: bf16[N, K], scales: f32[N],
                        C: out f32[M, N], D: out f32[M, N], G: out i32[N, N]) {
            linalg.matmul(At, B, C, fn(c, m, n) => c * scales[n], fn(a, m, k) => -a, fn(b, k, n) => bf16(b),
                          transpose_a = true, bm = 64, bn = 64);
            linalg.linear(A, W, D, linalg.unchanged, bm = 64, bn = 64);
            grid m in tiles(N, 64), n in tiles(N, 32) { G[m, n] = linalg.product(B, B, m, n, transpose_a = true); }
        }"""
    given = {"A": a, "At": a.T.copy(), "B": codes, "W": codes.T.copy(), "scales": scales}
    got = run(source, *flags(on), **given)
    for name, want in {"C": -a @ codes * scales, "D": a @ codes, "G": codes.T.astype(int) @ codes}.items():
        assert not mismatch(got[name], want, 1e-4), name


@everywhere
def test_attention_with_score_and_mask(rng, on):
    q, k, v = normal(rng, 1, 2, 150, 32), normal(rng, 1, 1, 100, 32), normal(rng, 1, 1, 100, 16)
    source = """
        import attention;
        kernel windowed(Q: bf16[B, H, S, 32], K: bf16[B, G, T, 32], V: bf16[B, G, T, 16], O: out f32[B, H, S, 16]) {
            attention.forward(Q, K, V, O, 0.2, score = fn(s, b, h, i, j) => s - 0.1 * h * (i - j),
                              mask = fn(b, h, i, j) => i - j < 20, causal = true);
        }"""
    distance = np.arange(150)[:, None] - np.arange(100)
    score = q @ k.swapaxes(2, 3) * 0.2 - 0.1 * np.arange(2)[:, None, None] * distance
    with np.errstate(invalid="ignore"):  # the last rows see no key
        want = np.nan_to_num(softmax_of(np.where((distance >= 0) & (distance < 20), score, -np.inf))) @ v
    assert not mismatch(run(source, *flags(on), Q=q, K=k, V=v)["O"], want, 0.03)


@everywhere
def test_attend(rng, on):
    k = kernel(rng, "attention")
    q, keys, values = normal(rng, 64, 32), normal(rng, 90, 32), normal(rng, 90, 16)
    for declaration, value in {"Q: f16[64, 32]": q, "K: f16[T, 32]": keys, "V: f16[T, 16]": values}.items():
        k.given(declaration, value)
    k.do("let scores = fn(query, k) => query @ K[k, :].T * 0.25;")
    k.do("let (output, total) = attention.attend(Q[:, :], tiles(T, 32), scores, fn(k) => V[k, :], 16);")
    k.expect("output", "f32", softmax_of(q @ keys.T * 0.25) @ values)
    k.expect("total", "f32", np.logaddexp.reduce(q @ keys.T * 0.25, 1))
    check(k, on, 3e-3)


@pytest.mark.parametrize("on", [("ref", "sm_100a"), ("emu", "sm_100a"), ("emu", MAIN_TARGET)], ids="-".join)
def test_paged_parts_whose_scores_creep_upwards(rng, on):
    """A tile's scores exceed the last one's by less than the margin, and every few tiles' by more."""
    k = kernel(rng, "attention")
    q, keys, values = normal(rng, 64, 32), normal(rng, 250, 32), normal(rng, 250, 16)
    table = rng.permutation(32).astype(np.int32)
    for name, rows in {"K": keys, "V": values}.items():
        cache = np.zeros((32, 8, 1, rows.shape[1]))
        cache[table[np.arange(250) // 8], np.arange(250) % 8, 0] = rows
        k.given(f"{name}: f16[32, 8, 1, {rows.shape[1]}]", cache)
    k.given("Q: f16[64, 32]", q)
    k.given("table: i32[1, 32]", table[None])
    k.do("let fetch = fn(cache, k) => attention.paged(cache, table, 0, k, 0);")
    k.do("let scores = fn(query, k) => query @ fetch(K, k).T * 0.25 + f32(index(k)) / 16;")
    k.do("let part = fn(keys) => attention.attend(Q[:, :], tiles(keys, 32), scores, fn(k) => fetch(V, k), 16);")
    k.do("let (a, b, none) = (part(0..224), part(224..250), part(0..0));")
    merged = "attention.merge(stack((a[0], b[0], none[0])), stack((a[1], b[1], none[1])))"
    k.expect(merged, "f32", softmax_of(q @ keys.T * 0.25 + np.arange(250) / 16) @ values)
    k.expect("full((1,), f32(attention.margin()))", "f32", np.array([4.0 * (on[1] == "sm_100a")]))
    check(k, on, 3e-3)
