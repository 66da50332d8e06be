"""The samples' cases. Each function makes the data for the sample of its name in samples/."""

import math
from functools import partial

import numpy as np

from accept import cases as accept
from accept.case import Cases, Data
from accept.cases import EXACT, HALF, SINGLE, Random, normal, rounded, softmax_of
from harness import ROOT
from stdlib.philox import uniform
from workloads import models

SAMPLES = ROOT / "samples"
CASES = Cases(SAMPLES)
case = CASES.add
serving = partial(CASES.add, within="serving")

case(HALF, (200, 264, 136))(accept.gemm)


@case(SINGLE, (5000,), general=[(0,)])
def vector_add(rng: Random, n: int) -> Data:
    x, y = normal(rng, n), normal(rng, n)
    return {"X": x, "Y": y}, {"Z": x + y}


@case(EXACT, (100, 72, "f32"), general=[(65, 131, "bf16")])
def transpose(rng: Random, m: int, n: int, t: str) -> Data:
    x = normal(rng, m, n)
    return {"-DT": t, "X": x}, {"Y": x.T}


@case(SINGLE, (5, 1000), general=[(3, 1)])
def softmax(rng: Random, r: int, n: int) -> Data:
    x = normal(rng, r, n, scale=3) - 100
    return {"X": x}, {"Y": softmax_of(x)}


@case(HALF, (130, 72, 96))
def linear(rng: Random, m: int, n: int, k: int) -> Data:
    x, w, bias = normal(rng, m, k), normal(rng, n, k, scale=0.1), normal(rng, n)
    z = x @ w.T + bias
    kept = uniform(2**40 + 7, np.arange(m * n).reshape(m, n)) >= 0.25
    y = 0.5 * z * (1 + np.vectorize(math.erf)(z / 2**0.5)) * kept / 0.75
    return {"X": x, "W": w, "bias": bias, "p": 0.25, "seed": 2**40 + 7}, {"Y": y}


@case(3 * HALF, (2, 200, 128, True), (1, 130, 64, False), (1, 140, 32, True, 2.0**40))
def attention(rng: Random, h: int, s: int, d: int, causal: bool, offset: float = 0) -> Data:
    q, k, v = (normal(rng, h, s, d) for _ in range(3))
    if offset:  # The first 100 rows score either this much or twice that, exactly, and of either sign.
        q[:, :100] = 0
        q[..., 0], k[..., 0] = rng.choice([-offset, offset], s) * (np.arange(s) < 100), rng.choice([1, 2], s)
    score = np.where(np.tri(s, dtype=bool) | (not causal), q @ k.swapaxes(1, 2) * d**-0.5, -np.inf)
    arguments = {"-DD": d, "-DCAUSAL": str(causal).lower(), "Q": q, "K": k, "V": v, "scale": d**-0.5}
    return arguments, {"O": softmax_of(score) @ v, "L": np.logaddexp.reduce(score, -1) / np.log(2)}


@case(5 * HALF, (2, 150, 64, True), (1, 70, 32, False), (1, 140, 32, True, 2.0**40))
def attention_backward(rng: Random, h: int, s: int, d: int, causal: bool, offset: float = 0) -> Data:
    given, forward = attention(rng, h, s, d, causal, offset)
    q, k, v, scale = (given[name] for name in ("Q", "K", "V", "scale"))
    o, do = rounded(forward["O"]), normal(rng, h, s, d)
    p = softmax_of(np.where(np.tri(s, dtype=bool) | (not causal), q @ k.swapaxes(1, 2) * scale, -np.inf))
    dp = do @ v.swapaxes(1, 2)
    ds = p * (dp - (p * dp).sum(-1, keepdims=True)) * scale
    gradients = {"dQ": ds @ k, "dK": ds.swapaxes(1, 2) @ q, "dV": p.swapaxes(1, 2) @ do}
    return given | {"O": o, "L": forward["L"], "dO": do}, gradients


def with_value_scale(data: Data) -> Data:
    arguments, outputs = data
    return arguments | {"value_scale": 0.5}, {"O": outputs["O"] / 2}


@serving(3 * HALF, (128, 8, 16, "bf16", "f8e4m3"), (64, 3, 64, "f16", "f16"))
def paged_decode(rng: Random, d: int, group: int, page: int, t: str, kv: str) -> Data:
    return with_value_scale(models.paged_split_decode(rng, d, group, page, t, kv))


