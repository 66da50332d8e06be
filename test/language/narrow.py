"""Types of four bits, runs, and scaled products."""

from typing import Any

import numpy as np

from language.elements import ALL, EXACT, NARROW, bits_of, cast, edges, holder, is_float, samples, small
from language.kernel import ZERO_SIGN, Kernel, case
from language.lanes import near_ties


def every_value(t: str) -> Any:
    """In the order of their codes."""
    codes = np.arange(2 ** bits_of(t), dtype=np.uint8)
    return codes.view(EXACT[t]).astype(holder(t)) if is_float(t) else cast(codes, t)


def drawn(k: Kernel, t: str, *shape: int) -> Any:
    return k.rng.choice(every_value(t), shape) if bits_of(t) == 4 else small(t, k.rng, *shape)


def given(k: Kernel, name: str, t: str, x: Any) -> Any:
    return k.given(f"{name}: {t}{list(x.shape)}", x).astype(np.float64)


@case(*NARROW)
def narrow_casts_from(k: Kernel, t: str) -> None:
    x = np.tile(every_value(t), 4096 // 2 ** bits_of(t))
    given(k, "X", t, x)
    for other in ALL + NARROW:
        k.expect(f"{other}(X[:])", other, cast(x, other))


@case("f32", "f16", "bf16", "f64", "f8e4m3", "i32", "u8", "i64")
def narrow_casts_to(k: Kernel, t: str) -> None:
    ties = np.concatenate([np.arange(-36, 36) / 4, 2.0 ** np.array([-149, -128, -127, -126, -1, 30, 126, 127])])
    near = [cast(ties * (1 + step * 2.0**-bits), t) for step in (1, -1) for bits in (7, 23, 52)]
    x = np.resize(np.concatenate([edges(t), near_ties(t), cast(ties, t), *near, samples(t, k.rng, 99)]), 2048)
    given(k, "X", t, x)
    for other in NARROW:
        k.expect(f"{other}(X[:])", other, cast(x, other))


@case("f4e2m1", "i4")
def halves_of_bytes(k: Kernel, t: str) -> None:
    """Loads may start and end anywhere, and tiles move like any others."""
    x = given(k, "X", t, drawn(k, t, 20, 70))
    at = k.given("at: i32[12]", k.rng.integers(-2, 72, 12).astype(np.int32))
    k.given("one: i32", 1)
    k.expect("f32(X[3, 5])", "f32", x[3, 5])
    k.expect("f32(X[:, 7])", "f32", x[:, 7])
    k.expect("X[:, (0..32) + one]", t, x[:, 1:33])
    k.expect("X[0..4, (0..64) - 3 * one]", t, np.pad(x, ((0, 0), (3, 0)))[:4, :64])
    k.expect("f32(X[:, (0..9) + 65])", "f32", np.pad(x, ((0, 0), (0, 4)))[:, 65:])
    k.expect("pad(X[:, span(2..8 + one, 16)], 1)", t, np.pad(x[:, 2:9], ((0, 0), (0, 9)), constant_values=1))
    k.expect("X[:, at[:]]", t, np.pad(x, ((0, 0), (0, 2)))[:, at])
    k.expect("X[:, :].T", t, x.T)
    k.expect("X[:, :][3..9, 5..11]", t, x[3:9, 5:11])
    k.expect("concatenate((X[:, 0..3], X[:, 8..13]), 1)", t, np.hstack([x[:, :3], x[:, 8:13]]))
    k.expect("reshape(X[:, :], (35, 40))", t, x.reshape(35, 40))
    k.expect("take(X[:, :], 2 * one, 0)", t, x[2])


@case()
def odd_start_beside_a_product(k: Kernel) -> None:
    """No copy can take such a tile, however small it is."""
    a, b = given(k, "A", "f16", small("f16", k.rng, 64, 128)), given(k, "B", "i4", drawn(k, "i4", 128, 34))
    k.do("var sum = zeros((64, 32));", "for k in tiles(128, 32) { sum += A[:, k] @ f16(B[k, (0..32) + 1]); }")
    k.expect("sum", "f32", a @ b[:, 1:33], ZERO_SIGN)


@case()
def bitcasts_between_widths(k: Kernel) -> None:
    words = k.given("X: u32[6, 8]", samples("u32", k.rng, 6, 8))
    for t in ("u8", "i16", "u64"):
        k.expect(f"bitcast(X[:, :], {t})", t, words.view(EXACT[t]))
    codes = np.stack([words.view(np.uint8) & 15, words.view(np.uint8) >> 4], -1).reshape(6, -1)
    for t in ("u4", "i4", "f4e2m1"):
        k.expect(f"bitcast(X[:, :], {t})", t, every_value(t)[codes])
        given(k, f"X_{t}", t, every_value(t)[codes])
        k.expect(f"bitcast(X_{t}[:, :], u32)", "u32", words)


@case("64 16", "16 64", "48 3", "free 8")
def runs(k: Kernel, width: str, length: str) -> None:
    run = int(length)
    x, s = given(k, "X", "f32", small("f32", k.rng, 5, 100)), given(k, "S", "i8", small("i8", k.rng, 5, -(-100 // run)))
    k.grid = "n in tiles(100)" if width == "free" else f"n in tiles(100, {width})"
    k.expect(f"X[:, n] * S[:, n / {run}]", "f32", x * s.repeat(run, 1)[:, :100], at=":, n")
    k.expect(f"index(n / {run}) + 0 * index(n)", "i32", np.arange(100) // run, at="n")
    if width == "16":
        return
    parts = np.split(x, range(run, 100, run), 1)
    for name in ["sum", "max", "argmin"]:
        want = np.stack([getattr(np, name)(part, 1) for part in parts], 1)
        t = "i32" if name == "argmin" else "f32"
        k.expect(f"{name}(X[:, n], 1, run = {run})", t, want, ZERO_SIGN, f":, n / {run}")
    k.expect(f"mean(ones((n,)), 0, run = {run})", "f32", np.ones(len(parts)), at=f"n / {run}")


@case()
def runs_of_full_axes(k: Kernel) -> None:
    x = given(k, "X", "bf16", small("bf16", k.rng, 12, 40))
    s = given(k, "S", "f8e4m3", small("f8e4m3", k.rng, 3, 5))
    k.expect("sum(X[:, :], 0, run = 4)", "f32", x.reshape(3, 4, 40).sum(1), ZERO_SIGN)
    k.expect("reduce(X[:, :], 1, -inf, maximum, run = 8)", "bf16", x.reshape(12, 5, 8).max(2), ZERO_SIGN)
    k.expect("scaled(X[:, :], S[:, :])", "f32", x * np.abs(s).repeat(4, 0).repeat(8, 1))


@case("f4e2m1 f4e2m1", "f8e4m3 f4e2m1", "f8e5m2 f8e4m3", "u8 i8")
def unlike_products(k: Kernel, left: str, right: str) -> None:
    a, b = given(k, "A", left, drawn(k, left, 72, 128)), given(k, "B", right, drawn(k, right, 40, 128))
    t = "f32" if is_float(left) else "i32"
    k.expect("A[:, :] @ B[:, :].T", t, a @ b.T, ZERO_SIGN)
    k.expect("B[0..8, 0..40] @ A[0..40, :]", t, b[:8, :40] @ a[:40], ZERO_SIGN)


@case(
    "f4e2m1 f4e2m1 f8e8m0 32",
    "f4e2m1 f4e2m1 f8e4m3 16",
    "f8e4m3 f8e5m2 f8e8m0 32",
    "f4e2m1 f8e4m3 f8e8m0 64",
    "f8e4m3 f8e4m3 f32 64",
    "i4 i8 f16 32",
)
def scaled_products(k: Kernel, left: str, right: str, scale: str, length: str) -> None:
    """The sum stops short of the tensors' ends, where the scales are NaN. Each partial sum is exact."""
    run, depth = int(length), k.given("depth: i32", 192)
    a, b = given(k, "A", left, drawn(k, left, 100, 256)), given(k, "B", right, drawn(k, right, 40, 256))
    levels = [0.5, 1, 2] if scale == "f8e8m0" else [0.5, -1, 1.5]
    sa, sb = (cast(k.rng.choice(levels, (rows, 256 // run)), scale) for rows in (100, 40))
    sa[:, depth // run :] = sb[:, depth // run :] = np.nan
    sa, sb = given(k, "SA", scale, sa), given(k, "SB", scale, sb)
    if scale == "f8e4m3":
        sa, sb = np.abs(sa), np.abs(sb)
    x = given(k, "X", "bf16", small("bf16", k.rng, 100, 256))
    k.grid, k.at = "m in tiles(100, 128), n in tiles(40, 64)", "m, n"
    k.do(
        "var (both, one) = (zeros((m, n)), zeros((m, n)));",
        "for k in tiles(depth, 128) {",
        f"    let b = scaled(B[n, k], SB[n, k / {run}]).T;",
        f"    both += scaled(A[m, k], SA[m, k / {run}]) @ b;",
        "    one += X[m, k] @ b;",
        "}",
    )
    a, b, x = (a * sa.repeat(run, 1))[:, :depth], (b * sb.repeat(run, 1))[:, :depth], x[:, :depth]
    k.expect("both", "f32", a @ b.T, ZERO_SIGN)
    k.expect("one", "f32", x @ b.T, ZERO_SIGN)
