"""Kernels of several grids, with NumPy's answers."""

from pathlib import Path

import numpy as np

from accept.case import Cases, Data
from accept.cases import EXACT, Random

CASES = Cases(Path(__file__).parent / "grids")


@CASES.add(EXACT, (3, 200, 128))
def layers(rng: Random, count: int, m: int, d: int) -> Data:
    weights = np.array([np.eye(d)[rng.permutation(d)] + np.eye(d) for _ in range(count)])
    x = want = rng.integers(-4, 5, (m, d)).astype(np.float32)
    for w in weights:
        want = np.vstack([(want @ w)[3:], np.zeros((3, d))])
    return {"W": weights, "X": x}, {"X": want}


@CASES.add(EXACT, (200,))
def branches(rng: Random, n: int) -> Data:
    x = rng.integers(-99, 99, n, np.int32)
    y = x[::-1] + 1
    return {"X": x}, {"Y": y, "Z": 2 * x[-1] + 5 + np.append(y[1:], 0)}


@CASES.add(EXACT, (3, 500, 320))
def relay(rng: Random, count: int, m: int, d: int) -> Data:
    a, weights, x = (rng.integers(-2, 3, shape).astype(np.float32) for shape in ((m, d), (count, d, d), (2, m, d)))
    want = x.copy()
    for layer, w in enumerate(weights):
        want[1 - layer % 2] = np.vstack([want[layer % 2, 3:], np.zeros((3, d))]) + a @ w
    return {"A": a, "W": weights, "X": x}, {"X": want}


@CASES.add(EXACT, (3, 328))
def vectors(rng: Random, count: int, d: int) -> Data:
    u, v, last = (rng.integers(0, 3, shape).astype(np.float32) for shape in ((count, d, d), (count, d, d), (16, d)))
    x = want = rng.integers(0, 7, d).astype(np.float32)
    for layer in range(count):
        h = u[layer] @ want % 7
        want = (np.append(h[1:], 0) if layer % 3 == 1 else v[layer] @ h % 7) + layer
    return {"U": u, "V": v, "last": last, "X": x}, {"X": want, "Y": np.outer(last @ want, np.ones(16))}
