"""Batched products, `einsum`, and `rearrange` of tiles."""

from typing import Any

import numpy as np

from language.elements import small
from language.kernel import ZERO_SIGN, Kernel, case


def whole(k: Kernel, name: str, t: str, *shape: int) -> Any:
    x = k.given(f"{name.upper()}: {t}{list(shape)}", small(t, k.rng, *shape))
    k.do(f"let {name} = {name.upper()}[{', '.join(':' * len(shape))}];")
    return x.astype(np.float64)


@case("f16 f32", "i8 i32", "f32 f32")
def batched_products(k: Kernel, t: str, total: str) -> None:
    a, b, v = whole(k, "a", t, 2, 1, 16, 32), whole(k, "b", t, 2, 32, 24), whole(k, "v", t, 32)
    k.expect("a[:, 0] @ b", total, a[:, 0] @ b, ZERO_SIGN)
    k.expect("a @ b", total, a @ b, ZERO_SIGN)
    k.expect("a @ v", total, a @ v, ZERO_SIGN)
    k.expect("v @ b", total, v @ b, ZERO_SIGN)
    k.expect("v @ v", total, v @ v, ZERO_SIGN)
    k.expect("a[:, 0, 0..2] @ b[:, :, 0..3]", total, a[:, 0, :2] @ b[:, :, :3], ZERO_SIGN)


@case("2", "")
def batches_on_spans(k: Kernel, width: str = "") -> None:
    k.grid = f"b in tiles(B, {width}), m in tiles(M, 16)"
    x, y = k.given("X: bf16[B, M, K]", small("bf16", k.rng, 3, 20, 40)), small("bf16", k.rng, 3, 40, 16)
    k.given("Y: bf16[B, K, 16]", y)
    k.do("var acc = zeros((b, m, 16));", "for j in tiles(K, 32) { acc += X[b, m, j] @ Y[b, j, :]; }")
    k.expect("acc", "f32", x.astype(np.float64) @ y.astype(np.float64), ZERO_SIGN, "b, m, :")
    k.expect(
        'einsum("bm,bn->nmb", X[b, m, 0], Y[b, 1, :])',
        "f32",
        np.einsum("bm,bn->nmb", x[:, :, 0].astype(float), y[:, 1].astype(float)),
        ZERO_SIGN,
        ":, m, b",
    )


@case("1", "2")
def batches_through_loops_and_branches(k: Kernel, batch: str) -> None:
    a, b = whole(k, "a", "f16", int(batch), 16, 16), whole(k, "b", "f16", int(batch), 16, 16)
    k.given("trips: i32", 3)
    k.do(f"var (acc, top) = (f32(a), zeros(({batch}, 16)));", "for i in 0..trips {", "let s = a @ b + i;")
    k.do("top = maximum(top, max(s, 2));", "if i != 1 { acc += f16(s > 0) @ a - top[:, :, new]; }", "}")
    acc, top = a, 0
    for i in range(3):
        top = np.maximum(top, (a @ b + i).max(2))
        acc = acc + (i != 1) * ((a @ b + i > 0) @ a - top[:, :, None])
    k.expect("transpose(acc, (0, 2, 1))", "f32", acc.swapaxes(1, 2), ZERO_SIGN)
    k.expect("cumsum(acc, 1)[:, 2..9] + sum(acc, 0)[0]", "f32", acc.cumsum(1)[:, 2:9] + acc.sum(0)[0], ZERO_SIGN)


@case()
def scaled_batches(k: Kernel) -> None:
    x, w, s = whole(k, "x", "f16", 2, 16, 64), whole(k, "w", "i8", 2, 16, 64), whole(k, "s", "f16", 2, 16, 2)
    k.do("let y = scaled(w, s);")
    y = w * s.repeat(32, 2)
    k.expect('einsum("bmk,bnk->bmn", x, y)', "f32", x @ y.swapaxes(1, 2), ZERO_SIGN)
    k.expect("y @ x[0, 0]", "f32", y @ x[0, 0], ZERO_SIGN)
    k.expect('einsum("bnk,bnk->n", w, i8(S[:, :, (0..64) / 32]))', "i32", y.sum((0, 2)), ZERO_SIGN)


@case()
def einsums(k: Kernel) -> None:
    tiles = {
        name: whole(k, name, "f16", *shape)
        for name, shape in {"a": (2, 16, 16), "b": (16, 2, 16), "c": (1, 16)}.items()
    }
    forms = {"hqd,khd->hqk": "ab", "hqd,khd->kqh": "ab", "hqd,khd->qk": "ab", "hqd,qhd->h": "ab", "hqd,khj->q": "ab"}
    forms |= {"...d,kd": "ac", "hqd,hq->dq": "ac", "hqd,khd": "ab", "hii,kj->hij": "ac", "hii->": "a", "hqd->dh": "a"}
    for form, names in forms.items():
        want = np.einsum(form, *(tiles[name] for name in names))
        k.expect(f'einsum("{form}", {", ".join(names)})', "f32", want, ZERO_SIGN)
    k.expect('einsum("ihi->ih", b)', "f16", np.einsum("ihi->ih", tiles["b"]))
    k.expect('einsum("c b a", a)', "f16", tiles["a"].T)


@case()
def sums_over_two_spans(k: Kernel) -> None:
    x = k.given("X: f16[16, P, Q]", small("f16", k.rng, 16, 4, 16)).astype(np.float64)
    k.do("let x = X[:, span(P - 1, 4), span(Q - 5, 16)] + 1;")
    part = x[:, :3, :11] + 1
    k.expect('einsum("mpq,npq->mn", x, x)', "f32", np.einsum("mpq,npq->mn", part, part), ZERO_SIGN)


@case()
def rearranged_tiles(k: Kernel) -> None:
    x = whole(k, "x", "i16", 6, 24)
    k.expect('rearrange(x, "t (h d) -> h t d", d = 8)', "i16", x.reshape(6, 3, 8).swapaxes(0, 1))
    k.expect(
        'rearrange(x, "(a b) (c d) -> (d a) 1 (b c)", a = 2, c = 4, d = 6)',
        "i16",
        x.reshape(2, 3, 4, 6).transpose(3, 0, 1, 2).reshape(12, 1, 12),
    )
    k.expect('rearrange(x[:, new], "... () n -> (n ...)")', "i16", x.T.ravel())
    k.do("let t = span(5, 8);")
    k.expect(
        'rearrange(X[t, :], "t (x y) -> y t x", x = 2)', "i16", x[:5].reshape(5, 2, 12).transpose(2, 0, 1), at=":, t, :"
    )
