"""Atomic additions whose results go unused, in vectors, by TMA and through a table in shared memory."""

import numpy as np
import pytest

from harness import run

TARGETS = ["sm_80", "sm_90a", "sm_100a", "gfx942"]

COUNT = """
kernel count(X: i32[N], weights: i32[N], bins: inout i32[B]) {
    grid i in tiles(N, 1024) { atomic_add(bins[X[i]], weights[i]); }
}
"""

ADD_PRODUCTS = """
kernel add(A: f16[M, K], B: f16[K, N], first: i32, C: inout T[M, N]) {
    grid m in tiles(M, 128), n in tiles(first..N, 64), k in tiles(K, 32) { atomic_add(C[m, n], T(A[m, k] @ B[k, n])); }
}
"""


@pytest.mark.parametrize(("target", "bins"), list(zip(TARGETS, [3, 5000, 256, 4097])))
def test_a_table_covers_any_number_of_bins(target, bins):
    rng = np.random.default_rng(bins)
    x, weights = rng.integers(-2, bins + 2, 5000, np.int32), rng.integers(-9, 10, 5000, np.int32)
    got = run(COUNT, "-t", target, "--on=emu", "--max-units=2", X=x, weights=weights, bins=np.full(bins, 7, np.int32))
    inside = (x >= 0) & (x < bins)
    np.testing.assert_array_equal(got["bins"], 7 + np.bincount(x[inside], weights[inside], bins))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("element", "first"), [("f32", 0), ("f16", 3)])
def test_tiles_are_added_whole_and_at_their_edges(target, element, first):
    rng = np.random.default_rng(first)
    a, b, c = (rng.integers(-2, 3, shape) for shape in [(130, 72), (72, 88), (130, 88)])
    got = run(f"const T = {element};" + ADD_PRODUCTS, "-t", target, "--on=emu", A=a, B=b, first=first, C=c)["C"]
    np.testing.assert_array_equal(got, c + a @ b * (np.arange(88) >= first))
