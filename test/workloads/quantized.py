"""Kernels on narrow types and scales. Each function makes the data for the program of its name."""

from typing import Any

import numpy as np

from accept.case import Cases, Data
from accept.cases import EXACT, HALF, Random, normal
from harness import ROOT
from language.elements import cast

CASES = Cases(ROOT / "test/workloads/programs")
case = CASES.add_general
FP4, FP8, MX = "f4e2m1", "f8e4m3", "f8e8m0"


def elements(rng: Random, t: str, *shape: int) -> Any:
    return cast(2 * rng.standard_normal(shape), t).astype(np.float64)


def scales(rng: Random, t: str, *shape: int) -> Any:
    return cast(2.0 ** rng.uniform(-3, 3, shape), t).astype(np.float64)


@case(
    HALF,
    (FP4, FP4, MX, 32, 130, 72, 608),
    (FP4, FP4, MX, 32, 256, 256, 512),
    (FP4, FP4, FP8, 16, 140, 264, 512),
    (FP4, FP4, FP8, 16, 3, 40, 48),
    (FP8, FP8, MX, 32, 128, 136, 384),
    (FP8, FP4, MX, 32, 70, 128, 256),
    (FP4, "f8e5m2", MX, 32, 70, 128, 256),
)
def scaled_gemm(rng: Random, left: str, right: str, scale: str, run: int, m: int, n: int, k: int) -> Data:
    a, b = elements(rng, left, m, k), elements(rng, right, n, k)
    sa, sb = scales(rng, scale, m, k // run), scales(rng, scale, n, k // run)
    arguments = {"-DTA": left, "-DTB": right, "-DSCALE": scale, "-DRUN": run, "A": a, "sa": sa, "B": b, "sb": sb}
    return arguments | {"alpha": 0.5}, {"C": (a * sa.repeat(run, 1)) @ (b * sb.repeat(run, 1)).T / 2}


@case(EXACT, (9, 1024), (3, 96))
def mx_quantize(rng: Random, m: int, k: int) -> Data:
    x = normal(rng, m, k) * 2.0 ** rng.integers(-4, 5, (m, 1))
    s = cast(np.abs(x).reshape(m, -1, 32).max(2) / 6, MX)
    return {"X": x}, {"Q": cast(x / s.repeat(32, 1), FP4), "S": s}


@case(2 * HALF, (132, 256, 384), (3, 200, 144))
def block_fp8(rng: Random, m: int, n: int, k: int) -> Data:
    a, b = elements(rng, FP8, m, k), elements(rng, FP8, n, k)
    sa, sb = normal(rng, m, -(-k // 128)), normal(rng, -(-n // 128), -(-k // 128))
    want = (a * sa.repeat(128, 1)[:, :k]) @ (b * sb.repeat(128, 0).repeat(128, 1)[:n, :k]).T
    return {"A": a, "sa": sa, "B": b, "sb": sb}, {"C": want}


@case(HALF, (20, 200, 256), (1, 128, 512))
def grouped_int4(rng: Random, m: int, n: int, k: int) -> Data:
    x, s = normal(rng, m, k), normal(rng, n, k // 128, scale=0.1)
    w, points = rng.integers(0, 16, (n, k), np.uint8), rng.integers(0, 16, (n, k // 128), np.uint8)
    want = x @ ((w - 1.0 * points.repeat(128, 1)) * s.repeat(128, 1)).T
    return {"X": x, "W": w, "points": points, "scales": s}, {"Y": want}
