"""Views of tensors: what they read and write, at their edges too."""

from typing import Any

import numpy as np

from language.elements import small
from language.kernel import ZERO_SIGN, Kernel, case


def window(x: Any, *ranges: tuple[int, int]) -> Any:
    """The elements in these ranges, with 0 for those outside `x`."""
    margin = 64
    return np.pad(x, margin)[tuple(slice(lo + margin, max(lo, hi) + margin) for lo, hi in ranges)]


def numbered(k: Kernel, declaration: str, *shape: int) -> Any:
    return k.given(declaration, np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape))


@case("", "strided")
def reading_parts(k: Kernel, strided: str = "") -> None:
    a = numbered(k, f"A: {strided} i32[L, M, N]", 3, 10, 24)
    k.given("I: i32[4]", np.array([2, 7, -3, 4], np.int32))
    k.do("let (lo, hi, before) = (I[0], I[1], I[2]);", "let V = A.at[1, lo..hi, 4..20];")
    v = a[1, 2:7, 4:20]
    k.expect("V[0..8, :]", "i32", window(v, (0, 8), (0, 16)))
    k.expect("V[(0..8) + before, (0..20) - 2]", "i32", window(v, (-3, 5), (-2, 18)))
    k.expect("V[I[:], 3..19]", "i32", np.stack([window(v, (i, i + 1), (3, 19))[0] for i in (2, 7, -3, 4)]))
    k.expect("V[before, 0] + V[4, 15] + V[5, 0]", "i32", v[4, 15])
    k.expect("V.at[before..hi].at[:, 8..40][0..12, :]", "i32", window(v, (-3, 9), (8, 40)))
    k.expect("A.at[lo, before..M + 2][0..16, 0..8]", "i32", window(a[2], (-3, 13), (0, 8)))
    k.expect("A.at[L][0..2, 0..2] + A.at[0, hi..lo][0..2, 0..2]", "i32", np.zeros((2, 2)))
    k.expect("A.at[:, (0..4) + lo][0, :, 5]", "i32", a[0, 2:6, 5])
    k.expect("A.at[2, span(hi..M, 8), 1][0..8]", "i32", window(a[2, :, 1], (7, 15)))
    k.expect("V.shape[0] * 100 + A.at[hi..lo].shape[0] + A.at[0, before..M + 2].shape[0]", "i32", 515)


@case("", "strided")
def splitting_and_moving(k: Kernel, strided: str = "") -> None:
    a = numbered(k, f"A: {strided} i32[M, 2 * H * 8]", 12, 48)
    k.given("H: i32", 3)
    k.do('let V = rearrange(A, "m (p h d) -> p h m d", p = 2, d = 8);')
    v = a.reshape(12, 2, 3, 8).transpose(1, 2, 0, 3)
    k.expect("V[1, 2, 0..16, 0..12]", "i32", window(v[1, 2], (0, 16), (0, 12)))
    k.expect("V.at[0][0..4, 0..12, :]", "i32", window(v[0], (0, 4), (0, 12), (0, 8)))
    k.expect("V[:, H, 3, :] + V[:, 1, 3, (0..8) - 1]", "i32", window(v[:, 1, 3], (0, 2), (-1, 7)))
    k.expect('rearrange(A, "m n -> n 1 m")[0..8, :, 0..4]', "i32", a.T[:8, None, :4])
    k.expect('rearrange(A, "(m h) n -> h m n", h = H)[1, 0..5, 0..8]', "i32", window(a[1::3], (0, 5), (0, 8)))
    k.expect('rearrange(V, "p h m d -> m p (h d)")[5, 1, 0..32]', "i32", window(a[5, 24:], (0, 32)))
    for lo in (8, 5, 29):
        want = window(a, (0, 12), (lo, lo + 24)).reshape(12, 3, 8)
        k.do(f'let W = rearrange(A.at[:, {lo}..{lo} + 8 * H], "m (h d) -> m h d", d = 8);')
        k.expect("W[0..12, 2, :]", "i32", want[:, 2])
        k.expect("W[7, (0..5) - 1, :]", "i32", window(want[7], (-1, 4), (0, 8)))


@case()
def merging(k: Kernel) -> None:
    a = numbered(k, "A: i32[L, M, N]", 4, 3, 8)
    k.given("I: i32[1]", np.array([1], np.int32))
    k.expect('rearrange(A, "l m n -> n (l m)")[0..8, 0..16]', "i32", window(a.reshape(12, 8).T, (0, 8), (0, 16)))
    k.expect('rearrange(A.at[I[0]..3], "... -> (...)")[(0..64) - 4]', "i32", window(a[1:3].ravel(), (-4, 60)))
    k.expect(
        'rearrange(A.at[I[0]], "m (a b) -> (m a) b", b = 2)[0..13, :]',
        "i32",
        window(a[1].reshape(12, 2), (0, 13), (0, 2)),
    )


@case()
def writing_through_views(k: Kernel) -> None:
    """Each access has another layout and other dimensions than the one before, so each needs a barrier."""
    y = numbered(k, "Y: inout i32[32, 64]", 32, 64).copy()
    k.given("I: i32[1]", np.array([-2], np.int32))
    k.do('let (T, F) = (rearrange(Y, "m (a b) -> b (m a)", b = 32), rearrange(Y, "m n -> (m n)"));')
    k.do("T[:, :] = Y[:, :];", "F[:] = flip(F[:]) + F[(0..2048) + 7];")
    y = y.T.ravel()
    y = (y[::-1] + window(y, (7, 2055))).reshape(32, 64)
    k.do(
        "Y.at[4..8, 60..70][(0..8) + I[0], 0..16] = -1;",
        "atomic_add(Y.at[30..31].at[:, 2..5][0..2, (0..8) + I[0]], 5);",
    )
    y[4:8, 60:] = -1
    y[30, 2:5] += 5
    k.expect("T[:, :]", "i32", y.reshape(64, 32).T)
    k.leaves("Y", "i32", y)


@case()
def views_as_operands(k: Kernel) -> None:
    x = k.given("X: f16[2, M, K]", small("f16", k.rng, 2, 40, 128)).astype(np.float64)
    k.do('let (A, B) = (rearrange(X, "l m k -> (l m) k").at[:, 16..104], rearrange(X.at[1, 3..35], "n k -> k n"));')
    k.do("var acc = zeros((128, 64));", "for j in tiles(K, 32) { acc += A[0..128, j] @ B[j, 0..64]; }")
    want = x.reshape(80, 128)[:, 16:104] @ x[1, 3:35, :88].T
    k.expect("acc", "f32", window(want, (0, 128), (0, 64)), ZERO_SIGN)
