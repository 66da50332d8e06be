"""The acceptance cases. Each function makes the data for the program of its name in programs/."""

import math
from typing import Any

import numpy as np

from accept.case import PROGRAMS, Cases, Data

CASES = Cases(PROGRAMS)
case = CASES.add
HALF, SINGLE, EXACT = 0.01, 1e-4, 0  # tolerances

Random = np.random.Generator


def rounded(x: Any, bits: int = 8) -> Any:
    """`x` rounded to `bits` significant bits: 8 is bf16, 11 is f16, 4 is e4m3."""
    fraction, exponent = np.frexp(np.asarray(x, np.float64))
    return np.ldexp(np.rint(fraction * 2**bits), exponent - bits)


def normal(rng: Random, *shape: int, scale: float = 1.0) -> Any:
    """Random values that bf16 holds exactly."""
    return rounded(rng.standard_normal(shape) * scale)


def softmax_of(x: Any) -> Any:
    e = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return e / e.sum(-1, keepdims=True)


# Ragged edges; one tile; one row; many tiles a block; rows that are not 16-byte aligned; no trips; no work.
@case(
    HALF,
    (300, 520, 200),
    (128, 256, 64),
    (1, 8, 8),
    (900, 768, 320),
    general=[(33, 77, 511), (130, 264, 0), (0, 256, 64)],
)
def gemm(rng: Random, m: int, n: int, k: int) -> Data:
    a, b = normal(rng, m, k), normal(rng, k, n)
    return {"A": a, "B": b}, {"C": a @ b}


@case(SINGLE, (1,), (4096,), (5003,))
def axpy(rng: Random, n: int) -> Data:
    x, y = normal(rng, n), normal(rng, n)
    return {"a": -1.5, "X": x, "Y": y}, {"Y": y - 1.5 * x}


@case(HALF, (256, 128, 128), general=[(150, 203, 72)])
def linear(rng: Random, m: int, n: int, k: int) -> Data:
    x, w, bias = normal(rng, m, k), normal(rng, n, k, scale=0.1), normal(rng, n)
    z = x @ w.T + bias
    return {"X": x, "W": w, "bias": bias}, {"Y": 0.5 * z * (1 + np.vectorize(math.erf)(z / 2**0.5))}


@case(SINGLE, (5, 1024), general=[(3, 1), (4, 3001)])
def softmax(rng: Random, r: int, n: int) -> Data:
    x = normal(rng, r, n, scale=3) - 20
    x[0, : n - 1] = -np.inf
    return {"X": x}, {"Y": softmax_of(x)}


@case(HALF, (4, 4096), (7, 1000), general=[(3, 37)])
def rmsnorm(rng: Random, r: int, d: int) -> Data:
    x, gain = normal(rng, r, d), normal(rng, d)
    y = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * gain
    return {"X": x, "gain": gain, "eps": 1e-5}, {"Y": y}


