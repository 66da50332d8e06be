"""Kernels from outside language models. Each function makes the data for the program of its name."""

from typing import Any

import numpy as np

from accept.case import Cases, Data
from accept.cases import EXACT, HALF, SINGLE, Random, normal, rounded
from harness import ROOT

CASES = Cases(ROOT / "test/workloads/programs")
case = CASES.add_general


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


@case(HALF, (2, 13, 17, 40, 72, 3, 2, 1), (1, 6, 5, 3, 5, 2, 1, 0))
def conv2d(rng: Random, b: int, h: int, w: int, c: int, k: int, r: int, stride: int, padding: int) -> Data:
    x, f = normal(rng, b, h, w, c), normal(rng, r, r, c, k)
    padded = np.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (r, r), (1, 2))[:, ::stride, ::stride]
    y = np.maximum(np.einsum("byxcij,ijck->byxk", windows, f), 0)
    return {"X": x, "F": f, "stride": stride, "padding": padding}, {"Y": y}


@case(EXACT, (9, 128), (2, 75))
def bitonic_sort(rng: Random, m: int, n: int) -> Data:
    x = normal(rng, m, n)
    return {"X": x}, {"sorted": np.sort(x), "order": np.argsort(x, kind="stable")}


@case(EXACT, (300, 70), (5, 1))
def k_means(rng: Random, n: int, k: int) -> Data:
    x, centres = (rng.integers(-4, 5, (count, 32)).astype(np.float64) for count in (n, k))
    nearest = np.square(x[:, None] - centres).sum(2).argmin(1)
    member = nearest == np.arange(k)[:, None]
    given = {"X": x, "centres": centres, "sums": np.ones((k, 32)), "counts": np.zeros(k, np.int32)}
    return given, {"nearest": nearest, "sums": member @ x + 1, "counts": member.sum(1)}


@case(1e-12, (3, 24), (2, 7))
def cholesky(rng: Random, count: int, n: int) -> Data:
    root, b = rng.integers(-3, 4, (count, n, n)).astype(np.float64), normal(rng, count, n)
    a = root @ root.swapaxes(1, 2) + 9 * np.eye(n)
    lower = np.linalg.cholesky(a)
    return {"A": a, "b": b}, {"L": lower, "y": np.linalg.solve(lower, b[..., None])[..., 0]}


@case(SINGLE, (40, 200, 2), (5, 7, 3))
def jacobi(rng: Random, h: int, w: int, pairs: int) -> Data:
    first = u = normal(rng, h, w)
    for _ in range(2 * pairs):
        p = np.pad(u, 1)
        u = (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]) / 4
    return {"U": first, "pairs": pairs}, {"U": u}


@case(SINGLE, (20, 90, 72), (3, 10, 5))
def sparse_rows(rng: Random, m: int, k: int, n: int) -> Data:
    a, x = normal(rng, m, k) * (rng.random((m, k)) < np.linspace(0, 0.9, m)[:, None]), rounded(normal(rng, k, n), 11)
    rows, columns = np.nonzero(a)
    starts = np.searchsorted(rows, np.arange(m + 1))
    return {"M": m, "starts": starts, "columns": columns, "values": a[rows, columns], "X": x}, {"Y": a @ x}


@case(EXACT, (700, 512), (0, 1))
def hash_set(rng: Random, n: int, slots: int) -> Data:
    keys = rng.choice(rng.integers(1, 2**64, 400, np.uint64), n)
    return {"keys": keys, "slots": slots}, {"distinct": np.array([len(set(keys))])}


@case(0.1, (130, 80, 272), (7, 9, 11))
def gated_int8(rng: Random, m: int, n: int, k: int) -> Data:
    """A code may fall either way at a tie, so the tolerance allows for one step."""
    x, gate, up = (rng.integers(-127, 128, (rows, k)) for rows in (m, n, n))
    scale = rounded(rng.uniform(1e-5, 2e-5, m))
    g, u = x @ gate.T * scale[:, None], x @ up.T * scale[:, None]
    y = g * sigmoid(g) * u
    scales = np.maximum.reduceat(np.abs(y), np.arange(0, n, 64), 1) / 127
    step = scales[:, np.arange(n) // 64]
    codes = np.rint(y / step)
    return {"X": x, "gate": gate, "up": up, "row_scale": scale}, {"codes": codes, "scales": scales, "Y": codes * step}


@case(HALF, (6, 70), (3, 1))
def gru(rng: Random, steps: int, b: int) -> Data:
    x, w = rounded(normal(rng, steps, b, 3, 64), 11), normal(rng, 3, 64, 64, scale=0.1)
    lengths = rng.integers(1, steps, b)
    h, states = np.zeros((b, 64)), np.zeros((steps, b, 64))
    longest = np.maximum.reduceat(lengths, np.arange(0, b, 64))[np.arange(b) // 64]
    for t in range(steps):
        r, z = sigmoid(x[t, :, 0] + h @ w[0]), sigmoid(x[t, :, 1] + h @ w[1])
        h = np.where(t < lengths[:, None], (1 - z) * np.tanh(x[t, :, 2] + r * (h @ w[2])) + z * h, h)
        states[t] = h * (t < longest[:, None])
    return {"X": x, "W": w, "lengths": lengths}, {"H": states}


@case(SINGLE, (5,))
def fft(rng: Random, b: int) -> Data:
    x = normal(rng, b, 256, 2)
    y = np.fft.fft(x[..., 0] + 1j * x[..., 1])
    return {"X": x}, {"Y": np.stack([y.real, y.imag], 2)}


@case(EXACT, (4, 700), (2, 3))
def nucleus(rng: Random, b: int, v: int) -> Data:
    """The probabilities are multiples of 2^-16, so their sums are exact in any order."""
    p, draws, tokens = rng.multinomial(2**16, rng.dirichlet(np.ones(v) / 2), b) / 2**16, rng.integers(0, 64, b) / 64, []
    for row, draw in zip(p, draws):
        falling = np.sort(row)[::-1]
        sums = np.cumsum(row * (row >= falling[np.argmax(np.cumsum(falling) >= 0.75)]))
        tokens.append(np.argmax(sums > draw * sums[-1]))
    return {"P": p, "draws": draws, "mass": 0.75}, {"tokens": np.array(tokens)}
