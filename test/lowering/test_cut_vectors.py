"""A large tile whose edge cuts its vectors is loaded by a loop over a vector's lanes."""

from pathlib import Path

import numpy as np
import pytest

from harness import heddle, run

PROGRAM = """const T = i8;
kernel k(I: i32[M], X: T[M, N], Y: out T[M, N], Z: out T[M, N]) {
    grid m in tiles(M, 32), n in tiles(N, 384) with (warps = 2) { Y[m, n] = X[m, n]; Z[m, n] = X[I[m], n]; }
}"""
TYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}


@pytest.mark.parametrize("element", TYPES)
def test_every_lane_arrives(element):
    dtype, rng = TYPES[element], np.random.default_rng(0)
    x, rows = rng.integers(np.iinfo(dtype).max, size=(35, 77), dtype=dtype), rng.permutation(35).astype(np.int32)
    got = run(PROGRAM, "--on=emu", "-t", "gfx942", f"-DT={element}", I=rows, X=x)
    assert np.array_equal(got["Y"], x) and np.array_equal(got["Z"], x[rows])


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_a_span_that_ends_inside_an_aligned_tensor(target):
    program = """kernel k(X: inout i16[M, N], L: i32) {
        grid m in tiles(M, 32), n in tiles(L, 256) with (warps = 1) { X[m, n] = X[m, n] + 1; }
    }"""
    x = np.arange(35 * 96, dtype=np.int16).reshape(35, 96)
    assert np.array_equal(run(program, "--on=emu", "-t", target, X=x, L=77)["X"], x + (np.arange(96) < 77))


def test_the_code_has_one_narrow_load_for_each_vector(folder):
    Path("k.tile").write_text(PROGRAM)
    general = heddle("k.tile", "-t", "gfx942", "--emit=ll").stdout.partition("@k_general(")[2]
    assert 0 < general.count("load i8,") == general.count("load <4 x i32>,")