@serving(3 * HALF, (128, 16))
def paged_prefill(rng: Random, d: int, page: int) -> Data:
    return with_value_scale(models.paged_prefill(rng, d, page))


@serving(3 * HALF, (64,))
def latent_attention(rng: Random, heads: int) -> Data:
    arguments, outputs = models.mla_decode(rng, heads, heads)
    arguments["cache"] = arguments.pop("C")
    return arguments, outputs


@serving(HALF, (3, 144, 2048, 4), (70, 64, 256, 8))
def quantized_linear(rng: Random, m: int, n: int, k: int, bits: int) -> Data:
    x, scales = normal(rng, m, k), normal(rng, k // 128, n, scale=0.1)
    codes, points = (rng.integers(0, 2**bits, shape, np.uint8) for shape in [(n, k), (k // 128, n)])
    w = (codes - 1.0 * points.T.repeat(128, 1)) * scales.T.repeat(128, 1)
    packed = codes[:, ::2] | codes[:, 1::2] << 4 if bits == 4 else codes
    return {"-DBITS": bits, "X": x, "W": packed, "scales": scales, "points": points}, {"Y": x @ w.T}


@serving(7 * HALF, (3, 4096))
def fused_norm(rng: Random, r: int, d: int) -> Data:
    return models.add_norm_quant(rng, r, d)


@case(HALF, (4, 20000), general=[(2, 7)])
def cross_entropy(rng: Random, r: int, v: int) -> Data:
    x, labels = normal(rng, r, v, scale=3), rng.integers(v // 2, v, r, np.int32)
    x[-1, : v // 2], labels[0] = -np.inf, -100
    counts, p = labels >= 0, softmax_of(x)
    gradient = (p - (np.arange(v) == labels[:, None])) * 0.25 * counts[:, None]
    loss = -np.log(p[np.arange(r), labels * counts]) * counts
    return {"logits": x, "labels": labels, "scale": 0.25}, {"logits": gradient, "loss": loss}


@case(HALF, (2, 9, 12, 24, 16), general=[(1, 3, 3, 3, 5)])
def winograd(rng: Random, b: int, h: int, w: int, c: int, k: int) -> Data:
    x, filters = rounded(normal(rng, b, h, w, c), 11), normal(rng, 3, 3, c, k)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
    return {"X": x, "filters": filters}, {"Y": np.einsum("byxcij,ijck->byxk", windows, filters)}


@case(2 * HALF, (90, 64, 72), general=[(1, 24, 9)])
def mixture_of_experts(rng: Random, t: int, d: int, f: int) -> Data:
    x, gate = normal(rng, t, d), normal(rng, 8, d, scale=0.2)
    x[:, 0], gate[5, 0] = 1, -64  # so that one expert gets no tokens
    up, down = normal(rng, 8, f, d, scale=0.2), normal(rng, 8, d, f, scale=0.2)
    logits = x @ gate.T
    chosen = np.argsort(-logits, 1)[:, :2]
    z = np.einsum("td,tcfd->tcf", x, up[chosen])
    results = np.einsum("tcf,tcdf->tcd", z / (1 + np.exp(-z)), down[chosen])
    y = np.einsum("tc,tcd->td", softmax_of(np.take_along_axis(logits, chosen, 1)), results)
    return {"X": x, "gate": gate, "up": up, "down": down}, {"Y": y}


@case(1e-6, (3000, 300), general=[(0, 2)])
def group_by(rng: Random, n: int, groups: int) -> Data:
    day, store, cents, quantity = (rng.integers(0, top, n, np.int32) for top in (365, groups, 2**30, 20))
    member = (store == np.arange(groups)[:, None]) & (day >= 90) & (day < 181)
    rows = member.sum(1)
    columns = {"day": day, "store": store, "cents": cents, "quantity": quantity}
    results = {"revenue": member @ (cents.astype(np.int64) * quantity), "rows": rows}
    results["average"] = member @ quantity / np.maximum(rows, 1)
    return columns | {"first_day": 90, "last_day": 181, "groups": groups}, results


@case(10 * SINGLE, (72,))
def conjugate_gradient(rng: Random, n: int) -> Data:
    """In exact arithmetic the method takes one step for each distinct eigenvalue."""
    basis = np.linalg.qr(rng.standard_normal((n, n)))[0]
    a, b = basis * np.resize([1.0, 2.0, 4.0], n) @ basis.T, normal(rng, n)
    return {"A": a, "b": b, "tolerance": 1e-4, "most_steps": 50}, {"x": np.linalg.solve(a, b), "steps": np.array([3])}
