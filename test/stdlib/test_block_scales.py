"""The block-scaled formats of `quant`, and the vendors' layouts of their scales."""

import numpy as np
import pytest

from harness import heddle, run
from language.elements import cast, largest
from stdlib.test_stdlib import check, everywhere, flags, kernel, rng  # noqa: F401 (a fixture)
from workloads.quantized import elements, scales

FORMATS = {"quant.to_mxfp4(x": "f4e2m1", "quant.to_mxfp8(x": "f8e4m3", "quant.to_mx(x, f8e5m2": "f8e5m2"}


def rows_of_all_sizes(k):
    sizes = np.array([0, 1e-42, 1e-30, 0.01, 1, 1e5, 3.4e38 / 5])[:, None]
    x = k.given("X: f32[7, 96]", np.float32(k.rng.uniform(-5, 5, (7, 96)) * sizes))
    k.grid, k.at = "n in tiles(96, 64)", ":, n"
    k.do("let x = X[:, n];")
    return x.astype(np.float64)


@everywhere
@pytest.mark.parametrize(("call", "t"), FORMATS.items())
def test_mx(rng, on, call, t):  # noqa: F811
    k = kernel(rng, "quant")
    x = rows_of_all_sizes(k)
    top = np.abs(x).reshape(7, 3, 32).max(2)
    floor = np.ldexp(1.0, np.frexp(top)[1] - np.frexp(largest(t))[1]) * (top > 2.0**-126)
    for name, ocp, s in [("up", "false", cast(top / largest(t), "f8e8m0")), ("down", "true", cast(floor, "f8e8m0"))]:
        k.do(f"let {name} = {call}, ocp = {ocp});")
        step = s.astype(np.float64).repeat(32, 1)
        codes = cast(x / step, t)
        below = cast(codes * (0.75 if t == "f4e2m1" else 0.875 if t == "f8e5m2" else 0.9375), t)
        k.expect(f"{name}[0]", t, np.where(np.abs(codes * step) < 2.0**128, codes, below))
        k.expect(f"{name}[1]", "f8e8m0", s, at=":, n / 32")
    k.expect("isfinite(scaled(up[0], up[1]))", "bool", np.ones(x.shape, bool))
    check(k, on)


@everywhere
def test_nvfp4(rng, on):  # noqa: F811
    k = kernel(rng, "quant")
    x = k.given("X: f32[32, 6]", np.float32(rng.uniform(-1, 1, (32, 6)) * [0, 1e-9, 0.01, 1, 30, 672]))
    k.do("let g = quant.nvfp4_tensor_scale(672.0);", "let (codes, scales) = quant.to_nvfp4(X[:, :], g, axis = 0);")
    s = cast(np.abs(x).reshape(2, 16, 6).max(1) / 6 / 0.25, "f8e4m3")
    k.expect("g + quant.nvfp4_tensor_scale(0.0)", "f32", 1.25)
    k.expect("scales", "f8e4m3", s)
    k.expect("codes", "f4e2m1", cast(x / np.where(s == 0, np.inf, s * 0.25).repeat(16, 0), "f4e2m1"))
    check(k, on)


def packed(plain, layout):
    """By the digits of a row and of a run, slowest first. The padding is NaN."""
    rows, runs = (128, 4) if layout == "nvidia" else (32, 8)
    x = np.pad(plain, ((0, -len(plain) % rows), (0, -plain.shape[1] % runs)), constant_values=np.nan)
    groups = len(x) // rows, x.shape[1] // runs
    digits, order = {
        "nvidia": ((groups[0], 4, 32, groups[1], 4), (0, 3, 2, 1, 4)),
        "amd16": ((groups[0], 2, 16, groups[1], 2, 4), (0, 3, 5, 2, 4, 1)),
        "amd32": ((groups[0], 32, groups[1], 4, 2), (0, 2, 4, 1, 3)),
    }[layout]
    return np.float32(x.reshape(digits).transpose(order).reshape(*groups, -1))


GEMM = """import quant;
const LAYOUT = "nvidia";
const WHOLE = 256;
const G = quant.scale_group(LAYOUT);
kernel gemm(A: f4e2m1[M, K], sa: f8e8m0[cdiv(M, G[0]), cdiv(K / 32, G[1]), G[0] * G[1]],
            B: f4e2m1[N, K], sb: f8e8m0[cdiv(N, G[0]), cdiv(K / 32, G[1]), G[0] * G[1]], C: out f32[M, N]) {
    require K % WHOLE == 0;
    grid m in tiles(M, 128), n in tiles(N, 256) {
        var acc = zeros((m, n));
        for k in tiles(K, 256) {
            let a = scaled(A[m, k], quant.load_scales(sa, m, k / 32, LAYOUT));
            acc += a @ scaled(B[n, k], quant.load_scales(sb, n, k / 32, LAYOUT)).T;
        }
        C[m, n] = acc;
    }
}"""


@pytest.mark.parametrize(
    ("target", "layout", "depth"),
    [("sm_100a", "nvidia", 512), ("sm_100a", "nvidia", 288), ("sm_120a", "nvidia", 256), ("gfx950", "amd16", 512),
     ("gfx950", "amd32", 288), ("sm_100a", "amd16", 256)],
)  # fmt: skip
def test_products_from_packed_scales(rng, target, layout, depth):  # noqa: F811
    a, b = (np.float32(elements(rng, "f4e2m1", rows, depth)) for rows in (130, 200))
    sa, sb = (scales(rng, "f8e8m0", len(x), depth // 32) for x in (a, b))
    defines = f'-DLAYOUT="{layout}"', f"-DWHOLE={np.gcd(depth, 256)}"
    got = run(GEMM, "--on=emu", "-t", target, *defines, A=a, sa=packed(sa, layout), B=b, sb=packed(sb, layout))
    np.testing.assert_array_equal(got["C"], (a * sa.repeat(32, 1)) @ (b * sb.repeat(32, 1)).T)


@pytest.mark.parametrize(("target", "layout"), [("sm_100a", "nvidia"), ("gfx950", "amd16")])
def test_no_thread_rearranges_packed_scales(folder, target, layout):
    (folder / "gemm.tile").write_text(GEMM)
    said = heddle("explain", "gemm.tile", "-t", target, f'-DLAYOUT="{layout}"', "--aligned", "--no-assemble").stdout
    assert "multiplies with scaled" in said and "exchanges" not in said and "writes to operand" not in said


@pytest.mark.parametrize("layout", ["nvidia", "amd16", "amd32"])
def test_packing_scales(rng, layout):  # noqa: F811
    plain = np.float32(scales(rng, "f8e8m0", 150, 11))
    want = packed(plain, layout)
    source = f"""import quant;
        kernel k(S: f8e8m0[M, R], P: inout f8e8m0{list(want.shape)}, again: out f8e8m0[M, R]) {{
            grid m in tiles(M), r in tiles(R) {{
                quant.store_scales(P, m, r, S[m, r], "{layout}");
                let (i, j, byte) = quant.scale_positions(m, r, "{layout}");
                again[m, r] = P[i, j, byte];
            }}
        }}"""
    got = run(source, *flags(("emu", "sm_90a")), S=plain, P=np.full_like(want, np.nan))
    np.testing.assert_array_equal(got["P"], want)
    np.testing.assert_array_equal(got["again"], plain)
