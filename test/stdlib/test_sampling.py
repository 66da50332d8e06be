"""`sampling.sample` against a sort in NumPy."""

import numpy as np
import pytest

from harness import run
from language.elements import cast

SOURCE = """import sampling;
const T = f32;
kernel sample(logits: T[B, V], heat: f32[B], k: i32[B], p: f32[B], draw: f32[B], tokens: out i32[B]) {
    sampling.sample(logits, tokens, fn(b) => draw[b], fn(b) => heat[b], fn(b) => k[b], fn(b) => p[b]);
}"""
# Temperature, top k and top p.
SETTINGS = [(1, 0, 1), (0.7, 50, 1), (1, 1, 1), (1, 0, 0.9), (2, 3000, 0.99), (0, 0, 1), (1, 40, 0.3), (1, 10**6, 0)]


def tokens_near(x, heat, k, p, draw):
    """The tokens that the draw may give, if `p` and the draw are off by a rounding."""
    x = np.where(np.isnan(x), -np.inf, x).astype(np.float64)
    with np.errstate(all="ignore"):
        weights = np.where(x == x.max(), 1, np.exp((x - x.max()) / heat))
    order = np.argsort(-x)
    shares = np.cumsum(weights[order]) / weights.sum()
    for error in (-2e-6, 0, 2e-6):
        count = min(k or len(x), np.searchsorted(shares, p + error) + 1 if p < 1 else len(x), len(x))
        sums = np.cumsum(np.where(x >= x[order[count - 1]], weights, 0))
        yield from np.searchsorted(sums / sums[-1], np.clip([draw - 2e-6, draw + 2e-6], 0, 1 - 1e-9), "right")


@pytest.mark.parametrize(("t", "where"), [("f32", "ref"), ("bf16", "ref"), ("f32", "sm_90a"), ("bf16", "gfx942")])
@pytest.mark.parametrize("size", [5, 4500])
def test_tokens(t, where, size):
    rng = np.random.default_rng(size)
    heat, k, p = np.array(SETTINGS * (6 if where == "ref" else 1)).T
    logits = rng.standard_normal((len(heat), size)) * 3
    logits[::3] = np.rint(logits[::3])  # many ties
    logits[:, 1], logits[1::2, 3] = -np.inf, np.nan
    logits, draw = cast(logits, t), rng.random(len(heat)).astype(np.float32)
    draw[:2] = 0, 1 - 2**-24
    flags = ["--on=ref"] if where == "ref" else ["--on=emu", "-t", where]
    tokens = run(SOURCE, *flags, f"-DT={t}", logits=logits, heat=heat, k=k.astype(np.int32), p=p, draw=draw)["tokens"]
    for row, token in enumerate(tokens):
        near = list(tokens_near(logits[row], heat[row], int(k[row]), p[row], float(draw[row])))
        assert any(lo <= token <= hi for lo, hi in zip(near[::2], near[1::2], strict=True)), row
        assert logits[row, token] > -np.inf
