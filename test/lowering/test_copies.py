"""The general entry picks each copy's width from the rows' alignment at run time."""

import numpy as np
import pytest

from harness import run

PRODUCT = """
kernel product(A: T[M, K], B: T[R, N], rows: i32[K], first: i32, C: out U[M, N]) {
    grid m in tiles(M, 64), n in tiles(N, 64) {
        var acc = zeros((m, n), U);
        for k in tiles(first..K - 1, 32) { acc += A[m, k] @ B[rows[k], n]; }
        C[m, n] = acc;
    }
}
"""


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(
    ("types", "depth", "columns", "first"),
    [("f16 f32", 96, 67, 0), ("f16 f32", 98, 72, -6), ("f16 f32", 96, 70, 3), ("i8 i32", 100, 80, 4)],
)
def test_any_alignment(target, types, depth, columns, first):
    rng = np.random.default_rng(depth)
    a, b = rng.integers(-3, 4, (70, depth)), rng.integers(-3, 4, (50, columns))
    rows = rng.integers(0, 50, depth)
    source = "const T = {};\nconst U = {};".format(*types.split()) + PRODUCT
    got = run(source, "-t", target, "--on=emu", A=a, B=b, rows=rows, first=first)["C"]
    kept = slice(max(first, 0), depth - 1)
    np.testing.assert_array_equal(got, a[:, kept] @ b[rows[kept]])


def test_the_padding_of_a_product_names_no_place_in_a_gather():
    source = """
    kernel k(A: f16[5, 32], B: f16[32, 32], Y: out f32[5, 32]) {
        grid _ in 0..1 { Y[:, :] = take_along_axis(f32(A[:, :]), i32(A[:, :] @ B[:, :]) & 31, 1); }
    }"""
    a, b = (np.random.default_rng(0).integers(0, 4, (rows, 32)) for rows in (5, 32))
    got = run(source, "-t", "sm_80", "--on=emu", A=a, B=b)["Y"]
    np.testing.assert_array_equal(got, np.take_along_axis(a, a @ b & 31, 1))
