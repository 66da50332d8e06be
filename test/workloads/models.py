"""Kernels that train and serve language models. Each function makes the data for the program of its name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from accept.case import Cases, Data
from accept.cases import EXACT, HALF, SINGLE, Random, normal, rounded, softmax_of
from harness import ROOT

CASES = Cases(ROOT / "test/workloads/programs")
case = CASES.add_general


def paged(rng: Random, lengths: list[int], page: int, *row: int, bits: int = 8) -> tuple[Any, Callable[[], Any]]:
    """A shuffled page table, and for each call of `fill` a cache that holds NaN wherever no token is."""
    most = max(lengths) // page + 1
    table = rng.permutation(len(lengths) * most).reshape(-1, most).astype(np.int32)

    def fill() -> tuple[Any, list[Any]]:
        cache = np.full((table.size, page, *row), np.nan)
        rows = [rounded(rng.standard_normal((n, *row)), bits) for n in lengths]
        for b, r in enumerate(rows):
            r[np.abs(r) < 2**-6] = 0
            cache[table[b, np.arange(len(r)) // page], np.arange(len(r)) % page] = r
        return cache, rows

    return table, fill


def rms_norm(x: Any, gain: Any, eps: float = 1e-5) -> Any:
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps) * gain


def silu(x: Any) -> Any:
    return x / (1 + np.exp(-x))


@case(
    3 * HALF,
    (128, 8, 16, "bf16", "bf16"),
    (64, 3, 64, "f16", "f16"),
    (96, 7, 16, "bf16", "f8e4m3"),
    (256, 1, 128, "bf16", "bf16"),
)
def paged_split_decode(rng: Random, d: int, group: int, page: int, t: str, kv: str) -> Data:
    lengths = [0, 1, 70, 333]
    table, fill = paged(rng, lengths, page, 2, d, bits=4 if kv == "f8e4m3" else 8)
    (k, keys), (v, values), q = fill(), fill(), normal(rng, 4, 2, group, d)
    want = [softmax_of(q[b] @ keys[b].transpose(1, 2, 0) * d**-0.5) @ values[b].swapaxes(0, 1) for b in range(4)]
    arguments = {"-DD": d, "-DGROUP": group, "-DPAGE": page, "-DT": t, "-DKV": kv, "Q": q, "K": k, "V": v}
    return arguments | {"pages": table, "lengths": np.array(lengths, np.int32), "scale": d**-0.5}, {"O": np.stack(want)}


@case(3 * HALF, (64, 64), (16, 16))
def mla_decode(rng: Random, heads: int, tile: int) -> Data:
    lengths = [0, 5, 200]
    table, fill = paged(rng, lengths, 64, 576)
    (cache, rows), q = fill(), normal(rng, 3, heads, 576)
    want = np.stack([softmax_of(q[b] @ r.T / 24) @ r[:, :512] for b, r in enumerate(rows)])
    return {
        "-DBH": tile,
        "Q": q,
        "C": cache,
        "pages": table,
        "lengths": np.array(lengths, np.int32),
        "scale": 1 / 24,
    }, {"O": want}


@case(3 * HALF, (128, 16), (128, 128), (64, 256))
def paged_prefill(rng: Random, d: int, page: int) -> Data:
    fresh, lengths = [150, 0, 1, 40], [150, 9, 77, 300]
    table, fill = paged(rng, lengths, page, 1, d)
    (k, keys), (v, values), q = fill(), fill(), normal(rng, sum(fresh), 2, d)
    starts, want = np.cumsum([0, *fresh], dtype=np.int32), []
    for b, (m, n) in enumerate(zip(fresh, lengths)):
        score = q[starts[b] : starts[b + 1]].swapaxes(0, 1) @ keys[b][:, 0].T * d**-0.5
        seen = np.tri(m, n, n - m, dtype=bool)
        want.append((softmax_of(np.where(seen, score, -np.inf)) @ values[b][:, 0]).swapaxes(0, 1))
    arguments = {"-DD": d, "-DPAGE": page, "Q": q, "K": k, "V": v, "pages": table, "starts": starts}
    return arguments | {"lengths": np.array(lengths, np.int32), "scale": d**-0.5}, {"O": np.concatenate(want)}


@case(2 * HALF, (132, 256, 384, 128), (3, 200, 128, 128), (128, 384, 256, 192))
def fp8_block_gemm(rng: Random, m: int, n: int, k: int, bn: int) -> Data:
    x, w = rng.integers(-15, 16, (m, k)) / 4, rng.integers(-15, 16, (n, k)) / 4
    xs, ws = normal(rng, k // 128, m), normal(rng, -(-n // 128), k // 128)
    y = (x * xs.T.repeat(128, 1)) @ (w * ws.repeat(128, 0).repeat(128, 1)[:n]).T
    return {"-DBN": bn, "X": x, "xs": xs, "W": w, "ws": ws}, {"Y": y}


@case(HALF, (130, 136, 256, False), (16, 128, 384, True))
def fp4_gemm(rng: Random, m: int, n: int, k: int, nv: bool) -> Data:
    block, levels = 16 if nv else 32, np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])

    def operand(rows: int) -> tuple[Any, Any, Any]:
        codes = rng.integers(0, 16, (rows, k), np.uint8)
        raw = rng.integers(*((40, 70) if nv else (124, 130)), (rows, k // block), np.uint8)
        scale = (1 + (raw & 7) / 8) * 2.0 ** ((raw >> 3) - 7.0) if nv else 2.0 ** (raw - 127.0)
        return codes[:, ::2] | codes[:, 1::2] << 4, raw, np.append(levels, -levels)[codes] * scale.repeat(block, 1)

    (x, xs, a), (w, ws, b) = operand(m), operand(n)
    return {"-DNV": str(nv).lower(), "X": x, "xs": xs, "W": w, "ws": ws, "K": k, "alpha": 0.5}, {"Y": a @ b.T / 2}


@case(HALF, (1, 128, 512, True), (16, 200, 256, True), (5, 128, 384, False))
def w4a16(rng: Random, m: int, n: int, k: int, swap: bool) -> Data:
    x, scales = normal(rng, m, k), normal(rng, k // 128, n, scale=0.1)
    codes, points = rng.integers(0, 16, (n, k), np.uint8), rng.integers(0, 16, (k // 128, n), np.uint8)
    w = (codes - 1.0 * points.T.repeat(128, 1)) * scales.T.repeat(128, 1)
    arguments = {"-DSWAP": str(swap).lower(), "X": x, "W": codes[:, ::2] | codes[:, 1::2] << 4}
    return arguments | {"scales": scales, "points": points}, {"Y": x @ w.T}


@case(HALF, (1, 128, 256), (16, 72, 400))
def w8a16(rng: Random, m: int, n: int, k: int) -> Data:
    x, w, s = normal(rng, m, k), rng.integers(-15, 16, (n, k)) / 4, normal(rng, n)
    return {"X": x, "W": w, "s": s}, {"Y": x @ w.T * s}


@case(3 * HALF, (1, 8, 2, 16), (90, 4, 2, 64))
def fused_moe(rng: Random, t: int, experts: int, top: int, bm: int) -> Data:
    d, f = 128, 128
    x, router = normal(rng, t, d), rng.standard_normal((t, experts)).astype(np.float32)
    w13, w2 = normal(rng, experts, 2 * f, d, scale=0.1), normal(rng, experts, d, f, scale=0.1)
    want = np.zeros((t, d))
    for i in range(t):
        best = np.argsort(-router[i])[:top]
        for e, share in zip(best, softmax_of(router[i, best])):
            g, u = np.split(w13[e] @ x[i], 2)
            want[i] += share * (w2[e] @ rounded(silu(g) * u))
    return {"-DE": experts, "-DTOP": top, "-DBM": bm, "X": x, "router": router, "W13": w13, "W2": w2}, {"Y": want}


@case(7 * HALF, (3, 7168), (2, 4096), (2, 5120))
def add_norm_quant(rng: Random, r: int, d: int) -> Data:
    x, old, gain = normal(rng, r, d), normal(rng, r, d), normal(rng, d)
    y = rms_norm(rounded(x + old), gain).reshape(r, -1, 128)
    scales = np.abs(y).max(-1) / 448
    arguments = {"-DD": d, "X": x, "residual": old, "gain": gain, "eps": 1e-5}
    return arguments, {"residual": rounded(x + old), "Y": (y / scales[..., None]).reshape(r, d), "scales": scales}


@case(3 * HALF, (2, 256, 128), (1, 128, 64))
def attn_bwd(rng: Random, h: int, s: int, d: int) -> Data:
    q, k, v, upstream = normal(rng, 4, h, s, d)
    score = q @ k.swapaxes(1, 2) * d**-0.5
    p = softmax_of(score)
    delta = (p @ v * upstream).sum(2)
    ds = p * (upstream @ v.swapaxes(1, 2) - delta[..., None])
    arguments = {"-DD": d, "Q": q, "K": k, "V": v, "dO": upstream, "L": np.log2(np.exp(score).sum(2))}
    want = {"dQ": ds @ k, "dK": ds.swapaxes(1, 2) @ q * d**-0.5, "dV": p.swapaxes(1, 2) @ upstream}
    return arguments | {"delta": delta, "scale": d**-0.5, "dQ": np.zeros_like(q)}, want


@case(HALF, (1, 520, 1024), (16, 264, 2048), (130, 136, 4104), (300, 520, 200), (33, 77, 511), (5, 8, 0))
def auto_gemm(rng: Random, m: int, n: int, k: int) -> Data:
    a, b = normal(rng, m, k), normal(rng, n, k)
    return {"A": a, "B": b}, {"C": a @ b.T}


@case(HALF, (5, 256, 512))
def skinny(rng: Random, m: int, n: int, k: int) -> Data:
    x, w = normal(rng, m, k), normal(rng, n, k)
    return {"X": x, "W": w}, {"Y": x @ w.T}


@case(HALF, (24, 1536))
def gemv(rng: Random, n: int, k: int) -> Data:
    x, w = normal(rng, k), normal(rng, n, k)
    return {"x": x, "W": w}, {"y": w @ x}


@case(3 * HALF, (False,), (True,))
def decode(rng: Random, is_paged: bool) -> Data:
    lengths, most = [300, 1, 64], 20
    table = (rng.permutation(3 * most) if is_paged else np.arange(3 * most)).reshape(3, most)
    (k, v), q = normal(rng, 2, 3 * most * 16, 2, 128), normal(rng, 3, 2, 16, 128)
    rows = [(table[b, :, None] * 16 + np.arange(16)).ravel()[:n] for b, n in enumerate(lengths)]
    want = [softmax_of(q[b] @ k[r].transpose(1, 2, 0) / 12) @ v[r].swapaxes(0, 1) for b, r in enumerate(rows)]
    arguments = {"-DPAGED": str(is_paged).lower(), "Q": q, "K": k, "V": v, "pages": np.array(table, np.int32)}
    return arguments | {"lengths": np.array(lengths, np.int32), "scale": 1 / 12}, {"O": np.stack(want)}


@case(2 * HALF, (150, 256, 384))
def fp8_block(rng: Random, m: int, n: int, k: int) -> Data:
    a, b = rng.integers(-15, 16, (m, k)) / 4, rng.integers(-15, 16, (n, k)) / 4
    sa, sb = normal(rng, m, k // 128), normal(rng, n // 128, k // 128)
    return {"A": a, "sa": sa, "B": b, "sb": sb}, {
        "C": (a * sa.repeat(128, 1)) @ (b * sb.repeat(128, 0).repeat(128, 1)).T
    }


@case(HALF, (7, 256, 384), (70, 128, 2048))
def int4(rng: Random, m: int, n: int, k: int) -> Data:
    x, scales, codes = normal(rng, m, k), normal(rng, n, k // 128, scale=0.1), rng.integers(0, 16, (n, k), np.uint8)
    arguments = {"X": x, "W": codes[:, ::2] | codes[:, 1::2] << 4, "scales": scales}
    return arguments, {"Y": x @ ((codes - 8.0) * scales.repeat(128, 1)).T}


@case(HALF, (100, 3, 128, 192))
def moe(rng: Random, t: int, experts: int, n: int, k: int) -> Data:
    x, w, gates = normal(rng, t, k), normal(rng, experts, n, k), normal(rng, 2 * t)
    chosen = rng.integers(0, experts, 2 * t)
    jobs = [np.flatnonzero(chosen == e) for e in range(experts)]
    jobs = [np.pad(j, (0, -len(j) % 128), constant_values=2 * t) for j in jobs]
    owner = np.repeat(np.arange(experts), [len(j) // 128 for j in jobs])
    want = np.einsum("jk,jnk->jn", x.repeat(2, 0), w[chosen]) * gates[:, None]
    return {
        "X": x,
        "W": w,
        "gates": gates,
        "order": np.array(np.concatenate(jobs), np.int32),
        "expert": np.array(owner, np.int32),
    }, {"Y": want}


@case(3 * HALF, (2, 192))
def lin_attn(rng: Random, h: int, s: int) -> Data:
    (q, k), v = normal(rng, 2, h, s, 128), normal(rng, h, s, 64)
    return {"Q": q, "K": k, "V": v}, {"O": np.tril(q @ k.swapaxes(1, 2)) @ v}


@case(HALF, (5,))
def ln_fwd(rng: Random, r: int) -> Data:
    x, (w, b) = normal(rng, r, 4096), normal(rng, 2, 4096)
    rs = (x.var(1) + 1e-5) ** -0.5
    return {"X": x, "w": w, "b": b, "eps": 1e-5}, {"Y": (x - x.mean(1)[:, None]) * rs[:, None] * w + b, "rs": rs}


@case(HALF, (6,))
def ln_bwd(rng: Random, r: int) -> Data:
    (x, dy), w = normal(rng, 2, r, 4096), normal(rng, 4096)
    mu, rs = x.mean(1), x.var(1) ** -0.5
    xh, g = (x - mu[:, None]) * rs[:, None], w * dy
    dx = (g - xh * (xh * g).mean(1)[:, None] - g.mean(1)[:, None]) * rs[:, None]
    want = {"dX": dx, "dW": (dy * xh).reshape(2, 3, -1).sum(1), "dB": dy.reshape(2, 3, -1).sum(1)}
    return {"X": x, "dY": dy, "w": w, "mu": mu, "rs": rs, "per": 3, "P": 2}, want


@case(HALF, (3, 20000))
def xent(rng: Random, r: int, v: int) -> Data:
    x, labels = normal(rng, r, v, scale=2), rng.integers(0, v, r, np.int32)
    p = softmax_of(x)
    want = {"X": (p - (np.arange(v) == labels[:, None])) / 2, "loss": -np.log(p[np.arange(r), labels])}
    return {"X": x, "labels": labels, "scale": 0.5}, want


@case(SINGLE, (2, 4096))
def scan_rows(rng: Random, r: int, t: int) -> Data:
    a, b = rounded(rng.random((r, t))), normal(rng, r, t)
    want = b.copy()
    for i in range(1, t):
        want[:, i] += a[:, i] * want[:, i - 1]
    return {"A": a, "B": b}, {"H": want}


@case(EXACT, (131072,))
def hist(rng: Random, n: int) -> Data:
    x, old = rng.integers(-2, 260, n, np.int32), rng.integers(0, 9, 256, np.int32)
    return {"X": x, "bins": old}, {"bins": old + np.bincount(x[(x >= 0) & (x < 256)], minlength=256)}
