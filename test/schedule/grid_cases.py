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