@case(
    3 * HALF,
    (2, 1, 256, 128, False),
    (2, 2, 333, 128, True),
    (4, 2, 200, 64, False),
    (1, 1, 1, 128, True),
    (1, 1, 700, 80, True),
)
def attention(rng: Random, h: int, g: int, s: int, d: int, causal: bool) -> Data:
    q, k, v = normal(rng, 1, h, s, d), normal(rng, 1, g, s, d), normal(rng, 1, g, s, d)
    score = q @ k.repeat(h // g, 1).swapaxes(2, 3) * d**-0.5
    if causal:
        score = np.where(np.tri(s, dtype=bool), score, -np.inf)
    arguments = {"-DD": d, "-DCAUSAL": str(causal).lower(), "Q": q, "K": k, "V": v, "scale": d**-0.5}
    return arguments, {"O": softmax_of(score) @ v.repeat(h // g, 1)}


@case(SINGLE, (400, 136, 600))
def block_sparse(rng: Random, m: int, n: int, k: int) -> Data:
    a, b = normal(rng, m, k), normal(rng, k, n)
    keep = (rng.random((-(-m // 64), -(-k // 64))) < 0.5).astype(np.uint8)
    keep[1], keep[2] = 0, 1
    return {"A": a, "keep": keep, "B": b}, {"C": (a * np.kron(keep, np.ones((64, 64)))[:m, :k]) @ b}


@case(3 * HALF, (1, 128), (6, 200), general=[(0, 64)])
def recurrence(rng: Random, steps: int, r: int) -> Data:
    w, h = normal(rng, steps, 64, 64, scale=0.125), normal(rng, steps + 1, r, 64)
    want = h.copy()
    for t in range(steps):
        want[t + 1] = rounded(np.tanh(want[t] @ w[t]))
    return {"W": w, "H": h}, {"H": want}


@case(SINGLE, (140, 128, 512, 128), (64, 72, 400, 104), (20, 24, 200, 51))
def split_k(rng: Random, m: int, n: int, k: int, part: int) -> Data:
    a, b, c = normal(rng, m, k), normal(rng, k, n), normal(rng, m, n)
    return {"A": a, "B": b, "part": part, "C": c}, {"C": c + a @ b}


@case(SINGLE, (128, 128, 256, 100), (70, 40, 136, 1), (16, 16, 64, 0))
def short_sum(rng: Random, m: int, n: int, k: int, depth: int) -> Data:
    a, b = normal(rng, m, k), normal(rng, k, n)
    a[:, depth:], b[depth:] = np.nan, np.inf
    return {"A": a, "B": b, "depth": depth}, {"C": a[:, :depth] @ b[:depth]}


@case(EXACT, (300,), general=[(250,)])
def integers(rng: Random, n: int) -> Data:
    a, b = rng.integers(-50, 50, n, np.int32), rng.integers(-5, 6, n, np.int32)
    running = np.concatenate([np.cumsum(a[i : i + 100] % 3) for i in range(0, n, 100)])
    with np.errstate(divide="ignore"):
        return {"A": a, "B": b}, {"Y": np.stack([a // b, a % b, a // 4 - 4, running])}


@case(HALF, (16, 256, 256), (70, 136, 192))
def gemm_int4(rng: Random, m: int, n: int, k: int) -> Data:
    x, scales = normal(rng, m, k), normal(rng, n, k // 64, scale=0.1)
    codes = rng.integers(0, 16, (n, k), np.uint8)
    w = (codes - 8.0) * scales.repeat(64, 1)
    return {"X": x, "W": codes[:, ::2] | codes[:, 1::2] << 4, "scales": scales}, {"Y": x @ w.T}


@case(2 * HALF, (128, 128, 256), (150, 200, 400))
def gemm_fp8(rng: Random, m: int, n: int, k: int) -> Data:
    a, b = (rng.integers(0, 16, (rows, k)) / rng.choice([-4, 4], (rows, k)) for rows in (m, n))
    sa, sb = normal(rng, m, -(-k // 128)), normal(rng, -(-n // 128), -(-k // 128))
    c = (a * sa.repeat(128, 1)[:, :k]) @ (b * np.kron(sb, np.ones((128, 128)))[:n, :k]).T
    return {"A": a, "sa": sa, "B": b, "sb": sb}, {"C": c}


@case(2 * HALF, (0, 1, 70, 200))
def paged_decode(rng: Random, *lengths: int) -> Data:
    count, g = len(lengths), 2
    pages = rng.permutation(count * 13).reshape(count, 13).astype(np.int32)
    q, want = normal(rng, count, g, 8, 64), np.zeros((count, g, 8, 64))
    k, v = np.full((2, count * 13, 16, g, 64), np.nan)
    for b, n in enumerate(lengths):
        at = pages[b, np.arange(n) // 16], np.arange(n) % 16
        k[at], v[at] = normal(rng, 2, n, g, 64)
        want[b] = softmax_of(q[b] @ k[at].transpose(1, 2, 0) / 8) @ v[at].transpose(1, 0, 2)
    arguments = {"Q": q, "K": k, "V": v, "pages": pages, "lengths": np.array(lengths, np.int32)}
    return arguments | {"scale": 0.125}, {"O": want}


@case(HALF, (130, 0, 1, 300, 0))
def grouped_gemm(rng: Random, *rows: int) -> Data:
    x, w = normal(rng, sum(rows), 192), normal(rng, len(rows), 200, 192)
    first = np.cumsum([0, *rows], dtype=np.int32)
    y = np.concatenate([x[first[e] : first[e + 1]] @ w[e].T for e in range(len(rows))])
    return {"X": x, "W": w, "first": first}, {"Y": y}


@case(HALF, (300, 136, 520))
def mlp(rng: Random, m: int, d: int, f: int) -> Data:
    x, up, down = normal(rng, m, d), normal(rng, f, d), normal(rng, d, f)
    return {"X": x, "up": up, "down": down}, {"Y": rounded(np.maximum(x @ up.T, 0)) @ down.T}


@case(SINGLE, (128, 64), (300, 456))
def tasks(rng: Random, m: int, k: int) -> Data:
    a, b = normal(rng, m, k), normal(rng, k, 64)
    return {"A": a, "B": b}, {"C": a @ b / np.linalg.norm(a, axis=1, keepdims=True)}


# The loops make 0 to 9 trips, in an order that no ring of stages divides evenly.
@case(SINGLE, (420, 184), (64, 64), general=[(70, 323)])
def ragged_trips(rng: Random, m: int, n: int) -> Data:
    a, b, c = normal(rng, m, 288), normal(rng, 288, n), normal(rng, m, n, scale=4)
    depths = np.resize(np.array([32, 0, 288, 1, 64, 0, 0, 150, 96, 33, 200], np.int32), (-(-m // 64), -(-n // 64)))
    each = depths.repeat(64, 0).repeat(64, 1)[:m, :n]
    want = c + sum((each == d) * (a[:, :d] @ b[:d]) for d in np.unique(depths))
    return {"A": a, "B": b, "depths": depths, "C": c}, {"C": want, "reached": np.where(depths, depths, -1)}


# Row 1 of blocks drops everything and row 2 multiplies everything. Dropped blocks hold NaN.
@case(SINGLE, (400, 616), (260, 64), general=[(200, 331)])
def conditional_use(rng: Random, m: int, k: int) -> Data:
    a, b, old = normal(rng, m, k), normal(rng, k, 64), normal(rng, m, k)
    actions = rng.integers(0, 3, (-(-m // 64), -(-k // 64)), np.int32)
    actions[1], actions[2], actions[3, -1] = 0, 1, 2
    each = actions.repeat(64, 0).repeat(64, 1)[:m, :k]
    arguments = {"A": np.where(each, a, np.nan), "B": b, "actions": actions, "copies": old}
    return arguments, {"C": (a * (each == 1)) @ b, "copies": np.where(each == 2, a, old)}


# Rows -1 and 50 lie outside B. In the second case the one trip is known at compile time.
@case(SINGLE, (300, 136, 456, False), (260, 128, 64, True), general=[(40, 67, 250, False)])
def mixed_copies(rng: Random, m: int, n: int, k: int, fixed: bool) -> Data:
    a, b, bias = normal(rng, m, k), normal(rng, 50, n), normal(rng, n, scale=4)
    rows, gains = rng.integers(0, 50, k, np.int32), rng.choice([-2, -1, -0.5, 0.5, 1, 2], k + 1)
    rows[3], rows[-2] = -1, 50
    c = a @ (gains[1:, None] * np.pad(b, ((0, 1), (0, 0)))[rows]) + bias
    arguments = {"A": a, "rows": rows, "gains": gains, "B": b, "bias": bias}
    return ({"-DK": k} if fixed else {}) | arguments, {"C": c}


# Aligned rows with a ragged end; with a ragged start too; a single column; rows that are not aligned.
@case(EXACT, (150, 256, 0, 203), (70, 160, 5, 134), (64, 16, 0, 1), general=[(70, 131, 0, 131)])
def narrow_store(rng: Random, m: int, n: int, lo: int, hi: int) -> Data:
    a, b, old = rng.integers(-1, 2, (m, 64)), rng.integers(-1, 2, (64, n)), rng.integers(70, 120, (m, n))
    want = old.copy()
    want[:, lo:hi] = a @ b[:, lo:hi]
    arguments = {"A": a * 1.0, "B": b * 1.0, "lo": lo, "hi": hi}
    arguments |= {"Y8": old.astype(np.int8), "Y16": old * 1.0, "Y32": old * 1.0}
    return arguments, {"Y8": want, "Y16": want, "Y32": want}


# Every 8-bit value and tie, with its neighbours. In the first case a detour through f16 loses those.
@case(EXACT, (20,), (9,))
def fp8_casts(rng: Random, near: int) -> Data:
    def nearest(x: Any, bits: int, step: float, top: float) -> Any:
        x = np.clip(x, -top, top)
        y = np.where(np.abs(x) < step * 2**bits, np.rint(x / step) * step, rounded(x, bits))
        return np.nan_to_num(y, nan=999)

    x = np.outer(np.arange(16, 32), 2.0 ** np.arange(-23, 13))
    x = np.outer(np.append(x, [0, 2.0**100, np.inf, np.nan]), [1, 1 + 2.0**-near, 1 - 2.0**-near])
    x = rng.permutation(np.append(x, -x)).astype(np.float32)
    with np.errstate(over="ignore"):
        sources = x, x.astype(np.float16)
    y = [nearest(s.astype(float), *f) for s in sources for f in ((4, 2**-9, 448), (3, 2**-16, 57344))]
    return {"X": x}, {"Y": np.stack(y)}


# Row 1 keeps nothing and row 2 keeps everything.
@case(EXACT, (3, 100, 32), general=[(7, 45, 8), (5, 13, 2)])
def compact(rng: Random, r: int, n: int, width: int) -> Data:
    x, lengths = rng.integers(-40, 60, (r, n), np.int32), rng.integers(0, 4, r, np.int32)
    x[1], x[2] = -abs(x[1]), abs(x[2]) + 1
    old, ends = rng.integers(-99, -50, (r, n + 8), np.int32), lengths + (x > 0).sum(1)
    want = old.copy()
    for i in range(r):
        want[i, lengths[i] : ends[i]] = x[i, x[i] > 0]
    arguments = {"-DW": width, "X": x, "lengths": lengths, "lists": old, "histogram": np.ones(5, np.int32)}
    return arguments, {"lengths": ends, "lists": want, "histogram": 1 + np.bincount(x.ravel() % 5, minlength=5)}
