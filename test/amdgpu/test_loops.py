"""Loops of products in random shapes, types, hints and trip counts, against NumPy on small integers, exactly.

HEDDLE_LOOPS=FIRST:END takes other seeds than the few that every run tries.
"""

import os
import random

import numpy as np
import pytest

from harness import ROOT, heddle, run

TARGETS = ("gfx90a", "gfx942", "gfx950")
TYPES = ["bf16"] * 5 + ["f16", "f16", "i8", "f32", "tf32", "f64", "f8e4m3", "f8e5m2fnuz"]
SUMS = {"i8": "i32", "f64": "f64"}
SEEDS = range(*map(int, os.environ.get("HEDDLE_LOOPS", "0:9").split(":")))

# What a trip does, and what follows the loop. `a` and `b` are the operands, and `t` counts the trips.
BODIES = {
    "plain": ("acc += a @ b;", ""),
    "twice": ("acc += a @ b; acc += a @ W[k, n];", ""),
    "chained": ("acc += T(i32(a @ S[k, :]) & 1) @ R[:, n];", ""),
    "skipping": ("if t % 3 != 1 { acc += a @ W[k, n]; }", ""),
    "breaking": ("acc += a @ b; if t == 2 { break; }", ""),
    "reusing": ("acc += a @ b; acc += U(sum(i32(a), axis=1, keepdims=true));", ""),
    "scaling": ("acc += a @ b * U(i32(S[k.start, 0..1]) + i32(R[i32(S[k.start, 1..2]) & 3, n]));", ""),
    "reducing": ("acc += a @ b;", "acc += max(acc, axis=1, keepdims=true);"),
}

SOURCE = """
kernel loop(A: {strided} T[{a_shape}], B: T[{b_shape}], W: T[K, N], S: T[K, 64], R: T[64, N], C: out U[M, N]) {{
    grid m in tiles(M, {rows}), n in tiles(N, {columns}) {hints} {{
        var acc = zeros((m, n), U);
        for k in {order}(tiles(K, {depth})) {{
            let (a, b, t) = ({a}, {b}, k.start / {depth});
            {trip}
        }}
        {after}
        C[m, n] = acc;
    }}
}}
"""


def expected(body, tensors, starts, depth, columns):
    a, b, w, s, r = tensors
    acc = np.zeros((a.shape[0], b.shape[1]), np.int64)
    for start in starts:
        k, t = slice(start, start + depth), start // depth
        if body == "chained":
            acc += (a[:, k] @ s[k] & 1) @ r
        if body == "twice" or (body == "skipping" and t % 3 != 1):
            acc += a[:, k] @ w[k]
        if body == "scaling":
            acc += a[:, k] @ b[k] * (s[start, 0] + r[s[start, 1] & 3])
        if body not in ("chained", "skipping", "scaling"):
            acc += a[:, k] @ b[k]
        if body == "reusing":
            acc += a[:, k].sum(axis=1, keepdims=True)
        if body == "breaking" and t == 2:
            break
    for first in range(0, acc.shape[1], columns) if body == "reducing" else ():
        acc[:, first : first + columns] += acc[:, first : first + columns].max(axis=1, keepdims=True)
    return acc


@pytest.mark.parametrize("seed", SEEDS)
def test_loop_of_products(seed):
    rng, data = random.Random(seed), np.random.default_rng(seed)
    element, body = rng.choice(TYPES), rng.choice(["plain", *BODIES])
    rows, columns = rng.choice([16, 48, 64, 128, 128, 192, 256, 256]), rng.choice([16, 64, 80, 128, 128, 256])
    if element == "f64" or body == "chained":
        columns = min(columns, 64 if element == "f64" else 128)
    depth = rng.choice([16, 32, 32, 48, 64, 64, 64, 128])
    hints = rng.choice(["warps = 8"] * 3 + ["", "", "", "warps = 4", "warps = 16", "warps = 6"])
    if (rows + 2 * columns) * depth <= 8192 and element in ("bf16", "f16", "i8") and body != "chained":
        hints = ", ".join(filter(None, [hints, rng.choice(["", "stages = 2", "stages = 3"])]))
    step = rng.choice([16, 16, 16, 1])  # of the sizes; the last takes the general entry
    m, n, k = (step * rng.randint(low, most // step) for low, most in ((1, 300), (1, 300), (0, 5 * depth)))
    turned_a, turned_b, backwards = rng.random() < 0.25, rng.random() < 0.5, rng.random() < 0.2
    source = SOURCE.format(
        strided=rng.choice(["", "", "strided"]),
        a_shape="K, M" if turned_a else "M, K",
        b_shape="N, K" if turned_b else "K, N",
        a="A[k, m].T" if turned_a else "A[m, k]",
        b="B[n, k].T" if turned_b else "B[k, n]",
        hints=f"with ({hints})" if hints else "",
        order="reversed" if backwards else "",
        trip=BODIES[body][0],
        after=BODIES[body][1],
        rows=rows,
        columns=columns,
        depth=depth,
    )
    source += f"const T = {element};\nconst U = {SUMS.get(element, 'f32')};\n"
    tensors = [data.integers(-3, 4, shape) for shape in ((m, k), (k, n), (k, n), (k, 64), (64, n))]
    given = [tensors[0].T if turned_a else tensors[0], tensors[1].T if turned_b else tensors[1], *tensors[2:]]
    got = run(
        source,
        *("-t", TARGETS[seed % 3], "--on=emu"),
        env={"HEDDLE_EMU_SEED": str(seed)},
        **{name: np.ascontiguousarray(tensor, np.int8) for name, tensor in zip("ABWSR", given)},
    )
    want = expected(body, tensors, range(0, k, depth)[:: -1 if backwards else 1], depth, columns)
    assert np.array_equal(got["C"], want), source


def test_a_product_that_overflows_the_registers_reads_a_in_halves(folder):
    source = (ROOT / "test/workloads/programs/scaled_gemm.tile").read_text()
    (folder / "k.tile").write_text(source.replace("tiles(M)", "tiles(M, 256)").replace("tiles(N)", "tiles(N, 256)"))
    words = "k.tile", "-tgfx950", "-DTA=f8e4m3", "-DTB=f8e5m2", "--aligned", "-Werror"
    heddle("check", *words, "--seeds=1", "M=250", "N=248", "K=416", "alpha=1")
    assert heddle("explain", *words).stdout.count("      multiplies with scaled MFMA") == 3


def test_free_widths_leave_room_for_a_widened_operand(folder):
    (folder / "k.tile").write_text("""
kernel k(A: bf16[4096, K], B: f4e2m1[4096, K], s: f8e8m0[4096, K / 32], C: out bf16[4096, 4096]) {
    require K % 32 == 0;
    grid m in tiles(4096), n in tiles(4096) {
        var acc = zeros((m, n));
        for k in tiles(K) { acc += A[m, k] @ scaled(B[n, k], s[n, k / 32]).T; }
        C[m, n] = acc;
    }
}""")
    assert "spills" not in heddle("explain", "k.tile", "-tgfx950", "--aligned", "-Werror").stdout
